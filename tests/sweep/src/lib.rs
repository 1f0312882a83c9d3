//! Faulty workloads, for seed sweeps.

use std::time::Duration;

use bareloop::sim::{Backend, Failure, Faults, Random, Script, SimConfig, Simulation};
use bareloop::{Address, ChannelConfig, Distribution, Server, SocketOptions, Trigger};

#[path = "../../../examples/src/echo.rs"]
mod echo;
mod endings;
mod links;
mod mixed;
mod port;
mod pressure;
mod task;

pub use endings::{Api, Endings, end_replies};
pub use links::links_workload;
pub use mixed::fill_tables;
pub use pressure::press;
pub use task::serve_echo;

/// A test for [`bareloop::sim::sweep`].
pub type Workload = fn(&mut Simulation) -> Result<(), Failure>;

/// Every workload, by name.
pub const WORKLOADS: &[(&str, Workload)] = &[
    ("echo", echo_workload),
    ("group", group_workload),
    ("port", port::port_workload),
    ("task", task::task_workload),
    ("endings", endings::endings_workload),
    ("pressure", pressure::pressure_workload),
    ("links", links_workload),
    ("mixed", |sim| fill_tables(sim).map(drop)),
];

/// Every simulated kernel.
pub const BACKENDS: [Backend; 3] = [Backend::Epoll, Backend::Kqueue, Backend::Darwin];

/// A machine with every fault, and buffers small enough to fill.
pub fn faulty(backend: Backend) -> SimConfig {
    SimConfig::new().backend(backend).faults(Faults::all()).socket_buffers(3000, 2000)
}

fn micros(random: &mut Random, most: usize) -> Duration {
    Duration::from_micros(random.range(0..most) as u64)
}

/// Limits that a few clients can reach.
fn tight_limits(random: &mut Random) -> ChannelConfig {
    let mut pick = |low: usize, high: usize| random.range(low..high + 1) as u32;
    let (chunk, low) = (pick(64, 1024), pick(0, 1000));
    let high = low + pick(0, 2000);
    ChannelConfig::new()
        .trigger([Trigger::Edge, Trigger::Level][pick(0, 1) as usize])
        .max_connections(pick(1, 5))
        .read_size(pick(50, 5000))
        .chunk_size(chunk)
        .shared_chunks(pick(0, 8))
        .watermarks(low, high)
        .max_output(high + chunk + pick(0, 3000))
        .turn_budget(pick(1, 16))
}

/// A client that checks every byte, with some bad habits.
fn client(random: &mut Random, address: Address) -> Script {
    let mut script = Script::connect_after(micros(random, 2000), address);
    if random.one_in(4) {
        script = script.read_slowly(random.range(200..2000), micros(random, 300));
    }
    for _ in 0..random.range(1..4) {
        let len = 1 << random.range(0..15);
        let len = random.range(len..2 * len);
        let message = random.bytes(len);
        script = match random.range(0..10) {
            0 => return script.send(message).reset(),
            1 => return script.send(message).close(),
            2 => {
                return script
                    .send(&message)
                    .shutdown_output()
                    .expect(message)
                    .expect_end()
                    .close();
            }
            // It can send this much without reading: the four kernel buffers hold it.
            3 | 4 if len < 8000 => script
                .pause_reading()
                .send(&message)
                .sleep(micros(random, 3000))
                .resume_reading()
                .expect(message),
            _ => script.send(&message).expect(message),
        };
    }
    script.close()
}

/// Echoes for a few clients, and checks that no byte is lost or reordered and nothing leaks.
pub fn echo_workload(sim: &mut Simulation) -> Result<(), Failure> {
    let config = tight_limits(sim.random());
    let (kernel, address) = (sim.platform(), sim.serve(config, || echo::Echo)?);
    let descriptors = kernel.open_descriptors();
    add_clients(sim, address);
    sim.run()?;
    // Clients that have left may still be waiting for accepting to resume.
    sim.run_for(Duration::from_secs(60))?;
    check_leaks(kernel.open_descriptors() - descriptors)
}

fn add_clients(sim: &mut Simulation, address: Address) {
    for _ in 0..sim.random().range(1..7) {
        let script = client(sim.random(), address);
        sim.client(script);
    }
}

fn check_leaks(leaked: usize) -> Result<(), Failure> {
    match leaked {
        0 => Ok(()),
        leaked => Err(Failure::new(format!("{leaked} descriptors are still open"))),
    }
}

/// The same clients against a boss and its workers, which are then shut down and must close all
/// that they opened.
pub fn group_workload(sim: &mut Simulation) -> Result<(), Failure> {
    let (kernel, config, workers) =
        (sim.platform(), tight_limits(sim.random()), sim.random().range(2..4));
    let distribution =
        [Distribution::RoundRobin, Distribution::LeastLoaded][sim.random().range(0..2)];
    let server = Server::bind_with(&kernel, "127.0.0.1:0", SocketOptions::new())?;
    let server = server.workers(workers as u32).distribution(distribution).channel_config(config);
    let server = sim.start(server, || echo::Echo)?;
    add_clients(sim, server.local_address());
    sim.run()?;
    server.shutdown(Duration::from_millis(100), Duration::from_secs(30));
    drop(server);
    sim.run_for(Duration::from_secs(20))?;
    check_leaks(kernel.open_descriptors())
}
