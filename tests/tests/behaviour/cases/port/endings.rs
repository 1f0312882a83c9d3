//! How a port's stream ends: cleanly only with everything written, and otherwise in a reset.

use bareloop::port::Accepted;
use bareloop::task::RuntimeConfig;

use super::super::endings::lingering::{LATE, OWED, ROOMY};
use super::super::endings::{CLEAN, End, HALF, PROMPTLY, RESET};
use super::super::failures::{OOPS, boom};
use super::super::futures::start_on;
use super::*;

/// More than the kernel's buffers hold.
const LEN: usize = 1 << 20;

impl Dock {
    /// Reads to the end of the stream.
    fn end_of(&mut self, peer: &mut Peer) -> End {
        let (platform, deadline) = (self.platform.to_owned(), now(&self.platform) + PROMPTLY);
        self.until(|| (peer.has_ended() || now(&platform) > deadline).then_some(peer.end))
    }

    /// Starts a write that the peer does not make room for, and lets it time out.
    fn time_out(&mut self, stream: &PortStream<P>) -> Transfer<Vec<u8>, P> {
        let written = self.finish(stream.write_all(pattern(1, LEN)).timeout(MILLISECOND).future());
        assert_eq!(kind(written.result), Some(ErrorKind::TimedOut));
        written
    }
}

/// Checks that the peer is reset if, after `interrupt`, the stream is dropped or closed.
#[track_caller]
fn assert_reset_after(interrupt: impl Fn(&mut Dock, &PortStream<P>)) {
    for closes in [false, true] {
        let mut dock = Dock::new(2);
        let (near, mut far) = dock.pair();
        interrupt(&mut dock, &near);
        let _held = closes.then_some(near).inspect(PortStream::close);
        assert_eq!(dock.end_of(&mut far), RESET, "closes: {closes}");
    }
}

#[test]
fn a_stream_that_is_dropped_on_another_ones_failure_is_reset_unless_it_is_answered() {
    for (answers, end) in [(false, RESET), (true, CLEAN)] {
        let mut dock = Dock::new(2);
        let ((client, mut far), (upstream, failing)) = (dock.pair(), dock.pair());
        let relay = move |_| _ = answers.then(|| client.write_all(HALF).then(drop));
        upstream.read([0]).then(relay).unwrap();
        failing.reset();
        assert_eq!(dock.end_of(&mut far), end);
    }
}

#[test]
fn a_stream_that_is_dropped_as_another_closes_is_reset_unless_that_ones_owner_closed_it() {
    for (is_by_owner, end) in [(true, CLEAN), (false, RESET)] {
        let mut dock = Dock::new(2);
        let ((client, mut far), (upstream, _other)) = (dock.pair(), dock.pair());
        upstream.read([0]).then(move |_| drop(client)).unwrap();
        match is_by_owner {
            true => upstream.close(),
            false => _ = upstream.write_all(HALF).then(|_sent| boom()).unwrap(),
        }
        assert_eq!(dock.end_of(&mut far), end);
    }
}

#[test]
fn a_write_fails_if_a_close_comes_while_the_kernel_is_taking_it() {
    struct Interrupted(PortStream<P>, fn(&PortStream<P>));
    impl AsRef<[u8]> for Interrupted {
        fn as_ref(&self) -> &[u8] {
            self.1(&self.0);
            HALF
        }
    }
    for end in [PortStream::close, PortStream::abort, |it: &PortStream<P>| _ = it.shutdown_output()]
    {
        let mut dock = Dock::new(2);
        let ((stream, mut far), (sender, results)) = (dock.pair(), std::sync::mpsc::channel());
        let write = stream.write_all(Interrupted(stream.clone(), end));
        write.then(move |done| sender.send(done.result.map_err(|it| it.kind())).unwrap()).unwrap();
        assert_eq!(dock.end_of(&mut far), RESET);
        assert_eq!(dock.until(|| results.try_recv().ok()), Err(ErrorKind::Closed));
    }
}

// Rule: an error or a panic in mid-reply resets the peer.
#[test]
fn a_handler_that_panics_in_mid_reply_resets_its_peer() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    near.read([0]).then(|read| _ = read.stream.write_all(HALF).then(|_sent| boom())).unwrap();
    drop(near);
    far.stream.write(b"?").unwrap();
    assert_eq!(dock.end_of(&mut far), RESET);
}

#[test]
fn a_handler_that_panics_resets_its_peer_while_a_clone_of_the_stream_lives() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    near.write_all(HALF).then(|_sent| boom()).unwrap();
    assert_eq!(dock.end_of(&mut far), RESET);
}

#[test]
fn an_accept_handler_that_panics_in_mid_reply_resets_that_peer_and_spares_the_listener() {
    let mut dock = Dock::new(2);
    let listener = Listener::bind_with(&dock.platform, "127.0.0.1:0", SMALL).unwrap();
    let address = listener.local_address().unwrap();
    let listener = dock.threads.port.listen(listener).unwrap();
    let mut far = Peer::new(Stream::connect_with(&dock.platform, address, SMALL).unwrap());
    let begin_reply = |accepted: Accepted<P>| {
        let stream = accepted.result.unwrap();
        stream.write_all(HALF).then(drop).unwrap();
        boom();
    };
    listener.accept().then(begin_reply).unwrap();
    assert_eq!(dock.end_of(&mut far), RESET);
    let _next = Stream::connect_with(&dock.platform, address, SMALL).unwrap();
    assert_eq!(kind(dock.finish(listener.accept().future()).result), None);
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn a_write_all_whose_future_is_dropped_ends_in_a_reset() {
    assert_reset_after(|_, stream| drop(stream.write_all(pattern(1, LEN)).future().unwrap()));
}

#[test]
fn a_write_all_that_is_cancelled_ends_in_a_reset() {
    assert_reset_after(|dock, stream| {
        let (sender, results) = mpsc::channel();
        let report = move |sent: Transfer<_, P>| sender.send(kind(sent.result)).unwrap();
        assert!(stream.write_all(pattern(1, LEN)).then(report).unwrap().cancel());
        assert_eq!(dock.until(|| results.try_recv().ok()), Some(ErrorKind::Cancelled));
    });
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn a_write_all_that_times_out_ends_in_a_reset() {
    assert_reset_after(|dock, stream| drop(dock.time_out(stream)));
}

// Rule: an owner that deals with an error and then closes gets a clean end.
#[test]
fn a_write_all_that_times_out_and_is_resumed_to_its_end_ends_cleanly() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    let Transfer { mut buffer, count, .. } = dock.time_out(&near);
    near.write_all(buffer.split_off(count)).then(drop).unwrap();
    drop(near);
    assert_eq!((dock.end_of(&mut far), far.received == pattern(1, LEN)), (CLEAN, true));
}

#[test]
fn a_shutdown_ends_a_stream_that_only_waits_to_read_cleanly() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    dock.finish(near.write_all("all of it").future()).result.unwrap();
    let reading = near.read([0]).future();
    drop(near);
    dock.threads.port.shutdown();
    assert_eq!((dock.end_of(&mut far), &far.received[..]), (CLEAN, &b"all of it"[..]));
    assert_eq!(kind(dock.finish(reading).result), Some(ErrorKind::Closed));
}

// Rule: a shutdown does not take a pause in a reply for its end.
#[test]
fn a_shutdown_resets_a_stream_that_is_held_in_mid_reply_with_nothing_pending() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    dock.finish(near.write_all(HALF).future()).result.unwrap();
    dock.threads.port.shutdown();
    assert_eq!(dock.end_of(&mut far), RESET);
}

// Rule: late input does not destroy a whole reply.
#[test]
fn a_dropped_or_closed_stream_lingers_while_its_peer_is_owed_bytes() {
    for (closes, delay) in [(false, LATE), (true, QUIET)] {
        let mut dock = Dock::new(2);
        let (near, mut far) = dock.pair();
        near.set_options(ROOMY).unwrap();
        dock.finish(near.write_all(pattern(1, OWED)).future()).result.unwrap();
        let _held = closes.then_some(near).inspect(PortStream::close);
        let deadline = now(&dock.platform) + delay;
        while let Some(left) = deadline.checked_sub(now(&dock.platform)).filter(|it| !it.is_zero())
        {
            dock.threads.pass(left);
        }
        far.stream.write(b"\r\n").unwrap();
        dock.threads.pass(MILLISECOND);
        assert_eq!((dock.end_of(&mut far), far.received.len()), (CLEAN, OWED));
    }
}

// Rule: a refused write leaves no silent hole.
#[test]
fn a_write_that_is_refused_resets_the_peer_unless_its_buffer_is_taken_back() {
    for takes_it_back in [false, true] {
        let mut dock = Dock::new(2);
        let (near, mut far) = dock.pair();
        let first = near.write_all(pattern(1, LEN)).future();
        let refused = near.write_all(HALF).then(drop).unwrap_err();
        let taken_back = takes_it_back.then(|| refused.into_inner());
        dock.until(|| (far.pump() == LEN || far.end.is_some()).then_some(()));
        drop(dock.finish(first));
        taken_back.into_iter().for_each(|rest| _ = near.write_all(rest).then(drop).unwrap());
        drop(near);
        assert_eq!(dock.end_of(&mut far), if takes_it_back { CLEAN } else { RESET });
    }
}

#[test]
fn a_shutdown_resets_a_stream_whose_reply_is_prepared_beside_a_pending_read() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    dock.finish(near.write_all(HALF).future()).result.unwrap();
    near.read([0]).then(drop).unwrap();
    dock.threads.pass(MILLISECOND);
    dock.threads.port.shutdown();
    assert_eq!(dock.end_of(&mut far), RESET);
}

#[test]
fn a_pending_read_tells_of_a_reset_while_the_reply_is_prepared() {
    let mut dock = Dock::new(2);
    let (near, far) = dock.pair();
    let reading = near.read([0]).future();
    far.reset();
    assert_eq!(kind(dock.finish(reading).result), Some(ErrorKind::ConnectionReset));
}

// Rule: a shutdown serves the listen backlog.
#[test]
fn a_listener_that_is_shut_down_gives_its_backlog_and_then_closes() {
    let mut dock = Dock::new(2);
    let listener = Listener::bind_with(&dock.platform, "127.0.0.1:0", SMALL).unwrap();
    let address = listener.local_address().unwrap();
    let listener = dock.threads.port.listen(listener).unwrap();
    let clients = [(); 3].map(|()| Stream::connect_with(&dock.platform, address, SMALL).unwrap());
    dock.until(|| clients.iter().all(|client| client.is_connected().unwrap()).then_some(()));
    listener.shutdown();
    let outcomes = [(); 4].map(|()| kind(dock.finish(listener.accept().future()).result));
    assert_eq!(outcomes, [None, None, None, Some(ErrorKind::Closed)]);
    assert_eq!(kind(listener.local_address()), Some(ErrorKind::Closed));
}

#[test]
fn a_stream_that_lingers_gives_its_slot_to_another() {
    let mut dock = Dock::with(PortConfig::new().max_sockets(1), 2);
    let mut peers = [(); 3].map(|()| dock.pair().1);
    assert_eq!(peers.each_mut().map(|peer| dock.end_of(peer)), [CLEAN; 3]);
}

#[test]
fn a_task_that_drops_a_ports_stream_ends_it_as_it_would_its_own() {
    for (outcome, end) in [(Ok(()), CLEAN), (Err(OOPS), RESET)] {
        for awaits_more in [false, true] {
            let mut dock = Dock::new(1);
            let (mut event_loop, runtime) = start_on(&dock.platform, RuntimeConfig::new());
            let (near, mut far) = dock.pair();
            dock.finish(near.write_all(HALF).future());
            let task = runtime.spawn(async move {
                drop(near);
                if awaits_more {
                    bareloop::task::yield_now().await;
                }
                outcome
            });
            assert_eq!(event_loop.block_on(task.unwrap()), Ok(Ok(outcome)));
            assert_eq!(dock.end_of(&mut far), end);
        }
    }
}

#[test]
fn a_ports_stream_ends_cleanly_if_the_task_that_dropped_it_goes_on_or_shuts_the_port_down() {
    for shuts_down in [false, true] {
        let mut dock = Dock::new(1);
        let (mut event_loop, runtime) = start_on(&dock.platform, RuntimeConfig::new());
        let ((near, mut far), port) = (dock.pair(), dock.threads.port.clone());
        let task = async move {
            drop(near);
            shuts_down.then(|| port.shutdown());
            std::future::pending::<Result<()>>().await
        };
        runtime.spawn(task).unwrap();
        event_loop.block_on(runtime.sleep(Duration::from_millis(1200))).unwrap().unwrap();
        assert_eq!(dock.end_of(&mut far), CLEAN);
    }
}

#[test]
fn a_timeout_round_a_tasks_write_to_a_port_resets_the_stream_unless_the_task_writes_again() {
    for (writes_again, end) in [(false, RESET), (true, CLEAN)] {
        let mut dock = Dock::new(1);
        let (mut event_loop, runtime) = start_on(&dock.platform, RuntimeConfig::new());
        let ((near, mut far), own, resume) =
            (dock.pair(), runtime.clone(), Rc::new(Cell::new(false)));
        let is_resumed = resume.clone();
        let task = runtime.spawn(async move {
            let work = async {
                (near.write_all(HALF).then(drop).unwrap(), std::future::pending::<()>().await)
            };
            own.timeout(MILLISECOND, work).await.unwrap_err();
            while !is_resumed.get() {
                own.sleep(MILLISECOND).await.unwrap();
                writes_again.then(|| near.write_all("").then(drop).map_err(Rejected::into_inner));
            }
            own.sleep(QUIET).await.unwrap();
        });
        let mut task = task.unwrap();
        for round in 0..6 {
            resume.set(round > 2);
            event_loop.block_on(runtime.sleep(3 * MILLISECOND)).unwrap().unwrap();
            dock.assert_idle();
        }
        event_loop.block_on(&mut task).unwrap().unwrap();
        assert_eq!(dock.end_of(&mut far), end);
    }
}
