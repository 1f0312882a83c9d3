//! Servers of several loops, on real threads and on simulated ones.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bareloop::sim::*;
use bareloop::*;
use bareloop_examples::Echo;
use bareloop_tests::client::{PATIENCE, connect, dial, echo_rounds, expect, pattern};

const MILLISECOND: Duration = Duration::from_millis(1);

/// A handler that does something when its channel opens, and echoes.
struct OnOpen<F>(F);

impl<F: FnMut(&mut Channel<'_>) -> Result<()>> Handler for OnOpen<F> {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0(channel)
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        channel.write(bytes)
    }
}

fn local() -> Server {
    Server::bind("127.0.0.1:0").unwrap()
}

fn say_thread_name() -> impl Handler {
    OnOpen(|channel: &mut Channel<'_>| {
        channel.write(std::thread::current().name().unwrap().as_bytes())
    })
}

#[test]
fn a_boss_hands_connections_to_named_workers_in_turn() {
    let server = local().workers(3).name("web").serve(say_thread_name).unwrap();
    for name in ["web-0", "web-1", "web-2", "web-0", "web-1"] {
        expect(dial(&server), name.as_bytes());
    }
    server.handle().shutdown(MILLISECOND, PATIENCE);
    server.wait().unwrap();
}

#[test]
fn reuse_port_listeners_share_the_connections_on_linux_only() {
    let started =
        local().workers(2).name("w").distribution(Distribution::ReusePort).serve(say_thread_name);
    if !cfg!(target_os = "linux") {
        return assert_eq!(started.unwrap_err().kind(), ErrorKind::Unsupported);
    }
    let (server, mut names) = (started.unwrap(), std::collections::BTreeSet::new());
    for _ in 0..64 {
        let mut name = [0; 3];
        dial(&server).read_exact(&mut name).unwrap();
        names.insert(name);
    }
    assert_eq!(Vec::from_iter(names), [*b"w-0", *b"w-1"]);
}

#[test]
fn four_outside_threads_keep_their_order_on_each_channel_of_four_loops() {
    const EACH: u32 = 1000;
    let (opened, handles) = mpsc::channel();
    let announce = move || {
        let opened = opened.clone();
        OnOpen(move |channel: &mut Channel<'_>| {
            opened.send(channel.handle()).map_err(|_| Error::other("the test is over"))
        })
    };
    let server =
        local().workers(4).loop_config(LoopConfig::new().max_tasks(64)).serve(announce).unwrap();
    let (streams, channels): (Vec<_>, Vec<_>) =
        (0..8).map(|_| (dial(&server), handles.recv().unwrap())).unzip();
    let produce = |thread: u32| {
        for (number, channel) in
            (0..EACH).flat_map(|number| channels.iter().map(move |channel| (number, channel)))
        {
            while channel
                .write((thread << 16 | number).to_be_bytes())
                .map_err(bareloop::Rejected::into_inner)
                .is_err()
            {
                std::thread::yield_now();
            }
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || produce(thread))));
    for (mut stream, channel) in streams.into_iter().zip(&channels) {
        while channel.close().is_err() {}
        let (mut bytes, mut expected) = (Vec::new(), [0; 4]);
        stream.read_to_end(&mut bytes).unwrap();
        for record in bytes.as_chunks().0.iter().map(|record| u32::from_be_bytes(*record)) {
            assert_eq!(record & 0xffff, expected[record as usize >> 16]);
            expected[record as usize >> 16] += 1;
        }
        assert_eq!(expected, [EACH; 4], "the close overtook a write");
    }
}

#[test]
fn write_then_close_delivers_64_mib_whole_to_a_slow_reader_that_is_also_sending() {
    let (bytes, (sender, futures)) = (Arc::<[u8]>::from(pattern(0, 64 << 20)), mpsc::channel());
    let shared = bytes.clone();
    let server = local().serve(move || {
        let (bytes, sender) = (shared.clone(), sender.clone());
        OnOpen(move |channel: &mut Channel<'_>| {
            channel.write_buffer(bytes.clone())?;
            sender.send(channel.future(Milestone::Written)?).unwrap();
            channel.close();
            Ok(())
        })
    });
    let (mut stream, mut written) = (dial(server.as_ref().unwrap()), futures.recv().unwrap());
    assert_eq!(written.wait(Some(20 * MILLISECOND)).unwrap_err().kind(), ErrorKind::TimedOut);
    for piece in bytes.chunks(8192) {
        stream.write_all(b"input that the server never wanted").unwrap();
        expect(&stream, piece);
    }
    assert_eq!((stream.read(&mut [0]).unwrap(), written.wait(None)), (0, Ok(())));
}

#[test]
fn another_thread_waits_for_a_bind_and_a_connect() {
    let server = local().serve(|| Echo).unwrap();
    let (worker, listener) = (
        &server.handle().workers()[0],
        Listener::try_from(std::net::TcpListener::bind("127.0.0.1:0").unwrap()).unwrap(),
    );
    let address = listener.local_address().unwrap();
    assert_eq!(worker.listen(listener).unwrap().wait(Some(PATIENCE)), Ok(()));
    echo_rounds(&[connect(address.ip().unwrap())], 1, 10);
    assert_eq!(worker.connect(address, PATIENCE, 0).unwrap().wait(None), Ok(()));
}

#[test]
fn a_server_that_cannot_start_says_why_and_a_dropped_one_stops() {
    assert!(local().workers(0).serve(|| Echo).unwrap_err().to_string().contains("workers"));
    assert!(
        local()
            .workers(2)
            .loop_config(LoopConfig::new().io_ratio(0))
            .serve(|| Echo)
            .unwrap_err()
            .to_string()
            .contains("io_ratio")
    );
    let server = local().workers(2).serve(|| Echo).unwrap();
    let (mut stream, handle) = ([dial(&server)], server.handle().clone());
    echo_rounds(&stream, 1, 10);
    drop(server);
    assert!(stream[0].read(&mut [0]).unwrap() == 0 && handle.workers()[1].post(|_| ()).is_err());
}

#[test]
fn a_server_reports_its_memory_before_it_starts() {
    // The defaults of these grow where the library allocates the memory.
    let channels =
        ChannelConfig::new().shared_chunks(8192).max_dials(8).max_marks(9).max_memberships(0);
    let loops = LoopConfig::new().max_tasks(10).max_timers(10).max_futures(10);
    let server = local().loop_config(loops).channel_config(channels.max_connections(100));
    assert_eq!(
        server.memory_size::<Echo>(),
        loops.memory_size() + channels.max_connections(100).memory_size::<Echo>()
    );
    let workers = 4 * (loops.memory_size() + channels.max_connections(25).memory_size::<Echo>());
    assert!((workers..workers + 32 * 1024).contains(&server.workers(4).memory_size::<Echo>()));
}

fn simulated(sim: &Simulation) -> Server<Simulated> {
    Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap()
}

/// The thread on which each connection was opened.
fn placements(sim: &Simulation) -> Vec<u32> {
    let is_open = |record: &&Record| {
        matches!(record.happening, Happening::Loop(Observation::Finished(Activity::Open)))
    };
    sim.trace().records().iter().filter(is_open).filter_map(|record| record.thread).collect()
}

#[test]
fn the_least_loaded_worker_gets_the_next_connection() {
    for (distribution, expected) in
        [(Distribution::RoundRobin, [0, 1, 0, 1, 0]), (Distribution::LeastLoaded, [0, 1, 1, 1, 1])]
    {
        let mut sim = Simulation::new(SimConfig::new());
        let server =
            sim.start(simulated(&sim).workers(2).distribution(distribution), || Echo).unwrap();
        sim.client(Script::connect(server.local_address()));
        for number in 1..5 {
            sim.client(
                Script::connect_after(number * MILLISECOND, server.local_address())
                    .send("x")
                    .expect("x")
                    .close(),
            );
        }
        sim.run().unwrap();
        assert_eq!(placements(&sim), expected);
    }
}

#[test]
fn a_boss_whose_workers_are_full_rests_until_one_has_room() {
    for backend in [Backend::Epoll, Backend::Kqueue] {
        let mut sim = Simulation::new(SimConfig::new().backend(backend));
        let server =
            simulated(&sim).workers(2).channel_config(ChannelConfig::new().max_connections(3));
        let address = sim.start(server, || Echo).unwrap().local_address();
        let hold = |_| {
            sim.client(
                Script::connect(address).send("x").expect("x").sleep(1000 * MILLISECOND).close(),
            )
        };
        let clients: Vec<_> = (0..5).map(hold).collect();
        sim.run_for(10 * MILLISECOND).unwrap();
        let before = sim.trace();
        sim.run_for(900 * MILLISECOND).unwrap();
        assert_eq!((placements(&sim).len(), sim.trace()), (3, before));
        sim.run().unwrap();
        assert!(clients.iter().all(|client| sim[*client].received() == b"x"));
    }
}

// Rule: a client that cannot be taken on does not end its listener.
#[test]
fn a_connection_that_no_worker_can_take_yet_is_held_and_then_served() {
    let (mut sim, errors) =
        (Simulation::new(SimConfig::new().cores(3)), Arc::new(Mutex::new(Vec::new())));
    let log = errors.clone();
    let server = simulated(&sim).workers(2).loop_config(LoopConfig::new().max_tasks(1));
    let server = sim
        .start(server.on_error(move |_, error| log.lock().unwrap().push(error.kind())), || Echo)
        .unwrap();
    // Each worker is kept busy, with its one task slot taken.
    for worker in server.workers() {
        let kernel = sim.platform();
        let busy = move |context: &mut Context<'_>| {
            context.post(|_| ()).map(|()| kernel.spend(2 * MILLISECOND)).unwrap()
        };
        worker.post(busy).unwrap();
    }
    sim.client(Script::connect_after(MILLISECOND, server.local_address()).send("x").expect("x"));
    sim.client(
        Script::connect_after(20 * MILLISECOND, server.local_address()).send("x").expect("x"),
    );
    sim.run().unwrap();
    assert_eq!(*errors.lock().unwrap(), []);
}
