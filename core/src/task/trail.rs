//! What the poll that is under way has done that bears on how streams end.
//!
//! A timeout knows no platform, and so cannot reach a socket. It leaves word here, and the reactor
//! acts on that when the poll is over. Only the loop's thread writes any of this.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use super::users::Origin;
use crate::queue::NIL;
use crate::sync::Lock;
use crate::sync::polling::{self, HAS_FAILED, HAS_WRITTEN};

/// A run of writes, by their numbers. Those wrap around.
#[derive(Clone, Copy, Default)]
pub(super) struct Writes {
    /// The number of the write before the first.
    after: u32,
    count: u32,
}

impl Writes {
    pub(super) fn is_empty(self) -> bool {
        self.count == 0
    }

    pub(super) fn contains(self, number: u32) -> bool {
        number.wrapping_sub(self.after).wrapping_sub(1) < self.count
    }

    /// The shortest run that has both, neither of which ends after the write `latest`.
    fn and(self, other: Self, latest: u32) -> Self {
        if self.is_empty() || other.is_empty() {
            return if self.is_empty() { other } else { self };
        }
        let ages = |run: Self| {
            let start = latest.wrapping_sub(run.after);
            (start, start.saturating_sub(run.count))
        };
        let (start, end) = (ages(self).0.max(ages(other).0), ages(self).1.min(ages(other).1));
        Self { after: latest.wrapping_sub(start), count: start - end }
    }
}

/// A call that has failed. The streams that its task has not written to since may lack a part of their output.
#[derive(Clone, Copy)]
pub(super) struct Failure {
    pub(super) task: u32,
    /// Those of a failed socket's own kind are its fellows, and not what it was working for.
    pub(super) spared: Option<Origin>,
    /// The number of the write before it, and how many streams had been dropped by then.
    pub(super) latest_write: u32,
    pub(super) dropped: u32,
}

impl Failure {
    pub(super) fn precedes(self, write: u32) -> bool {
        write.wrapping_sub(self.latest_write) as i32 > 0
    }
}

/// What a poll has left for the reactor.
#[derive(Default)]
pub(super) struct News {
    /// How many streams have been dropped, and how many of the first were cut.
    dropped: u32,
    pub(super) cut: u32,
    /// Those of work that has timed out.
    pub(super) cancelled: Writes,
    pub(super) failure: Option<Failure>,
    /// The number of its last write on a port.
    pub(super) port_write: Option<u32>,
}

pub(super) struct Trail {
    /// The signal of the future that is being polled, or `NIL`.
    task: AtomicU32,
    /// The number of the runtime's latest write.
    latest_write: AtomicU32,
    /// It spares the usual poll a look at `news`.
    has_news: AtomicBool,
    news: Lock<News>,
    /// A wait for an upstream has been given up.
    has_left_upstream: AtomicBool,
}

impl Trail {
    pub(super) fn new() -> Self {
        let (latest_write, has_news, has_left_upstream) = Default::default();
        let news = Lock::new(News::default());
        Self { task: NIL.into(), latest_write, has_news, news, has_left_upstream }
    }

    #[inline(always)]
    pub(super) fn task(&self) -> u32 {
        self.task.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_task(&self, signal: u32) {
        self.task.store(signal, Relaxed);
    }

    /// Returns the write's number.
    #[inline(always)]
    pub(super) fn count_write(&self) -> u32 {
        self.catch_up();
        let number = self.latest_write.load(Relaxed).wrapping_add(1);
        self.latest_write.store(number, Relaxed);
        number
    }

    /// Calls `poll`, and adds the writes that it makes to `writes`.
    #[inline(always)]
    pub(super) fn follow<R>(&self, writes: &mut Writes, poll: impl FnOnce() -> R) -> R {
        self.catch_up();
        let (after, polled) = (self.latest_write.load(Relaxed), poll());
        self.catch_up();
        let latest = self.latest_write.load(Relaxed);
        *writes = writes.and(Writes { after, count: latest.wrapping_sub(after) }, latest);
        polled
    }

    /// Notes that the work which made these writes is not going to be finished.
    pub(super) fn cancel(&self, writes: Writes) {
        let latest = self.latest_write.load(Relaxed);
        self.add_news(|news| news.cancelled = news.cancelled.and(writes, latest));
    }

    /// Notes that a call of the running task has failed, on a socket of the kind `spared` or on none.
    #[cold]
    pub(super) fn note_failure(&self, spared: Option<Origin>) {
        self.catch_up();
        let (task, latest_write) = (self.task(), self.latest_write.load(Relaxed));
        self.add_news(|News { failure, dropped, .. }| {
            let earlier = failure.filter(|it| it.task == task);
            let spared = spared.filter(|_| earlier.is_none_or(|it| it.spared == spared));
            let dropped = earlier.map_or(*dropped, |it| it.dropped);
            *failure = Some(Failure { task, spared, latest_write, dropped });
        });
    }

    /// Gives a job's failure and a port's write their places among the writes and drops.
    #[inline(always)]
    fn catch_up(&self) {
        if let notes @ 1.. = polling::take(HAS_FAILED | HAS_WRITTEN) {
            self.heed_notes(notes);
        }
    }

    /// Of a failure and a write that come together, the write is most likely the answer to the failure.
    #[cold]
    pub(super) fn heed_notes(&self, notes: u8) {
        if notes & HAS_FAILED != 0 {
            self.note_failure(None);
        }
        if notes & HAS_WRITTEN != 0 {
            let number = self.count_write();
            self.add_news(|news| news.port_write = Some(number));
        }
    }

    /// Notes whether a wait for an upstream has been given up, and returns what was noted before.
    pub(super) fn note_left_upstream(&self, has_left: bool) -> bool {
        self.has_left_upstream.swap(has_left, Relaxed)
    }

    pub(super) fn count_drop(&self) {
        self.catch_up();
        self.add_news(|news| news.dropped += 1);
    }

    /// Notes that the streams dropped so far belonged to a future that failed or was cancelled.
    pub(super) fn cut_dropped(&self) {
        self.news.with(|news| news.cut = news.dropped);
        core::iter::from_fn(polling::take_dropped).for_each(drop);
    }

    #[inline(always)]
    pub(super) fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
    }

    /// The reactor has something to do when this poll ends.
    pub(super) fn note_news(&self) {
        self.has_news.store(true, Relaxed);
    }

    fn add_news(&self, add: impl FnOnce(&mut News)) {
        self.news.with(add);
        self.note_news();
    }

    pub(super) fn take_news(&self) -> News {
        self.has_news.store(false, Relaxed);
        self.news.with(core::mem::take)
    }
}
