//! A signal handler that writes each signal to the pipe of everyone who listens for it.
//!
//! A signalfd would need the signal blocked in every thread, and children would inherit that. A
//! handler needs no mask, is the same under epoll and kqueue, and is reset by `exec`. rustix has no
//! call for a library to set one with, so this uses the libc that std links.
//!
//! Invariant: a route's pipe stays open for as long as a handler may be writing to it.
//! A forked child has the handler and the routes too, but they are its parent's and it uses neither.
#![expect(unsafe_code, reason = "calls of libc, and a descriptor that a handler knows by number")]

use core::ffi::c_int;
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, Ordering::SeqCst};

use rustix::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};

use crate::error::{Error, Result};
use crate::sync::relax;
use crate::sys::Signal;

const MAX_ROUTES: usize = 256;

/// Room for any system's `struct sigaction`, or for its `sigset_t`.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Action([u8; 256]);

unsafe extern "C" {
    /// On every supported libc, the handler stays in place and interrupted calls are restarted.
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int;
    fn sigaddset(set: *mut Action, number: c_int) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const Action, old: *mut Action) -> c_int;
    safe fn raise(number: c_int) -> c_int;
    #[cfg_attr(target_os = "linux", link_name = "__errno_location")]
    #[cfg_attr(target_os = "android", link_name = "__errno")]
    #[cfg_attr(any(target_vendor = "apple", target_os = "freebsd"), link_name = "__error")]
    safe fn errno_place() -> *mut c_int;
}

/// What the handler reads. A route gets signals while it has some, and is vacant with no writer.
struct Route {
    signals: AtomicU8,
    writer: AtomicI32,
}

const NO_WRITER: i32 = -1;

static ROUTES: [Route; MAX_ROUTES] =
    [const { Route { signals: AtomicU8::new(0), writer: AtomicI32::new(NO_WRITER) } }; _];
/// The process whose routes those are.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static HANDLERS_RUNNING: AtomicU32 = AtomicU32::new(0);
/// What each signal did before its first route. It is written only while the signal has no route.
static mut EARLIER: [Action; Signal::CATCHABLE.len()] = [Action([0; _]); _];

/// It takes no lock, and makes only calls that are async-signal-safe.
extern "C" fn handle(number: c_int) {
    let is_it = |signal: &Signal| signal.raw().as_raw() == number;
    let Some(signal) = Signal::CATCHABLE.into_iter().find(is_it) else { return };
    // SAFETY: libc gives the address of this thread's `errno`.
    let errno = unsafe { *errno_place() };
    if PROCESS.load(SeqCst) == std::process::id() {
        HANDLERS_RUNNING.fetch_add(1, SeqCst);
        for route in ROUTES.iter().filter(|it| it.signals.load(SeqCst) & signal.bit() != 0) {
            // SAFETY: `unroute` clears the signals, and then waits for this handler to end before
            // it closes the pipe.
            let writer = unsafe { BorrowedFd::borrow_raw(route.writer.load(SeqCst)) };
            _ = rustix::io::write(writer, &[signal as u8]);
        }
        HANDLERS_RUNNING.fetch_sub(1, SeqCst);
    } else if restore(signal) {
        // It is delivered again when this handler returns.
        raise(number);
    }
    // SAFETY: as above.
    unsafe { *errno_place() = errno };
}

/// The address of a signal's handler, or the number that stands for none.
fn handler_of(number: c_int) -> usize {
    /// The handler is the first word of an action, except where its flags come before it.
    const HANDLER: usize = cfg!(any(
        all(any(target_arch = "mips", target_arch = "mips64"), target_env = "gnu"),
        all(target_os = "android", target_pointer_width = "64"),
    )) as usize;

    let mut action = Action([0; _]);
    // SAFETY: with no new action the call changes nothing, and the old one has room.
    unsafe { sigaction(number, null(), &mut action) };
    usize::from_ne_bytes(action.0.as_chunks().0[HANDLER])
}

pub(super) fn ignores_sigpipe() -> bool {
    const SIG_IGN: usize = 1;
    handler_of(rustix::process::Signal::PIPE.as_raw()) == SIG_IGN
}

/// Puts the earlier action back, unless other code has set its own since. Returns whether it did.
fn restore(signal: Signal) -> bool {
    let number = signal.raw().as_raw();
    // SAFETY: this is the action that `route` was given by the same call.
    handler_of(number) == HANDLE as usize
        && unsafe { sigaction(number, &raw const EARLIER[signal as usize], null_mut()) } == 0
}

/// One address for the handler, which a function's name does not promise.
static HANDLE: extern "C" fn(c_int) = handle;

/// Changes the routes, one thread at a time. A forked child first gives up its parent's.
fn change<R>(action: impl FnOnce() -> R) -> R {
    // std's `Mutex` allocates on macOS, and a fork could leave it locked for ever.
    static HOLDER: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    while HOLDER.swap(process, SeqCst) == process {
        relax();
    }
    if PROCESS.load(SeqCst) != process {
        _ = Signal::CATCHABLE.map(restore);
        ROUTES.iter().for_each(|route| route.signals.store(0, SeqCst));
        HANDLERS_RUNNING.store(0, SeqCst);
        PROCESS.store(process, SeqCst);
    }
    let result = action();
    HOLDER.store(0, SeqCst);
    result
}

fn members(signals: u8) -> impl Iterator<Item = Signal> {
    Signal::CATCHABLE.into_iter().filter(move |signal| signals & signal.bit() != 0)
}

/// Those of `signals` that no route but `own` has.
fn exclusive_to(own: usize, signals: u8) -> impl Iterator<Item = Signal> {
    let others = ROUTES.iter().enumerate().filter(|(index, _)| *index != own);
    members(others.fold(signals, |left, (_, route)| left & !route.signals.load(SeqCst)))
}

/// A process inherits its mask, and a signal that every thread blocks would never come.
fn unblock(signals: u8) {
    const IS_USUAL_LINUX: bool = cfg!(all(
        any(target_os = "linux", target_os = "android"),
        not(any(target_arch = "mips", target_arch = "mips64", target_arch = "sparc64")),
    ));
    const SIG_UNBLOCK: c_int = if IS_USUAL_LINUX { 1 } else { 2 };
    let mut set = Action([0; _]);
    // SAFETY: zeroes are an empty set, and it has room.
    unsafe {
        members(signals).for_each(|signal| _ = sigaddset(&mut set, signal.raw().as_raw()));
        pthread_sigmask(SIG_UNBLOCK, &set, null_mut());
    }
}

pub(super) fn route(signals: u8, writer: OwnedFd) -> Result<u32> {
    let index = change(|| {
        let index = ROUTES.iter().position(|route| route.writer.load(SeqCst) == NO_WRITER)?;
        ROUTES[index].writer.store(writer.into_raw_fd(), SeqCst);
        ROUTES[index].signals.store(signals, SeqCst);
        for first in exclusive_to(index, signals) {
            let number = first.raw().as_raw();
            // SAFETY: the action has room for what is written, and `handle` is fit to be a handler.
            // Neither call can fail for a signal that can be caught.
            unsafe {
                sigaction(number, null(), &raw mut EARLIER[first as usize]);
                signal(number, HANDLE);
            }
        }
        Some(index as u32)
    });
    let full = Error::full("too many `Signals` are open: the limit", MAX_ROUTES as u32);
    index.inspect(|_| unblock(signals)).ok_or(full)
}

pub(super) fn unroute(index: u32) {
    let route = &ROUTES[index as usize];
    change(|| {
        exclusive_to(index as usize, route.signals.load(SeqCst)).for_each(|last| _ = restore(last));
        route.signals.store(0, SeqCst);
        while HANDLERS_RUNNING.load(SeqCst) > 0 {
            relax();
        }
        // SAFETY: `route` gave up this descriptor, and no handler can be using it.
        drop(unsafe { OwnedFd::from_raw_fd(route.writer.swap(NO_WRITER, SeqCst)) });
    });
}
