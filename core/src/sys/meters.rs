//! What a recorder measures with, beside the clock.

/// The processor's cycle counter, or always zero where none is used. It is cheaper to read than the
/// clock, but its rate is unknown, and it may jump when the thread changes cores.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { core::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
