//! The kernels that one suite runs on. Each module has the same names, and a suite is
//! compiled once for each.

use std::time::Duration;

/// The kernel that the tests run on.
pub mod host {
    use std::time::Instant;

    pub use bareloop::Native as P;
    use bareloop::{Event, Selector, Stream};

    use super::Duration;
    use crate::client::PATIENCE;
    pub use crate::disks::Real as Disk;
    pub use crate::port_threads::Real as PortThreads;

    /// Whether the poller is epoll.
    pub const IS_EPOLL: bool = cfg!(target_os = "linux");

    /// Its column in `docs/embedding.md`.
    pub fn name_of_kernel() -> &'static str {
        match std::env::consts::OS {
            "macos" => "macOS",
            "freebsd" => "FreeBSD",
            _ => "Linux",
        }
    }

    /// The platform.
    pub fn platform() -> P {
        crate::descriptors::raise_limit();
        P
    }

    /// The time since some fixed moment, by a clock that is not the library's.
    pub fn now(_: &P) -> Duration {
        static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
        START.elapsed()
    }

    /// Keeps the thread busy, as a slow callback would.
    pub fn spend(_: &P, time: Duration) {
        let start = Instant::now();
        while start.elapsed() < time {}
    }

    /// Returns once `count` bytes are waiting in `stream`.
    pub fn await_unread(_: &P, stream: &Stream, count: usize) {
        let start = Instant::now();
        while rustix::io::ioctl_fionread(stream).unwrap() < count as u64 {
            assert!(start.elapsed() < PATIENCE, "{count} bytes never arrived");
            std::thread::yield_now();
        }
    }

    /// Waits on one thread while `action` runs on another. Returns the tokens, and `woken`.
    pub fn wait_while<T: 'static>(
        _: &P,
        mut selector: Selector,
        action: impl FnOnce() -> T + 'static,
    ) -> (Vec<u64>, bool) {
        let (sender, entering) = std::sync::mpsc::channel();
        let waiter = std::thread::spawn(move || {
            let mut events = [Event::default(); 4];
            sender.send(std::fs::read_link("/proc/thread-self").ok()).unwrap();
            let found = selector.wait(&mut events, Some(PATIENCE)).unwrap();
            (found.iter().map(Event::token).collect(), found.woken())
        });
        // Only Linux shows whether the thread has blocked. Elsewhere the two race.
        if let Some(thread) = entering.recv().unwrap() {
            let stat = std::path::Path::new("/proc").join(thread).join("stat");
            while !std::fs::read_to_string(&stat).unwrap().contains(") S ") {
                std::thread::yield_now();
            }
        }
        let _kept = action();
        waiter.join().unwrap()
    }

    /// A regular file that is not empty.
    pub fn regular_file(_: &P) -> std::fs::File {
        std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")).unwrap()
    }
}

mod simulated {
    pub use bareloop::sim::Simulated as P;
    use bareloop::sim::{Pause, RegularFile, Simulation};
    use bareloop::{Event, Selector, Stream};

    use super::Duration;
    pub use crate::disks::Virtual as Disk;
    pub use crate::port_threads::Virtual as PortThreads;

    /// The virtual time.
    pub fn now(platform: &P) -> Duration {
        platform.now() - bareloop::Instant::default()
    }

    /// Moves the virtual clock on.
    pub fn spend(platform: &P, time: Duration) {
        platform.spend(time);
    }

    /// Returns once what has been sent has arrived.
    pub fn await_unread(platform: &P, _: &Stream<P>, _: usize) {
        platform.spend(Duration::from_millis(1));
    }

    /// Waits on one thread while `action` runs on another. Returns the tokens, and `woken`.
    pub fn wait_while<T: 'static>(
        platform: &P,
        mut selector: Selector<P>,
        action: impl FnOnce() -> T + 'static,
    ) -> (Vec<u64>, bool) {
        let (mut sim, (sender, outcome)) = (Simulation::on(platform), std::sync::mpsc::channel());
        sim.spawn("waiter", move || {
            let mut events = [Event::default(); 4];
            let found = selector.wait(&mut events, None)?;
            sender.send((found.iter().map(Event::token).collect(), found.woken())).unwrap();
            Ok(Pause::Done)
        });
        sim.run().unwrap();
        assert!(outcome.try_recv().is_err(), "the waiter has not blocked");
        let _kept = action();
        sim.run().unwrap();
        outcome.try_recv().expect("the waiter is still blocked")
    }

    /// A regular file that is not empty.
    pub fn regular_file(platform: &P) -> RegularFile {
        platform.open_file("text").unwrap()
    }
}

/// Simulated Linux.
pub mod simulated_epoll {
    use bareloop::sim::SimConfig;

    pub use super::simulated::*;

    /// Whether the poller is epoll.
    pub const IS_EPOLL: bool = true;

    /// Its column in `docs/embedding.md`.
    pub fn name_of_kernel() -> &'static str {
        "Linux"
    }

    /// A new kernel.
    pub fn platform() -> P {
        P::new(SimConfig::new())
    }
}

/// Simulated FreeBSD, or macOS if `SIMULATE_MACOS` is set. One module for both saves compiling each
/// suite a fourth time.
pub mod simulated_kqueue {
    use bareloop::sim::{Backend, SimConfig};

    pub use super::simulated::*;

    /// Whether the poller is epoll.
    pub const IS_EPOLL: bool = false;

    fn is_macos() -> bool {
        std::env::var_os("SIMULATE_MACOS").is_some()
    }

    /// Its column in `docs/embedding.md`.
    pub fn name_of_kernel() -> &'static str {
        if is_macos() { "macOS" } else { "FreeBSD" }
    }

    /// A new kernel.
    pub fn platform() -> P {
        P::new(SimConfig::new().backend(if is_macos() { Backend::Darwin } else { Backend::Kqueue }))
    }
}
