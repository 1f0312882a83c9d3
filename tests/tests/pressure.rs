//! Waiting for room where it takes several threads, or the kernel's own buffer sizes.
//! `behaviour/cases/pressure` has what one loop can show.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;

use bareloop::pipeline::{IdleTimeout, Inbound, Lines, Next, Pipeline, WriteTimeout};
use bareloop::sim::*;
use bareloop::*;
use bareloop_examples::Echo;
use bareloop_sweep::{Api, BACKENDS, faulty, press};
use bareloop_tests::client::{PATIENCE, dial, expect, pattern};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn local() -> Server {
    Server::bind("127.0.0.1:0").unwrap()
}

fn simulated(sim: &Simulation) -> Server<Simulated> {
    Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new().backlog(4096)).unwrap()
}

/// Passes its channel's handle to the test.
struct Subscriber(mpsc::Sender<ChannelHandle>);

impl Handler for Subscriber {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0.send(channel.handle()).map_err(|_| Error::other("the test is over"))
    }

    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

fn subscribe(count: usize) -> (RunningServer, Vec<TcpStream>, Vec<ChannelHandle>) {
    let (opened, handles) = mpsc::channel();
    let server = local().channel_config(ChannelConfig::new().stall_timeout(SECOND));
    let server = server.serve(move || Subscriber(opened.clone())).unwrap();
    let (streams, handles) = (0..count).map(|_| (dial(&server), handles.recv().unwrap())).unzip();
    (server, streams, handles)
}

/// Writes, and blocks for as long as there is no room.
fn send(handle: &ChannelHandle, mut message: Vec<u8>) {
    while let Err(rejected) = handle.write(message) {
        message = rejected.into_inner();
        handle.room().unwrap().wait(Some(PATIENCE)).unwrap();
    }
}

/// Keeps every worker busy until the returned barrier is waited on.
fn occupy(server: &RunningServer) -> Arc<Barrier> {
    let barrier = Arc::new(Barrier::new(server.handle().workers().len() + 1));
    for worker in server.handle().workers() {
        let barrier = barrier.clone();
        worker.post(move |_| (0..2).for_each(|_| _ = barrier.wait())).unwrap();
    }
    barrier.wait();
    barrier
}

// Rule: a full queue can be waited for.
#[test]
fn a_thread_that_blocks_for_room_gets_50_messages_to_each_of_100_channels() {
    let ((server, streams, handles), bytes) = (subscribe(100), pattern(0, 5000));
    let mut busy = Some(occupy(&server));
    for (message, handle) in
        bytes.chunks(100).flat_map(|one| handles.iter().map(move |to| (one, to)))
    {
        if let Err(rejected) = handle.write(message.to_vec()) {
            let mut room = handle.room().unwrap();
            if let Some(busy) = busy.take() {
                assert_eq!(
                    room.wait(Some(20 * MILLISECOND)).unwrap_err().kind(),
                    ErrorKind::TimedOut
                );
                busy.wait();
            }
            room.wait(Some(PATIENCE)).unwrap();
            send(handle, rejected.into_inner());
        }
    }
    assert!(busy.is_none(), "the queue never filled");
    streams.iter().for_each(|stream| expect(stream, &bytes));
}

#[test]
fn threads_that_write_to_a_stalled_subscriber_wait_until_it_is_cut_and_the_other_misses_nothing() {
    const THREADS: usize = 4;
    const EACH: usize = 6 << 20;
    let (_server, streams, handles) = subscribe(2);
    let [mut stalled, mut reader] = streams.try_into().unwrap();
    std::thread::scope(|scope| {
        for (thread, size) in (0..THREADS as u8).zip([512, 4096, 64 << 10, 2 << 20]) {
            let handles = &handles;
            let publish = move |_| handles.iter().for_each(|to| send(to, vec![thread; size]));
            scope.spawn(move || (0..EACH / size).for_each(publish));
        }
        let (mut bytes, mut counts) = (vec![0; THREADS * EACH], [0; THREADS]);
        reader.read_exact(&mut bytes).unwrap();
        bytes.chunks(512).for_each(|piece| counts[usize::from(piece[511])] += 512);
        assert_eq!(counts, [EACH; THREADS]);
    });
    let end = stalled.read_to_end(&mut Vec::new()).unwrap_err();
    assert_eq!(end.kind(), std::io::ErrorKind::ConnectionReset);
}

#[test]
fn a_slow_reader_of_16_mib_is_not_timed_out_behind_the_kernels_default_buffers() {
    struct Lender(Arc<[u8]>);
    impl Inbound<[u8], [u8]> for Lender {
        type Out = ();

        fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            Ok(next.channel().write_buffer(self.0.clone())?)
        }
    }
    let bytes = Arc::<[u8]>::from(pattern(0, 1 << 20).repeat(16));
    let lent = bytes.clone();
    let server = local().serve(move || {
        let timed = Pipeline::new().inbound(WriteTimeout::new(SECOND));
        timed.inbound(IdleTimeout::new(SECOND)).inbound(Lender(lent.clone()))
    });
    let (mut stream, (slowly, rest)) = (dial(server.as_ref().unwrap()), bytes.split_at(2 << 20));
    stream.write_all(b"?").unwrap();
    for piece in slowly.chunks(32 * 1024) {
        std::thread::park_timeout(50 * MILLISECOND);
        expect(&stream, piece);
    }
    expect(&stream, rest);
    // A channel that had been closed as idle would deliver all that too, but answer no more.
    stream.write_all(b"?").unwrap();
    expect(&stream, &bytes);
}

// Rule: a request that was delivered has room for its reply.
#[test]
fn a_reply_of_max_output_fits_behind_a_small_one_that_the_kernel_has_no_room_for() {
    struct Replier;
    impl Inbound<[u8], [u8]> for Replier {
        type Out = ();

        fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            next.write(&vec![0; if line == b"small" { 4000 } else { 1 << 20 }])
        }
    }
    let mut sim = Simulation::new(SimConfig::new().socket_buffers(1000, 1000));
    let factory = || Pipeline::new().decode(Lines::<8>::new()).inbound(Replier);
    let address = sim.serve(ChannelConfig::new(), factory).unwrap();
    sim.client(Script::connect(address).send("small\nlarge\n").receive(4000 + (1 << 20)));
    sim.run().unwrap();
}

#[test]
fn under_a_budget_of_8_mib_large_replies_that_nobody_reads_do_not_hold_up_small_ones() {
    struct Replier;
    impl Inbound<[u8], [u8]> for Replier {
        type Out = ();

        fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            next.write(&vec![0; if line == b"ping" { 1 } else { 1_000_000 }])
        }
    }
    // What is left for the pool rises and falls with the number of connections.
    for kibibytes in [8050, 8192, 8200] {
        let mut sim = Simulation::new(SimConfig::new());
        // Its large frames leave the pool less.
        let factory = || Pipeline::new().decode(Lines::<500_000>::new()).inbound(Replier);
        let server =
            Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap();
        let address =
            sim.start(server.memory_budget(kibibytes << 10), factory).unwrap().local_address();
        let ping = |script: Script| script.send("ping\n").receive(1);
        let pinger = sim.client(ping(ping(Script::connect(address)).sleep(SECOND)));
        for _ in 0..30 {
            sim.client(Script::connect_after(MILLISECOND, address).pause_reading().send("get\n"));
        }
        sim.run_for(SECOND + 10 * MILLISECOND).unwrap();
        assert!(sim[pinger].is_finished(), "{kibibytes}");
    }
}

fn error_log<P: Platform>(server: Server<P>) -> (Server<P>, Arc<Mutex<Vec<Error>>>) {
    let errors = Arc::new(Mutex::new(Vec::new()));
    let log = errors.clone();
    (server.on_error(move |_, error| log.lock().unwrap().push(error)), errors)
}

// Rule: a server at its capacity pauses, and resumes promptly.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs a backlog of 4096")]
fn clients_that_connect_while_both_workers_are_busy_wait_in_the_backlog() {
    bareloop_tests::descriptors::raise_limit();
    let server = Server::bind_with(&Native, "127.0.0.1:0", SocketOptions::new().backlog(4096));
    let channels = ChannelConfig::new().max_connections(4000);
    let (server, errors) = error_log(server.unwrap().workers(2).channel_config(channels));
    let server = server.serve(|| Echo).unwrap();
    let busy = occupy(&server);
    let mut clients: Vec<_> = (0..3500).map(|_| dial(&server)).collect();
    let sent = clients.iter_mut().try_for_each(|client| client.write_all(b"x"));
    busy.wait();
    sent.unwrap();
    clients.iter().for_each(|client| expect(client, b"x"));
    assert_eq!(*errors.lock().unwrap(), []);
}

#[test]
fn a_boss_stops_accepting_while_both_workers_are_busy_for_2_s_and_then_drops_nobody() {
    for backend in BACKENDS {
        let mut sim = Simulation::new(SimConfig::new().backend(backend).cores(3));
        let channels = ChannelConfig::new().max_connections(400);
        let server = simulated(&sim).workers(2).channel_config(channels);
        let (server, errors) = error_log(server.loop_config(LoopConfig::new().max_tasks(100)));
        let server = sim.start(server, || Echo).unwrap();
        for worker in server.workers() {
            let kernel = sim.platform();
            worker.post(move |_| kernel.spend(2 * SECOND)).unwrap();
        }
        let (address, before) = (server.local_address(), sim.platform().open_descriptors());
        for _ in 0..350 {
            sim.client(Script::connect_after(MILLISECOND, address).send("x").expect("x").close());
        }
        sim.run_for(SECOND).unwrap();
        // Connections take half of each worker's queue, and so leave room for its tasks.
        assert_eq!(sim.platform().open_descriptors() - before, 100);
        sim.run().unwrap();
        let waited = Happening::Loop(Observation::Waited(Shortage::Connections));
        assert!(sim.trace().records().iter().any(|record| record.happening == waited));
        assert_eq!(*errors.lock().unwrap(), []);
    }
}

// Rule: a server at its capacity pauses, and resumes promptly.
#[test]
fn after_1200_clients_leave_a_group_with_64_descriptors_the_next_is_served_within_a_second() {
    for backend in BACKENDS {
        let mut sim = Simulation::new(SimConfig::new().backend(backend).descriptor_limit(64));
        let address = sim.start(simulated(&sim).workers(2), || Echo).unwrap().local_address();
        // By the time that they leave, the boss's retries are a second apart.
        for _ in 0..1200 {
            sim.client(Script::connect(address).sleep(5 * SECOND).close());
        }
        sim.run_for(5 * SECOND + MILLISECOND).unwrap();
        let next = sim.client(Script::connect(address).send("x").expect("x"));
        sim.run_for(100 * MILLISECOND).unwrap();
        assert!(sim[next].is_finished());
    }
}

#[test]
fn workers_with_no_task_queue_are_refused_unless_there_is_no_boss() {
    let no_tasks = LoopConfig::new().max_tasks(0);
    let error = local().workers(2).loop_config(no_tasks).serve(|| Echo).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("max_tasks"));

    let worker = EventLoop::builder().config(no_tasks).serve(ChannelConfig::new(), || Echo);
    let (listener, workers) = (Listener::bind("127.0.0.1:0").unwrap(), [worker.unwrap().handle()]);
    let boss = EventLoop::builder().boss(listener, &workers, 8, Distribution::RoundRobin);
    assert_eq!(boss.unwrap_err(), error);

    let alone = local().loop_config(no_tasks).serve(|| Echo).unwrap();
    bareloop_tests::client::echo_rounds(&[dial(&alone)], 1, 10);
}

// Rule: a client that keeps reading is never cut, whatever the others do.
#[test]
fn under_faults_a_client_that_keeps_reading_is_never_cut_though_others_are_for_every_reason() {
    let mut counters = Counters::default();
    for (backend, seeds) in BACKENDS.into_iter().zip([0..27, 27..54, 54..80]) {
        let workload = |sim: &mut Simulation| {
            press(sim, Api::Channel)?;
            for record in sim.trace().records() {
                if let Happening::Loop(observation) = record.happening {
                    counters.observe(observation);
                }
            }
            Ok(())
        };
        sweep(faulty(backend), seeds, workload).unwrap();
        for api in [Api::Task, Api::Port] {
            sweep(faulty(backend), 0..10, |sim| press(sim, api)).unwrap();
        }
    }
    for shortage in [Shortage::OutputPool, Shortage::InputBuffers, Shortage::PeerOutput] {
        let (waits, cuts) = (counters.waits_for(shortage), counters.cuts_for(shortage));
        println!("{shortage:?}: {waits} waits, {cuts} cuts");
        assert!(waits >= cuts && cuts > 0, "{shortage:?}: {waits} waits, {cuts} cuts");
    }
}
