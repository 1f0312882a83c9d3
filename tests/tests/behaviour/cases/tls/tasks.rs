//! TLS under an async stream.

use std::future::{pending, poll_fn};

use bareloop::task::{JoinHandle, PollWrite, Runtime, RuntimeConfig, Tasks, TransportStream};

use super::super::async_polls;
use super::super::failures::{OOPS, panic_as_a_result};
use super::*;

type Secured = TransportStream<Tls, P>;
type AsyncRig = Rig<Tasks<(), P>>;

/// Spawns a task that accepts one client, shakes hands with it, and then runs `task`.
pub(super) fn serving<T: 'static>(
    tls: Tls,
    task: impl AsyncFnOnce(Runtime<P>, Secured) -> Result<T> + 'static,
) -> (AsyncRig, JoinHandle<Result<T>>, Peer) {
    let mut handle = None;
    let mut rig = Rig::of_loop(|builder, listener| {
        let (event_loop, runtime) =
            builder.build().unwrap().with_runtime(RuntimeConfig::new()).unwrap();
        let (mut listener, own) = (runtime.listen(listener).unwrap(), runtime.clone());
        let serve = async move {
            let stream = own.handshake(listener.accept().await?, tls).await?;
            task(own, stream).await
        };
        handle = Some(runtime.spawn(serve).unwrap());
        event_loop
    });
    let peer = rig.dial();
    (rig, handle.unwrap(), peer)
}

pub(super) fn connected<T: 'static>(
    client: ClientConfig,
    task: impl AsyncFnOnce(Runtime<P>, Secured) -> Result<T> + 'static,
) -> (AsyncRig, JoinHandle<Result<T>>, TlsPeer) {
    let (mut rig, handle, raw) = serving(Tls::server(SERVER.clone()).unwrap(), task);
    let peer = rig.shake_hands(TlsPeer::client(raw, client));
    (rig, handle, peer)
}

pub(super) fn outcome<T: 'static>(rig: &mut AsyncRig, handle: JoinHandle<Result<T>>) -> Result<T> {
    rig.until(|_| handle.is_finished());
    rig.event_loop.block_on(handle).unwrap().unwrap()
}

async fn echo(_: Runtime<P>, stream: Secured) -> Result<()> {
    let mut buffer = [0; 3000];
    loop {
        match stream.read(&mut buffer).await? {
            0 => return stream.shutdown_output().await,
            len => stream.write_all(&buffer[..len]).await?,
        }
    }
}

#[test]
fn an_async_echo_is_whole_and_ends_with_close_notify() {
    each_version(|_, client| {
        let ((mut rig, handle, mut peer), sent) = (connected(client, echo), pattern(1, 700_000));
        peer.write(&sent);
        rig.until(|_| peer.pump() == sent.len());
        rig.assert_idle();
        peer.close_notify();
        rig.assert_ends_whole(&mut peer, &sent);
        assert_eq!(outcome(&mut rig, handle), Ok(()));
    });
}

#[test]
fn one_read_and_one_write_can_be_under_way_together() {
    let (mut rig, handle, mut peer) = connected(client_config(&TLS13), async |_, stream| {
        let (sent, mut received) = (pattern(2, 500_000), vec![0; 500_000]);
        let both = futures_lite::future::try_zip(
            stream.write_all(&sent),
            stream.read_exact(&mut received),
        );
        both.await?;
        stream.shutdown_output().await.map(|()| received)
    });
    // The peer reads nothing until the task has taken all that it sends.
    peer.write(&pattern(3, 500_000));
    rig.until(|_| peer.raw.push());
    rig.assert_ends_whole(&mut peer, &pattern(2, 500_000));
    assert!(outcome(&mut rig, handle).unwrap() == pattern(3, 500_000));
}

// Rule: a cut stream has no `close_notify`.
#[test]
fn a_stream_that_is_dropped_has_close_notify_only_if_its_task_succeeds() {
    type Ending = fn() -> Result<()>;
    let endings: [(Ending, bool); 3] =
        [(|| Ok(()), true), (|| Err(OOPS), false), (panic_as_a_result, false)];
    for (finish, is_clean) in endings {
        each_version(|_, client| {
            let (mut rig, _handle, mut peer) = connected(client, async move |_, stream| {
                stream.write_all(b"reply").await?;
                finish()
            });
            match is_clean {
                true => rig.assert_ends_whole(&mut peer, b"reply"),
                false => rig.assert_ends_cut(&mut peer),
            }
        });
    }
}

#[test]
fn a_task_that_is_aborted_sends_no_close_notify() {
    let (mut rig, handle, mut peer) = connected(client_config(&TLS13), async |_, stream| {
        stream.write_all(b"half").await?;
        pending::<Result<()>>().await
    });
    rig.until(|_| peer.pump() == 4);
    handle.abort();
    rig.assert_ends_cut(&mut peer);
}

// Rule: a cut stream has no `close_notify`.
#[test]
fn a_write_that_was_given_up_cannot_be_followed_by_close_notify() {
    let (mut rig, handle, mut peer) = connected(client_config(&TLS13), async |runtime, stream| {
        runtime.timeout(10 * MILLISECOND, stream.write_all(&vec![0; 4_000_000])).await.unwrap_err();
        stream.shutdown_output().await
    });
    assert_eq!(outcome(&mut rig, handle).unwrap_err().kind(), ErrorKind::Cancelled);
    rig.assert_ends_cut(&mut peer);
}

// Rule: a peer's end without `close_notify` is truncation.
#[test]
fn an_async_read_reports_truncation() {
    let (mut rig, handle, mut peer) = connected(client_config(&TLS13), echo);
    peer.write(b"x");
    rig.until(|_| peer.pump() == 1);
    peer.raw.stream.shutdown_output().unwrap();
    assert_eq!(outcome(&mut rig, handle).unwrap_err().kind(), ErrorKind::UnexpectedEnd);
    rig.assert_ends_cut(&mut peer);
}

#[test]
fn a_stream_that_has_seen_truncation_does_not_end_cleanly_though_its_task_succeeds() {
    let (mut rig, _handle, mut peer) =
        connected(client_config(&TLS12), async |_, stream| Ok(stream.read(&mut [0]).await));
    peer.raw.stream.shutdown_output().unwrap();
    rig.assert_ends_cut(&mut peer);
}

// Rule: a silent or garbage peer does not keep its slot.
#[test]
fn an_async_handshake_has_a_deadline_and_refuses_garbage() {
    for (input, kind) in
        [(&b""[..], ErrorKind::TimedOut), (b"GET / HTTP/1.1\r\n", ErrorKind::InvalidData)]
    {
        let limit = if input.is_empty() { 20 * MILLISECOND } else { PATIENCE };
        let tls = Tls::server(SERVER.clone()).unwrap().with_handshake_timeout(limit);
        let (mut rig, handle, mut peer) = serving(tls, echo);
        peer.unsent = input.to_vec();
        rig.until(|_| peer.has_ended());
        // Garbage is answered with an alert, and silence with a reset.
        assert_eq!(peer.end.unwrap().is_ok(), !input.is_empty());
        assert_eq!(outcome(&mut rig, handle).unwrap_err().kind(), kind);
    }
}

#[test]
fn a_shutdown_ends_an_idle_async_stream_with_close_notify() {
    let (mut rig, _handle, mut peer) = connected(client_config(&TLS13), echo);
    peer.write(b"x");
    rig.until(|_| peer.pump() == 1);
    rig.event_loop.handle().shutdown(10 * MILLISECOND, PATIENCE);
    rig.assert_ends_whole(&mut peer, b"x");
}

#[test]
fn an_async_client_reads_what_was_agreed() {
    let tls = Tls::client(client_config(&TLS12).into(), localhost()).unwrap();
    let (mut rig, handle, raw) = serving(tls, async |_, stream| {
        stream.write_all(b"hello").await?;
        Ok(stream.transport().connection().protocol_version())
    });
    let mut peer = TlsPeer::new(raw, ServerConnection::new(SERVER.clone()).unwrap());
    rig.assert_ends_whole(&mut peer, b"hello");
    assert_eq!(outcome(&mut rig, handle), Ok(Some(TLS12.version)));
}

#[test]
fn an_echo_by_the_poll_methods_is_whole_and_ends_with_close_notify() {
    let (mut rig, handle, mut peer) = connected(client_config(&TLS13), async |_, mut stream| {
        let mut buffer = vec![0; 100_000];
        while let len @ 1.. = async_polls::read(&mut stream, &mut buffer).await? {
            async_polls::write_all(&mut stream, &buffer[..len]).await?;
        }
        async_polls::shut_down(&mut stream).await
    });
    let sent = pattern(1, 700_000);
    peer.write(&sent);
    rig.until(|_| peer.pump() == sent.len());
    rig.assert_idle();
    peer.close_notify();
    rig.assert_ends_whole(&mut peer, &sent);
    assert_eq!(outcome(&mut rig, handle), Ok(()));
}

// Rule: a poll that is pending has taken no bytes.
#[test]
fn a_poll_write_that_is_pending_has_taken_none_of_its_bytes() {
    let (sent, is_stalled) = (Log::new(), Rc::new(Cell::new(false)));
    let (log, stalled) = (sent.share(), is_stalled.clone());
    let (mut rig, _handle, mut peer) = connected(client_config(&TLS13), async move |_, mut own| {
        // Each poll offers other bytes than the last.
        let mut offers = (0..).map(|number| pattern(number, 20_000));
        for _ in 0..50 {
            let write = poll_fn(|context| {
                let offer = offers.next().unwrap();
                let polled = own.poll_write(context, &offer);
                stalled.set(stalled.get() || polled.is_pending());
                polled.map_ok(|len| log.push(offer[..len].to_vec()))
            });
            write.await?;
        }
        async_polls::shut_down(&mut own).await
    });
    rig.until(|_| is_stalled.get());
    rig.until(|_| (peer.pump(), sent.len()).1 == 50);
    rig.assert_ends_whole(&mut peer, &sent.get().concat());
}

// Rule: after an abandoned write, an empty write does not make the stream count as whole.
#[test]
fn a_polled_write_that_was_given_up_is_not_mended_by_an_empty_one_or_a_shutdown() {
    let (mut rig, handle, mut peer) = connected(client_config(&TLS13), async |own, mut stream| {
        let sent = pattern(1, 2 << 20);
        assert!(own.timeout(QUIET, async_polls::write_all(&mut stream, &sent)).await.is_err());
        stream.write_all(&[]).await?;
        async_polls::shut_down(&mut stream).await
    });
    assert_eq!(outcome(&mut rig, handle).unwrap_err().kind(), ErrorKind::Cancelled);
    rig.assert_ends_cut(&mut peer);
}

#[test]
fn a_stream_that_is_dropped_on_a_full_socket_still_ends_with_close_notify() {
    let start = |count: usize, written: Rc<Cell<usize>>| {
        connected(client_config(&TLS13), async move |_, stream| {
            for _ in 0..count {
                stream.write_all(b"x").await?;
                written.update(|written| written + 1);
            }
            Ok(())
        })
    };
    // Each of these records is shorter than the mark.
    let fitting = Rc::new(Cell::new(0));
    start(usize::MAX, fitting.clone()).0.settle();
    for has_input_ended in [false, true] {
        let (mut rig, _handle, mut peer) = start(fitting.get(), Rc::default());
        has_input_ended.then(|| peer.raw.stream.shutdown_output().unwrap());
        rig.settle();
        rig.assert_ends_whole(&mut peer, &vec![b'x'; fitting.get()]);
    }
}
