//! The driver: it interleaves threads' steps, clients, incidents and the kernel's own events in time order.

use alloc::format;
use alloc::string::ToString;
use core::cmp::Reverse;

use super::failure::{Failure, FailureKind};
use super::simulation::{NEVER, Simulation, Thread};
use crate::error::ErrorKind;
use crate::sys::simulated::{Pause, Turn};
use crate::time::Instant;

impl Simulation {
    pub(super) fn drive(&mut self, until: Option<Instant>) -> Result<(), Failure> {
        while self.tick(until, true)? {}
        Ok(())
    }

    /// Takes the next step, or moves the clock on. With `is_eager`, that goes on until a thread or a client
    /// has something to do. Returns false if the run is over.
    #[inline]
    pub(super) fn tick(&mut self, until: Option<Instant>, is_eager: bool) -> Result<bool, Failure> {
        if let Some(failure) = self.verdict.failure() {
            return Err(self.explain(failure.kind(), &failure.to_string()));
        }
        let alarm = self.alarms.peek().map(|Reverse((at, _))| *at);
        let due = Instant::earliest(alarm, self.planned.front().map(|it| it.0));
        let may_end = until.is_none() && self.unfinished_clients == 0 && self.planned.is_empty();
        let steps_left = &mut self.steps_left;
        let next = self.platform.with(|kernel| {
            loop {
                let now = kernel.now();
                if due.is_some_and(|due| due <= now) || kernel.has_woken_client() {
                    return Next::Outsiders(now);
                }
                let next = match kernel.next_turn() {
                    Turn::Step(thread) => {
                        (*steps_left > 0).then(|| kernel.begin_step(thread));
                        return Next::Step(thread);
                    }
                    Turn::Idle(_) if until.is_some_and(|until| now >= until) => return Next::Over,
                    Turn::Idle(next) => Instant::earliest(Instant::earliest(next, due), until)
                        .filter(|at| *at < NEVER),
                };
                match next.filter(|_| !(may_end && kernel.is_at_rest())) {
                    Some(next) => kernel.advance(next),
                    None => return Next::Rest(next),
                }
                if !is_eager || *steps_left == 0 {
                    return Next::Later;
                }
                *steps_left -= 1;
            }
        });
        match next {
            Next::Outsiders(now) => {
                while let Some((_, change, _)) = self.planned.pop_front_if(|it| it.0 <= now) {
                    self.apply(change)?;
                }
                self.serve_clients(now)?;
                return if is_eager { Ok(true) } else { self.tick(until, false) };
            }
            Next::Step(thread) => {
                return self.count_step().and_then(|()| self.step_thread(thread)).map(|()| true);
            }
            Next::Over => return Ok(false),
            Next::Rest(_) if may_end && !self.has_waiting_client() => return Ok(false),
            Next::Rest(Some(next)) => self.platform.with(|kernel| kernel.advance(next)),
            Next::Rest(None) => {
                return Err(self.explain(FailureKind::Stall, "nothing can make progress"));
            }
            Next::Later => {}
        }
        self.count_step().map(|()| true)
    }

    #[inline]
    fn count_step(&mut self) -> Result<(), Failure> {
        let Some(left) = self.steps_left.checked_sub(1) else {
            let limit = self.platform.with(|kernel| kernel.config.step_limit);
            return Err(self.explain(
                FailureKind::Runaway,
                &format!("the limit of {limit} steps was reached"),
            ));
        };
        self.steps_left = left;
        Ok(())
    }

    fn step_thread(&mut self, number: u32) -> Result<(), Failure> {
        let Thread { name, body, .. } = &mut self.threads[number as usize];
        let result =
            match body.as_mut().map_or(Ok(Pause::Done), |body| body.take_step(self.may_skip)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Pause::None),
                result => result,
            };
        let pause = result.unwrap_or(Pause::Done);
        if pause == Pause::Done {
            *body = None;
        }
        self.platform.with(|kernel| kernel.end_step(pause));
        match (result, self.verdict.take_panic()) {
            (Err(error), _) => Err(Failure::new(format!("thread {name:?} failed: {error}"))),
            (_, Some(activity)) => Err(Failure::of(
                FailureKind::Panic,
                format!("thread {name:?} panicked in a callback: {activity:?}"),
            )),
            _ => Ok(()),
        }
    }

    /// Lets every client whose socket or alarm calls for it do what it can.
    pub(super) fn serve_clients(&mut self, now: Instant) -> Result<(), Failure> {
        loop {
            while let Some(&alarm @ Reverse((at, number))) = self.alarms.peek()
                && at <= now
            {
                while self.alarms.peek() == Some(&alarm) {
                    self.alarms.pop();
                }
                self.advance_client(number, now)?;
            }
            let Some(number) = self.platform.with(|kernel| kernel.next_woken_client()) else {
                return Ok(());
            };
            self.advance_client(number, now)?;
        }
    }

    fn advance_client(&mut self, number: u32, now: Instant) -> Result<(), Failure> {
        let client = &mut self.clients[number as usize];
        let was_finished = client.is_finished();
        let result = client.advance(now);
        self.unfinished_clients -= usize::from(client.is_finished() && !was_finished);
        self.alarms.extend(client.alarm(now).map(|at| Reverse((at, number))));
        result.map_err(|reason| {
            self.verdict.fail(Failure::of(FailureKind::Client, &reason));
            self.explain(FailureKind::Client, &reason)
        })
    }
}

/// What a tick has found.
enum Next {
    /// An incident or a scripted client is due, at this time.
    Outsiders(Instant),
    Step(u32),
    /// The clock has moved on.
    Later,
    /// The run may be over. If it is not, this is when anything next happens.
    Rest(Option<Instant>),
    Over,
}
