//! Starting a job, and choosing where its result goes.

use super::queue::{Entry, Execute, Queue, SHUT_DOWN};
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::off_loop::OwedJob;
use crate::event_loop::{Context, Handle, TaskResult};
use crate::guard::guard;
use crate::memory::{Inline, Shared, check_capture};
use crate::opaque::opaque_debug;
use crate::queue::Key;
use crate::sync::Rejected;
use crate::sync::polling::{self, HAS_FAILED};
use crate::sync::{Awaited, Lock, Pending, nesting};
use crate::sys::{Native, Platform};

pub trait Work: Send + 'static {
    /// What is handed back if it cannot start.
    type Back;
    type Output: Send + 'static;

    /// Does what it can without blocking. Returns whether that was all.
    fn try_now(&mut self) -> bool {
        false
    }

    fn run(&mut self) -> Result<()>;
    fn finish(self, result: Result<()>) -> Self::Output;
    fn back(self) -> Self::Back;
}

/// Work for a pool that has not started yet. It starts when you say where its result goes, with
/// [`Self::on_loop`], [`Self::then`], [`Self::future`] or `.await`.
///
/// Each of those hands the buffer, the path or the closure back if the pool has `max_jobs` already,
/// or has been shut down.
#[must_use = "nothing starts until `on_loop`, `then`, `future` or `.await`"]
pub struct Job<W, P: Platform = Native> {
    pub(super) queue: Shared<Queue<P>>,
    pub(super) work: W,
}

struct Started<W, F> {
    parts: Option<(W, F)>,
    /// `None` until the work is done.
    result: Option<Result<()>>,
}

impl<W: Work, F: FnOnce(Option<&mut Context<'_>>, W::Output) -> Result<()> + Send> Execute
    for Started<W, F>
{
    fn execute(&mut self, refusal: Option<Error>) {
        if let (Some((work, _)), None) = (&mut self.parts, self.result) {
            self.result = Some(refusal.map_or_else(|| guard(|| work.run()).flatten(), Err));
        }
    }

    fn has_failed(&self) -> bool {
        self.result.is_none_or(|result| result.is_err_and(|it| it.kind() != ErrorKind::Cancelled))
    }

    fn deliver(&mut self, context: Option<&mut Context<'_>>) -> Result<()> {
        let result = self.result.unwrap_or(Err(SHUT_DOWN));
        self.parts.take().map_or(Ok(()), |(work, handler)| handler(context, work.finish(result)))
    }
}

impl<W: Work, P: Platform> Job<W, P> {
    /// Starts the job, and has `handler` called with its result as a task on the loop of `handle`.
    ///
    /// The task's place in the loop's queue is reserved now, so that the result can never find the
    /// queue full. This call therefore also fails if the queue is full. If the loop stops first,
    /// `handler` is dropped without being called.
    pub fn on_loop<F, R>(self, handle: &Handle, handler: F) -> Result<(), Rejected<W::Back>>
    where
        F: FnOnce(&mut Context<'_>, W::Output) -> R + Send + 'static,
        R: TaskResult,
    {
        check_capture::<F>();
        self.start(Some(handle), true, |context, output| {
            context.map_or(Ok(()), |context| handler(context, output).into_result())
        })
        .map(drop)
        .map_err(|rejected| handle.refuse(handle.current_account(), rejected))
    }

    /// Starts the job, and has `handler` called with its result on the pool's thread.
    ///
    /// If a read finds all its bytes cached, `handler` is called inside this call instead, up to 16
    /// nested calls deep.
    pub fn then<F: FnOnce(W::Output) + Send + 'static>(
        self,
        handler: F,
    ) -> Result<(), Rejected<W::Back>> {
        check_capture::<F>();
        self.start_off_loop(nesting().1, handler).map(drop).map_err(OwedJob::refuse)
    }

    /// Starts the job, and returns a future for its result. It also fails if `max_jobs` futures are
    /// in use.
    pub fn future(self) -> Result<Pending<W::Output>, Rejected<W::Back>> {
        let queue = self.queue.clone();
        match queue.results.pending(queue.address(), "too many futures are held: max_jobs") {
            Ok((pending, fill)) => Ok(match self.start_off_loop(true, fill)? {
                Some(key) => pending.withdrawn_by(move || queue.withdraw(key)),
                None => pending,
            }),
            Err(error) => Err(Rejected::new(self.work.back(), error)),
        }
    }

    fn start_off_loop(
        self,
        may_deliver_here: bool,
        handler: impl FnOnce(W::Output) + Send + 'static,
    ) -> Result<Option<Key>, Rejected<W::Back>> {
        self.start(None, may_deliver_here, |_, output| {
            handler(output);
            Ok(())
        })
    }

    /// Returns its place in the queue, unless it has been delivered already.
    fn start<F>(
        self,
        handle: Option<&Handle>,
        may_deliver_here: bool,
        handler: F,
    ) -> Result<Option<Key>, Rejected<W::Back>>
    where
        F: FnOnce(Option<&mut Context<'_>>, W::Output) -> Result<()> + Send + 'static,
    {
        let Self { queue, mut work } = self;
        let entry = match queue.reserve(handle) {
            Ok(entry) => entry,
            Err(error) => return Err(Rejected::new(work.back(), error)),
        };
        let result = work.try_now().then_some(Ok(()));
        entry.job.with(|cell| {
            *cell = Some(Inline::new(Started { parts: Some((work, handler)), result }))
        });
        // A job that loses a race with the shutdown has been accepted, and gets its error here.
        let queued =
            if result.is_some() && may_deliver_here { Err(entry) } else { queue.push(entry) };
        Ok(queued.map_err(|entry| entry.deliver(queue.address())).ok())
    }
}

impl<T: Send + 'static, W: Work<Output = Result<T>>, P: Platform> Job<W, P> {
    /// Returns a future that starts the job once it is awaited, and has a single `Result`. A refusal to start and the
    /// job's own error both arrive there, so one `?` is enough.
    pub async fn flat(self) -> Result<T> {
        let started = self.future().map_err(Error::from);
        async { started?.await }.await.inspect_err(|_| polling::note(HAS_FAILED))
    }
}

/// Awaiting a job starts it, as [`Job::future`] does.
impl<W: Work, P: Platform> IntoFuture for Job<W, P> {
    type Output = Result<W::Output, Rejected<W::Back>>;
    type IntoFuture = Awaited<W::Output, W::Back>;

    fn into_future(self) -> Self::IntoFuture {
        Awaited::new(self.future())
    }
}

impl<P: Platform> Queue<P> {
    /// Takes everything that a job will need.
    fn reserve(&self, handle: Option<&Handle>) -> Result<Entry> {
        self.parker.check()?;
        if self.is_closed() {
            return Err(SHUT_DOWN);
        }
        let full = || Error::full("the pool is full: max_jobs", self.jobs.capacity());
        let [job, for_task] = self.jobs.share(Lock::new(None)).ok_or_else(full)?;
        let deliver = move |context: &mut Context<'_>| {
            let taken = for_task.with(Option::take);
            drop(for_task);
            taken.map_or(Ok(()), |mut job| job.deliver(Some(context)))
        };
        Ok(Entry {
            job,
            task: handle.map(|handle| handle.reserve(deliver)).transpose()?,
            debt: handle.is_none().then(OwedJob::for_job).flatten(),
        })
    }
}

opaque_debug!([W, P: Platform] Job<W, P>);

/// A blocking call with its argument, and then what it returned.
struct Call<A, F, T>(Option<(A, F)>, Option<T>);

/// The work of calling `call`. Its `argument` is what is handed back if it cannot start.
pub(super) fn blocking<A: Send + 'static, T: Send + 'static>(
    argument: A,
    call: impl FnOnce(A) -> Result<T> + Send + 'static,
) -> impl Work<Back = A, Output = Result<T>> {
    check_capture::<A>();
    Call(Some((argument, call)), None)
}

impl<A: Send + 'static, F, T: Send + 'static> Work for Call<A, F, T>
where
    F: FnOnce(A) -> Result<T> + Send + 'static,
{
    type Back = A;
    type Output = Result<T>;

    fn run(&mut self) -> Result<()> {
        self.1 = self.0.take().map(|(argument, call)| call(argument)).transpose()?;
        Ok(())
    }

    fn finish(self, result: Result<()>) -> Result<T> {
        result.and(self.1.ok_or(SHUT_DOWN))
    }

    fn back(self) -> A {
        self.0.expect("a refused job has not run").0
    }
}
