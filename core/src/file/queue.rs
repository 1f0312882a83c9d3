//! A pool's one queue, and the state machine of each of its threads.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::off_loop::OwedJob;
use crate::event_loop::{Context, Reserved};
use crate::memory::{Inline, Memory, Shared, erasable, total};
use crate::queue::{Key, List, NIL, SlotTable};
use crate::sync::{
    CANCELLED, Lock, OPERATION_SIZE, Parker, Pool, Pooled, Progress, Results, call_handler,
    work_for,
};
use crate::sys::{Descriptor, Errno, Mark, Platform, tap};

pub(super) const SHUT_DOWN: Error = Error::new(ErrorKind::Closed, "the pool has been shut down");

/// A job with its handler, with their types erased.
pub(super) trait Execute: Send {
    /// Does the blocking work, or notes why it will not be done.
    fn execute(&mut self, refusal: Option<Error>);
    fn has_failed(&self) -> bool;
    fn deliver(&mut self, context: Option<&mut Context<'_>>) -> Result<()>;
}

erasable!(Execute);

/// A job's place from its start to its delivery. It is taken out to be worked on.
pub(super) type JobCell = Lock<Option<Inline<dyn Execute, OPERATION_SIZE>>>;

pub(super) struct Entry {
    pub(super) job: Pooled<JobCell>,
    /// The task that delivers it, if its result is for a loop.
    pub(super) task: Option<Reserved>,
    /// If it is for no loop, but a channel has started it.
    pub(super) debt: Option<OwedJob>,
}

impl Entry {
    fn execute(&self, owner: usize, refusal: Option<Error>) {
        if let Some(mut job) = self.job.with(Option::take) {
            call_handler(owner, None, || job.execute(refusal));
            self.job.with(|cell| *cell = Some(job));
        }
    }

    pub(super) fn deliver(self, owner: usize) {
        let Self { job, task, debt } = self;
        if let Some(task) = task {
            drop(job);
            // If the loop has stopped, this drops the user's values.
            call_handler(owner, None, || task.post());
            return;
        }
        let taken = job.with(Option::take);
        // Its place is free before its handler runs, which may then start another.
        drop(job);
        let has_failed = taken.as_ref().is_some_and(|job| job.has_failed());
        call_handler(owner, has_failed.then_some(NIL), || {
            let _working = debt.map(OwedJob::work_off);
            _ = taken.map(|mut job| job.deliver(None));
        });
    }
}

pub(super) struct OpenFile<P: Platform> {
    pub(super) fd: P::Fd,
    /// Cleared when the file system turns out to refuse reads that must not block.
    pub(super) may_be_cached: AtomicBool,
}

impl<P: Platform> OpenFile<P> {
    /// Reads some bytes if the kernel has them cached, and never waits for the disk.
    pub(super) fn read_cached(&self, buffer: &mut [u8], offset: u64) -> Option<usize> {
        let outcome =
            self.may_be_cached.load(Relaxed).then(|| self.fd.read_cached_at(buffer, offset))?;
        if outcome.is_err_and(Errno::is_refusal) {
            self.may_be_cached.store(false, Relaxed);
        }
        // Linux 5.9 and 5.10 give zero short of the end, so only a blocking read can find that.
        outcome.ok().filter(|len| *len > 0)
    }
}

pub(super) struct State {
    pub(super) entries: SlotTable<Entry>,
    queue: List,
    idle: u32,
    closed: bool,
}

pub(crate) struct Queue<P: Platform> {
    pub(super) state: Lock<State>,
    pub(super) platform: P,
    pub(super) parker: Inline<dyn Parker>,
    pub(super) jobs: Pool<JobCell>,
    pub(super) files: Pool<OpenFile<P>>,
    pub(super) results: Results,
}

impl<P: Platform> Queue<P> {
    pub(super) const fn memory_size(jobs: u32, files: u32) -> usize {
        total![
            Shared::<Self>::MEMORY_SIZE,
            SlotTable::<Entry>::memory_size(jobs),
            Pool::<JobCell>::memory_size(jobs),
            Pool::<OpenFile<P>>::memory_size(files),
            Results::memory_size(jobs),
        ]
    }

    pub(super) fn new(
        memory: &mut Memory,
        platform: P,
        parker: Inline<dyn Parker>,
        jobs: u32,
        files: u32,
    ) -> Result<Shared<Self>> {
        memory.require(Self::memory_size(jobs, files))?;
        let state = Lock::new(State {
            entries: SlotTable::new(memory, jobs),
            queue: List::default(),
            idle: 0,
            closed: false,
        });
        let (files, results) = (Pool::new(memory, files), Results::new(memory, jobs));
        let queue = Self { state, platform, parker, jobs: Pool::new(memory, jobs), files, results };
        Ok(Shared::new(memory, queue))
    }

    pub(super) fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.with(|state| state.closed)
    }

    /// Hands the entry back if the pool is shut down. There is an entry for each job, so it has
    /// room.
    pub(super) fn push(&self, entry: Entry) -> Result<Key, Entry> {
        let (key, has_idle) = self.state.with(|state| {
            let key = if state.closed { Err(entry) } else { state.entries.insert(entry) }?;
            state.queue.push_back(state.entries.nodes(), key.index);
            let has_idle = state.idle > 0;
            state.idle -= u32::from(has_idle);
            Ok((key, has_idle))
        })?;
        if has_idle {
            self.parker.unpark();
        }
        Ok(key)
    }

    /// Fails a job that no thread has begun. Returns whether it was still queued.
    pub(super) fn withdraw(&self, key: Key) -> bool {
        let entry = self.state.with(|state| {
            state.entries.get_mut(key)?;
            state.queue.remove(state.entries.nodes(), key.index);
            state.entries.remove(key)
        });
        entry.is_some_and(|entry| {
            entry.execute(self.address(), Some(CANCELLED));
            entry.deliver(self.address());
            true
        })
    }

    pub(super) fn shut_down(&self) {
        let idle = self.state.with(|state| {
            state.closed = true;
            core::mem::take(&mut state.idle)
        });
        (0..idle).for_each(|_| self.parker.unpark());
    }
}

impl State {
    pub(super) fn pop(&mut self) -> Option<Entry> {
        let index = self.queue.pop_front(self.entries.nodes())?;
        self.entries.remove(self.entries.key(index))
    }
}

/// One thread of a pool. Doing a job and delivering it are separate steps.
pub(crate) struct Worker<P: Platform> {
    pub(super) queue: Shared<Queue<P>>,
    pub(super) finished: Option<Entry>,
}

impl<P: Platform> Worker<P> {
    pub(super) fn new(queue: Shared<Queue<P>>) -> Self {
        Self { queue, finished: None }
    }

    pub(super) fn run(mut self) {
        let queue = self.queue.clone();
        work_for(queue.address(), || self.step(), || queue.parker.park());
    }

    pub(crate) fn step(&mut self) -> Progress {
        if let Some(entry) = self.finished.take() {
            entry.deliver(self.queue.address());
            return Progress::Worked;
        }
        let (entry, closed) = self.queue.state.with(|state| {
            let entry = state.pop();
            state.idle += u32::from(entry.is_none() && !state.closed);
            (entry, state.closed)
        });
        let Some(entry) = entry else {
            return if closed { Progress::Stopped } else { Progress::Idle };
        };
        tap::note_with(|| (Mark::Working, None));
        entry.execute(self.queue.address(), closed.then_some(SHUT_DOWN));
        tap::note_with(|| (Mark::Served, None));
        self.finished = Some(entry);
        Progress::Worked
    }
}
