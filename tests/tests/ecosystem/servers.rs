//! Servers that give each connection a task.

use std::collections::BTreeSet;
use std::sync::Mutex;

use bareloop::sim::{Faults, Script, SimConfig, Simulated, Simulation, sweep};
use bareloop::{Distribution, Error, Platform, Server, SocketOptions};
use bareloop_tests::client::{connect, echo_rounds};
use futures_lite::future::or;

use super::*;

async fn echo<P: Platform>(mut stream: AsyncStream<P>) -> Result<()> {
    while let Some(bytes) = stream.receive().await? {
        stream.write_all(&bytes).await?;
    }
    Ok(())
}

pub(super) fn bind(sim: &Simulation) -> Server<Simulated> {
    Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap()
}

#[test]
fn four_threads_share_the_connections_and_end_them_cleanly_at_a_shutdown() {
    let threads = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = threads.clone();
    let server = Server::bind("127.0.0.1:0").unwrap().workers(4);
    let server = server.serve_async(RuntimeConfig::new(), move |_| {
        let seen = seen.clone();
        async move |stream| {
            seen.lock().unwrap().insert(std::thread::current().name().unwrap().to_owned());
            echo(stream).await
        }
    });
    let server = server.unwrap();
    let address = server.handle().local_address().ip().unwrap();
    let clients: Vec<_> = (0..8).map(|_| connect(address)).collect();
    echo_rounds(&clients, 5, 20_000);
    assert_eq!(threads.lock().unwrap().len(), 4);
    server.handle().shutdown(MILLISECOND, PATIENCE);
    server.wait().unwrap();
    for mut client in clients {
        assert_eq!(std::io::Read::read(&mut client, &mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_crowd_beyond_max_connections_is_served_in_turn_under_every_fault() {
    let ways = [
        (1, Distribution::RoundRobin),
        (2, Distribution::LeastLoaded),
        (2, Distribution::ReusePort),
    ];
    for (workers, distribution) in ways {
        sweep(SimConfig::new().faults(Faults::all()), 0..15, |sim| {
            let server = bind(sim).workers(workers).distribution(distribution).max_connections(2);
            let server = sim.start_async(server, RuntimeConfig::new().max_sockets(0), |_| echo)?;
            for number in 0..8 {
                let (script, bytes) =
                    (Script::connect(server.local_address()), pattern(number, 9000));
                sim.client(
                    script.send(&bytes).shutdown_output().expect(bytes).expect_end().close(),
                );
            }
            sim.run()
        })
        .unwrap();
    }
}

// Rule: a server at its capacity pauses, and resumes promptly.
#[test]
fn a_server_pauses_idly_while_its_connections_or_its_tasks_are_used_up() {
    for (workers, are_tasks_short) in [(1, false), (2, false), (1, true), (2, true)] {
        let mut sim = Simulation::new(SimConfig::new());
        let server = bind(&sim).workers(workers).max_connections(2);
        let server = sim.start_async(server, RuntimeConfig::new().max_spawned(1), |runtime| {
            while are_tasks_short && runtime.spawn(runtime.sleep(2 * SECOND)).is_ok() {}
            echo
        });
        let address = server.unwrap().local_address();
        for _ in 0..if are_tasks_short { 0 } else { 2 } {
            sim.client(Script::connect(address).sleep(2 * SECOND).close());
        }
        let late = sim.client(Script::connect_after(MILLISECOND, address).send("hi").expect("hi"));
        sim.run_for(SECOND).unwrap();
        assert!(sim[late].received().is_empty() && sim.cpu_time() < MILLISECOND);
        sim.run().unwrap();
        assert!(sim.elapsed() < 2 * SECOND + 5 * MILLISECOND);
    }
}

#[test]
fn a_task_that_fails_resets_its_client_is_reported_and_frees_its_seat() {
    let errors = Arc::new(Mutex::new(Vec::new()));
    let log = errors.clone();
    let server = Server::bind("127.0.0.1:0").unwrap().max_connections(1);
    let server = server.on_error(move |_, error| log.lock().unwrap().push(error.kind()));
    let server = server.serve_async(RuntimeConfig::new(), |_| {
        async |mut stream: AsyncStream| {
            let request = stream.receive().await?.unwrap();
            stream.write_all(b"half").await?;
            assert!(*request != *b"panic", "on purpose");
            Err::<(), _>(Error::other("on purpose"))
        }
    });
    let server = server.unwrap();
    run(async |runtime| {
        for request in ["panic", "error"] {
            let mut client = runtime.connect(server.handle().local_address()).await.unwrap();
            client.write_all(request.as_bytes()).await.unwrap();
            assert_eq!(read_to_end(&mut client).await.1, Some(ErrorKind::ConnectionReset));
        }
    });
    drop(server);
    assert_eq!(*errors.lock().unwrap(), [ErrorKind::Panicked, ErrorKind::Other]);
}

#[test]
fn each_task_hears_of_a_shutdown_and_may_finish_while_new_clients_are_refused() {
    for workers in [1, 3] {
        let mut sim = Simulation::new(SimConfig::new());
        let server =
            sim.start_async(bind(&sim).workers(workers), RuntimeConfig::new(), |runtime| {
                async move |mut stream: AsyncStream<Simulated>| {
                    or(stream.readable(), runtime.shutting_down()).await?;
                    runtime.sleep(SECOND).await?;
                    stream.write_all(b"bye").await
                }
            });
        let server = server.unwrap();
        let address = server.local_address();
        for _ in 0..5 {
            sim.client(Script::connect(address).expect("bye").expect_end());
        }
        sim.run_for(SECOND).unwrap();
        server.shutdown(10 * MILLISECOND, 60 * SECOND);
        let late =
            sim.client(Script::connect_after(MILLISECOND, address).may_be_cut_off().expect("!"));
        sim.run().unwrap();
        assert!(sim[late].was_cut_off() && sim.elapsed() < 3 * SECOND);
    }
}

#[test]
fn a_servers_memory_size_counts_each_workers_runtime() {
    let server = || Server::bind("127.0.0.1:0").unwrap();
    let size = |server: Server| server.memory_size_async(RuntimeConfig::new().max_buffers(0));
    assert!(size(server().max_connections(2024)) - size(server()) > 1000 * 8192);
    assert!(size(server().workers(2)) - size(server()) > 1024 * 8192);
}
