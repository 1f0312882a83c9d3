//! A flight recorder: what each thread did and when, in eight bytes an event, and never payload.
//!
//! ```text
//!   loop ──► Recorder ──► ring ──► Drain ──► blocks ──► a Recording's file, or wherever you put them
//! ```
//!
//! A [`Recorder`] is a loop's observer. It takes no lock and never waits: when its ring is full it
//! drops events, and the recording says how many. With std, a `Recording` empties the rings into a
//! file of bounded size. `bareloop-playground explain FILE` reads that, and so does the playground.
//!
//! ```
//! use bareloop::EventLoop;
//! use bareloop::record::{Recording, RecordingConfig};
//!
//! let path = std::env::temp_dir().join(format!("example-{}.rec", std::process::id()));
//! let recording = Recording::create(&path, RecordingConfig::new())?;
//! let mut event_loop = EventLoop::builder().observer(recording.recorder("main")).build()?;
//! event_loop.handle().post(|context| context.stop())?;
//! event_loop.run()?;
//! # std::fs::remove_file(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg_attr(not(feature = "std"), path = "no_attachment.rs")]
mod attachment;
mod clock;
#[cfg(feature = "std")]
mod file;
pub(crate) mod format;
mod recorder;
#[cfg(feature = "std")]
mod recording;
mod ring;
#[cfg(feature = "std")]
mod watchdog;

pub use recorder::Recorder;
#[cfg(feature = "std")]
pub use recording::{Recording, RecordingConfig};
pub use ring::Drain;
