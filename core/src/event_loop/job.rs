//! Users' closures, stored inline, and the one place where they cross threads.
#![expect(unsafe_code, reason = "the cross-thread queue's contract")]

use core::any::Any;
use core::marker::PhantomData;

use super::accounts::Debt;
use super::scheduler::{Context, Job, Run};
use super::timers::{Command, Timing};
use crate::error::Result;
use crate::memory::{Inline, check_capture};
use crate::queue::Key;
use crate::sync::mpsc::{Producer, Refusal, Staged};

/// The return type of a task, a timer or a hook: either `()`, or a `Result<()>` whose error goes to
/// the loop's error hook. This trait is sealed.
pub trait TaskResult: sealed::IntoResult {}

impl TaskResult for () {}
impl TaskResult for Result<()> {}

mod sealed {
    use crate::error::Result;

    pub trait IntoResult {
        fn into_result(self) -> Result<()>;
    }

    impl IntoResult for () {
        fn into_result(self) -> Result<()> {
            Ok(())
        }
    }

    impl IntoResult for Result<()> {
        fn into_result(self) -> Result<()> {
            self
        }
    }
}

/// A closure in a form that a job can run, and can give back unused. `How` is one of the markers
/// below.
pub(crate) struct Wrapped<How, F>(Option<F>, PhantomData<How>);

pub(crate) struct Once;
pub(crate) struct Repeated;
/// A closure and its argument, kept apart so that the argument can be handed back.
pub(crate) struct Applied;

impl<F: FnOnce(&mut Context<'_>) -> R + 'static, R: TaskResult> Run for Wrapped<Once, F> {
    fn run(&mut self, context: &mut Context<'_>) -> Result<()> {
        self.0.take().map_or(Ok(()), |closure| closure(context).into_result())
    }
}

impl<F: FnMut(&mut Context<'_>) -> R + 'static, R: TaskResult> Run for Wrapped<Repeated, F> {
    fn run(&mut self, context: &mut Context<'_>) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |closure| closure(context).into_result())
    }
}

impl<T: 'static, F: FnOnce(T, &mut Context<'_>) -> Result<()> + 'static> Run
    for Wrapped<Applied, (T, F)>
{
    fn run(&mut self, context: &mut Context<'_>) -> Result<()> {
        self.0.take().map_or(Ok(()), |(argument, closure)| closure(argument, context))
    }
}

/// A marker with which a closure of type `F` can be run.
pub(crate) trait Runs<F>: Sized + 'static {
    fn job(closure: F, debt: Debt) -> Job;
}

impl<How: 'static, F> Runs<F> for How
where
    Wrapped<How, F>: Run,
{
    fn job(closure: F, debt: Debt) -> Job {
        check_capture::<F>();
        Job(Inline::new(Wrapped::<How, F>(Some(closure), PhantomData)), debt)
    }
}

impl Job {
    /// The closure of a job that `How` made, and that has not run.
    #[cold]
    fn into_closure<How: 'static, F: 'static>(mut self) -> F {
        let wrapped = (&mut *self.0 as &mut dyn Any).downcast_mut::<Wrapped<How, F>>();
        wrapped.and_then(|wrapped| wrapped.0.take()).expect("a refused job is unchanged")
    }

    #[inline]
    pub(super) fn run(&mut self, context: &mut Context<'_>) -> Result<()> {
        self.0.run(context)
    }
}

pub(super) fn send_task<How: Runs<F>, F: Send + 'static>(
    queue: &Producer<Job>,
    closure: F,
    debt: Debt,
) -> Result<(), (F, Refusal)> {
    // SAFETY: the job holds only the closure, which is `Send`.
    unsafe { queue.push_with(closure, |it| How::job(it, debt), Job::into_closure::<How, F>) }
}

pub(super) fn stage_task<F: Send>(
    queue: &Producer<Job>,
    closure: F,
    debt: Debt,
) -> Result<Staged<Job>, Refusal>
where
    Once: Runs<F>,
{
    // SAFETY: the job holds only the closure, which is `Send`.
    unsafe { queue.stage(Once::job(closure, debt)) }.map_err(|(_, refusal)| refusal)
}

pub(super) fn send_timer<How: Runs<F>, F: Send + 'static>(
    queue: &Producer<Command<Job>>,
    key: Key,
    timing: Timing,
    closure: F,
    debt: Debt,
) -> Result<(), (F, Refusal)> {
    // SAFETY: the job holds only the closure, which is `Send`, and the rest is plain data.
    match unsafe { queue.push(Command::Arm(key, timing, How::job(closure, debt))) } {
        Ok(()) => Ok(()),
        Err((Command::Arm(_, _, job), refusal)) => Err((job.into_closure::<How, F>(), refusal)),
        Err(_) => unreachable!("a refused command is unchanged"),
    }
}

/// Moves a timer to `deadline`, or cancels it.
pub(super) fn send_change(
    queue: &Producer<Command<Job>>,
    key: Key,
    deadline: Option<crate::Instant>,
) -> Result<(), Refusal> {
    // SAFETY: this command is plain data.
    unsafe { queue.push(Command::Change(key, deadline)) }.map_err(|(_, refusal)| refusal)
}
