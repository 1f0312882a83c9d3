//! Futures at the places where event loops are known to fail: shared batches, stalls and budgets.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};

use bareloop::task::*;
use futures_lite::future::{or, zip};

use super::async_sockets::{Net, read_to_end, run};
use super::futures::{kind, start_on};
use super::*;

impl Net {
    /// A stream on the runtime, and its peer outside.
    fn with_peer(&self) -> (AsyncStream<P>, Peer) {
        let (near, far) = connection(&self.platform);
        (self.runtime.adopt(near).unwrap(), Peer::new(far))
    }
}

// Rule: one wake does not keep firing.
#[test]
fn a_wake_of_a_sleeping_task_is_followed_by_one_poll_and_then_idleness() {
    let (platform, wakers) = (platform(), Log::new());
    let ((mut event_loop, runtime), log) =
        (start_on(&platform, RuntimeConfig::new()), wakers.share());
    let endless = std::future::poll_fn(move |context| {
        log.push(context.waker().clone());
        std::task::Poll::<()>::Pending
    });
    runtime.spawn(endless).unwrap();
    let mut watcher = watcher(&platform, &event_loop, Interest::READ, Trigger::Level);
    let mut is_roused =
        |time| !watcher.wait(&mut [Event::default()], Some(time)).unwrap().is_empty();
    for polls in 1..4 {
        assert!(
            (0..3).any(|_| event_loop.drive() == Ok(Resume::WhenReadable) && !is_roused(QUIET))
        );
        assert_eq!(wakers.len(), polls);
        wakers.get()[0].wake_by_ref();
        assert!(is_roused(PATIENCE));
    }
}

// Rule: the next socket with a closed one's number gets none of that one's events.
#[test]
fn a_socket_that_is_dropped_in_a_batch_leaves_nothing_to_its_successor() {
    run(async |net| {
        let ((mut a, a_far), (mut b, b_far)) = (net.with_peer(), net.with_peer());
        let (c, c_far) = connection(&net.platform);
        let send_both = async {
            [&a_far, &b_far].iter().for_each(|far| _ = far.stream.write(b"old").unwrap());
            spend(&net.platform, MILLISECOND);
        };
        let (mut first, mut second) = ([0], [0]);
        assert_eq!(zip(or(a.read(&mut first), b.read(&mut second)), send_both).await.0, Ok(1));
        drop((a, b));
        // The duplicate takes the lowest free number, and the stream a slot that was just freed.
        let (mut c, mut buffer) = (net.runtime.adopt(c.try_clone().unwrap()).unwrap(), [0; 9]);
        assert!(net.stays_pending(c.read(&mut buffer)).await);
        c_far.write(b"own").unwrap();
        assert_eq!((c.read(&mut buffer).await, &buffer[..3]), (Ok(3), &b"own"[..]));
    });
}

// Rule: a socket closed with input waiting is not read again.
#[test]
fn a_task_that_is_aborted_with_its_input_ready_reads_none_of_it() {
    run(async |net| {
        let (near, far) = connection(&net.platform);
        let duplicate = near.try_clone().unwrap();
        let mut near = net.runtime.adopt(near).unwrap();
        let reader = net.runtime.spawn(async move { near.read(&mut [0; 9]).await }).unwrap();
        yield_now().await;
        far.write(b"x").unwrap();
        await_unread(&net.platform, &duplicate, 1);
        reader.abort();
        assert_eq!(kind(reader.await), Some(ErrorKind::Cancelled));
        assert_eq!(duplicate.read(&mut [0; 9]), Ok(1));
    });
}

// Rule: a closed socket does not wake the loop, even if a duplicate of its descriptor is still open.
#[test]
fn a_socket_that_is_dropped_while_a_duplicate_lives_is_heard_of_no_more() {
    let platform = platform();
    let (mut event_loop, runtime) = start_on(&platform, RuntimeConfig::new());
    let (near, far) = connection(&platform);
    let duplicate = near.try_clone().unwrap();
    runtime.adopt(near).unwrap().abort();
    assert_eq!(event_loop.drive(), Ok(Resume::WhenReadable));
    let mut watcher = watcher(&platform, &event_loop, Interest::READ, Trigger::Level);
    far.write(b"x").unwrap();
    await_unread(&platform, &duplicate, 1);
    assert!(watcher.wait(&mut [Event::default()], Some(QUIET)).unwrap().is_empty());
}

// Rule: a relay to a stalled receiver is idle, and its memory stays bounded.
#[test]
fn a_fast_sender_relayed_to_a_stalled_receiver_is_idle_and_loses_nothing() {
    run(async |net| {
        let ((mut sender, mut from), (mut to, mut receiver)) = (net.pair().await, net.pair().await);
        let polls = Rc::new(Cell::new(0));
        let mut relay = Box::pin(async move {
            let mut buffer = [0; 4096];
            while let len @ 1.. = from.read(&mut buffer).await.unwrap() {
                to.write_all(&buffer[..len]).await.unwrap();
            }
        });
        let count = polls.clone();
        let counted = std::future::poll_fn(move |context| {
            count.set(count.get() + 1);
            relay.as_mut().poll(context)
        });
        net.runtime.spawn(counted).unwrap();
        let send = async move { sender.write_all(&pattern(1, 2 << 20)).await };
        let mut send = net.runtime.spawn(send).unwrap();
        for round in 0.. {
            polls.set(0);
            assert!(net.stays_pending(&mut send).await, "the sender was never pushed back on");
            if polls.get() == 0 {
                break;
            }
            assert!(round < 50, "the relay is spinning");
        }
        assert!(read_to_end(&mut receiver).await == (pattern(1, 2 << 20), None));
    });
}

// Rule: work that used up its budget goes on in the next turn, without a new event.
// Rule: a chain of writes that finish at once yields, on a bounded stack.
#[test]
fn writes_that_never_fill_the_socket_go_on_with_no_event_and_let_others_run() {
    run(async |net| {
        let ((mut near, mut far), written) = (net.pair().await, Rc::new(Cell::new(0)));
        let count = written.clone();
        let writer = async move {
            for byte in pattern(2, 1000) {
                near.write_all(&[byte]).await.unwrap();
                count.set(count.get() + 1);
            }
        };
        net.runtime.spawn(writer).unwrap();
        yield_now().await;
        assert_eq!(written.get(), 32);
        assert_eq!(read_to_end(&mut far).await, (pattern(2, 1000), None));
    });
}

// Rule: an event for output does not erase what was known of input.
#[test]
fn input_that_is_left_over_when_output_becomes_ready_is_still_read() {
    run(async |net| {
        let (near, mut far) = net.pair().await;
        let ((mut input, mut output), mut buffer) = (near.split(), [0; 9]);
        let writer = async move { output.write_all(&pattern(3, 500_000)).await };
        let writer = net.runtime.spawn(writer).unwrap();
        far.write_all(b"left over").await.unwrap();
        input.read_exact(&mut buffer[..4]).await.unwrap();
        // From here on, every event of `near` says only that there is room.
        assert!(read_to_end(&mut far).await == (pattern(3, 500_000), None));
        input.read_exact(&mut buffer[4..]).await.unwrap();
        assert_eq!((&buffer, writer.await), (b"left over", Ok(Ok(()))));
    });
}

// Rule: kqueue's two events act as epoll's one.
#[test]
fn readable_and_writable_together_wake_the_reader_and_then_the_writer() {
    struct Named(&'static str, mpsc::Sender<&'static str>);

    impl Wake for Named {
        fn wake(self: Arc<Self>) {
            _ = self.1.send(self.0);
        }
    }

    run(async |net| {
        let ((near, far), (sender, woken)) = (connection(&net.platform), mpsc::channel());
        let (duplicate, mut far) = (near.try_clone().unwrap(), Peer::new(far));
        let (mut input, mut output) = net.runtime.adopt(near).unwrap().split();
        let (bytes, mut byte) = (vec![7; 1 << 20], [0]);
        // The loop takes no turn from here until both directions are ready, so no acknowledgement
        // that comes late can wake the writer alone.
        let (mut write, mut read) = (pin!(output.write_all(&bytes)), pin!(input.read(&mut byte)));
        let [writer, reader] =
            ["write", "read"].map(|name| Waker::from(Arc::new(Named(name, sender.clone()))));
        assert!(write.as_mut().poll(&mut std::task::Context::from_waker(&writer)).is_pending());
        assert!(read.as_mut().poll(&mut std::task::Context::from_waker(&reader)).is_pending());
        let mut watcher = watcher(&net.platform, &duplicate, Interest::WRITE, Trigger::Level);
        while watcher.wait(&mut [Event::default()], Some(MILLISECOND)).unwrap().is_empty() {
            far.pump();
        }
        far.stream.write(b"y").unwrap();
        await_unread(&net.platform, &duplicate, 1);
        net.runtime.sleep(MILLISECOND).await.unwrap();
        assert_eq!(Vec::from_iter(woken.try_iter()), ["read", "write"]);
    });
}

// Rule: endless tasks leave room for I/O, timers and a shutdown.
#[test]
fn a_task_that_yields_for_ever_starves_neither_io_nor_timers_nor_shutdown() {
    let platform = platform();
    let (mut event_loop, runtime) = start_on(&platform, RuntimeConfig::new());
    let (near, far) = connection(&platform);
    let mut near = runtime.adopt(near).unwrap();
    let endless = async {
        loop {
            yield_now().await;
        }
    };
    let endless: JoinHandle<()> = runtime.spawn(endless).unwrap();
    event_loop.block_on(runtime.sleep(MILLISECOND)).unwrap().unwrap();
    far.write(b"x").unwrap();
    assert_eq!(event_loop.block_on(near.read(&mut [0])), Ok(Ok(1)));
    runtime.handle().shutdown(MILLISECOND, 5 * MILLISECOND);
    event_loop.run().unwrap();
    assert_eq!(kind(futures_lite::future::block_on(endless)), Some(ErrorKind::Closed));
}

// Rule: a timer that restarts with no delay lets others run.
#[test]
fn a_sleep_of_no_length_waits_for_the_next_turn() {
    let counters = run(async |net| {
        for _ in 0..100 {
            net.runtime.sleep(Duration::ZERO).await.unwrap();
        }
    });
    assert!((100..210).contains(&counters.turns), "{counters:?}");
}
