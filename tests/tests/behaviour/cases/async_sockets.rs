//! Sockets whose operations are futures.

use bareloop::task::*;
use futures_lite::future::{poll_once, zip};

use super::futures::{AsyncLoop, kind, start_on};
use super::*;

pub(super) struct Net {
    pub(super) platform: P,
    pub(super) runtime: Runtime<P>,
}

impl Net {
    pub(super) fn listen(&self, address: impl ToAddress) -> AsyncListener<P> {
        self.runtime.listen(Listener::bind_with(&self.platform, address, SMALL).unwrap()).unwrap()
    }

    pub(super) async fn dial(&self, listener: &AsyncListener<P>) -> AsyncStream<P> {
        self.runtime.connect_with(listener.local_address().unwrap(), SMALL).await.unwrap()
    }

    pub(super) async fn pair(&self) -> (AsyncStream<P>, AsyncStream<P>) {
        async_pair(&self.platform, &self.runtime, SMALL).await
    }

    pub(super) fn datagram(&self) -> Datagram<P> {
        Datagram::bind_with(&self.platform, "127.0.0.1:0", SocketOptions::new()).unwrap()
    }

    pub(super) async fn stays_pending(&self, future: impl Future) -> bool {
        kind(self.runtime.timeout(QUIET, future).await) == Some(ErrorKind::TimedOut)
    }
}

pub(super) fn run_with(config: RuntimeConfig, test: impl AsyncFnOnce(&Net)) -> AsyncLoop {
    let platform = platform();
    let (mut event_loop, runtime) = start_on(&platform, config);
    let net = Net { platform, runtime };
    event_loop.block_on(net.runtime.timeout(PATIENCE, test(&net))).unwrap().unwrap();
    event_loop
}

pub(super) fn run(test: impl AsyncFnOnce(&Net)) -> Counters {
    *run_with(RuntimeConfig::new(), test).observer()
}

pub(super) async fn read_to_end(stream: &mut AsyncStream<P>) -> (Vec<u8>, Option<ErrorKind>) {
    let (mut bytes, mut buffer) = (Vec::new(), vec![0; 5000]);
    loop {
        match stream.read(&mut buffer).await {
            Ok(len @ 1..) => bytes.extend(&buffer[..len]),
            end => return (bytes, kind(end)),
        }
    }
}

#[test]
fn the_sweeps_echo_serves_tcp_and_unix_streams_through_split_halves() {
    let folder = tempfile::tempdir().unwrap();
    for address in ["127.0.0.1:0", "[::1]:0", &format!("unix:{}/a", folder.path().display())] {
        run(async |net| {
            let listener = net.listen(address);
            let (mut input, mut output) = net.dial(&listener).await.split();
            let server = bareloop_sweep::serve_echo(net.runtime.clone(), listener, MILLISECOND);
            net.runtime.spawn(server).unwrap();
            // Dropping the write half ends the output.
            let writer = async move { output.write_all(&pattern(1, 1 << 20)).await };
            let (writer, mut echoed) = (net.runtime.spawn(writer).unwrap(), vec![0; 1 << 20]);
            input.read_exact(&mut echoed).await.unwrap();
            assert!(echoed == pattern(1, 1 << 20));
            assert_eq!((writer.await, input.read(&mut [0]).await), (Ok(Ok(())), Ok(0)));
            assert_eq!(kind(input.read_exact(&mut [0]).await), Some(ErrorKind::UnexpectedEnd));
        });
    }
}

// Rule: bytes that share an event with a FIN or a reset are read first.
#[test]
fn data_and_its_end_that_arrive_before_the_poll_are_all_read() {
    for is_reset in [false, true] {
        run(async |net| {
            let (mut client, mut server) = net.pair().await;
            client.write_all(b"last words").await.unwrap();
            spend(&net.platform, MILLISECOND);
            if is_reset {
                client.abort()
            } else {
                drop(client)
            }
            spend(&net.platform, MILLISECOND);
            let (bytes, end) = read_to_end(&mut server).await;
            assert_eq!(end, is_reset.then_some(ErrorKind::ConnectionReset));
            // A BSD kernel drops unread input at a reset.
            assert!(bytes == b"last words" || is_reset && !IS_EPOLL);
        });
    }
}

// Rule: a half-closed peer does not make the loop spin while it waits for its reply.
#[test]
fn a_half_close_and_a_stalled_reader_leave_the_loop_idle_and_lose_nothing() {
    let counters = run(async |net| {
        let (mut client, mut server) = net.pair().await;
        client.shutdown_output().unwrap();
        assert_eq!(server.read(&mut [0]).await, Ok(0));
        let reply = async move { server.write_all(&pattern(2, 300_000)).await };
        let mut reply = net.runtime.spawn(reply).unwrap();
        assert!(net.stays_pending(&mut reply).await);
        assert!(read_to_end(&mut client).await == (pattern(2, 300_000), None));
    });
    assert!(counters.turns < 300, "{counters:?}");
}

#[test]
fn a_socket_that_is_always_ready_still_yields() {
    run(async |net| {
        let (mut client, mut server) = net.pair().await;
        client.write_all(&[0; 1000]).await.unwrap();
        server.read_exact(&mut [0]).await.unwrap();
        let reads = Rc::new(Cell::new(0));
        let count = reads.clone();
        let greedy = async move {
            while server.read(&mut [0]).await.is_ok() {
                count.set(count.get() + 1);
            }
        };
        net.runtime.spawn(greedy).unwrap();
        yield_now().await;
        assert_eq!(reads.get(), 32);
    });
}

#[test]
fn a_cancelled_or_forgotten_read_takes_no_bytes_and_spares_other_sockets() {
    run(async |net| {
        let ((mut client, mut server), mut buffer) = (net.pair().await, [0; 4]);
        for _ in 0..1000 {
            assert_eq!(poll_once(server.read(&mut buffer)).await, None);
        }
        client.write_all(b"kept").await.unwrap();
        assert_eq!((server.read(&mut buffer).await, &buffer), (Ok(4), b"kept"));

        let mut read = Box::pin(server.read(&mut buffer));
        assert_eq!(poll_once(&mut read).await, None);
        std::mem::forget(read);
        client.write_all(b"!").await.unwrap();
        assert_eq!(server.read(&mut [0]).await, Ok(1));
        drop(server);
        assert_eq!(client.read(&mut [0]).await, Ok(0));
    });
}

// Rule: a connection made in the same turn as a close works.
#[test]
fn closing_and_connecting_a_thousand_times_reuses_slots_with_no_crossed_events() {
    run_with(RuntimeConfig::new().max_sockets(3), async |net| {
        let mut listener = net.listen("127.0.0.1:0");
        for round in 0..1000u32 {
            let (mut client, mut number) = (net.dial(&listener).await, [0; 4]);
            let mut server = listener.accept().await.unwrap();
            client.write_all(&round.to_le_bytes().repeat(2)).await.unwrap();
            server.read_exact(&mut number).await.unwrap();
            assert_eq!(u32::from_le_bytes(number), round);
            drop(server);
        }
    });
}

#[test]
fn accept_waits_at_a_full_table_and_resumes_by_itself() {
    let event_loop = run_with(RuntimeConfig::new().max_sockets(2), async |net| {
        let mut listener = net.listen("127.0.0.1:0");
        let address = listener.local_address().unwrap();
        let _clients = [(); 2].map(|()| Stream::connect_with(&net.platform, address, SMALL));
        let first = listener.accept().await.unwrap();
        assert_eq!(kind(net.runtime.connect(address).await), Some(ErrorKind::Full));
        let mut second = net.runtime.spawn(async move { listener.accept().await }).unwrap();
        assert!(net.stays_pending(&mut second).await);
        drop(first);
        second.await.unwrap().unwrap();
    });
    assert!(event_loop.observer().turns < 30);
}

// Rule: `EAGAIN` from a Unix connect is not "in progress".
#[test]
fn a_connect_that_fails_never_reports_success() {
    let folder = tempfile::tempdir().unwrap();
    run(async |net| {
        let closed = net.listen("127.0.0.1:0").local_address().unwrap();
        assert_eq!(kind(net.runtime.connect(closed).await), Some(ErrorKind::ConnectionRefused));

        let path = format!("unix:{}/full", folder.path().display());
        let _listener = Listener::bind_with(&net.platform, &*path, SocketOptions::new().backlog(1));
        let mut connected = Vec::new();
        while let Ok(stream) = net.runtime.connect(&*path).await {
            assert!(stream.peer_address().is_ok() && connected.len() < 10);
            connected.push(stream);
        }
        assert!(!connected.is_empty());
    });
}

// Rule: an empty datagram is not the end of input.
// Rule: a refused datagram gives the reader one error, and the socket stays usable.
#[test]
fn empty_datagrams_are_delivered_and_a_refusal_leaves_the_socket_usable() {
    run(async |net| {
        let (near, far) = (net.datagram(), net.datagram());
        let (near_address, far_address) =
            (near.local_address().unwrap(), far.local_address().unwrap());
        near.connect(far_address).unwrap();
        let [near, far] = [near, far].map(|socket| net.runtime.adopt_datagram(socket).unwrap());
        for message in ["", "", "", "full"] {
            far.send_to(message.as_bytes(), near_address).await.unwrap();
        }
        for len in [0, 0, 0, 4] {
            assert_eq!(near.receive_from(&mut [0; 9]).await, Ok((len, far_address)));
        }
        drop(far);
        let (refused, sent) = zip(near.receive_from(&mut [0]), near.send(b"anyone?")).await;
        assert_eq!((kind(refused), sent), (Some(ErrorKind::ConnectionRefused), Ok(())));
        let far = Datagram::bind_with(&net.platform, far_address, SocketOptions::new()).unwrap();
        far.send_to(b"back", near_address).unwrap();
        assert_eq!(near.receive_from(&mut [0; 9]).await, Ok((4, far_address)));
    });
}

// Rule: a shutdown that has to cut output fails it and resets the peer.
#[test]
fn a_shutdown_ends_accepting_waits_for_a_slow_reader_and_resets_what_it_cuts() {
    for reads_in_time in [true, false] {
        let platform = platform();
        let (mut event_loop, runtime) = start_on(&platform, RuntimeConfig::new());
        let mut listener =
            Net { platform: platform.to_owned(), runtime: runtime.clone() }.listen("127.0.0.1:0");
        let stream =
            Stream::connect_with(&platform, listener.local_address().unwrap(), SMALL).unwrap();
        let mut peer = Peer::new(stream);
        let mut server = event_loop.block_on(listener.accept()).unwrap().unwrap();
        runtime.spawn(async move { server.write_all(&pattern(3, 1 << 20)).await }).unwrap();

        runtime.handle().shutdown(MILLISECOND, if reads_in_time { PATIENCE } else { QUIET });
        let accepted = event_loop.block_on(listener.accept()).unwrap();
        assert_eq!(kind(accepted), Some(ErrorKind::Closed));
        if reads_in_time {
            event_loop.block_on(runtime.sleep(QUIET)).unwrap().unwrap();
        } else {
            event_loop.run().unwrap();
        }
        while !peer.has_ended() {
            event_loop.drive().unwrap();
            spend(&platform, MILLISECOND / 10);
        }
        assert_eq!(peer.received == pattern(3, 1 << 20), reads_in_time);
        assert_eq!(
            peer.end,
            Some(if reads_in_time { Ok(()) } else { Err(ErrorKind::ConnectionReset) })
        );
    }
}

#[test]
fn channels_and_futures_share_a_loop_and_a_dropped_channel_future_frees_its_places() {
    struct Reporter(Log<ChannelHandle>);

    impl Handler for Reporter {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            self.0.push(channel.handle());
            channel.write(b"!")
        }

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }

    let (platform, handles) = (platform(), Log::new());
    let builder = EventLoop::builder().platform(platform.to_owned());
    let (builder, log) = (builder.config(LoopConfig::new().max_futures(2)), handles.share());
    let event_loop =
        builder.serve(ChannelConfig::new().max_marks(3), move || Reporter(log.share()));
    let (mut event_loop, runtime) = event_loop.unwrap().with_runtime(RuntimeConfig::new()).unwrap();
    let listener = Listener::bind_with(&platform, "127.0.0.1:0", SMALL).unwrap();
    let test = async {
        let address = listener.local_address()?;
        runtime.handle().listen(listener)?.await?;
        let mut client = runtime.connect_with(address, SMALL).await?;
        client.read_exact(&mut [0]).await?;
        let (channel, mut expected) = (handles.get().remove(0), pattern(4, 1 << 20));
        channel.write(expected.clone())?;
        for round in 0..1000 {
            channel.write([round as u8])?;
            expected.push(round as u8);
            let future = channel.future([Milestone::Written, Milestone::Closed][round % 2])?;
            let waited = runtime.timeout(Duration::ZERO, future).await;
            assert_eq!(kind(waited), Some(ErrorKind::TimedOut));
            runtime.sleep(Duration::ZERO).await?;
        }
        let mut received = vec![0; expected.len()];
        let (written, read) =
            zip(channel.future(Milestone::Written)?, client.read_exact(&mut received)).await;
        assert!(received == expected);
        written.and(read)
    };
    assert_eq!(event_loop.block_on(test), Ok(Ok(())));
}
