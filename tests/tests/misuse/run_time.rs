//! `mem::forget`, panics in `Drop`, re-entry, and things that are given to the wrong loop.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::marker::PhantomData;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Wake};
use std::time::Duration;

use bareloop::task::{AsyncStream, Runtime, RuntimeConfig, Tasks};
use bareloop::{Activity, ErrorKind, EventLoop, LoopConfig, Result, Service, transport};

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn with_runtime() -> (EventLoop<Tasks>, Runtime) {
    EventLoop::new().unwrap().with_runtime(RuntimeConfig::new()).unwrap()
}

fn pair(runtime: &Runtime) -> (AsyncStream, UnixStream) {
    let (near, far) = UnixStream::pair().unwrap();
    (runtime.adopt(near.try_into().unwrap()).unwrap(), far)
}

fn record_errors(
    event_loop: &mut EventLoop<impl Service>,
) -> Rc<RefCell<Vec<(Activity, ErrorKind)>>> {
    let errors = Rc::new(RefCell::new(Vec::new()));
    let seen = errors.clone();
    event_loop.on_error(move |activity, error| seen.borrow_mut().push((activity, error.kind())));
    errors
}

#[test]
fn a_forgotten_loops_local_tasks_are_not_dropped_by_its_last_handle() {
    let mut event_loop =
        EventLoop::builder().config(LoopConfig::new().max_tasks(2)).build().unwrap();
    let (local, handle) = (Rc::new(()), event_loop.handle());
    let captured = local.clone();
    event_loop.context().post(move |_| drop(captured)).unwrap();
    std::mem::forget(event_loop);
    let posts = std::thread::spawn(move || {
        [(); 2].map(|()| handle.post(|_| ()).map_err(|rejected| rejected.error().kind()))
    });
    assert_eq!(posts.join().unwrap(), [Ok(()), Err(ErrorKind::Full)]);
    assert_eq!(Rc::strong_count(&local), 2);
}

#[test]
fn a_panic_while_a_loop_is_dropped_drops_nothing_twice_or_on_another_thread() {
    let (mut event_loop, drops) = (EventLoop::new().unwrap(), Rc::new(RefCell::new(Vec::new())));
    for number in 0..3 {
        let drops = drops.clone();
        let value = OnDrop(move || {
            drops.borrow_mut().push(number);
            assert_ne!(number, 1, "on purpose");
        });
        event_loop.context().post(move |_| drop(value)).unwrap();
    }
    let handle = event_loop.handle();
    assert!(catch_unwind(AssertUnwindSafe(|| drop(event_loop))).is_err());
    let late = std::thread::spawn(move || handle.post(|_| ()).unwrap_err().error().kind());
    assert_eq!(late.join().unwrap(), ErrorKind::Closed);
    assert_eq!(*drops.borrow(), [0, 1]);
}

#[test]
fn a_drop_that_posts_to_the_loop_being_dropped_is_refused() {
    let (mut event_loop, refusals) = (EventLoop::new().unwrap(), Rc::new(Cell::new(0)));
    let handle = event_loop.handle();
    let reenter = || {
        let (handle, refusals) = (handle.clone(), refusals.clone());
        OnDrop(move || refusals.set(refusals.get() + i32::from(handle.post(|_| ()).is_err())))
    };
    let (in_task, in_timer) = (reenter(), reenter());
    event_loop.context().post(move |_| drop(in_task)).unwrap();
    event_loop.context().schedule(Duration::MAX, move |_| drop(in_timer)).unwrap();
    drop(event_loop);
    assert_eq!(refusals.get(), 2);
}

#[test]
fn a_timer_that_cancels_itself_and_panics_as_it_is_dropped_costs_only_a_report() {
    let config = LoopConfig::new().max_timers(1);
    let mut event_loop = EventLoop::builder().config(config).build().unwrap();
    let (errors, value) = (record_errors(&mut event_loop), OnDrop(|| panic!("on purpose")));
    let timer = move |context: &mut bareloop::Context<'_>| {
        let _captured = &value;
        assert!(context.cancel(context.current_timer().unwrap()));
        context.schedule(Duration::ZERO, |context| context.stop()).unwrap();
    };
    event_loop.context().schedule_at_fixed_rate(Duration::ZERO, Duration::ZERO, timer).unwrap();
    event_loop.run().unwrap();
    assert_eq!(*errors.borrow(), [(Activity::Timer, ErrorKind::Panicked)]);
}

#[test]
fn a_task_can_run_another_loop_to_its_end() {
    let (mut outer, runtime) = with_runtime();
    let nested = runtime.clone();
    let task = runtime.spawn(async move {
        bareloop::task::block_on(async |inner| {
            let for_later = nested.spawn(async { 2 })?;
            Ok((inner.spawn(async { 1 })?.await?, for_later))
        })
    });
    let (first, second) = outer.block_on(task.unwrap()).unwrap().unwrap().unwrap();
    assert_eq!((first, outer.block_on(second)), (1, Ok(Ok(2))));
}

#[test]
fn a_socket_and_a_sleep_can_be_awaited_by_a_task_of_another_loop() {
    let ((mut home, own), (mut away, other)) = (with_runtime(), with_runtime());
    // Each has a task in the slot that the other's waker names.
    let polls = Rc::new(Cell::new(0));
    let counted = polls.clone();
    own.spawn(std::future::poll_fn(move |_| {
        counted.set(counted.get() + 1);
        task::Poll::<()>::Pending
    }))
    .unwrap();
    let ((mut near, mut far), sleep) = (pair(&own), own.sleep(Duration::ZERO));
    let task = other.spawn(async move { near.read(&mut [0; 8]).await.and(sleep.await) }).unwrap();
    away.drive().unwrap();
    far.write_all(b"x").unwrap();
    for _ in 0..2 {
        assert!(!task.is_finished());
        home.drive().unwrap();
        away.drive().unwrap();
    }
    assert_eq!((away.block_on(task), polls.get()), (Ok(Ok(Ok(()))), 1));
}

#[test]
fn a_waker_that_panics_is_reported_and_its_socket_goes_on() {
    struct Panicking;

    impl Wake for Panicking {
        fn wake(self: Arc<Self>) {
            panic!("on purpose");
        }
    }

    let (mut event_loop, runtime) = with_runtime();
    let (errors, (mut near, mut far)) = (record_errors(&mut event_loop), pair(&runtime));
    let (mut buffer, waker) = ([0; 8], Arc::new(Panicking).into());
    let mut read = pin!(near.read(&mut buffer));
    assert!(read.as_mut().poll(&mut task::Context::from_waker(&waker)).is_pending());
    far.write_all(b"xy").unwrap();
    assert_eq!(event_loop.block_on(read), Ok(Ok(2)));
    assert_eq!(*errors.borrow(), [(Activity::Task, ErrorKind::Panicked)]);
}

#[test]
fn a_task_that_is_aborted_after_its_socket_woke_it_is_not_polled_again() {
    let (mut event_loop, runtime) = with_runtime();
    let ((mut near, mut far), has_read) = (pair(&runtime), Rc::new(Cell::new(false)));
    let (mut trigger, mut pull) = pair(&runtime);
    let noted = has_read.clone();
    let victim =
        runtime.spawn(async move { noted.set(near.read(&mut [0]).await.is_ok()) }).unwrap();
    let aborter = runtime.spawn(async move {
        trigger.read(&mut [0]).await.unwrap();
        victim.abort();
        victim.await.unwrap_err().kind()
    });
    event_loop.drive().unwrap();
    // Both events come in one batch, in this order.
    pull.write_all(b"x").unwrap();
    far.write_all(b"x").unwrap();
    assert_eq!(event_loop.block_on(aborter.unwrap()), Ok(Ok(ErrorKind::Cancelled)));
    assert!(!has_read.get());
}

/// A transport that drops its own loop, from inside a call on its stream.
struct Saboteur(Rc<RefCell<Option<Box<dyn std::any::Any>>>>);

impl transport::Transport for Saboteur {
    fn receive(&mut self, _: &mut transport::Wire<'_>, _: &mut [u8]) -> Result<usize> {
        Ok(0)
    }

    fn send(&mut self, _: &mut transport::Wire<'_>, _: &[&[u8]]) -> Result<usize> {
        Ok(0)
    }

    fn handshake(&mut self, _: &mut transport::Wire<'_>) -> Result<()> {
        self.0.take();
        Ok(())
    }
}

#[test]
fn a_future_that_is_not_send_is_never_dropped_on_another_thread_when_its_loops_drop_unwinds() {
    struct Witness(Arc<std::sync::Mutex<Vec<std::thread::ThreadId>>>, PhantomData<Rc<()>>);

    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.lock().unwrap().push(std::thread::current().id());
        }
    }

    let (event_loop, runtime) =
        EventLoop::new().unwrap().with_runtime(RuntimeConfig::new()).unwrap();
    let (remote, drops) = (runtime.remote(), Arc::default());
    let witness = Witness(Arc::clone(&drops), PhantomData);
    drop(runtime.spawn(async move { drop(witness) }).unwrap());

    let (near, _far) = std::os::unix::net::UnixStream::pair().unwrap();
    let stream = runtime.adopt(near.try_into().unwrap()).unwrap();
    let saboteur = Saboteur(Rc::new(RefCell::new(Some(Box::new(event_loop)))));
    let handshake = futures_lite::future::poll_once(runtime.handshake(stream, saboteur));
    assert!(matches!(futures_lite::future::block_on(handshake), Some(Err(_))));

    drop(runtime);
    std::thread::spawn(move || drop(remote)).join().unwrap();
    assert!(drops.lock().unwrap().iter().all(|thread| *thread == std::thread::current().id()));
}
