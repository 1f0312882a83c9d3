//! The observer that writes a thread's events to a ring.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::attachment::{Attachment, attach};
use super::clock::{Clock, read_clock};
use super::format::{Block, Event};
use super::ring::{Drain, Ring};
use crate::error::{Error, Result};
use crate::memory::{Memory, Shared};
use crate::observe::{Observation, Observer};
use crate::opaque::opaque_debug;
use crate::sys::meters::cycles;

/// An observer that records what its loop does. See [the module](super).
///
/// With std it also records each accept, connect, read, write, pause and close on the loop's thread,
/// of channels and async sockets alike. A thread has one recorder at a time.
pub struct Recorder {
    pub(super) ring: Shared<Ring>,
    clock: Clock,
    attachment: Option<Attachment>,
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
    ///
    /// Store the drain's header and then each of its blocks, from any thread. Without std, the
    /// recording lacks socket calls, stops of the process and the time at which it ended.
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
        Ok((Self { ring, clock: Clock::default(), attachment: None }, drain))
    }
}

impl Observer for Recorder {
    #[inline(always)]
    fn observe(&mut self, observation: Observation) {
        // A loop cannot move, so this is its thread for good.
        if matches!(observation, Observation::Turn) && self.attachment.is_none() {
            self.attachment = Some(attach(&self.ring));
        }
        if let Some(event) = Event::of_observation(observation) {
            self.ring.record(event, || self.clock.at(cycles(), read_clock));
        }
    }
}

opaque_debug!([] Recorder);
