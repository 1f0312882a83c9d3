//! How much memory the process may use, and giving pages back.
#![expect(unsafe_code, reason = "`madvise` changes memory, and `mallopt` is a C function")]

use rustix::mm::{Advice, madvise};
use rustix::process::{Resource, getrlimit};

/// No supported kernel has larger pages.
const PAGE: usize = 64 * 1024;

pub(super) fn allowance() -> usize {
    // A 32-bit kernel keeps up to half of the addresses for itself.
    let addresses = getrlimit(Resource::As).current.unwrap_or(u64::MAX).min(isize::MAX as u64);
    let data = getrlimit(Resource::Data).current.unwrap_or(u64::MAX);
    let (mapped, widest_gap) = mappings().unwrap_or((0, u64::MAX));
    // A loop takes a quarter of this in one piece, and so leaves half of the gap.
    let left = addresses.min(data).saturating_sub(mapped).min(widest_gap.saturating_mul(2));
    installed().min(left) as usize
}

/// The memory of the machine or of the process's cgroup.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn installed() -> u64 {
    let machine = rustix::system::sysinfo();
    #[allow(clippy::useless_conversion, reason = "it has 32 bits on some targets")]
    let installed = u64::from(machine.totalram).saturating_mul(machine.mem_unit.into());
    #[cfg(feature = "std")]
    let installed = installed.min(cgroup_limit().unwrap_or(u64::MAX));
    installed
}

/// The addresses that the process has taken, and the widest gap among them.
#[cfg(all(any(target_os = "linux", target_os = "android"), feature = "std"))]
fn mappings() -> Option<(u64, u64)> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let (mut taken, mut widest_gap, mut last_end) = (0, 0, 0);
    for line in std::string::String::from_utf8_lossy(&maps).lines() {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] =
            [u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?];
        widest_gap = widest_gap.max(start.saturating_sub(last_end));
        (taken, last_end) = (taken + (end - start), end);
    }
    Some((taken, widest_gap))
}

#[cfg(not(all(any(target_os = "linux", target_os = "android"), feature = "std")))]
fn mappings() -> Option<(u64, u64)> {
    None
}

/// The lowest limit of its cgroup and of those above that, in either version of cgroups.
#[cfg(all(any(target_os = "linux", target_os = "android"), feature = "std"))]
fn cgroup_limit() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = groups.lines().filter_map(|line| {
        let (root, file, path) = match line.split_once(":memory:") {
            Some((_, path)) => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", path),
            None => ("/sys/fs/cgroup", "memory.max", line.strip_prefix("0::")?),
        };
        let read = |group: &std::path::Path| {
            std::fs::read_to_string(std::format!("{root}{}/{file}", group.display()))
        };
        std::path::Path::new(path)
            .ancestors()
            .filter_map(|group| read(group).ok()?.trim().parse().ok())
            .min()
    });
    limits.min()
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn installed() -> u64 {
    unsafe extern "C" {
        safe fn sysconf(name: core::ffi::c_int) -> core::ffi::c_long;
    }
    let [pages, page_size] = if cfg!(target_vendor = "apple") { [200, 29] } else { [121, 47] };
    let [pages, page_size] = [pages, page_size].map(|name| sysconf(name).max(0) as u64);
    pages.saturating_mul(page_size)
}

/// glibc reserves an arena of 64 MiB for each new thread, for as long as a limit on addresses lets it. That
/// can leave none for the next stack or loop. So if the arenas of so many threads would take over a quarter
/// of the addresses that are left, this has the threads share fewer.
#[cfg(all(target_env = "gnu", target_pointer_width = "64", feature = "std"))]
pub(super) fn limit_arenas(threads: usize) {
    const ARENA: u64 = 64 << 20;
    const M_ARENA_MAX: core::ffi::c_int = -8;
    unsafe extern "C" {
        fn mallopt(parameter: core::ffi::c_int, value: core::ffi::c_int) -> core::ffi::c_int;
    }
    let Some(limit) = getrlimit(Resource::As).current else { return };
    let arenas = limit.saturating_sub(mappings().map_or(0, |(taken, _)| taken)) / 4 / ARENA;
    if arenas < threads as u64 {
        // SAFETY: this only stores a number, under the allocator's lock. The main thread's arena counts too.
        unsafe { mallopt(M_ARENA_MAX, arenas as core::ffi::c_int + 1) };
    }
}

pub(super) fn release_pages(bytes: &mut [u8]) {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let advice = Advice::LinuxDontNeed;
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    let advice = Advice::DontNeed;
    let start = bytes.as_ptr().align_offset(PAGE);
    let len = bytes.len().saturating_sub(start) / PAGE * PAGE;
    if len > 0 {
        // SAFETY: the pages lie within `bytes`, which are borrowed exclusively. They may read as
        // zeroes afterwards, which are valid bytes.
        _ = unsafe { madvise(bytes[start..].as_mut_ptr().cast(), len, advice) };
    }
}
