//! The thread that notices when the whole process does not run. It only sleeps, and notes when it
//! wakes late. The thread that writes the file cannot do that, since a slow disk makes it late too.
//!
//! Invariant: every late wake-up up to the time of the pulse is in its ring.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Acquire;
use core::time::Duration;
use std::sync::{Mutex, PoisonError};
use std::thread;

use super::clock::read_clock;
use super::format::{Event, PULSE_NANOS};
use super::recorder::Recorder;
use crate::sys::cpu_time::process_cpu_nanos;

pub(super) struct Watchdog {
    /// When it last ran.
    pulse: Mutex<u64>,
    pub(super) is_over: AtomicBool,
}

impl Watchdog {
    pub(super) fn new() -> Self {
        Self { pulse: Mutex::new(read_clock()), is_over: AtomicBool::new(false) }
    }

    pub(super) fn pulse(&self) -> u64 {
        *self.pulse.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn run(&self, recorder: &Recorder) {
        let (mut last, mut last_cpu, mut is_over) = (self.pulse(), process_cpu_nanos(), false);
        while !is_over {
            thread::park_timeout(Duration::from_nanos(PULSE_NANOS));
            is_over = self.is_over.load(Acquire);
            let (now, cpu) = (read_clock(), process_cpu_nanos());
            for (at, event) in Event::of_pulse(last, now, cpu.saturating_sub(last_cpu)) {
                recorder.ring.record(event, || at);
            }
            (last, last_cpu) = (now, cpu);
            *self.pulse.lock().unwrap_or_else(PoisonError::into_inner) = now;
        }
    }
}
