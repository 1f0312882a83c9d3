//! The simulator as its users see it, and what only it can stage or count.

mod every_api;
mod faults;
mod inspection;
mod model;
mod network;
mod output;
mod reports;
mod shutdown;
mod syscalls;
#[cfg(feature = "tls")]
mod tls;
mod workloads;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bareloop::sim::*;
use bareloop::*;
use bareloop_examples::Echo;
use bareloop_sweep::{BACKENDS, echo_workload, faulty};

const MICROSECOND: Duration = Duration::from_micros(1);
const MILLISECOND: Duration = Duration::from_millis(1);

fn on(backend: Backend) -> Simulation {
    Simulation::new(SimConfig::new().backend(backend))
}

fn listen(sim: &Simulation) -> (Listener<Simulated>, Address) {
    let listener =
        Listener::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap();
    let address = listener.local_address().unwrap();
    (listener, address)
}

/// The names of the syscalls that began at `since` or later.
fn syscalls_since(sim: &Simulation, since: Duration) -> Vec<&'static str> {
    let name = |record: &Record| match record.happening {
        Happening::Syscall { name, .. } if record.at >= since => Some(name),
        _ => None,
    };
    sim.trace().records().iter().filter_map(name).collect()
}
