//! How long a connection has waited for its peer, with one timer that is rarely moved.

use std::future::{Pending, pending};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bareloop::task::{Runtime, Sleep, Timeout};
use bareloop::{ErrorKind, Instant, Platform, Result};

/// A connection that has had no request for this long may have to give up its slot. Until then its next
/// one is likely to be on the way.
pub(super) const WARM_TIME: Duration = Duration::from_secs(1);

/// A wait for a client is this many looks at what the kernel still holds for it.
const LOOKS: u8 = 8;

/// A client has made progress once it has taken this much. The answers to its `PING`s are less.
const PROGRESS: u32 = 512;

/// What a connection waits for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaited {
    Request,
    Handler,
    /// For its client to send more of a request, or to take more of a reply.
    Client,
}

pub(super) struct Patience {
    pub(super) awaited: Awaited,
    since: Instant,
    /// How many looks have found no progress, and the most that the client was owed at any of them.
    looks: u8,
    most_owed: u32,
    /// How many [probes](super::link::Link::probe) have been sent since the last output.
    pub(super) probes: u8,
    /// It may be due before the deadline, which moves on with each request.
    alarm: Option<(Alarm, Instant)>,
}

enum Alarm {
    /// Unlike a sleep, this has a place reserved, and no shutdown waits for it.
    Limit(Timeout<Pending<()>>),
    Idle(Sleep),
}

impl Patience {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            awaited: Awaited::Request,
            since: now,
            looks: 0,
            most_owed: 0,
            probes: 0,
            alarm: None,
        }
    }

    /// The time starts again if the wait is a new one, or the peer has made progress.
    pub(super) fn note(
        &mut self,
        awaited: Awaited,
        has_progressed: bool,
        now: impl FnOnce() -> Instant,
    ) {
        if std::mem::replace(&mut self.awaited, awaited) != awaited || has_progressed {
            (self.since, self.looks, self.most_owed) = (now(), 0, 0);
            self.end_idleness();
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.alarm, Some((Alarm::Idle(_), _)))
    }

    pub(super) fn end_idleness(&mut self) {
        self.alarm.take_if(|(alarm, _)| matches!(alarm, Alarm::Idle(_)));
    }

    pub(super) fn has_lasted(&self, limit: Duration, now: Instant) -> bool {
        now - self.since >= limit
    }

    /// Is ready once the wait has lasted for `limit`. Fails as a sleep does.
    pub(super) fn poll<P: Platform, const SIZE: usize>(
        &mut self,
        runtime: &Runtime<P, SIZE>,
        limit: Duration,
        context: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        let deadline = self.since + limit;
        self.alarm.take_if(|(_, due)| *due > deadline);
        loop {
            let new =
                || (Alarm::Limit(runtime.timeout(deadline - runtime.now(), pending())), deadline);
            let outcome = match &mut self.alarm.get_or_insert_with(new).0 {
                Alarm::Limit(timeout) => ready!(Pin::new(timeout).poll(context)),
                Alarm::Idle(sleep) => ready!(Pin::new(sleep).poll(context)),
            };
            let is_last = self.alarm.take().is_some_and(|(_, due)| due == deadline);
            match outcome {
                Err(error) if error.kind() != ErrorKind::TimedOut => {
                    return Poll::Ready(Err(error));
                }
                _ if is_last => return Poll::Ready(Ok(())),
                _ => {}
            }
        }
    }

    /// As [`Self::poll`], but the time starts again whenever the client takes some of what it is `owed`.
    pub(super) fn poll_client<P: Platform, const SIZE: usize>(
        &mut self,
        runtime: &Runtime<P, SIZE>,
        limit: Duration,
        owed: impl Fn() -> usize,
        context: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        while self.looks < LOOKS {
            ready!(self.poll(runtime, limit / LOOKS.into(), context))?;
            let (most, owed) = (self.most_owed, owed().try_into().unwrap_or(u32::MAX));
            let has_progressed = most.saturating_sub(owed) >= PROGRESS;
            (self.looks, self.most_owed) =
                if has_progressed { (0, owed) } else { (self.looks + 1, most.max(owed)) };
            self.since = runtime.now();
        }
        Poll::Ready(Ok(()))
    }

    /// As [`Self::poll`], for a connection that has nothing under way. Once the wait has lasted for
    /// `grace`, it also ends when a new client needs the slot.
    pub(super) fn poll_idle<P: Platform, const SIZE: usize>(
        &mut self,
        runtime: &Runtime<P, SIZE>,
        (grace, limit): (Duration, Duration),
        context: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        if !self.is_idle() {
            ready!(self.poll(runtime, grace.min(limit), context))?;
            let deadline = self.since + limit;
            self.alarm = Some((Alarm::Idle(runtime.idle(deadline - runtime.now())), deadline));
        }
        self.poll(runtime, limit, context)
    }
}

/// How hyper has let go of a stream.
#[derive(PartialEq)]
pub(super) enum Parting {
    /// It waits for a request, and holds nothing that has not been put back.
    Idle,
    /// It has ended, or its client has left or has stalled for too long.
    Over,
    /// The client has broken the protocol, or the stream has failed.
    Broken,
}

impl Parting {
    /// Fails if hyper's `outcome` is the fault of the service.
    pub(super) fn after(outcome: hyper::Result<()>) -> Result<Self> {
        match outcome {
            Err(error) if error.is_user() => Err(FAILED),
            _ => Ok(if outcome.is_ok() { Self::Over } else { Self::Broken }),
        }
    }
}

pub(super) const FAILED: bareloop::Error =
    bareloop::Error::other("an HTTP service, or the body of its reply, has failed");
