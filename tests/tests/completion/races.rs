//! Other threads against a port, a pool or a runtime that is falling asleep or shutting down.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use futures_lite::StreamExt;

use super::sockets::{pair, port};
use super::*;

// Rule: work that arrives just as the loop falls asleep still runs.
// Rule: when several threads post at once, the last task still runs.
#[test]
fn operations_started_as_the_port_goes_to_sleep_all_complete() {
    for threads in [1, 3] {
        let port = port(threads);
        let producer = || {
            let (near, _far) = pair(&port);
            // Each goes quiet until its operation has ended, so a lost wake would hang here.
            for _ in 0..1000 {
                let mut written = near.write("").future().unwrap();
                assert_eq!(written.wait(Some(PATIENCE)).unwrap().result, Ok(()));
                let mut read = near.read([0]).timeout(Duration::ZERO).future().unwrap();
                let read = read.wait(Some(PATIENCE)).unwrap();
                assert_eq!(kind(read.result), Some(ErrorKind::TimedOut));
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(producer)));
    }
}

/// Calls `start` until it is refused as closed, while another thread calls `shut_down`. Whatever
/// was accepted must have counted itself by then.
fn race(shut_down: impl FnOnce() + Send, start: impl Fn(Arc<AtomicU32>) -> Option<ErrorKind>) {
    let (ran, mut taken) = (Arc::new(AtomicU32::new(0)), 0);
    thread::scope(|scope| {
        scope.spawn(shut_down);
        loop {
            match start(ran.clone()) {
                None => taken += 1,
                Some(ErrorKind::Closed) => break,
                Some(_) => thread::yield_now(),
            }
        }
    });
    assert_eq!((ran.load(SeqCst), Arc::strong_count(&ran)), (taken, 1));
}

// Rule: work that races a shutdown runs or is handed back, and writes to no reused descriptor.
#[test]
fn an_operation_that_races_shutdown_completes_or_is_handed_back() {
    for _ in 0..200 {
        let port = port(2);
        let (near, _far) = pair(&port);
        race(
            || port.shutdown(),
            |ran| {
                kind(
                    near.write("").then(move |_| _ = ran.fetch_add(1, SeqCst)).map_err(Error::from),
                )
            },
        );
    }
}

// Rule: work that races a shutdown runs or is handed back, and writes to no reused descriptor.
#[test]
fn a_job_that_races_shutdown_gives_a_result_or_is_handed_back() {
    for _ in 0..200 {
        let pool = Pool::new(PoolConfig::new().threads(2).max_jobs(4)).unwrap();
        race(
            || pool.shutdown(),
            |ran| {
                kind(
                    pool.run(|| ())
                        .then(move |_| _ = ran.fetch_add(1, SeqCst))
                        .map_err(Error::from),
                )
            },
        );
    }
}

// Rule: when several threads post at once, the last task still runs.
#[test]
fn the_last_wake_of_a_burst_from_several_threads_is_heard_and_later_ones_outlive_the_loop() {
    for _ in 0..100 {
        let (sender, mut receiver) = futures_channel::mpsc::unbounded();
        let (keep, kept) = mpsc::channel::<std::task::Waker>();
        let burst = || (0..50).for_each(|_| sender.unbounded_send(()).unwrap());
        thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(burst));
            // These wakes race the loop's end.
            scope.spawn(move || {
                kept.iter().for_each(|own| (0..500).for_each(|_| own.wake_by_ref()))
            });
            let heard = task::block_on(async move |runtime| {
                let heard = runtime.timeout(PATIENCE, (&mut receiver).take(150).count()).await;
                let own = std::future::poll_fn(|context| context.waker().clone().into());
                keep.send(own.await).unwrap();
                heard
            });
            assert_eq!(heard, Ok(150));
        });
    }
}
