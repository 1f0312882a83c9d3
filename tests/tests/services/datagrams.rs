//! UDP on the real kernel. Only Linux answers at every address of 127.0.0.0/8.
#![cfg(target_os = "linux")]

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::mpsc;
use std::time::Duration;

use bareloop::*;
use bareloop_tests::client::*;

/// Request `n` asks for replies of these lengths. They make runs that the kernel can cut, and break them.
fn replies(request: &[u8]) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(request[0].into());
    let lengths = [0, 1, 100, 1200, 1200, 1200, 1200, 1472, 3000];
    (0..random.usize(1..8))
        .map(|at| pattern(at + request.len(), lengths[random.usize(..9)]))
        .collect()
}

struct Replier;

impl Handler for Replier {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        replies(bytes).iter().try_for_each(|reply| channel.write(reply))
    }
}

/// Answers from a timer, when the request has long been dealt with.
struct Late;

impl Handler for Late {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        let (id, all) = (channel.id(), Box::new(replies(bytes)));
        let peer = channel.sender().unwrap().endpoint().unwrap();
        channel.context().schedule(Duration::from_millis(1), move |context| {
            let mut channel = context.channel(id).unwrap();
            all.iter().try_for_each(|reply| channel.send_to(reply, peer))
        })?;
        Ok(())
    }
}

fn serve<H: Handler + 'static>(socket: Datagram, factory: fn() -> H) -> RunningServer {
    let services = Services::new(|| super::Named("")).datagram(socket, factory);
    Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap()
}

pub(super) fn client() -> UdpSocket {
    let client = UdpSocket::bind("127.0.0.1:0").unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client
}

/// The port of `socket`, at 127.0.0.`last`.
fn address_of(socket: &Datagram, last: u8) -> SocketAddr {
    ([127, 0, 0, last], socket.local_address().unwrap().ip().unwrap().port()).into()
}

fn next_sender(socket: &Datagram) -> Address {
    let mut selector = Selector::new().unwrap();
    selector.register(socket, 0, Interest::READ, Trigger::Level).unwrap();
    selector.wait(&mut [Event::default()], Some(PATIENCE)).unwrap();
    socket.receive_from(&mut [0]).unwrap().1
}

/// Has 24 connected clients ask at several addresses. The first round waits before the server starts.
fn check<T>(start: impl Fn(Datagram) -> T) {
    for wildcard in ["0.0.0.0:0", ":0"] {
        let socket = Datagram::bind(wildcard).unwrap();
        let port = socket.local_address().unwrap().ip().unwrap().port();
        let clients: Vec<_> = (0..24).map(|_| client()).collect();
        (0..).zip(&clients).for_each(|(at, it)| {
            it.connect(SocketAddr::from(([127, 0, 0, 1 + at % 3], port))).unwrap()
        });
        let (mut socket, mut _server) = (Some(socket), None);
        for round in 0..10 {
            let request = |at: u8| vec![round * 24 + at; if at % 11 == 1 { 20_000 } else { 1 }];
            (0..).zip(&clients).for_each(|(at, it)| _ = it.send(&request(at)).unwrap());
            socket.take().into_iter().for_each(|socket| _server = Some(start(socket)));
            for (at, client) in (0..).zip(&clients) {
                for reply in replies(&request(at)) {
                    let mut buffer = [0; 16_384];
                    let len = client.recv(&mut buffer).unwrap();
                    assert!(buffer[..len] == reply, "{len} bytes for {}", reply.len());
                }
            }
        }
    }
}

#[test]
fn a_channel_replies_in_order_from_the_address_that_was_asked() {
    check(|socket| serve(socket, || Replier));
    check(|socket| serve(socket, || Late));
}

#[test]
fn a_task_replies_in_order_from_the_address_that_was_asked() {
    check(|socket| {
        std::thread::spawn(|| {
            task::block_on(async |runtime| {
                let (socket, mut buffer) = (runtime.adopt_datagram(socket)?, vec![0; 65_536]);
                for _ in 0..240 {
                    let (len, sender) = socket.receive_from(&mut buffer).await?;
                    for reply in replies(&buffer[..len]) {
                        socket.send_to(&reply, sender).await?;
                    }
                }
                Ok(())
            })
        })
    });
}

#[test]
fn a_reply_that_fails_takes_no_other_with_it() {
    struct Thrice;
    impl Handler for Thrice {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            channel.write(b"a").and(channel.write(b"b"))?;
            assert!(channel.write(&[0; 70_000]).is_err());
            assert!(channel.send_to(b"?", "127.255.255.255:9").is_err());
            channel.write(b"c").and(channel.write(b"d"))
        }
    }
    let (socket, client) = (Datagram::bind("127.0.0.1:0").unwrap(), client());
    (0..20).for_each(|_| {
        _ = client.send_to(b"?", socket.local_address().unwrap().ip().unwrap()).unwrap()
    });
    let _server = serve(socket, || Thrice);
    for expected in b"abcd".repeat(20) {
        let mut buffer = [0; 2];
        assert_eq!((client.recv(&mut buffer).unwrap(), buffer[0]), (1, expected));
    }
}

#[test]
fn a_sandbox_that_refuses_the_batching_calls_costs_no_datagram_and_no_source() {
    use libc::{SYS_recvmmsg, SYS_recvmsg, SYS_sendmmsg, SYS_sendmsg};

    check_in_sandbox(vec![SYS_recvmmsg, SYS_sendmmsg], 2);
    // Only the plain calls are left, which know nothing of sources.
    check_in_sandbox(vec![SYS_recvmmsg, SYS_sendmmsg, SYS_recvmsg, SYS_sendmsg], 1);
}

/// Asks at 127.0.0.2, and expects each reply from 127.0.0.`source`.
fn check_in_sandbox(refused: Vec<libc::c_long>, source: u8) {
    let (started, server) = mpsc::channel();
    let (socket, client) = (Datagram::bind("0.0.0.0:0").unwrap(), client());
    (0..8).for_each(|at| _ = client.send_to(&[at], address_of(&socket, 2)).unwrap());
    // Without a filter, as on a processor that `seccompiler` lacks, the source is the one that was asked.
    let has_filter = seccompiler::TargetArch::try_from(std::env::consts::ARCH).is_ok();
    let source = address_of(&socket, if has_filter { source } else { 2 });
    std::thread::spawn(move || {
        use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

        let calls = refused.into_iter().map(|call| (call as _, vec![])).collect();
        let (refusal, processor) =
            (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into());
        if let Ok(processor) = processor {
            let filter =
                SeccompFilter::new(calls, SeccompAction::Allow, refusal, processor).unwrap();
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        }
        started.send(serve(socket, || Replier)).unwrap();
    });
    let _server = server.recv().unwrap();
    for reply in (0..8).flat_map(|at| replies(&[at])) {
        let mut buffer = [0; 4096];
        let (len, from) = client.recv_from(&mut buffer).unwrap();
        assert!(buffer[..len] == reply);
        assert_eq!(from, source);
    }
}

#[test]
fn a_late_message_goes_through_the_encoders_and_a_late_write_says_what_to_use() {
    use bareloop::pipeline::*;

    struct Defer(mpsc::Sender<(ChannelHandle, IpEndpoint)>);
    impl Inbound<[u8], [u8]> for Defer {
        type Out = ();

        fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            let peer = next.channel().sender().unwrap().endpoint().unwrap();
            // The running handler refuses its own message, and its request is still there to answer.
            assert!(next.channel().send_message_to(b"own", "127.0.0.1:9").is_err());
            self.0.send((next.channel().handle(), peer)).unwrap();
            next.write(b"now")
        }
    }
    let (socket, client) = (Datagram::bind("0.0.0.0:0").unwrap(), client());
    client.connect(address_of(&socket, 2)).and(client.send(b"?")).unwrap();
    let ((defer, requests), (report, outcomes)) = (mpsc::channel(), mpsc::channel());
    let handler = move || Pipeline::new().outbound(LineEncoder::LF).inbound(Defer(defer.clone()));
    let services = Services::new(|| super::Named("")).datagram(socket, handler);
    let _server = Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap();

    let (handle, peer) = requests.recv_timeout(PATIENCE).unwrap();
    handle.post(move |channel| channel.send_message_to(b"late", peer)).unwrap();
    handle.post(move |it| report.send([it.write(b"a"), it.write_message(b"a")]).unwrap()).unwrap();
    for expected in ["now\n", "late\n"] {
        let mut buffer = [0; 9];
        let len = client.recv(&mut buffer).unwrap();
        assert_eq!(&buffer[..len], expected.as_bytes());
    }
    for error in outcomes.recv_timeout(PATIENCE).unwrap().map(Result::unwrap_err) {
        assert!(error.to_string().contains("use `send_to`"), "{error}");
    }
}

#[test]
fn a_task_is_told_that_a_source_is_foreign_or_a_datagram_too_large() {
    let served = task::block_on(async |runtime| {
        let socket = Datagram::bind(":0")?;
        let port = address_of(&socket, 1).port();
        let socket = runtime.adopt_datagram(socket)?;
        for (own, foreign) in [("127.0.0.1", "192.0.2.1"), ("::1", "2001:db8::1")] {
            let peer = (own, port).to_address()?;
            let sent = socket.send_to(b"a", peer.with_local_ip(foreign.parse().unwrap())).await;
            assert_eq!(sent.unwrap_err().kind(), ErrorKind::AddressNotAvailable);
            let sent = socket.send_to(&[0; 70_000], peer.with_local_ip(own.parse().unwrap())).await;
            assert!(sent.unwrap_err().to_string().contains("too large"));
        }
        Ok(())
    });
    served.unwrap();
}

#[test]
fn late_replies_to_6000_peers_each_leave_from_the_address_that_was_asked() {
    // The first keeps the peers' port from other tests, while each peer is closed.
    let (holder, socket) = (client(), Datagram::bind("0.0.0.0:0").unwrap());
    let peer = |at: u16| {
        let [high, low] = at.to_be_bytes();
        let ip = IpAddr::from([127, 1, high, low]);
        let peer = UdpSocket::bind((ip, holder.local_addr().unwrap().port())).unwrap();
        peer.set_read_timeout(Some(PATIENCE)).map(|()| peer).unwrap()
    };
    let asked = |at: u16| address_of(&socket, 2 + (at % 3) as u8);
    let ask = |at| {
        peer(at).send_to(b"?", asked(at)).unwrap();
        next_sender(&socket)
    };
    for (at, sender) in (0..).zip(Vec::from_iter((0..6000).map(ask))) {
        let peer = peer(at);
        socket.send_to(b"a", sender).unwrap();
        assert_eq!(peer.recv_from(&mut [0]).unwrap().1, asked(at));
    }
}

/// Has one client socket ask at three addresses, of a server that answers each request at the next.
fn check_one_behind<T>(start: impl Fn(Datagram) -> T) {
    for wildcard in ["0.0.0.0:0", ":0"] {
        let (socket, client) = (Datagram::bind(wildcard).unwrap(), client());
        let asked = [2, 3, 3, 4, 2, 1].map(|last| address_of(&socket, last));
        asked.iter().for_each(|address| _ = client.send_to(b"?", address).unwrap());
        let _server = start(socket);
        assert_eq!([(); 5].map(|()| client.recv_from(&mut [0]).unwrap().1), asked[..5]);
    }
}

#[test]
fn a_client_that_asks_at_several_addresses_hears_from_each() {
    struct OneBehind(Option<Address>);
    impl Handler for OneBehind {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            let earlier = std::mem::replace(&mut self.0, channel.sender());
            earlier.map_or(Ok(()), |sender| channel.send_to(b"a", sender))
        }
    }
    check_one_behind(|socket| serve(socket, || OneBehind(None)));
    check_one_behind(|socket| {
        let served = task::block_on(async |runtime| {
            let socket = runtime.adopt_datagram(socket)?;
            let mut earlier = socket.receive_from(&mut [0]).await?.1;
            for _ in 0..5 {
                let sender = socket.receive_from(&mut [0]).await?.1;
                socket.send_to(b"a", std::mem::replace(&mut earlier, sender)).await?;
            }
            Ok(())
        });
        served.unwrap()
    });
}

/// Such a request is what makes a service manager start a server.
#[test]
fn a_request_that_came_before_the_socket_was_taken_over_is_answered_from_its_address() {
    let (socket, client) = (UdpSocket::bind("0.0.0.0:0").unwrap(), client());
    let asked = SocketAddr::from(([127, 0, 0, 2], socket.local_addr().unwrap().port()));
    client.send_to(b"?", asked).unwrap();
    let _server = serve(socket.try_into().unwrap(), || super::Named("a"));
    assert_eq!(client.recv_from(&mut [0]).unwrap().1, asked);
}

#[test]
fn a_channel_or_a_task_whose_socket_has_one_address_sends_only_from_that() {
    struct Tell(Address);
    impl Handler for Tell {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            channel.send_to(b"a", self.0)
        }

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }
    let (wildcard, client) = (Datagram::bind("0.0.0.0:0").unwrap(), client());
    client.send_to(b"?", address_of(&wildcard, 2)).unwrap();
    let (sender, bind) = (next_sender(&wildcard), || Datagram::bind("127.0.0.3:0").unwrap());
    let services = Services::new(|| super::Named("")).datagram(bind(), move || Tell(sender));
    let _server = Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap();
    task::block_on(async |runtime| runtime.adopt_datagram(bind())?.send_to(b"a", sender).await)
        .unwrap();
    let sources = [(); 2].map(|()| client.recv_from(&mut [0]).unwrap().1.ip());
    assert_eq!(sources, [IpAddr::from([127, 0, 0, 3]); 2]);
}

/// A reply waits only where there are buffers, so the client would see the second at once without them.
#[test]
fn a_socket_that_a_server_adopts_shares_its_calls_until_it_is_flushed() {
    struct Twice(UdpSocket, mpsc::Sender<[usize; 2]>);
    impl Handler for Twice {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            let arrived = || std::iter::from_fn(|| self.0.recv(&mut [0]).ok()).count();
            channel.write(b"a").and(channel.write(b"b"))?;
            let before = arrived();
            channel.flush();
            self.1.send([before, arrived()]).unwrap();
            Ok(())
        }
    }
    let (client, (report, counts)) = (client(), mpsc::channel());
    client.set_nonblocking(true).unwrap();
    let own = client.try_clone().unwrap();
    let server =
        Server::bind("127.0.0.1:0").unwrap().spare_datagrams(1).on_start(move |_, context| {
            let socket = Datagram::bind("127.0.0.1:0")?;
            client.send_to(b"?", socket.local_address()?.ip().unwrap()).unwrap();
            Ok(context.adopt(socket).map(drop)?)
        });
    let _server = server.serve(move || Twice(own.try_clone().unwrap(), report.clone())).unwrap();
    assert_eq!(counts.recv_timeout(PATIENCE), Ok([1, 1]));
}

/// A client that asks for `UDP_GRO` gets a send that the kernel was to cut as one datagram.
#[test]
fn one_call_takes_many_requests_and_one_send_carries_many_replies() {
    /// Says whether the kernel still holds a request.
    fn reply(twin: &UdpSocket) -> [u8; 100] {
        [twin.peek(&mut [0]).is_ok().into(); _]
    }
    fn check<T>(start: impl Fn(Datagram, UdpSocket) -> T) {
        let (socket, client) = (client(), client());
        let (fd, on) = (std::os::fd::AsRawFd::as_raw_fd(&client), 1);
        #[expect(unsafe_code, reason = "no crate here has this option")]
        // SAFETY: the call reads the four bytes of `on`.
        let set = unsafe { libc::setsockopt(fd, 17, 104, (&raw const on).cast(), 4) };
        if set != 0 {
            return eprintln!("skipped: this kernel has no UDP_GRO");
        }
        (0..9).for_each(|_| _ = client.send_to(b"?", socket.local_addr().unwrap()).unwrap());
        let _server = start(socket.try_clone().unwrap().try_into().unwrap(), socket);
        // A socket's first request is taken alone.
        for expected in [&[1; 100][..], &[0; 800]] {
            let mut buffer = [0; 1000];
            let len = client.recv(&mut buffer).unwrap();
            assert_eq!(&buffer[..len], expected);
        }
    }
    struct Peeker(UdpSocket);
    impl Handler for Peeker {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            channel.write(&reply(&self.0))
        }
    }
    async fn answer(socket: task::AsyncDatagram, twin: UdpSocket) {
        while let Ok((_, sender)) = socket.receive_from(&mut [0]).await {
            socket.send_to(&reply(&twin), sender).await.unwrap();
        }
    }
    check(|socket, twin| {
        let peeker = move || Peeker(twin.try_clone().unwrap());
        let services = Services::new(|| super::Named("")).datagram(socket, peeker);
        Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap()
    });
    check(|_, twin| {
        let server = Server::bind("127.0.0.1:0").unwrap().spare_datagrams(1);
        let server = server.serve_async(task::RuntimeConfig::new(), move |runtime| {
            let copy = || twin.try_clone().unwrap();
            let socket = runtime.adopt_datagram(copy().try_into().unwrap()).unwrap();
            drop(runtime.spawn(answer(socket, copy())).map_err(Error::from).unwrap());
            async |_: task::AsyncStream| {}
        });
        server.unwrap()
    });
}

#[test]
fn a_polled_send_overtakes_no_reply_that_waits() {
    let (socket, client) = (Datagram::bind("127.0.0.1:0").unwrap(), client());
    socket.connect(client.local_addr().unwrap()).unwrap();
    client.send_to(b"?", address_of(&socket, 1)).unwrap();
    let outcome: Result<()> = task::block_on(async |runtime| {
        let socket = runtime.adopt_datagram(socket)?;
        let (_, sender) = socket.receive_from(&mut [0]).await?;
        for number in 0..4 {
            socket.send_to(&[number], sender).await?;
        }
        std::future::poll_fn(|context| socket.poll_send(context, &[4])).await
    });
    outcome.unwrap();
    let mut buffer = [0];
    assert_eq!(
        [(); 5].map(|()| client.recv(&mut buffer).map(|_| buffer[0]).unwrap()),
        [0, 1, 2, 3, 4]
    );
}
