//! The CPU time of the process, which a recording sets against its clock.

/// The CPU time that all threads of the process have used, in nanoseconds.
pub(crate) fn process_cpu_nanos() -> u64 {
    #[cfg(unix)]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
    #[cfg(not(unix))]
    0
}
