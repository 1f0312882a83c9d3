//! A recorder's clock. Between two readings of the real clock, it counts the processor's cycles.
//!
//! Invariant: it adds less than `REACH` cycles, of at most a nanosecond each, to a reading. So a
//! counter that jumps or changes its rate puts a time off by 0.3 ms at most.

use crate::sys::{Native, System};

const REACH: u64 = 1 << 18;
/// The bits after the point in a rate.
const FRACTION_BITS: u32 = 16;

/// The real clock, in nanoseconds.
#[inline(always)]
pub(super) fn read_clock() -> u64 {
    Native.now().as_nanos()
}

#[derive(Default)]
pub(super) struct Clock {
    /// The counter and the real clock at the last reading.
    cycles: u64,
    nanos: u64,
    /// Nanoseconds for each cycle, between the last two readings. Zero if the counter is of no use.
    rate: u64,
}

impl Clock {
    /// The time in nanoseconds, when the counter is at `cycles`. `read` gives that of the real clock.
    #[inline(always)]
    pub(super) fn at(&mut self, cycles: u64, read: impl FnOnce() -> u64) -> u64 {
        let elapsed = cycles.wrapping_sub(self.cycles);
        if elapsed < REACH && self.rate > 0 {
            return self.nanos + ((elapsed * self.rate) >> FRACTION_BITS);
        }
        self.read(cycles, read())
    }

    #[cold]
    fn read(&mut self, cycles: u64, nanos: u64) -> u64 {
        let elapsed = cycles.wrapping_sub(self.cycles);
        if elapsed >= REACH {
            let rate = (nanos - self.nanos).checked_mul(1 << FRACTION_BITS).map(|it| it / elapsed);
            let rate = rate.filter(|rate| self.nanos > 0 && *rate <= 1 << FRACTION_BITS);
            *self = Self { cycles, nanos, rate: rate.unwrap_or(0) };
        }
        nanos
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Asks for the time each microsecond for 0.1 s. Returns the largest error, and the readings.
    fn follow(counter: impl Fn(u64) -> u64) -> (u64, u32) {
        let (mut clock, mut error, mut readings) = (Clock::default(), 0, 0);
        for now in (1_000_000_000..1_100_000_000).step_by(1000) {
            let read = || {
                readings += 1;
                now
            };
            error = error.max(clock.at(counter(now), read).abs_diff(now));
        }
        (error, readings)
    }

    #[test]
    fn a_steady_counter_saves_nearly_every_reading_and_is_off_by_nanoseconds() {
        let (error, readings) = follow(|now| 77 + now * 26 / 10);
        assert!(error < 10 && readings < 1200, "{error} ns, {readings} readings");
    }

    #[test]
    fn a_counter_that_is_missing_or_slow_is_not_used() {
        assert_eq!([follow(|_| 0), follow(|now| now / 40)], [(0, 100_000); 2]);
    }

    #[test]
    fn a_counter_that_jumps_or_changes_its_rate_keeps_the_time_within_its_bound() {
        let jumps = |now: u64| 3 * now + [0, 1 << 40, 100_000][now as usize / 700_000 % 3];
        let changes = |now: u64| now + 4 * now.saturating_sub(1_050_000_000);
        for (error, _) in [follow(jumps), follow(changes)] {
            assert!((1..REACH).contains(&error), "{error} ns");
        }
    }
}
