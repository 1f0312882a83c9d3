//! A port on real threads and on simulated ones, behind the same few calls.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bareloop::port::{Port, PortConfig};
use bareloop::sim::{Simulated, Simulation};
use bareloop::{Memory, Native, Parker};

use crate::server::thread_cpu_nanos;

struct Permits(mpsc::Sender<()>, Mutex<mpsc::Receiver<()>>);

impl Parker for Box<Permits> {
    fn park(&self) {
        self.1.lock().unwrap().recv().unwrap();
    }

    fn unpark(&self) {
        self.0.send(()).unwrap();
    }
}

/// A port whose threads can be told from those of other tests.
pub struct Real {
    /// The port.
    pub port: Arc<Port>,
    /// Each with its folder in Linux's `/proc`.
    threads: Vec<(JoinHandle<()>, Option<PathBuf>)>,
}

impl Real {
    /// Starts a port with so many threads.
    pub fn start(_: &Native, config: PortConfig, threads: u32) -> Self {
        let (memory, (give, take)) = (config.memory_size::<Native>(), mpsc::channel());
        let permits = Box::new(Permits(give, Mutex::new(take)));
        let port =
            Port::without_threads(Native, config, Memory::allocate(memory).unwrap(), permits);
        let port = Arc::new(port.unwrap());
        let spawn = |_| {
            let (port, (sender, folder)) = (port.clone(), mpsc::channel());
            let thread = thread::spawn(move || {
                sender.send(std::fs::read_link("/proc/thread-self").ok()).unwrap();
                port.work();
            });
            (thread, folder.recv().unwrap().map(|own| Path::new("/proc").join(own)))
        };
        Self { threads: (0..threads).map(spawn).collect(), port }
    }

    /// Lets the threads run for about `time`.
    pub fn pass(&mut self, time: Duration) {
        thread::park_timeout(time);
    }

    /// A number that grows whenever the threads do anything. Only Linux shows that.
    pub fn activity(&self) -> u64 {
        self.threads.iter().filter_map(|thread| thread_cpu_nanos(thread.1.as_ref()?)).sum()
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        self.port.shutdown();
        self.threads.drain(..).for_each(|thread| thread.0.join().unwrap());
    }
}

/// As [`Real`], in the simulator.
pub struct Virtual {
    /// The port.
    pub port: Arc<Port<Simulated>>,
    sim: Simulation,
}

impl Virtual {
    /// Starts a port with so many threads.
    pub fn start(platform: &Simulated, config: PortConfig, threads: u32) -> Self {
        let mut sim = Simulation::on(platform);
        Self { port: Arc::new(sim.port(config.threads(threads)).unwrap()), sim }
    }

    /// Lets the threads run for `time`. As real ones do, they go on after a handler's panic.
    pub fn pass(&mut self, time: Duration) {
        let end = self.sim.elapsed() + time;
        while let Err(failure) = self.sim.run_for(end.saturating_sub(self.sim.elapsed())) {
            assert_eq!(failure.kind(), bareloop::sim::FailureKind::Panic, "{failure}");
        }
    }

    /// A number that grows whenever the threads do anything.
    pub fn activity(&self) -> u64 {
        self.sim.cpu_time().as_nanos() as u64
    }
}
