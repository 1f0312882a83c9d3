//! A loop's own state, for the simulator to show. Looking changes nothing that the loop does.

use alloc::vec::Vec;

use super::service::Service;
use super::turn::{EventLoop, Phase};
use crate::observe::Observer;
use crate::sys::Platform;
use crate::time::Instant;

/// What the scheduler holds between two steps.
pub(crate) struct Schedule {
    pub(crate) phase: &'static str,
    pub(crate) tasks: u32,
    pub(crate) deadlines: Vec<Instant>,
    pub(crate) is_asleep: bool,
    pub(crate) notifications: u64,
}

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<S, P, O> {
    pub(crate) fn schedule(&mut self) -> Schedule {
        let scheduler = &mut self.core.scheduler;
        let (is_asleep, notifications) = scheduler.handle.0.gate.peek();
        // The supervisor's slot lies one beyond the others.
        let slots = 0..=self.config.max_timers;
        Schedule {
            phase: match self.turn.phase {
                Phase::ChooseWait | Phase::BeforeSleep | Phase::Wait => "wait",
                Phase::Events | Phase::Backlog | Phase::Flush => "io",
                Phase::Timers => "timers",
                Phase::Tasks | Phase::Refill | Phase::AfterTasks | Phase::Line => "tasks",
                Phase::LastTasks | Phase::Closing | Phase::Stopped => "stop",
            },
            // Collecting keeps the order, and the loop collects again before it counts.
            tasks: scheduler.tasks.collect(),
            deadlines: slots.filter_map(|slot| scheduler.timers.wheel.deadline(slot)).collect(),
            is_asleep,
            notifications,
        }
    }
}
