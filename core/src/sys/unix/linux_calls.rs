//! The socket calls that rustix lacks, made straight to Linux, so that they need neither std nor libc.
#![expect(unsafe_code, reason = "raw system calls")]

#[cfg(feature = "datagram")]
#[path = "linux_batches.rs"]
mod batches;

#[cfg(feature = "datagram")]
pub(super) use batches::*;
use linux_raw_sys::general::{__NR_getsockopt, __NR_setsockopt};
use linux_raw_sys::net::{SO_PEERCRED, SOL_SOCKET, ucred};
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};

/// Sets an option whose value is an `int`.
pub(super) fn set_number(socket: &OwnedFd, (level, name): (i32, i32), value: i32) -> Result<()> {
    let arguments = [level as usize, name as usize, &raw const value as usize, size_of::<i32>()];
    // SAFETY: the call reads `value`.
    unsafe { call(__NR_setsockopt, socket, arguments) }.map(drop)
}

/// rustix's call holds the process id in a type that cannot be zero, which is what the kernel gives
/// for a peer in another PID namespace.
pub(super) fn peer_ids(socket: &OwnedFd) -> Result<ucred> {
    let (mut ids, mut len) = (ucred { pid: 0, uid: 0, gid: 0 }, size_of::<ucred>() as u32);
    let arguments =
        [SOL_SOCKET as usize, SO_PEERCRED as usize, &raw mut ids as usize, &raw mut len as usize];
    // SAFETY: the call writes `len`, and at most that many bytes of `ids`.
    unsafe { call(__NR_getsockopt, socket, arguments) }.map(|_| ids)
}

/// It has instructions for the processors on which rustix does without libc. The caller promises what
/// the kernel's call of that number asks of its pointers.
unsafe fn call(number: u32, socket: &OwnedFd, [b, c, d, e]: [usize; 4]) -> Result<usize> {
    let (number, a) = (number as usize, socket.as_raw_fd() as usize);
    let returned: isize;
    // SAFETY: the caller's promise. Each arm names every register that the kernel changes.
    unsafe {
        cfg_select! {
            all(target_arch = "x86_64", target_pointer_width = "64") => {
                core::arch::asm!(
                    "syscall",
                    inlateout("rax") number => returned,
                    in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e,
                    lateout("rcx") _, lateout("r11") _,
                    options(nostack),
                );
            }
            all(target_arch = "aarch64", target_pointer_width = "64") => {
                core::arch::asm!(
                    "svc 0",
                    in("x8") number,
                    inlateout("x0") a => returned, in("x1") b, in("x2") c, in("x3") d, in("x4") e,
                    options(nostack),
                );
            }
            target_arch = "riscv64" => {
                core::arch::asm!(
                    "ecall",
                    in("a7") number,
                    inlateout("a0") a => returned, in("a1") b, in("a2") c, in("a3") d, in("a4") e,
                    options(nostack),
                );
            }
            // Thumb code keeps r7 for itself, and cannot name it as an operand.
            target_arch = "arm" => {
                core::arch::asm!(
                    "mov {saved}, r7", "mov r7, {number}", "svc 0", "mov r7, {saved}",
                    saved = out(reg) _, number = in(reg) number,
                    inout("r0") a => returned, in("r1") b, in("r2") c, in("r3") d, in("r4") e,
                    options(nostack),
                );
            }
            // The compiler keeps esi for itself, and no other register is left to bring its value in.
            target_arch = "x86" => {
                core::arch::asm!(
                    "push esi", "mov esi, [eax]", "mov eax, [eax + 4]", "int 0x80", "pop esi",
                    inout("eax") &[d, number] => returned,
                    in("ebx") a, in("ecx") b, in("edx") c, in("edi") e,
                );
            }
            _ => {
                unsafe extern "C" {
                    fn syscall(number: core::ffi::c_long, ...) -> core::ffi::c_long;
                    safe fn __errno_location() -> *mut i32;
                }
                returned = match syscall(number as _, a, b, c, d, e) {
                    -1 => -(*__errno_location() as isize),
                    count => count as isize,
                };
            }
        }
    }
    usize::try_from(returned).map_err(|_| Errno::from_raw_os_error(-returned as i32))
}
