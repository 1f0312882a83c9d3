//! Wakes, timeouts, and work that never ends.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::*;

// Rule: one wake does not keep firing.
#[test]
fn a_wake_of_the_polling_thread_is_followed_by_idleness() {
    let mut dock = Dock::new(1);
    let (near, _far) = dock.pair();
    for _ in 0..2 {
        dock.assert_idle();
        assert_eq!(dock.finish(near.write("x").future()).count, 1);
    }
    dock.assert_idle();
}

// Rule: endless tasks leave room for I/O, timers and a shutdown.
// Rule: a timer that restarts with no delay lets others run.
#[test]
fn endless_completions_starve_neither_io_nor_timeouts_nor_shutdown() {
    type Step = fn(&PortStream<P>, Arc<AtomicU32>);
    fn write_again(stream: &PortStream<P>, runs: Arc<AtomicU32>) {
        runs.fetch_add(1, Relaxed);
        // The option costs a syscall, without which simulated time would stand still.
        _ = stream.set_options(SocketOptions::new().no_delay(true));
        _ = stream.write("").then(|done| write_again(&done.stream, runs));
    }
    fn time_out_again(stream: &PortStream<P>, runs: Arc<AtomicU32>) {
        runs.fetch_add(1, Relaxed);
        let read = stream.read([0]).timeout(Duration::ZERO);
        _ = read.then(|done| time_out_again(&done.stream, runs));
    }
    for again in [write_again as Step, time_out_again] {
        let (mut dock, runs) = (Dock::new(1), Arc::new(AtomicU32::new(0)));
        let ((busy, _busy_far), (other, far)) = (dock.pair(), dock.pair());
        again(&busy, runs.clone());
        dock.until(|| (runs.load(Relaxed) > 100).then_some(()));
        let timed = dock.finish(other.read([0]).timeout(MILLISECOND).future());
        assert_eq!(kind(timed.result), Some(ErrorKind::TimedOut));
        let reading = other.read([0]).future();
        far.stream.write(b"x").unwrap();
        assert_eq!(dock.finish(reading).count, 1);
        dock.threads.port.shutdown();
        dock.until(|| (Arc::strong_count(&runs) == 1).then_some(()));
    }
}

// Rule: a fraction of a millisecond is neither dropped nor spun through.
// Rule: a delay counts from its call, not from a stale clock.
#[test]
fn timeouts_of_1_9_ms_count_from_their_call_and_are_never_early() {
    const DELAY: Duration = Duration::from_micros(1900);
    fn chain(stream: &PortStream<P>, platform: P, round: u32, took: mpsc::Sender<Duration>) {
        spend(&platform, 3 * MILLISECOND * u32::from(round.is_multiple_of(50)));
        let start = now(&platform);
        _ = stream.read([0]).timeout(DELAY).then(move |read| {
            if took.send(now(&platform) - start).is_ok() {
                chain(&read.stream, platform, round + 1, took);
            }
        });
    }
    let (mut dock, (sender, took)) = (Dock::new(2), mpsc::channel());
    let (near, _far) = dock.pair();
    chain(&near, dock.platform.to_owned(), 0, sender);
    assert!((0..500).all(|_| dock.until(|| took.try_recv().ok()) >= DELAY));
}

// Rule: a huge delay does not overflow.
#[test]
fn the_longest_timeouts_leave_the_port_idle() {
    let mut dock = Dock::new(2);
    for delay in [Duration::MAX, Duration::from_secs(100 * 365 * 86_400), MILLISECOND * (1 << 31)] {
        let (near, far) = dock.pair();
        let reading = near.read([0]).timeout(delay).future();
        dock.assert_idle();
        far.stream.write(b"x").unwrap();
        assert_eq!(bytes(&dock.finish(reading)), (&b"x"[..], None));
    }
}

// Rule: a timeout does not count the loop's own lateness.
#[test]
fn a_read_that_came_while_the_port_was_busy_beats_its_timeout() {
    let mut dock = Dock::new(1);
    let ((near, far), (sender, reads)) = (dock.pair(), mpsc::channel());
    dock.in_handler(move |platform| {
        near.read([0; 16]).timeout(MILLISECOND).then(move |read| _ = sender.send(read)).unwrap();
        far.stream.write(b"in time").unwrap();
        spend(platform, QUIET);
    });
    let read = dock.until(|| reads.try_recv().ok());
    assert_eq!(bytes(&read), (&b"in time"[..], None));
}
