//! What tasks share: one socket among many waiters, lent buffers, and a runtime among threads.

use std::future::poll_fn;
use std::task::Poll;

use bareloop::task::*;
use futures_lite::future::{poll_once, zip};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::async_sockets::{Net, read_to_end, run, run_with};
use super::futures::{kind, start_on};
use super::*;

impl Net {
    /// Two datagram sockets, of which the first is connected to the second.
    fn datagrams(&self) -> [AsyncDatagram<P>; 2] {
        let (near, far) = (self.datagram(), self.datagram());
        near.connect(far.local_address().unwrap()).unwrap();
        [near, far].map(|socket| self.runtime.adopt_datagram(socket).unwrap())
    }

    fn pipe(&self) -> [AsyncPipe<P>; 2] {
        let (reader, writer) = Pipe::pair_with(&self.platform).unwrap();
        [reader, writer].map(|end| self.runtime.adopt_pipe(end).unwrap())
    }
}

async fn receive_byte(socket: AsyncDatagram<P>, by_polling: bool) -> u8 {
    let mut byte = [0];
    match by_polling {
        true => poll_fn(|context| socket.poll_receive_from(context, &mut byte)).await.unwrap(),
        false => socket.receive_from(&mut byte).await.unwrap(),
    };
    byte[0]
}

// Rule: every task that waits on a shared socket is served.
#[test]
fn two_tasks_that_send_33_and_1_datagrams_on_one_socket_deliver_all_34() {
    run(async |net| {
        let [near, far] = net.datagrams();
        let senders = [0..33, 33..34].map(|numbers| {
            let near = near.clone();
            let send = async move {
                for number in numbers {
                    near.send(&[number]).await?;
                }
                Result::<()>::Ok(())
            };
            net.runtime.spawn(send).unwrap()
        });
        for sender in senders {
            assert_eq!(sender.await, Ok(Ok(())));
        }
        let mut received = Vec::new();
        for _ in 0..34 {
            received.push(receive_byte(far.clone(), false).await);
        }
        received.sort();
        assert_eq!(received, Vec::from_iter(0..34));
    });
}

// Rule: every task that waits on a shared socket is served.
#[test]
fn many_receivers_each_get_one_datagram_whatever_their_wakers_and_leave_the_loop_idle() {
    let counters = run(async |net| {
        let [near, far] = net.datagrams();
        let receive = |number: u8| receive_byte(far.clone(), number.is_multiple_of(2));
        let tasks: Vec<_> = (0..20).map(|one| net.runtime.spawn(receive(one)).unwrap()).collect();
        let foreign: FuturesUnordered<_> = (0..20).map(receive).collect();
        let mut foreign = net.runtime.spawn(foreign.collect::<Vec<_>>()).unwrap();
        assert!(net.stays_pending(&mut foreign).await);
        for number in 0..40 {
            near.send(&[number]).await.unwrap();
            yield_now().await;
        }
        let mut received = foreign.await.unwrap();
        for task in tasks {
            received.push(task.await.unwrap());
        }
        received.sort();
        assert_eq!(received, Vec::from_iter(0..40));
    });
    assert!(counters.turns < 400, "{counters:?}");
}

#[test]
fn a_waiter_that_is_cancelled_frees_its_place_and_spares_the_others() {
    run_with(RuntimeConfig::new().max_sleeps(4), async |net| {
        let [near, far] = net.datagrams();
        let [first, second] =
            [(); 2].map(|()| net.runtime.spawn(receive_byte(far.clone(), false)).unwrap());
        yield_now().await;
        for _ in 0..100 {
            assert_eq!(poll_once(far.receive_from(&mut [0])).await, None);
        }
        first.abort();
        net.runtime.sleep(MILLISECOND).await.unwrap();
        near.send(&[7]).await.unwrap();
        assert_eq!(second.await, Ok(7));
    });
}

#[test]
fn waiters_beyond_max_sleeps_are_still_served() {
    run_with(RuntimeConfig::new().max_sleeps(1), async |net| {
        let [near, far] = net.datagrams();
        let spawn = |_| net.runtime.spawn(receive_byte(far.clone(), false)).unwrap();
        let receivers: Vec<_> = (0..4).map(spawn).collect();
        for _ in 0..4 {
            yield_now().await;
            near.send(&[7]).await.unwrap();
        }
        for receiver in receivers {
            assert_eq!(receiver.await, Ok(7));
        }
    });
}

#[test]
fn every_waiter_on_a_listener_gets_a_client_or_hears_of_the_shutdown() {
    run(async |net| {
        let listener = net.listen("127.0.0.1:0");
        let acceptors = [false, true, false, true, false].map(|by_polling| {
            let mut listener = listener.clone();
            let accept = async move {
                match by_polling {
                    true => kind(poll_fn(|context| listener.poll_accept(context)).await),
                    false => kind(listener.accept().await),
                }
            };
            net.runtime.spawn(accept).unwrap()
        });
        for _ in 0..2 {
            assert_eq!(read_to_end(&mut net.dial(&listener).await).await, (vec![], None));
        }
        net.runtime.handle().shutdown(PATIENCE, PATIENCE);
        let mut outcomes = Vec::new();
        for acceptor in acceptors {
            outcomes.push(acceptor.await.unwrap());
        }
        outcomes.retain(Option::is_some);
        assert_eq!(outcomes, [Some(ErrorKind::Closed); 3]);
    });
}

#[test]
fn a_vectored_datagram_is_one_datagram_and_an_empty_buffer_takes_one() {
    run(async |net| {
        let ([near, far], mut buffer) = (net.datagrams(), [0; 9]);
        let send = async |slices: &[&[u8]]| poll_fn(|it| near.poll_send_vectored(it, slices)).await;
        assert_eq!(kind(send(&[&b"x"[..]; 17]).await), Some(ErrorKind::InvalidInput));
        for slices in [&[&b"lost"[..]][..], &[], &[b"a", b"", b"bc"]] {
            send(slices).await.unwrap();
        }
        assert_eq!(far.receive_from(&mut []).await.unwrap().0, 0);
        assert_eq!(far.receive_from(&mut buffer).await.unwrap().0, 0);
        let (len, sender) = far.receive_from(&mut buffer).await.unwrap();
        poll_fn(|context| far.poll_send_to(context, &buffer[..len], &sender)).await.unwrap();
        assert_eq!((&buffer[..len], receive_byte(near, true).await), (&b"abc"[..], b'a'));
    });
}

#[test]
fn a_pipe_carries_more_than_it_holds_and_ends_when_it_is_shut_down() {
    run(async |net| {
        let ([reader, mut writer], sent) = (net.pipe(), pattern(1, 500_000));
        assert_eq!((reader.read(&mut []).await, writer.write(&[]).await), (Ok(0), Ok(0)));
        let mut received = vec![0; sent.len()];
        assert_eq!(zip(writer.write_all(&sent), reader.read_exact(&mut received)).await.1, Ok(()));
        assert!(received == sent);
        let ends = [reader.clone(), reader]
            .map(|reader| net.runtime.spawn(async move { reader.read(&mut [0]).await }).unwrap());
        yield_now().await;
        poll_fn(|context| writer.poll_shutdown(context)).await.unwrap();
        for end in ends {
            assert_eq!(end.await, Ok(Ok(0)));
        }
    });
}

#[test]
fn a_write_to_a_pipe_fails_when_its_reader_leaves() {
    run(async |net| {
        let [reader, writer] = net.pipe();
        let (sent, leave) = (pattern(1, 500_000), async { drop(reader) });
        assert_eq!(kind(zip(writer.write_all(&sent), leave).await.0), Some(ErrorKind::BrokenPipe));
    });
}

#[test]
fn a_receive_holds_no_buffer_while_it_waits_and_waits_while_all_are_lent() {
    let event_loop = run_with(RuntimeConfig::new().max_buffers(1).buffer_size(4), async |net| {
        let ((mut a, mut a_far), (mut b, mut b_far)) = (net.pair().await, net.pair().await);
        let waiting = async move { b.receive().await.map(|bytes| bytes.unwrap().to_vec()) };
        let mut waiting = net.runtime.spawn(waiting).unwrap();
        a_far.write_all(b"first").await.unwrap();
        let held = a.receive().await.unwrap().unwrap();
        b_far.write_all(b"next").await.unwrap();
        assert!(net.stays_pending(&mut waiting).await);
        assert_eq!(&*held, b"firs");
        drop((held, a_far));
        assert_eq!(waiting.await, Ok(Ok(b"next".to_vec())));
        assert_eq!(a.receive().await.unwrap().as_deref(), Some(&b"t"[..]));
        assert!(a.receive().await.unwrap().is_none());
    });
    assert!(event_loop.observer().turns < 40);
}

#[test]
fn a_receive_with_no_buffers_names_the_setting() {
    run_with(RuntimeConfig::new().max_buffers(0), async |net| {
        let (mut near, mut far) = net.pair().await;
        far.write_all(b"kept").await.unwrap();
        assert!(near.receive().await.unwrap_err().to_string().ends_with("max_buffers is 0"));
        near.readable().await.unwrap();
        assert_eq!(near.read(&mut [0; 9]).await, Ok(4));
    });
}

#[test]
fn small_futures_lie_side_by_side_and_the_largest_still_fit_whatever_came_before() {
    /// It gives the address of its bytes, once it has seen that they are unchanged.
    async fn holding<const LEN: usize>(byte: u8) -> usize {
        let bytes = [byte; LEN];
        yield_now().await;
        assert_eq!(bytes, [byte; LEN]);
        bytes.as_ptr().addr()
    }
    run_with(RuntimeConfig::new().max_spawned(30), async |net| {
        let runtime = &net.runtime;
        let all = async |tasks: Vec<JoinHandle<usize>>| {
            let addresses = FuturesUnordered::from_iter(tasks).map(Result::unwrap);
            addresses.collect::<Vec<_>>().await
        };
        let small = all((0..30).map(|n| runtime.spawn(holding::<100>(n)).unwrap()).collect()).await;
        assert!(small.iter().max().unwrap() - small.iter().min().unwrap() < 30 * 140);
        let mixed = (0..30).map(|n| match n % 3 {
            0 => runtime.spawn(holding::<1>(n)).unwrap(),
            1 => runtime.spawn(holding::<900>(n)).unwrap(),
            _ => runtime.spawn(holding::<8000>(n)).unwrap(),
        });
        all(mixed.collect()).await;
        all((0..30).map(|n| runtime.spawn(holding::<8000>(n)).unwrap()).collect()).await;
    });
}

#[test]
fn a_send_future_sleeps_times_out_and_spawns_through_a_remote() {
    run(async |net| {
        let remote = net.runtime.remote();
        let handler = async move {
            let start = remote.now();
            remote.sleep(MILLISECOND).await?;
            remote.interval(MILLISECOND).tick().await?;
            let late = remote.timeout(MILLISECOND, remote.sleep(PATIENCE)).await;
            assert_eq!(kind(late), Some(ErrorKind::TimedOut));
            assert!(remote.now() - start >= 3 * MILLISECOND);
            remote.spawn(async { 7 })?.await
        };
        assert_eq!(net.runtime.remote().spawn(handler).unwrap().await, Ok(Ok(7)));
    });
}

#[test]
fn a_remotes_timeout_resets_the_stream_that_it_cancels() {
    run(async |net| {
        let (mut near, mut far) = net.pair().await;
        let half = async move {
            near.write_all(b"half").await.unwrap();
            std::future::pending::<()>().await;
        };
        assert!(net.runtime.remote().timeout(MILLISECOND, half).await.is_err());
        assert_eq!(read_to_end(&mut far).await.1, Some(ErrorKind::ConnectionReset));
    });
}

#[test]
fn a_remote_that_outlives_its_loop_hands_futures_back_and_ends_its_waits() {
    let (event_loop, runtime) = start_on(&platform(), RuntimeConfig::new());
    let remote = runtime.remote();
    let (mut sleep, mut shutdown) = (remote.sleep(PATIENCE), remote.shutting_down());
    let wait = futures_lite::future::block_on;
    assert_eq!([&mut sleep, &mut shutdown].map(|it| wait(poll_once(it))), [None, None]);
    let task = remote.spawn(std::future::pending::<()>()).unwrap();
    drop((event_loop, runtime));
    let ends = futures_lite::future::block_on(zip(zip(sleep, task), shutdown));
    assert_eq!([kind(ends.0.0), kind(ends.0.1)], [Some(ErrorKind::Closed); 2]);
    assert_eq!(ends.1, Ok(()));
    assert_eq!(remote.spawn(async {}).unwrap_err().error().kind(), ErrorKind::Closed);
}

#[test]
fn every_task_that_awaits_a_shutdown_hears_of_it_and_the_loop_is_idle_until_then() {
    let (mut event_loop, runtime) = start_on(&platform(), RuntimeConfig::new());
    let tasks: Vec<_> = (0..100).map(|_| runtime.spawn(runtime.shutting_down()).unwrap()).collect();
    assert!((0..9).any(|_| event_loop.drive() == Ok(Resume::WhenReadable)));
    assert!(!runtime.is_shutting_down() && !tasks.iter().any(JoinHandle::is_finished));
    runtime.handle().shutdown(MILLISECOND, PATIENCE);
    let all = FuturesUnordered::from_iter(tasks).all(async |task| task == Ok(Ok(())));
    assert_eq!(event_loop.block_on(all), Ok(true));
    let late =
        poll_fn(|context| Poll::Ready(std::pin::pin!(runtime.shutting_down()).poll(context)));
    assert_eq!(futures_lite::future::block_on(late), Poll::Ready(Ok(())));
}
