//! Spawning, waking, cancelling and sleeping.

use std::future::{pending, poll_fn};
use std::task::{Poll, Waker};

use bareloop::task::*;
use futures_channel::{mpsc, oneshot};
use futures_lite::{StreamExt, future};

use super::*;

pub(super) type AsyncLoop = EventLoop<Tasks<(), P>, P, Counters>;

pub(super) fn start_on(platform: &P, config: RuntimeConfig) -> (AsyncLoop, Runtime<P>) {
    let builder = EventLoop::builder().platform(platform.to_owned()).observer(Counters::default());
    builder.build().unwrap().with_runtime(config).unwrap()
}

fn start() -> (AsyncLoop, Runtime<P>) {
    start_on(&platform(), RuntimeConfig::new())
}

pub(super) fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn boom() {
    std::panic::resume_unwind(Box::new("boom"));
}

#[test]
fn tasks_need_not_be_send_and_yield_to_each_other_in_order() {
    let ((mut event_loop, runtime), log) = (start(), Log::new());
    let task = |name: char, log: Log<char>| async move {
        for _ in 0..3 {
            log.push(name);
            yield_now().await;
        }
        Rc::new(name)
    };
    let [a, b] = ['a', 'b'].map(|name| runtime.spawn(task(name, log.share())).unwrap());
    let (a, b) = event_loop.block_on(future::zip(a, b)).unwrap();
    assert_eq!(
        (*a.unwrap(), *b.unwrap(), String::from_iter(log.get())),
        ('a', 'b', "ababab".into())
    );
    assert!(event_loop.observer().turns >= 4, "a yield lets the loop take a turn");
}

#[test]
fn a_full_table_hands_the_future_back_until_a_handle_lets_go() {
    let (mut event_loop, runtime) = start_on(&platform(), RuntimeConfig::new().max_spawned(1));
    let first = runtime.spawn(async { 1 }).unwrap();
    event_loop.drive().unwrap();
    let refused = runtime.spawn(async { 2 }).unwrap_err();
    assert!(first.is_finished() && refused.to_string().contains("max_spawned is 1"));
    drop(first);
    assert_eq!(event_loop.block_on(runtime.spawn(refused.into_inner()).unwrap()), Ok(Ok(2)));
}

// Rule: what is cancelled or times out frees its slots.
#[test]
fn a_thousand_aborts_and_timeouts_give_every_place_back() {
    let config = RuntimeConfig::new().max_spawned(1).max_sleeps(2);
    let ((mut event_loop, runtime), held) = (start_on(&platform(), config), Rc::new(()));
    let rounds = async {
        for _ in 0..1000 {
            let (sleep, held) = (runtime.sleep(Duration::MAX), held.clone());
            let mut task = runtime.spawn(async move { (sleep.await, held) }).unwrap();
            let waited = runtime.timeout(Duration::ZERO, &mut task).await;
            assert_eq!(kind(waited), Some(ErrorKind::TimedOut));
            task.abort();
            task.abort();
            assert_eq!(kind(task.await), Some(ErrorKind::Cancelled));
        }
    };
    event_loop.block_on(rounds).unwrap();
    assert_eq!((Rc::strong_count(&held), event_loop.drive()), (1, Ok(Resume::WhenReadable)));
}

// Rule: a late or repeated cancel does nothing.
#[test]
fn a_task_can_abort_itself_and_a_late_abort_does_nothing() {
    let ((mut event_loop, runtime), own) = (start(), Rc::new(RefCell::new(None::<JoinHandle<()>>)));
    let inner = own.clone();
    let suicidal = async move {
        inner.borrow().as_ref().unwrap().abort();
        pending().await
    };
    own.replace(runtime.spawn(suicidal).ok());
    let finished = runtime.spawn(async { 7 }).unwrap();
    event_loop.drive().unwrap();
    finished.abort();
    let (aborted, output) =
        event_loop.block_on(future::zip(own.take().unwrap(), finished)).unwrap();
    assert_eq!((kind(aborted), output), (Some(ErrorKind::Cancelled), Ok(7)));
}

#[test]
fn a_panic_in_a_poll_or_a_drop_ends_only_its_own_task() {
    let ((mut event_loop, runtime), errors) = (start(), Log::new());
    let log = errors.share();
    event_loop.on_error(move |activity, error| log.push((activity, error.kind())));
    let in_poll = runtime.spawn(async { boom() }).unwrap();
    let bomb = OnDrop(boom);
    let in_drop = runtime.spawn(async move { (pending::<()>().await, drop(bomb)) }).unwrap();
    runtime.spawn(async { OnDrop(boom) }).unwrap();
    let bystander = runtime.spawn(runtime.sleep(MILLISECOND)).unwrap();
    in_drop.abort();
    let all = async { (kind(in_poll.await), kind(in_drop.await), bystander.await) };
    let expected = (Some(ErrorKind::Panicked), Some(ErrorKind::Cancelled), Ok(Ok(())));
    assert_eq!(event_loop.block_on(all), Ok(expected));
    assert_eq!(errors.get(), [(Activity::Task, ErrorKind::Panicked); 3]);
}

#[test]
fn a_drop_may_spawn_and_sleep() {
    let ((mut event_loop, runtime), (sender, mut received)) = (start(), mpsc::unbounded());
    let inner = runtime.clone();
    let guard = OnDrop(move || {
        let (sender, sleep) = (sender.clone(), inner.sleep(MILLISECOND));
        inner.spawn(async move { sender.unbounded_send(sleep.await) }).unwrap();
    });
    runtime.spawn(async move { (pending::<()>().await, drop(guard)) }).unwrap().abort();
    assert_eq!(event_loop.block_on(received.next()), Ok(Some(Ok(()))));
}

// Rule: work that races a shutdown runs or is handed back, and writes to no reused descriptor.
#[test]
fn a_waker_that_outlives_its_task_or_its_loop_is_harmless() {
    let (mut event_loop, runtime) = start_on(&platform(), RuntimeConfig::new().max_spawned(1));
    let own_waker = poll_fn(|context| Poll::Ready(context.waker().clone()));
    let waker: Waker = event_loop.block_on(runtime.spawn(own_waker).unwrap()).unwrap().unwrap();
    waker.wake_by_ref();
    event_loop.drive().unwrap();
    let successor = runtime.spawn(runtime.sleep(MILLISECOND)).unwrap();
    waker.wake_by_ref();
    assert_eq!(event_loop.block_on(successor), Ok(Ok(Ok(()))));
    drop((event_loop, runtime));
    waker.wake_by_ref();
    waker.wake();
}

#[test]
fn what_outlives_its_loop_fails_with_closed() {
    let ((mut event_loop, runtime), held) = (start(), Rc::new(()));
    let (inner, mut sleep) = ((held.clone(), runtime.clone()), runtime.sleep(Duration::MAX));
    let task = runtime.spawn(async move { (pending::<()>().await, drop(inner)) }).unwrap();
    assert!(future::block_on(future::poll_once(&mut sleep)).is_none());
    runtime.handle().stop();
    assert_eq!(kind(event_loop.block_on(pending::<()>())), Some(ErrorKind::Closed));
    assert_eq!(Rc::strong_count(&held), 1);
    drop(event_loop);
    assert_eq!(kind(future::block_on(task)), Some(ErrorKind::Closed));
    assert_eq!(kind(future::block_on(sleep)), Some(ErrorKind::Closed));
    assert_eq!(runtime.spawn(async {}).unwrap_err().error().kind(), ErrorKind::Closed);
}

#[test]
fn forgetting_leaks_a_place_and_nothing_else() {
    let config = RuntimeConfig::new().max_spawned(1).max_sleeps(1);
    let (mut event_loop, runtime) = start_on(&platform(), config);
    std::mem::forget(runtime.spawn(async {}).unwrap());
    let mut sleep = runtime.sleep(Duration::ZERO);
    assert_eq!(event_loop.block_on(future::poll_once(&mut sleep)), Ok(None));
    std::mem::forget(sleep);
    assert_eq!(
        kind(event_loop.block_on(runtime.sleep(MILLISECOND)).unwrap()),
        Some(ErrorKind::Full)
    );
    assert_eq!(runtime.spawn(async {}).unwrap_err().error().kind(), ErrorKind::Full);
}

#[test]
fn other_crates_futures_work() {
    let (mut event_loop, runtime) = start();
    let ((mut sender, receiver), (reply, replied)) = (mpsc::channel(1), oneshot::channel());
    let producer = async move {
        for number in 1..=100 {
            poll_fn(|context| sender.poll_ready(context)).await.unwrap();
            sender.start_send(number).unwrap();
        }
    };
    runtime.spawn(producer).unwrap();
    runtime.spawn(async { reply.send(receiver.fold(0, |sum, one| sum + one).await) }).unwrap();
    let raced = future::or(async { replied.await.ok() }, pending());
    assert_eq!(event_loop.block_on(raced), Ok(Some(5050)));
}

// Rule: a delay counts from its call, not from a stale clock.
#[test]
fn sleeps_are_never_early_and_do_not_spin() {
    let platform = platform();
    let (mut event_loop, runtime) = start_on(&platform, RuntimeConfig::new());
    let delay = Duration::from_micros(1900);
    let sleeps = async {
        for round in 0..100 {
            // It counts from the call, however slow the task has been.
            spend(&platform, MILLISECOND * u32::from(round % 10 == 0));
            let start = now(&platform);
            runtime.sleep(delay).await.unwrap();
            assert!(now(&platform) - start >= delay);
        }
    };
    event_loop.block_on(sleeps).unwrap();
    assert!(event_loop.observer().turns < 400, "{:?}", event_loop.observer());
}

// Rule: a huge delay does not overflow.
#[test]
fn huge_delays_neither_panic_nor_end() {
    let (mut event_loop, runtime) = start();
    let delays = [Duration::MAX, Duration::from_secs(100 * 365 * 86_400), MILLISECOND * (1 << 31)];
    let tasks = delays.map(|delay| runtime.spawn(runtime.sleep(delay)).unwrap());
    event_loop.block_on(runtime.sleep(QUIET)).unwrap().unwrap();
    assert!(!tasks.iter().any(JoinHandle::is_finished) && event_loop.observer().turns < 10);
}

#[test]
fn an_interval_keeps_its_rate_and_makes_up_missed_ticks() {
    let platform = platform();
    let (mut event_loop, runtime) = start_on(&platform, RuntimeConfig::new());
    let (start, mut interval) = (runtime.now(), runtime.interval(MILLISECOND));
    let ticks = async {
        let first = interval.tick().await.unwrap();
        assert!(first - start >= MILLISECOND);
        spend(&platform, 5 * MILLISECOND);
        for tick in 1..10 {
            // A cancelled wait loses no tick.
            let due = match future::poll_once(interval.tick()).await {
                Some(due) => due,
                None => interval.tick().await,
            };
            assert_eq!(due, Ok(first + tick * MILLISECOND));
            assert!(runtime.now() >= first + tick * MILLISECOND);
        }
    };
    event_loop.block_on(ticks).unwrap();
}

#[test]
fn floods_of_wakes_and_of_closures_starve_neither_each_other_nor_timers() {
    for ratio in [1, 50, 100] {
        let builder = EventLoop::builder().platform(platform());
        let event_loop = builder.config(LoopConfig::new().io_ratio(ratio)).build().unwrap();
        let (mut event_loop, runtime) = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
        let (closures, polls) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
        flood(&mut event_loop.context(), closures.clone());
        // Two tasks that wake each other for ever, and one that sleeps for no time.
        let (pings, pongs) = (mpsc::unbounded(), mpsc::unbounded());
        pings.0.unbounded_send(()).unwrap();
        for (input, output) in [(pings.1, pongs.0), (pongs.1, pings.0)] {
            let polls = polls.clone();
            let relay = input.for_each(move |()| {
                polls.set(polls.get() + 1);
                output.unbounded_send(()).unwrap();
            });
            runtime.spawn(relay).unwrap();
        }
        let inner = runtime.clone();
        runtime.spawn(async move { while inner.sleep(Duration::ZERO).await.is_ok() {} }).unwrap();
        event_loop.block_on(runtime.sleep(MILLISECOND)).unwrap().unwrap();
        assert!(closures.get() > 0 && polls.get() > 0);
    }
}
