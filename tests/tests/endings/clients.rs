//! A program that has written all that it has to say, and then ends.

use std::sync::mpsc;
use std::thread;

use bareloop_tests::client::pattern;

use super::*;

const LEN: usize = 500_000;

/// Runs `client` against a server that sends something, and starts to read only when the client
/// has returned, or has been `written` for a while. Returns what `read` makes of the upload.
fn upload<T>(
    client: impl FnOnce(SocketAddr, mpsc::Sender<()>) + Send,
    greet: impl FnOnce(TcpStream) -> T,
    read: impl FnOnce(T) -> Result<usize, ErrorKind>,
) -> Result<usize, ErrorKind> {
    let (listener, (written, news)) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap();
    thread::scope(|scope| {
        let client = scope.spawn(move || client(address, written));
        let stream = greet(listener.accept().unwrap().0);
        // Where the kernel takes less than the whole upload, the client cannot get that far.
        _ = news.recv_timeout(Duration::from_secs(5));
        let deadline = std::time::Instant::now() + Duration::from_millis(500);
        while !client.is_finished() && std::time::Instant::now() < deadline {
            thread::park_timeout(Duration::from_millis(5));
        }
        read(stream)
    })
}

fn answer_late_and_read(mut stream: TcpStream) -> Result<usize, ErrorKind> {
    stream.write_all(b"go on").map_err(|error| error.kind())?;
    read_to_end(stream)
}

#[test]
fn block_on_returns_only_when_late_input_can_no_longer_destroy_its_upload() {
    let client = |address: SocketAddr, written: mpsc::Sender<()>| {
        task::block_on(async |runtime| {
            runtime.connect(address).await?.write_all(&pattern(1, LEN)).await?;
            written.send(()).unwrap();
            Ok(())
        })
        .unwrap()
    };
    assert_eq!(upload(client, |stream| stream, answer_late_and_read), Ok(LEN));
}

#[test]
fn a_port_shuts_down_only_when_late_input_can_no_longer_destroy_its_upload() {
    let client = |address: SocketAddr, written: mpsc::Sender<()>| {
        let port = Port::new(PortConfig::new()).unwrap();
        let stream = port.connect(address).unwrap().future().unwrap().wait(None).unwrap().unwrap();
        stream.write_all(pattern(1, LEN)).future().unwrap().wait(None).unwrap().result.unwrap();
        drop(stream);
        written.send(()).unwrap();
    };
    assert_eq!(upload(client, |stream| stream, answer_late_and_read), Ok(LEN));
}

// Rule: late input does not destroy a whole reply.
#[test]
#[cfg(feature = "tls")]
fn unread_session_tickets_do_not_destroy_the_upload_of_a_tls_client() {
    use bareloop_interop::tls::Tls;
    use bareloop_tests::certificates::{client_config, server_config};

    let client = |address: SocketAddr, written: mpsc::Sender<()>| {
        task::block_on(async |runtime| {
            let config = client_config(&rustls::version::TLS13).into();
            let tls = Tls::client(config, "localhost".try_into().unwrap())?;
            let stream = runtime.handshake(runtime.connect(address).await?, tls).await?;
            stream.write_all(&pattern(1, LEN)).await?;
            stream.shutdown_output().await?;
            written.send(()).unwrap();
            Ok(())
        })
        .unwrap()
    };
    let greet = |mut stream| {
        let mut tls = rustls::ServerConnection::new(server_config().into()).unwrap();
        while tls.is_handshaking() || tls.wants_write() {
            tls.complete_io(&mut stream).unwrap();
        }
        rustls::StreamOwned::new(tls, stream)
    };
    assert_eq!(upload(client, greet, read_to_end), Ok(LEN));
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn a_socket_that_is_held_as_a_pipe_is_reset_if_it_is_ended_within_a_write_all() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let far = connect(listener.local_addr().unwrap());
    let near = std::os::fd::OwnedFd::from(listener.accept().unwrap().0);
    task::block_on(async |runtime| {
        let (mut pipe, bytes) = (runtime.adopt_pipe(near.try_into()?)?, vec![0; 64 << 20]);
        assert!(runtime.timeout(Duration::ZERO, pipe.write_all(&bytes)).await.is_err());
        std::future::poll_fn(|context| task::PollWrite::poll_shutdown(&mut pipe, context)).await
    })
    .unwrap();
    assert_eq!(read_to_end(far), Err(ErrorKind::ConnectionReset));
}
