//! The observer that writes a thread's events to a ring.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::format::{Block, Event};
use super::ring::{Drain, Ring};
use crate::error::{Error, Result};
use crate::memory::{Memory, Shared};
use crate::observe::{Observation, Observer};
use crate::opaque::opaque_debug;
use crate::sys::tap::{self, Tap};
use crate::sys::{Mark, Native, System};

/// An observer that records what its loop does. See [the module](super).
///
/// With std it also records each accept, connect, read, write, pause and close on the loop's thread,
/// of channels and async sockets alike. A thread has one recorder at a time.
pub struct Recorder {
    ring: Shared<Ring>,
    is_attached: bool,
}

impl Recorder {
    /// The bytes of [`Memory`] for a ring of so many events.
    pub const fn memory_size(events: u32) -> usize {
        Ring::memory_size(events)
    }

    /// A recorder with a ring of `events` in `memory`, and that ring's other end. The first 32 bytes
    /// of `name` label the thread in the recording.
    ///
    /// Fails if `events` is not a power of two from 4 up, or `memory` is too small.
    pub fn new(mut memory: Memory, events: u32, name: &str) -> Result<(Self, Drain)> {
        static LANES: AtomicU32 = AtomicU32::new(0);

        if events < 4 || !events.is_power_of_two() {
            return Err(Error::invalid(
                "a recorder's ring holds a power of two of events, from 4 up",
            ));
        }
        memory.require(Self::memory_size(events))?;
        let ring = Ring::new(&mut memory, events, LANES.fetch_add(1, Relaxed));
        let drain = Drain { block: Block::first(ring.lane, name), ring: ring.clone() };
        Ok((Self { ring, is_attached: false }, drain))
    }

    /// Records the calling thread's sockets and its work for a port, until the thread ends. This is
    /// for a thread that runs no loop, such as one that calls [`Port::work`](crate::port::Port::work).
    #[cfg(feature = "std")]
    pub fn attach(self) {
        tap::attach(self.ring.clone());
    }

    #[cold]
    fn attach_to_loop(&mut self) {
        self.is_attached = true;
        tap::attach(self.ring.clone());
    }
}

#[inline(always)]
fn clock() -> u64 {
    Native.now().as_nanos()
}

impl Observer for Recorder {
    #[inline(always)]
    fn observe(&mut self, observation: Observation) {
        // A loop cannot move, so this is its thread for good.
        if matches!(observation, Observation::Turn) && !self.is_attached {
            self.attach_to_loop();
        }
        if let Some(event) = Event::of_observation(observation) {
            self.ring.record(event, clock);
        }
    }
}

impl Tap for Shared<Ring> {
    fn note(&self, mark: Mark, descriptor: Option<i32>) {
        if let Some(event) = Event::of_mark(mark, descriptor) {
            self.record(event, clock);
        }
    }

    fn id(&self) -> u32 {
        self.lane
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.is_attached {
            tap::detach(self.ring.lane);
        }
    }
}

opaque_debug!([] Recorder);
