//! Which of an async server's clients a graceful shutdown waits for, and which it lets go.

use std::rc::Rc;
use std::time::Duration;

use bareloop::sim::*;
use bareloop::task::{AsyncStream, Runtime, RuntimeConfig};
use bareloop::*;

use super::shutdown::{PORT, QUIET, TIMEOUT, datagram, has_stopped, server};

const UPSTREAM: &str = "unix:upstream";

/// What a task waits for in the middle of its reply.
#[derive(Clone, Copy, Debug)]
enum Awaited {
    Pipe,
    Watch,
    Datagram,
    AdoptedStream,
    TaskThatAwaitsPipe,
}

async fn wait_for(
    awaited: Awaited,
    runtime: &Runtime<Simulated>,
    platform: &Simulated,
    pipe: Pipe<Simulated>,
) -> Result<()> {
    match awaited {
        Awaited::Pipe => runtime.adopt_pipe(pipe)?.read_exact(&mut [0]).await,
        Awaited::Watch => runtime.watch(pipe)?.readable().await,
        Awaited::Datagram => {
            let socket = Datagram::bind_with(platform, PORT, SocketOptions::new())?;
            runtime.adopt_datagram(socket)?.receive_from(&mut [0]).await.map(drop)
        }
        Awaited::AdoptedStream => {
            let upstream = Stream::connect_with(platform, UPSTREAM, SocketOptions::new())?;
            runtime.adopt(upstream)?.read_exact(&mut [0]).await
        }
        Awaited::TaskThatAwaitsPipe => {
            let pipe = runtime.adopt_pipe(pipe)?;
            runtime.spawn(async move { pipe.read_exact(&mut [0]).await })?.await?
        }
    }
}

// Rule: a shutdown does not take a pause in a reply for its end.
#[test]
fn a_reply_that_waits_for_any_other_descriptor_is_waited_for() {
    let all = [
        Awaited::Pipe,
        Awaited::Watch,
        Awaited::Datagram,
        Awaited::AdoptedStream,
        Awaited::TaskThatAwaitsPipe,
    ];
    for (awaited, is_read_meanwhile) in all.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut sim = Simulation::new(SimConfig::new());
        let (platform, (reader, writer)) =
            (sim.platform(), Pipe::pair_with(&sim.platform()).unwrap());
        let upstream = Listener::bind_with(&platform, UPSTREAM, SocketOptions::new()).unwrap();
        let reader = Rc::new(std::cell::Cell::new(Some(reader)));
        let make = move |runtime: Runtime<Simulated>| {
            let (platform, reader) = (platform.clone(), reader.clone());
            async move |stream: AsyncStream<Simulated>| -> Result<()> {
                let (mut input, mut output) = stream.split();
                if is_read_meanwhile {
                    runtime.spawn(async move { input.read(&mut [0]).await })?;
                }
                output.write_all(b"half").await?;
                wait_for(awaited, &runtime, &platform, reader.take().unwrap()).await?;
                output.write_all(b"done").await
            }
        };
        let server = sim.start_async(server(&sim), RuntimeConfig::new(), make).unwrap();
        let client = sim.client(Script::connect(server.local_address()).await_end().close());
        sim.run_for(QUIET).unwrap();
        server.shutdown(QUIET, TIMEOUT);
        sim.run_for(10 * QUIET).unwrap();
        assert_eq!(sim[client].end(), None, "{awaited:?}, {is_read_meanwhile}");
        _ = writer.write(b"!");
        _ = upstream.accept().and_then(|stream| stream.write(b"!"));
        datagram(&sim, "127.0.0.1:0").send_to(b"!", PORT).unwrap();
        sim.run_for(TIMEOUT / 2).unwrap();
        assert_eq!((sim[client].received(), sim[client].end()), (&b"halfdone"[..], Some(Ok(()))));
        assert!(has_stopped(&server.workers()[0]));
    }
}

// Rule: no client pays for another.
#[test]
fn idle_clients_give_their_slots_to_the_backlog_while_another_is_busy() {
    let make = |runtime: Runtime<Simulated>| {
        async move |mut stream: AsyncStream<Simulated>| -> Result<()> {
            let mut request = [0];
            while stream.read(&mut request).await? > 0 {
                match &request {
                    b"s" => runtime.sleep(TIMEOUT / 2).await?,
                    b"l" => stream.write_all(&vec![0; 1 << 20]).await?,
                    b"u" => continue,
                    _ => {}
                }
                stream.write_all(b"task").await?;
            }
            Ok(())
        }
    };
    let connect = || Script::connect(PORT.parse().unwrap());
    let upload = (0..100).fold(connect(), |it, _| it.send("u").sleep(QUIET / 2)).send("?");
    let stalled = connect().pause_reading().send("l").sleep(TIMEOUT / 2).resume_reading();
    for (number, busy) in [connect().send("s"), stalled, upload].into_iter().enumerate() {
        let mut sim = Simulation::new(SimConfig::new());
        let server = sim.start_async(server(&sim).max_connections(3), RuntimeConfig::new(), make);
        let (server, busy) = (server.unwrap(), sim.client(busy.await_end().close()));
        let clients = [(); 6].map(|()| sim.client(connect().send("?").await_end().close()));
        sim.run_for(QUIET).unwrap();
        server.shutdown(QUIET, TIMEOUT);
        sim.run_for(Duration::from_secs(5)).unwrap();
        assert!(clients.iter().all(|it| sim[*it].received() == b"task"), "{number}");
        sim.run_for(TIMEOUT).unwrap();
        assert!(sim[busy].received().ends_with(b"task") && sim[busy].end() == Some(Ok(())));
    }
}
