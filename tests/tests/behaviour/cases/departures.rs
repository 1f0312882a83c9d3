//! Peers that have gone, and peers that are kept waiting.

use std::future::pending;

use bareloop::pipeline::{IdleTimeout, Inbound, Next, Pipeline, ReadTimeout};
use bareloop::task::{AsyncStream, Runtime, RuntimeConfig, Tasks};

use super::endings::{CLEAN, PROMPTLY};
use super::futures::{kind, start_on};
use super::*;

#[test]
fn a_reset_frees_a_paused_channel_with_or_without_unread_input() {
    for (has_more_input, has_ended) in [(false, false), (true, false), (false, true)] {
        both(|config| {
            let mut rig = Rig::serving(config, |_, call, channel| {
                matches!(call, Call::Read(_)).then(|| channel.pause_reading());
                Ok(())
            });
            let peer = rig.connect();
            peer.stream.write(b"wait").unwrap();
            rig.until(|rig| rig.count(&read("wait")) == 1);
            has_more_input.then(|| peer.stream.write(b"more").unwrap());
            has_ended.then(|| peer.stream.shutdown_output().unwrap());
            rig.assert_idle();
            peer.reset();
            assert!(rig.within(PROMPTLY, |rig| rig.count(&Call::Closed) == 1));
            let calls = rig.calls_of(0);
            assert!(matches!(calls[..], [.., Call::Error(it), Call::Closed] if it.is_disconnect()));
        });
    }
}

/// A loop that spawns a task for each client, with room for only two of those.
fn spawning<F: Future<Output: 'static> + 'static>(
    serve: impl Fn(Runtime<P>, AsyncStream<P>) -> F + 'static,
) -> Rig<Tasks<(), P>> {
    Rig::of_loop(|builder, listener| {
        let config = RuntimeConfig::new().max_spawned(3);
        let (event_loop, runtime) = builder.build().unwrap().with_runtime(config).unwrap();
        let (mut listener, own) = (runtime.listen(listener).unwrap(), runtime.clone());
        let accept = async move {
            while let Ok(stream) = listener.accept().await {
                own.spawn(serve(own.clone(), stream)).unwrap();
            }
        };
        runtime.spawn(accept).unwrap();
        event_loop
    })
}

#[test]
fn a_reset_ends_the_task_of_a_connection_that_waits_for_something_else() {
    let mut rig = spawning(async |_, mut stream| {
        stream.write_all(b"wait").await.unwrap();
        pending::<()>().await;
    });
    for _ in 0..2 {
        let mut peers = [rig.dial(), rig.dial()];
        assert!(rig.within(PROMPTLY, |_| peers.iter_mut().all(|peer| peer.pump() == 4)));
        peers.into_iter().for_each(Peer::reset);
    }
    assert_eq!(rig.errors.get(), []);
}

#[test]
fn a_reset_ends_the_task_that_a_connections_task_is_awaiting() {
    let held = Rc::new(());
    let weak = Rc::downgrade(&held);
    let mut rig = spawning(move |runtime, mut stream| {
        let held = weak.upgrade();
        async move {
            stream.write_all(b"wait").await?;
            let child = async move {
                let _kept = (stream, held);
                pending::<()>().await;
            };
            runtime.spawn(child)?.await
        }
    });
    let mut peer = rig.dial();
    rig.until(|_| peer.pump() == 4);
    peer.reset();
    assert!(rig.within(PROMPTLY, |_| Rc::strong_count(&held) == 1));
}

#[test]
fn a_task_that_has_seen_the_reset_or_serves_other_peers_too_is_left_to_go_on() {
    let (ended, first) = (Log::new(), Rc::new(RefCell::new(None)));
    let log = ended.share();
    let mut rig = spawning(move |runtime, mut stream| {
        let (log, first) = (log.share(), first.clone());
        async move {
            let mut request = [0];
            stream.read_exact(&mut request).await.unwrap();
            let mut other: Option<AsyncStream<P>> = first.take();
            match (&request, &mut other) {
                (b"1", _) => return first.replace(Some(stream)).map_or((), drop),
                (_, Some(other)) => other.write_all(b"!").await.unwrap(),
                _ => stream
                    .write_all(b"!")
                    .await
                    .and(stream.read(&mut request).await)
                    .map_or((), drop),
            }
            runtime.sleep(Duration::from_millis(1500)).await.unwrap();
            log.push(());
        }
    });
    let [mut alone, mut host, guest] = [(); 3].map(|()| rig.dial());
    alone.stream.write(b"?").unwrap();
    rig.until(|_| alone.pump() == 1);
    host.stream.write(b"1").unwrap();
    rig.settle();
    guest.stream.write(b"2").unwrap();
    rig.until(|_| host.pump() == 1);
    [alone, guest].into_iter().for_each(Peer::reset);
    assert!(rig.within(PROMPTLY, |_| ended.len() == 2));
}

/// Answers each request after three times `QUIET`, from a timer.
#[derive(Clone)]
struct Slow {
    pauses: bool,
}

impl Inbound<[u8], [u8]> for Slow {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let (channel, pauses) = (next.channel(), self.pauses);
        pauses.then(|| channel.pause_reading());
        let id = channel.id();
        channel.context().schedule(3 * QUIET, move |context| {
            let Some(mut channel) = context.channel(id) else { return Ok(()) };
            channel.resume_reading();
            channel.write(b"done")
        })?;
        Ok(())
    }
}

fn assert_answers_and_then_times_out<H: Handler>(factory: impl FnMut() -> H) {
    let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory);
    let mut peer = rig.dial();
    peer.stream.write(b"?").unwrap();
    rig.let_arrive();
    rig.until(|_| peer.has_ended());
    assert_eq!(peer.received, b"done");
}

#[test]
fn a_timeout_does_not_count_the_time_that_the_server_itself_takes() {
    for pauses in [true, false] {
        let start = Pipeline::new;
        let slow = Slow { pauses };
        assert_answers_and_then_times_out(|| {
            start().inbound(IdleTimeout::new(QUIET)).inbound(slow.clone())
        });
        assert_answers_and_then_times_out(|| {
            start().inbound(ReadTimeout::new(QUIET)).inbound(slow.clone())
        });
    }
}

#[test]
fn a_shutdown_serves_the_clients_that_wait_in_the_backlog() {
    for max_connections in [1024, 8] {
        let config = ChannelConfig::new().max_connections(max_connections);
        let mut rig = Rig::serving(config, |_, call, channel| {
            match call {
                Call::Read(bytes) => channel.write(bytes)?,
                Call::Shutdown | Call::End => channel.close(),
                _ => {}
            }
            Ok(())
        });
        rig.assert_serves_its_backlog();
    }
}

#[test]
fn a_shutdown_lets_a_task_accept_the_clients_that_wait_in_the_backlog() {
    let mut rig = spawning(async |_, mut stream| {
        while let Some(bytes) = stream.receive().await? {
            stream.write_all(&bytes).await?;
        }
        Ok::<_, Error>(())
    });
    rig.assert_serves_its_backlog();
}

impl<S: Service<P>> Rig<S> {
    /// Each client sends a request before the shutdown, and leaves when the server has closed.
    #[track_caller]
    fn assert_serves_its_backlog(&mut self) {
        let mut peers: Vec<_> = (0..60).map(|_| self.dial()).collect();
        peers.iter().for_each(|peer| _ = peer.stream.write(b"?").unwrap());
        self.let_arrive();
        self.event_loop.handle().shutdown(MILLISECOND, PATIENCE);
        self.until(|_| {
            for peer in peers.extract_if(.., Peer::has_ended) {
                assert_eq!((peer.end, &peer.received[..]), (CLEAN, &b"?"[..]));
            }
            peers.is_empty()
        });
        assert!(self.within(PROMPTLY, Self::has_stopped));
    }
}

#[test]
fn more_waiters_on_shared_sockets_than_there_are_sleeps_take_no_turns_and_are_all_served() {
    let platform = platform();
    let (mut event_loop, runtime) = start_on(&platform, RuntimeConfig::new().max_sleeps(8));
    let bind = || Datagram::bind_with(&platform, "127.0.0.1:0", SocketOptions::new()).unwrap();
    let sockets = [(); 3].map(|()| runtime.adopt_datagram(bind()).unwrap());
    let wait = |_| {
        let sockets = sockets.clone();
        let any = async move {
            let (mut a, mut b, mut c) = ([0], [0], [0]);
            let rest = futures_lite::future::or(
                sockets[1].receive_from(&mut b),
                sockets[2].receive_from(&mut c),
            );
            kind(futures_lite::future::or(sockets[0].receive_from(&mut a), rest).await)
        };
        runtime.spawn(any).unwrap()
    };
    let tasks: Vec<_> = (0..30).map(wait).collect();
    let is_idle = |_| event_loop.drive() == Ok(Resume::WhenReadable);
    assert!((0..10).any(is_idle), "the waiters are spinning");
    assert_eq!(event_loop.block_on(runtime.sleep(MILLISECOND)), Ok(Ok(())));

    let sender = bind();
    for number in 0..tasks.len() {
        sender.send_to(b"!", sockets[number % 3].local_address().unwrap()).unwrap();
    }
    for task in tasks {
        assert_eq!(event_loop.block_on(runtime.timeout(PATIENCE, task)), Ok(Ok(Ok(None))));
    }
}

#[test]
fn a_paused_channel_whose_unix_peer_has_closed_gives_its_slot_to_a_client_that_waits() {
    let config = ChannelConfig::new().max_connections(1).linger(QUIET);
    let mut rig = Rig::serving(config, |_, call, channel| {
        matches!(call, Call::Read(_)).then(|| channel.pause_reading());
        Ok(())
    });
    let name = format!("bareloop-gone-{}-{:?}", std::process::id(), std::thread::current().id());
    let address = format!("unix:{}", std::env::temp_dir().join(name).display());
    let listener = Listener::bind_with(&rig.platform, &*address, SocketOptions::new()).unwrap();
    rig.event_loop.listen(listener).unwrap();
    let client = Stream::connect_with(&rig.platform, &*address, SocketOptions::new()).unwrap();
    client.write(b"wait").unwrap();
    rig.until(|rig| rig.count(&read("wait")) == 1);
    drop(client);
    let _next = rig.dial();
    assert!(rig.within(PROMPTLY, |rig| rig.count(&Call::Closed) == 1));
    _ = std::fs::remove_file(&address["unix:".len()..]);
}
