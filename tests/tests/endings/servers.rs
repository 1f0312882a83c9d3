//! A `Server` whose clients have gone, or have yet to be accepted.

use std::sync::mpsc;

use bareloop::{Distribution, RunningServer};

use super::*;

pub async fn echo(mut stream: AsyncStream) -> Result<()> {
    while let Some(bytes) = stream.receive().await? {
        stream.write_all(&bytes).await?;
    }
    Ok(())
}

fn ask(address: SocketAddr) -> TcpStream {
    let mut client = connect(address);
    client.write_all(b"?").map(|()| client).unwrap()
}

// Rule: a peer that has gone frees its slot.
#[test]
fn a_server_whose_long_polls_have_all_been_reset_serves_new_clients() {
    let bind = || Server::bind("127.0.0.1:0").unwrap();
    let channels = bind().serve(|| OnRead(|it, _| it.write(b"wait").map(|()| it.pause_reading())));
    let tasks = bind().serve_async(RuntimeConfig::new(), |_| {
        async |mut stream: AsyncStream| {
            stream.write_all(b"wait").await?;
            std::future::pending::<Result<()>>().await
        }
    });
    for server in [channels.unwrap(), tasks.unwrap()] {
        let address = ip(server.handle().local_address());
        let clients: Vec<_> = (0..1024).map(|_| ask(address)).collect();
        for client in clients {
            expect(&client, b"wait");
            rustix::net::sockopt::set_socket_linger(&client, Some(Duration::ZERO)).unwrap();
        }
        let clients: Vec<_> = (0..1024).map(|_| ask(address)).collect();
        clients.iter().for_each(|client| expect(client, b"wait"));
    }
}

// Rule: a shutdown serves the listen backlog.
#[test]
fn a_shutdown_serves_200_clients_that_wait_in_the_backlog() {
    let starts: [fn(Server) -> Result<RunningServer>; 2] = [
        |server| server.serve(|| bareloop_examples::Echo),
        |server| server.serve_async(RuntimeConfig::new(), |_| echo),
    ];
    for (start, (workers, slots)) in starts
        .into_iter()
        .flat_map(|it| [(1, 1024), (2, 1024), (1, 48), (2, 48)].map(|sizes| (it, sizes)))
    {
        println!("{workers} workers and {slots} slots");
        let server = Server::bind("127.0.0.1:0").unwrap().workers(workers).max_connections(slots);
        let address = ip(server.local_address().unwrap());
        let clients: Vec<_> = (0..200).map(|_| ask(address)).collect();
        // A lone worker is told before its first turn, which leaves no race to win.
        let server = server.distribution(Distribution::RoundRobin).on_start(move |_, context| {
            (workers == 1).then(|| context.handle().shutdown(Duration::from_millis(20), PATIENCE));
            Ok(())
        });
        let server = start(server).unwrap();
        server.handle().shutdown(Duration::from_millis(20), PATIENCE);
        for client in clients {
            assert_eq!(read_to_end(client), Ok(1));
        }
        server.wait().unwrap();
    }
}

#[test]
fn a_connections_function_fails_with_an_error_of_any_type_at_any_depth() {
    let (sender, errors) = mpsc::channel();
    let server =
        Server::bind("127.0.0.1:0").unwrap().on_error(move |_, it| sender.send(it).unwrap());
    let server = server.serve_async(RuntimeConfig::new(), |_| {
        async |mut stream: AsyncStream| {
            stream.read(&mut [0]).await?;
            stream.write_all(b"half").await?;
            Ok::<_, std::io::Error>(Ok::<_, u8>(Err::<usize, _>("oops")))
        }
    });
    let server = server.unwrap();
    let mut client = connect(ip(server.handle().local_address()));
    client.write_all(b"?").unwrap();
    assert_eq!(read_to_end(client), Err(ErrorKind::ConnectionReset));
    assert_eq!(errors.recv_timeout(PATIENCE).unwrap().kind(), bareloop::ErrorKind::Other);
}

#[test]
fn the_timers_of_long_polls_that_have_been_reset_leave_room_for_new_clients() {
    let wait: fn(&mut Channel<'_>, &[u8]) -> Result<()> = |channel, request| {
        channel.pause_reading();
        channel.context().schedule(Duration::from_secs(600), |_| ())?;
        channel.write(request)
    };
    let config = bareloop::LoopConfig::new().max_futures(1);
    let server = Server::bind("127.0.0.1:0").unwrap().loop_config(config);
    let server = server.serve(move || OnRead(wait)).unwrap();
    for _ in 0..3000 {
        let mut client = ask(ip(server.handle().local_address()));
        expect(&mut client, b"?");
        rustix::net::sockopt::set_socket_linger(&client, Some(Duration::ZERO)).unwrap();
    }
}

#[test]
fn a_flush_after_a_close_sends_at_once() {
    let server = Server::bind("127.0.0.1:0").unwrap().serve(|| {
        OnRead(|channel, _| {
            channel.write(b"now")?;
            channel.close();
            channel.flush();
            // This discards whatever the kernel has held back.
            channel.abort();
            Ok(())
        })
    });
    let server = server.unwrap();
    expect(ask(ip(server.handle().local_address())), b"now");
}

/// Has a thread stream `LEN` bytes through a handle, as the docs of `ChannelHandle::write` do.
fn stream_from_a_thread(channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
    static PIECE: [u8; LEN / 4] = [0; LEN / 4];
    let handle = channel.handle();
    std::thread::spawn(move || -> Result<()> {
        for mut piece in [&PIECE[..]; 4] {
            while let Err(rejected) = handle.write(piece) {
                piece = rejected.into_inner();
                handle.room()?.wait(None)?;
            }
        }
        handle.close()
    });
    Ok(())
}

const LEN: usize = 400_000;

/// Asks as a slow client that has nothing more to send, and waits for the reply to begin.
fn ask_slowly(server: &RunningServer) -> TcpStream {
    let mut client = bareloop_tests::client::phone(ip(server.handle().local_address()));
    client.write_all(b"?").and_then(|()| client.shutdown(std::net::Shutdown::Write)).unwrap();
    _ = client.peek(&mut [0]);
    client
}

fn streaming_server(loops: bareloop::LoopConfig) -> RunningServer {
    let options = bareloop::SocketOptions::new().send_buffer(4096);
    let server = Server::bind_with(&Default::default(), "127.0.0.1:0", options).unwrap();
    let channels = bareloop::ChannelConfig::new().max_output(LEN as u32 / 4);
    let server = server.loop_config(loops).channel_config(channels);
    server.serve(|| OnRead(stream_from_a_thread)).unwrap()
}

#[test]
fn the_writers_of_300_slow_clients_can_all_wait_for_room() {
    let server = streaming_server(bareloop::LoopConfig::new());
    let clients: Vec<_> = (0..300).map(|_| ask_slowly(&server)).collect();
    clients.into_iter().for_each(|client| assert_eq!(read_to_end(client), Ok(LEN)));
}

// Rule: a cut stream never ends like a whole one.
#[test]
fn a_writer_that_gives_up_for_want_of_a_future_resets_its_peer() {
    let server = streaming_server(bareloop::LoopConfig::new().max_futures(0));
    assert_eq!(read_to_end(ask_slowly(&server)), Err(ErrorKind::ConnectionReset));
}
