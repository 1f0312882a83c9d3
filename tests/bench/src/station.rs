//! A running server with its clients, and what a load costs that server.

use std::time::{Duration, Instant};

use bareloop_tests::server::Server;
use rustix::process::{Resource, Signal, getrlimit};

use crate::client::{Client, Load};
use crate::placement::{Placement, command};

/// A JVM's own threads may never all rest.
const MAX_SETTLING: Duration = Duration::from_millis(200);

pub struct Station {
    // It is dropped first, so that TIME_WAIT holds its one port, and not the clients' thousands.
    pub server: Server,
    clients: Vec<Client>,
    program: Vec<String>,
}

/// Nanoseconds for each request.
pub struct Cost {
    /// User and kernel time, of all the server's threads.
    pub cpu: f64,
    pub elapsed: f64,
}

/// Fails unless a process may hold so many connections.
pub fn check_descriptors(connections: usize) -> Result<(), String> {
    let needed = connections as u64 + 256;
    if getrlimit(Resource::Nofile).current.is_some_and(|limit| limit < needed) {
        return Err(format!("it needs a limit of {needed} descriptors"));
    }
    Ok(())
}

impl Station {
    /// Starts the server, and opens `connections` from each client. Fails if the machine lacks the
    /// cores or the descriptors.
    pub fn start(
        program: &[String],
        placement: Placement,
        connections: usize,
    ) -> Result<Self, String> {
        placement.check()?;
        check_descriptors(connections)?;
        let server = Server::start(&mut command(&placement.server(program)));
        let count = if matches!(placement, Placement::Wide) { 2 } else { 1 };
        let clients = (0..count).map(|_| Client::start(server.address, placement)).collect();
        let mut station = Self { server, clients, program: program.to_vec() };
        station.apply(Load::Open { connections });
        Ok(station)
    }

    /// Has every client apply `load`, all at once.
    pub fn apply(&mut self, load: Load) {
        self.clients.iter_mut().for_each(|client| client.begin(load));
        let is_right = self.clients.iter_mut().all(Client::finish);
        assert!(is_right, "{:?} failed under {load:?}", self.program);
    }

    pub fn cost(&mut self, load: Load) -> Cost {
        let requests = (load.requests() * self.clients.len()) as f64;
        let (before, start) = (self.server.cpu_nanos(), Instant::now());
        self.apply(load);
        let elapsed = start.elapsed().as_nanos() as f64;
        self.settle();
        let cpu = self.server.cpu_nanos().checked_sub(before).expect("no thread has ended");
        Cost { cpu: cpu as f64 / requests, elapsed: elapsed / requests }
    }

    /// Waits until the server sleeps. Until then it may have closes to do, and the kernel has not
    /// added up its time.
    pub fn settle(&self) {
        let threads = format!("/proc/{}/task", self.server.status("Pid"));
        let is_running = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("status"))
                .is_ok_and(|status| status.contains("State:\tR"))
        };
        let start = Instant::now();
        while start.elapsed() < MAX_SETTLING
            && std::fs::read_dir(&threads).unwrap().flatten().any(is_running)
        {
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    /// Ends the server in a way that lets a profiler write its file.
    pub fn terminate(mut self) {
        self.settle();
        self.server.signal(Signal::TERM);
        self.server.wait();
    }
}
