//! Recordings of real servers and of failed simulations, in the format of `playground/FORMATS.md`.
//!
//! Invariant: what is said of a recording is true, or says that it cannot be known. Nothing is measured
//! across events that are missing.
//!
//! | File | Its job |
//! |---|---|
//! | `event` | What an event is, and its words |
//! | `reader` | From a file's bytes to each thread's events |
//! | `stretches` | A set of stretches of time |
//! | `stops` | When the whole process did not run |
//! | `spans` | A thread's waits, callbacks and gaps |
//! | `connections` | Each connection's story, across threads |
//! | `summary` | The counts, the longest stalls, and the connections that waited |
//! | `report`, `perfetto` | The summary in words, and the spans as JSON |
//! | `view` | What the page shows of it |

mod connections;
mod event;
mod perfetto;
mod reader;
mod report;
mod spans;
mod stops;
mod stretches;
mod summary;
mod view;

pub use connections::{Connection, Ending};
pub use event::{Event, Kind};
pub use reader::{Lane, MAX_FILE_BYTES, Recording, Refusal};
pub use report::{Item, List};
pub use spans::{Span, State};
pub use summary::{Counts, Stall, Summary};
pub use view::{Overview, View, Window};
