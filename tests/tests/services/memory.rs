//! What UDP takes of a server's memory.

use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::sync::mpsc;

use bareloop::*;
use bareloop_tests::client::PATIENCE;
use rustix::net::sockopt;

use super::Named;

/// Starts a server in the least budget that it takes, which it names when it is given none.
fn start_in_least(start: impl Fn(Server) -> Result<RunningServer>) -> (usize, RunningServer) {
    let server = |budget| Server::bind("127.0.0.1:0").unwrap().memory_budget(budget);
    let refusal = start(server(0)).unwrap_err().to_string();
    let least = refusal.rsplit(' ').next().unwrap().parse::<usize>().unwrap() * 1024;
    (least, start(server(least)).unwrap())
}

#[test]
fn a_budget_pays_for_a_datagram_service_and_sizes_its_kernel_buffers() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (plain, _) = start_in_least(|server| server.max_connections(50).serve(|| Named("")));
    let (least, _server) = start_in_least(|server| {
        let twin = socket.try_clone().unwrap().try_into()?;
        server
            .max_connections(50)
            .serve_all(Services::new(|| Named("")).datagram(twin, || Named("")))
    });
    // The loop's own buffers take 320 KiB.
    check_buffers(&socket, least - plain - 320 * 1024);
}

/// The buffers must have room for the largest datagram, and be within `most` together.
fn check_buffers(socket: impl AsFd, most: usize) {
    let sizes =
        [sockopt::socket_recv_buffer_size(&socket), sockopt::socket_send_buffer_size(&socket)];
    let sizes = sizes.map(Result::unwrap);
    assert!(sizes[0] + sizes[1] <= most && sizes[0] >= 65_536, "{sizes:?}");
}

#[test]
fn a_budget_pays_for_the_datagram_sockets_that_a_loop_adopts_and_refuses_more() {
    let (bind, (report, reports)) = (|| Datagram::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let start = |spare| {
        start_in_least(|server| {
            let services = Services::new(|| Named("a")).datagram(bind(), || Named("b"));
            server.max_connections(8).spare_datagrams(spare).serve_all(services)
        })
    };
    let ((without, _), (with, server)) = (start(0), start(1));
    let adopt = |socket: Datagram| {
        let (report, socket) = (report.clone(), Box::new(socket));
        let adopt = move |context: &mut Context<'_>| {
            let adopted = context.adopt(*socket).map(|it| it.id()).map_err(Error::from);
            report.send(adopted).unwrap()
        };
        server.handle().workers()[0].post(adopt).unwrap();
        reports.recv_timeout(PATIENCE).unwrap()
    };

    // A burst waits in the buffers that the budget has set while the loop is held.
    let (socket, client) = (bind(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let twin = UdpSocket::from(socket.as_fd().try_clone_to_owned().unwrap());
    let id = adopt(socket).unwrap();
    check_buffers(&twin, with - without);
    let (release, held) = mpsc::channel::<()>();
    server.handle().workers()[0].post(move |_| _ = held.recv()).unwrap();
    (0..32).for_each(|_| _ = client.send_to(&[0; 1200], twin.local_addr().unwrap()).unwrap());
    drop(release);
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    (0..32).for_each(|_| assert_eq!(client.recv(&mut [0; 2]).unwrap(), 1));

    let refusal = adopt(bind()).unwrap_err();
    assert!(refusal.kind() == ErrorKind::Full && refusal.to_string().contains("spare_datagrams"));
    server.handle().workers()[0].post(move |context| context.channel(id).unwrap().close()).unwrap();
    let start = std::time::Instant::now();
    while adopt(bind()).is_err() {
        assert!(start.elapsed() < PATIENCE, "a socket that is closed gives its place back");
    }
}

#[test]
fn a_budget_pays_for_the_datagram_sockets_that_a_task_adopts_and_refuses_more() {
    fn check(runtime: task::Runtime) -> impl AsyncFn(task::AsyncStream) {
        let bind = || Datagram::bind("127.0.0.1:0").unwrap();
        for socket in [bind(), bind()] {
            let twin = socket.as_fd().try_clone_to_owned().unwrap();
            let _first = runtime.adopt_datagram(socket).unwrap();
            check_buffers(twin, 300 * 1024);
            assert_eq!(runtime.adopt_datagram(bind()).unwrap_err().kind(), ErrorKind::Full);
        }
        async |_| {}
    }
    let config = task::RuntimeConfig::new();
    _ = start_in_least(|server| server.spare_datagrams(1).serve_async(config, check));
    _ = start_in_least(|server| {
        let services = Services::new(|| Named(""));
        let services = services.listen_async(Listener::bind("127.0.0.1:0")?, config, check);
        server.spare_datagrams(1).serve_all(services)
    });
}

#[test]
fn a_server_without_udp_reserves_nothing_for_batches() {
    // A pool that is left to its default would take whatever the batches leave.
    let (channels, runtime) =
        (ChannelConfig::new().shared_chunks(1024), task::RuntimeConfig::new());
    let local = || Server::bind("127.0.0.1:0").unwrap();
    let sizes = |spare, channels, runtime| {
        let with_handlers = local().spare_datagrams(spare).channel_config(channels);
        [
            with_handlers.memory_size::<Named>(),
            local().spare_datagrams(spare).memory_size_async(runtime),
        ]
    };
    let with = |batch| sizes(0, channels.datagram_batch(batch), runtime.datagram_batch(batch));
    assert_eq!(sizes(0, channels, runtime), with(0));
    assert_eq!(sizes(1, channels, runtime), with(16));
    assert!(with(16).iter().zip(with(0)).all(|(more, less)| more - less > 1 << 20));
}

#[test]
fn a_server_that_has_reserved_nothing_for_batches_loses_none_of_a_burst() {
    struct Echo;
    impl Handler for Echo {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            channel.write(bytes)
        }
    }
    fn check(start: impl Fn(Server, UdpSocket) -> Result<RunningServer>) {
        let (socket, client) = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap()).into();
        client.connect(socket.local_addr().unwrap()).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        let burst =
            Vec::from_iter((0..40).map(|at| vec![at; if at == 9 { 9000 } else { at.into() }]));
        burst.iter().for_each(|request| _ = client.send(request).unwrap());
        let _server = start(Server::bind("127.0.0.1:0").unwrap(), socket).unwrap();
        for request in burst {
            let mut reply = [0; 10_000];
            let len = client.recv(&mut reply).unwrap();
            assert!(reply[..len] == request);
        }
    }
    let twin = |socket: &UdpSocket| Datagram::try_from(socket.try_clone().unwrap()).unwrap();
    check(|server, socket| {
        server.on_start(move |_, it| Ok(it.adopt(twin(&socket)).map(drop)?)).serve(|| Echo)
    });
    check(|server, socket| {
        server.serve_async(task::RuntimeConfig::new(), move |runtime| {
            let socket = runtime.adopt_datagram(twin(&socket)).unwrap();
            let echo = async move {
                let mut buffer = vec![0; 10_000];
                while let Ok((len, sender)) = socket.receive_from(&mut buffer).await {
                    socket.send_to(&buffer[..len], sender).await.unwrap();
                }
            };
            drop(runtime.spawn(echo).map_err(Error::from).unwrap());
            async |_: task::AsyncStream| {}
        })
    });
}
