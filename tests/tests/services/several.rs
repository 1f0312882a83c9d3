//! On real sockets.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use bareloop::task::{AsyncStream, RuntimeConfig};
use bareloop::*;
use bareloop_tests::client::*;

use super::Named;

fn listener() -> (Listener, SocketAddr) {
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_address().unwrap().ip().unwrap();
    (listener, address)
}

fn ask(mut stream: &TcpStream, answer: &str) {
    stream.write_all(b"?").unwrap();
    expect(stream, answer.as_bytes());
}

#[test]
fn a_full_service_leaves_room_for_the_others_and_goes_on_when_its_clients_leave() {
    let mut layouts = vec![
        (1, Distribution::RoundRobin),
        (2, Distribution::RoundRobin),
        (2, Distribution::LeastLoaded),
    ];
    layouts.extend(cfg!(target_os = "linux").then_some((2, Distribution::ReusePort)));
    for (workers, distribution) in layouts {
        let ((admin, admin_at), (tasks, tasks_at)) = (listener(), listener());
        let answer = async |mut stream: AsyncStream| -> Result<()> {
            while stream.read(&mut [0]).await? > 0 {
                stream.write_all(b"task").await?;
            }
            Ok(())
        };
        let services = Services::new(|| Named("data"))
            .listen_async(tasks, RuntimeConfig::new(), move |_| answer)
            .listen(admin, || Named("admin"));
        let server =
            Server::bind("127.0.0.1:0").unwrap().workers(workers).distribution(distribution);
        let server = server.max_connections(8).serve_all(services).unwrap();
        let crowd: Vec<_> = (0..30).map(|_| (dial(&server), connect(tasks_at))).collect();
        ask(&crowd[0].0, "data");
        (0..20).for_each(|_| ask(&connect(admin_at), "admin"));
        for (data, task) in crowd {
            ask(&data, "data");
            ask(&task, "task");
        }
        server.handle().shutdown(Duration::from_millis(1), PATIENCE);
        server.wait().unwrap();
        assert!([admin_at, tasks_at].iter().all(|address| TcpStream::connect(address).is_err()));
    }
}

struct Greeter(String);

impl Handler for Greeter {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.write(self.0.as_bytes())
    }

    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_connect_and_an_adopt_get_the_handlers_that_they_are_given() {
    struct Caller(SocketAddr);
    impl Handler for Caller {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            assert!(channel.set_handler(Named("too late")).is_err());
            let greeter = || Greeter(String::from_utf8_lossy(bytes).into());
            let mut context = channel.context();
            context.connect(self.0, PATIENCE)?.set_handler(greeter())?;
            context
                .adopt(Stream::try_from(TcpStream::connect(self.0).unwrap())?)?
                .set_handler(greeter())?;
            let unknown = context.connect(self.0, PATIENCE)?.set_handler(Named("unknown"));
            channel.write(unknown.unwrap_err().to_string().as_bytes())
        }
    }
    let peer = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = peer.local_addr().unwrap();
    let services = Services::new(move || Caller(address)).handler::<Greeter>();
    let server = Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap();
    let client = dial(&server);
    ask(&client, "the loop has no room for this type");
    (0..2).for_each(|_| expect(peer.accept().unwrap().0, b"?"));
}

#[cfg(feature = "tls")]
#[test]
fn two_services_have_tls_beside_a_plain_one() {
    use std::sync::Arc;

    use bareloop_interop::tls;
    use bareloop_tests::certificates::{client_config, server_config};

    let ((one, one_at), (two, two_at), config) =
        (listener(), listener(), Arc::new(server_config()));
    let other = config.clone();
    let services = Services::new(|| Named("plain"))
        .listen(one, move || tls::server(config.clone(), Named("one")))
        .listen(two, move || tls::server(other.clone(), Greeter("two".into())));
    let server = Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap();
    for (address, answer) in [(one_at, "one"), (two_at, "two")].repeat(2) {
        let config = Arc::new(client_config(&rustls::version::TLS13));
        let client = rustls::ClientConnection::new(config, "localhost".try_into().unwrap());
        let mut stream = rustls::StreamOwned::new(client.unwrap(), connect(address));
        stream.write_all(b"?").unwrap();
        expect(stream, answer.as_bytes());
        ask(&dial(&server), "plain");
    }
}

#[test]
fn fewer_connections_than_listeners_are_refused() {
    for workers in [1, 2] {
        let services = Services::new(|| Named("")).listen(listener().0, || Named(""));
        let server = Server::bind("127.0.0.1:0").unwrap().workers(workers).max_connections(1);
        assert!(server.serve_all(services).unwrap_err().to_string().contains("max_connections"));
    }
}

#[test]
fn an_upstream_whose_address_is_malformed_fails_the_start() {
    for address in ["nonsense", "127.0.0.1:99999", "unix:"] {
        let services = Services::new(|| Named("")).connect(address, || Named(""));
        let started = Server::bind("127.0.0.1:0").unwrap().workers(2).serve_all(services);
        assert_eq!(started.err().map(|it| it.kind()), Some(ErrorKind::InvalidInput), "{address}");
    }
}
