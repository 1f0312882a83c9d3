//! Which callbacks may run while the output pool is short.
//!
//! Invariant: a callback or a posted task starts only while the whole overdraft is free, so it can
//! write `max_output` whatever the kernel takes.

use crate::channel::connection::{Commons, Connection};
use crate::channel::state::Flags;
use crate::channel::table::Table;
use crate::observe::Shortage;
use crate::sys::Platform;

impl Commons {
    #[inline]
    pub(in crate::channel) fn admits_callbacks(&self) -> bool {
        !self.chunks.is_overdrawn() && !self.pressure.has_waiters
    }
}

impl Connection<'_> {
    /// Whether its handler may be given something to answer. A closing channel cannot write.
    pub(in crate::channel) fn is_admitted(&self) -> bool {
        self.commons.admits_callbacks() || !self.state.life.is_open()
    }

    /// Notes that its handler is about to answer something. That answer may be `max_output` long,
    /// though the channel is only just writable.
    pub(in crate::channel) fn admit(&mut self) {
        let Commons { pressure, config, .. } = &mut *self.commons;
        if self.state.flags.take(Flags::WAITS_FOR_POOL) {
            pressure.next_in_line = self.index + 1;
        }
        let queued = self.state.output.len();
        pressure.allowance =
            (self.index, if queued <= config.high_watermark as usize { queued } else { 0 });
    }

    /// Has it listed when the pool has room again.
    pub(in crate::channel) fn wait_for_pool(&mut self) {
        self.commons.pressure.has_waiters = true;
        if !self.state.flags.any(Flags::WAITS_FOR_POOL) {
            self.commons.pressure.new_wait = Some(Shortage::OutputPool);
        }
        // A timer that has had to wait must not judge the peer by input that has waited too.
        self.state.flags.insert(Flags::WAITS_FOR_POOL | Flags::READ_FIRST);
    }
}

impl<P: Platform> Table<P> {
    pub(in crate::channel) fn can_readmit(&self) -> bool {
        self.commons.pressure.has_waiters && !self.commons.chunks.is_overdrawn()
    }

    /// Lists the channels that have waited, starting behind the one that was served last.
    pub(in crate::channel) fn readmit(&mut self, tasks_follow: bool) {
        let pressure = &mut self.commons.pressure;
        if !(tasks_follow && pressure.has_waiting_task && pressure.are_tasks_next) {
            (pressure.has_waiters, pressure.are_tasks_next) = (false, true);
            let (first, mut others) = (pressure.next_in_line, core::mem::take(&mut self.pending));
            for is_later in [true, false] {
                self.list_where(&mut |connection| {
                    (connection.index >= first) == is_later
                        && connection.state.flags.any(Flags::WAITS_FOR_POOL)
                });
            }
            self.pending.append(self.sockets.nodes(), &mut others);
        }
    }

    /// Whether the next posted task may run.
    #[inline]
    pub(in crate::channel) fn admit_task(&mut self) -> bool {
        let Commons { pressure, chunks, .. } = &mut self.commons;
        pressure.has_waiting_task = chunks.is_overdrawn();
        pressure.are_tasks_next &= pressure.has_waiting_task;
        !pressure.has_waiting_task
    }
}
