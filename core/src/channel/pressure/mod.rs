//! What happens when there is not enough room. A slow peer is to delay only itself.
//!
//! | File | The rule |
//! |---|---|
//! | `admission` | A callback starts only while the pool has room for a whole reply, and small replies go first |
//! | `laggards` | A writer waits only if every channel that it wrote to is behind. Otherwise those pay |
//! | `waits` | What a channel waits for, and what waits for it |
//! | `progress` | Whether a peer is still taking its output, and its write timeout |
//! | `relief` | What becomes of a stalled peer that work waits for |

mod admission;
mod laggards;
mod progress;
mod relief;
pub(super) mod state;
mod waits;
