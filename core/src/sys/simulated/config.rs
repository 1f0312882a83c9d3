//! The settings of a simulated machine.

use alloc::vec::Vec;
use core::time::Duration;

use super::faults::{Fault, Faults};
use crate::error::{Error, Result};

/// Which kernel is simulated: its poller, and how its sockets behave.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Backend {
    /// Linux, with epoll, eventfd and timerfd.
    Epoll,
    /// FreeBSD, with kqueue.
    Kqueue,
    /// macOS, with kqueue.
    Darwin,
}

/// How TCP between hosts treats a lost packet. Each is a sketch of the algorithm that it is named for.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Congestion {
    /// Only a full queue slows a sender down.
    Bbr,
    /// Any loss does, as it does with Reno and CUBIC. That is several times slower on a lossy link.
    Reno,
}

impl Congestion {
    /// In segments.
    pub(super) fn least_window(self) -> usize {
        if self == Self::Bbr { 4 } else { 2 }
    }

    /// How many congestion windows a send buffer grows to hold.
    pub(super) fn windows_buffered(self) -> usize {
        if self == Self::Bbr { 3 } else { 2 }
    }
}

/// The settings of a simulated machine. Its times are a model, not a measurement.
#[derive(Clone, Debug)]
#[must_use]
pub struct SimConfig {
    pub(crate) seed: u64,
    pub(crate) backend: Backend,
    pub(crate) faults: Faults,
    /// The only faults to inject, in place of those that the rates would give.
    pub(crate) script: Option<Vec<Fault>>,
    pub(crate) cores: u32,
    pub(crate) memory: usize,
    pub(crate) time_slice: Duration,
    pub(crate) latency: Duration,
    pub(crate) congestion: Congestion,
    /// Buffers grow as they do on Linux, between hosts.
    pub(crate) tunes_buffers: bool,
    pub(crate) send_buffer: usize,
    pub(crate) receive_buffer: usize,
    pub(crate) descriptor_limit: u32,
    pub(crate) syscall_time: Duration,
    pub(crate) switch_time: Duration,
    pub(crate) callback_time: Duration,
    pub(crate) disk_time: Duration,
    pub(crate) step_limit: u64,
    pub(crate) has_whole_turns: bool,
}

impl SimConfig {
    /// Returns the default settings. Each setter's documentation states its default.
    pub const fn new() -> Self {
        Self {
            seed: 0,
            backend: Backend::Epoll,
            faults: Faults::none(),
            script: None,
            cores: 2,
            memory: if usize::BITS < 64 { 256 << 20 } else { 2000 << 20 },
            time_slice: Duration::from_millis(3),
            latency: Duration::from_micros(50),
            congestion: Congestion::Bbr,
            tunes_buffers: true,
            send_buffer: 64 * 1024,
            receive_buffer: 64 * 1024,
            descriptor_limit: 1024,
            syscall_time: Duration::from_micros(1),
            switch_time: Duration::from_micros(5),
            callback_time: Duration::from_nanos(200),
            disk_time: Duration::from_micros(100),
            step_limit: 2_000_000,
            has_whole_turns: false,
        }
    }

    /// Sets the seed of the faults and of the workload's random stream. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets which kernel is simulated. The default is [`Backend::Epoll`].
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Sets how often each fault happens. The default is never.
    pub fn faults(self, faults: Faults) -> Self {
        Self { faults, script: None, ..self }
    }

    /// Takes the seed and the exact faults from the line that a failed sweep printed, such as
    /// `"17 short-read#3=2"`. Fails if `line` is not of that form.
    pub fn replay(self, line: &str) -> Result<Self> {
        let mut words = line.split_whitespace();
        let seed = words.next().and_then(|word| word.parse().ok());
        let seed = seed.ok_or(Error::invalid("a replay line starts with its seed"))?;
        Ok(Self { seed, script: Some(words.map(str::parse).collect::<Result<_>>()?), ..self })
    }

    /// Sets how many threads can run at once, at least 1. The default is 2.
    pub fn cores(self, cores: u32) -> Self {
        Self { cores: cores.max(1), ..self }
    }

    /// Sets the memory of each host, from which a loop sizes its pools. The default is 2,000 MiB, or
    /// 256 MiB on a 32-bit target.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Sets how long a thread keeps its core while another waits for one. The default is 3 ms.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// // A slow device, with few descriptors.
    /// let micros = Duration::from_micros;
    /// let cpu = bareloop::sim::SimConfig::new().cores(1).time_slice(micros(10_000)).switch_time(micros(40));
    /// let device = cpu.syscall_time(micros(8)).callback_time(micros(2)).disk_time(micros(900)).descriptor_limit(64);
    /// ```
    pub fn time_slice(self, time: Duration) -> Self {
        Self { time_slice: time, ..self }
    }

    /// Sets the network's delay in each direction, where no [`Link`](super::Link) has been set. The
    /// default is 50 µs.
    pub fn latency(self, time: Duration) -> Self {
        Self { latency: time, ..self }
    }

    /// Sets how TCP between hosts treats loss. The default is [`Congestion::Bbr`].
    pub fn congestion(self, congestion: Congestion) -> Self {
        Self { congestion, ..self }
    }

    /// Sets the sizes of a new socket's send and receive buffers, at least 1. Both default to 64
    /// KiB. On FreeBSD and macOS, datagram sockets have sizes of their own. Unless this is called,
    /// the buffers of a connection between hosts grow with its speed.
    pub fn socket_buffers(self, send: usize, receive: usize) -> Self {
        Self {
            send_buffer: send.max(1),
            receive_buffer: receive.max(1),
            tunes_buffers: false,
            ..self
        }
    }

    /// Sets the descriptor limit, which is one more than the highest descriptor number. Numbers
    /// start at 3. The default is 1024.
    pub fn descriptor_limit(self, limit: u32) -> Self {
        Self { descriptor_limit: limit, ..self }
    }

    /// Sets the CPU time of a syscall. The default is 1 µs. In a
    /// [`Simulation`](crate::sim::Simulation), only its threads pay it, so setting up takes no
    /// time.
    pub fn syscall_time(self, time: Duration) -> Self {
        Self { syscall_time: time, ..self }
    }

    /// Sets the CPU time of putting a thread on a core. The default is 5 µs.
    pub fn switch_time(self, time: Duration) -> Self {
        Self { switch_time: time, ..self }
    }

    /// Sets the CPU time of a callback, before any that it spends itself. The default is 200 ns.
    pub fn callback_time(self, time: Duration) -> Self {
        Self { callback_time: time, ..self }
    }

    /// Sets how long a read of a regular file blocks. The default is 100 µs.
    pub fn disk_time(self, time: Duration) -> Self {
        Self { disk_time: time, ..self }
    }

    /// Sets how many steps a simulation may take before it counts as a runaway. The default is
    /// 2,000,000.
    pub fn step_limit(self, steps: u64) -> Self {
        Self { step_limit: steps, ..self }
    }

    /// Runs each loop as repeated calls of [`turn`](crate::EventLoop::turn) would, through every phase.
    /// By default it runs as under [`run`](crate::EventLoop::run), which skips the phases that a turn
    /// of nothing but I/O does not need.
    ///
    /// Use it to show every phase in a trace, or for a program that calls `turn` itself.
    ///
    /// ```
    /// use bareloop::sim::{SimConfig, Simulation};
    ///
    /// let sim = Simulation::new(SimConfig::new().whole_turns());
    /// ```
    pub fn whole_turns(self) -> Self {
        Self { has_whole_turns: true, ..self }
    }
}

impl Default for SimConfig {
    fn default() -> Self {
        Self::new()
    }
}
