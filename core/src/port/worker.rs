//! One thread of a port, as a state machine whose steps each call at most one handler.

use super::shared::{PortCore, Token, Work};
use crate::error::ErrorKind;
use crate::memory::Shared;
use crate::queue::Key;
use crate::sync::{Progress, work_for};
use crate::sys::{Mark, Outcome, Platform, Timeout, tap};

pub(crate) struct Worker<P: Platform> {
    pub(super) port: Shared<PortCore<P>>,
    /// Taking it, polling and giving it back are a step each, so that in the simulator too it is
    /// held for as long as the poll lasts.
    pub(super) token: Option<(Token<P>, Timeout)>,
    /// How its poll ended: with so many events, or with an error.
    polled: Option<Outcome<usize>>,
    /// The last event of its own poll.
    next: Option<Key>,
}

impl<P: Platform> Worker<P> {
    pub(super) fn new(port: Shared<PortCore<P>>) -> Self {
        Self { port, token: None, polled: None, next: None }
    }

    pub(super) fn run(mut self) {
        let port = self.port.clone();
        let park = || {
            tap::note_with(|| (Mark::Waiting, None));
            port.parker.park();
            tap::note_with(|| (Mark::Woken { events: 0 }, None));
        };
        work_for(port.address(), || self.step(), park);
    }

    #[inline]
    pub(crate) fn step(&mut self) -> Progress {
        if self.token.is_some() {
            self.lead();
            return Progress::Worked;
        }
        let mut state = self.port.state.lock();
        match self.next.take().map_or_else(|| state.next_work(), Work::Serve) {
            Work::Poll(token, timeout) => self.token = Some((token, timeout)),
            Work::Serve(key) => {
                tap::note_with(|| (Mark::Serving, None));
                self.port.serve(state, key);
                tap::note_with(|| (Mark::Served, None));
            }
            Work::Idle => return Progress::Idle,
            Work::Stop => return Progress::Stopped,
        }
        Progress::Worked
    }

    /// Polls, or gives the token back if it has polled.
    #[inline(never)]
    fn lead(&mut self) {
        if let Some(outcome) = self.polled.take() {
            self.give_back(outcome.unwrap_or(0));
            // A poller that fails would fail again at once. This way every operation is told.
            if outcome.is_err() {
                self.port.shut_down(false);
            }
        } else if let Some((token, timeout)) = &mut self.token {
            tap::note_with(|| (Mark::Waiting, None));
            let outcome = token.selector.wait_once(&mut token.events, *timeout);
            tap::note_with(|| (Mark::Woken { events: outcome.map_or(0, |batch| batch.len) }, None));
            let is_parked = outcome.is_err_and(|errno| errno.kind == ErrorKind::WouldBlock);
            self.polled = (!is_parked).then(|| outcome.map(|batch| batch.len));
        }
    }

    fn give_back(&mut self, event_count: usize) {
        if let Some((token, _)) = self.token.take() {
            self.next = self.port.return_token(token, event_count);
        }
    }
}

/// The token comes back even if the thread unwinds.
impl<P: Platform> Drop for Worker<P> {
    fn drop(&mut self) {
        self.give_back(0);
    }
}
