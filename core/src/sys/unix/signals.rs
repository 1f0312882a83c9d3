//! A signal handler that writes each signal to the pipe of everyone who listens for it.
//!
//! A signalfd would need the signal blocked in every thread, and children would inherit that. A
//! handler needs no mask, is the same under epoll and kqueue, and is reset by `exec`. rustix has no
//! call for a library to set one with, so this uses the libc that std links.
//!
//! Invariant: a route's pipe stays open for as long as a handler may be writing to it.
#![expect(unsafe_code, reason = "calls of libc, and a descriptor that a handler knows by number")]

use core::ffi::c_int;
use core::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use rustix::fd::{AsRawFd, BorrowedFd, OwnedFd};

use super::child::raw_signal;
use crate::error::{Error, Result};
use crate::sys::Signal;

const MAX_ROUTES: usize = 256;

/// Room for any system's `struct sigaction`.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Action([u8; 256]);

unsafe extern "C" {
    /// On every supported libc, the handler stays in place and interrupted calls are restarted.
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int;
    #[cfg_attr(target_os = "linux", link_name = "__errno_location")]
    #[cfg_attr(target_os = "android", link_name = "__errno")]
    #[cfg_attr(any(target_vendor = "apple", target_os = "freebsd"), link_name = "__error")]
    safe fn errno_place() -> *mut c_int;
}

/// What the handler reads. A route is in use while it has signals.
struct Route {
    signals: AtomicU8,
    writer: AtomicI32,
    /// A child has the handler and the pipes too, until it calls `exec`.
    process: AtomicU32,
}

/// What only ordinary code touches.
struct Routes {
    writers: [Option<OwnedFd>; MAX_ROUTES],
    /// What each signal did before its first route.
    earlier: [Action; Signal::CATCHABLE.len()],
}

static ROUTES: [Route; MAX_ROUTES] = [const {
    Route { signals: AtomicU8::new(0), writer: AtomicI32::new(0), process: AtomicU32::new(0) }
}; _];
static HANDLERS_RUNNING: AtomicU32 = AtomicU32::new(0);
static WRITERS: Mutex<Routes> =
    Mutex::new(Routes { writers: [const { None }; _], earlier: [Action([0; _]); _] });

/// It takes no lock, and makes only calls that are async-signal-safe.
extern "C" fn handle(number: c_int) {
    let is_it = |signal: &Signal| raw_signal(*signal).as_raw() == number;
    let Some(signal) = Signal::CATCHABLE.into_iter().find(is_it) else { return };
    // SAFETY: libc gives the address of this thread's `errno`.
    let errno = unsafe { *errno_place() };
    let process = std::process::id();
    HANDLERS_RUNNING.fetch_add(1, SeqCst);
    for route in &ROUTES {
        if route.signals.load(SeqCst) & signal.bit() != 0 && route.process.load(SeqCst) == process {
            // SAFETY: `unroute` clears the signals, and then waits for this handler to end before
            // it closes the pipe.
            let writer = unsafe { BorrowedFd::borrow_raw(route.writer.load(SeqCst)) };
            _ = rustix::io::write(writer, &[signal as u8]);
        }
    }
    HANDLERS_RUNNING.fetch_sub(1, SeqCst);
    // SAFETY: as above.
    unsafe { *errno_place() = errno };
}

pub(super) fn ignores_sigpipe() -> bool {
    const SIG_IGN: usize = 1;
    /// The handler is the first word of an action, except where its flags come before it.
    const HANDLER: usize = cfg!(any(
        all(any(target_arch = "mips", target_arch = "mips64"), target_env = "gnu"),
        all(target_os = "android", target_pointer_width = "64"),
    )) as usize;

    let (number, mut action) = (rustix::process::Signal::PIPE.as_raw(), Action([0; _]));
    // SAFETY: with no new action the call changes nothing, and the old one has room.
    let status = unsafe { sigaction(number, core::ptr::null(), &mut action) };
    status == 0 && action.0.as_chunks().0[HANDLER] == SIG_IGN.to_ne_bytes()
}

/// Those of `signals` that no route but `own` has.
fn exclusive_to(own: usize, signals: u8) -> impl Iterator<Item = Signal> {
    let others = ROUTES.iter().enumerate().filter(|(index, _)| *index != own);
    let taken = others.fold(0, |all, (_, route)| all | route.signals.load(SeqCst));
    Signal::CATCHABLE.into_iter().filter(move |signal| signals & !taken & signal.bit() != 0)
}

pub(super) fn route(signals: u8, writer: OwnedFd) -> Result<u32> {
    let mut routes = WRITERS.lock().unwrap_or_else(PoisonError::into_inner);
    let full = Error::full("too many `Signals` are open: the limit", MAX_ROUTES as u32);
    let index = routes.writers.iter().position(Option::is_none).ok_or(full)?;
    ROUTES[index].writer.store(routes.writers[index].insert(writer).as_raw_fd(), SeqCst);
    ROUTES[index].process.store(std::process::id(), SeqCst);
    ROUTES[index].signals.store(signals, SeqCst);
    for first in exclusive_to(index, signals) {
        let number = raw_signal(first).as_raw();
        // SAFETY: the action has room for what is written, and `handle` is fit to be a handler.
        // Neither call can fail for a signal that can be caught.
        unsafe {
            sigaction(number, core::ptr::null(), &mut routes.earlier[first as usize]);
            signal(number, handle);
        }
    }
    Ok(index as u32)
}

pub(super) fn unroute(index: u32) {
    let (mut routes, index) =
        (WRITERS.lock().unwrap_or_else(PoisonError::into_inner), index as usize);
    for last in exclusive_to(index, ROUTES[index].signals.load(SeqCst)) {
        let earlier = &routes.earlier[last as usize];
        // SAFETY: this is the action that `route` was given by the same call.
        unsafe { sigaction(raw_signal(last).as_raw(), earlier, core::ptr::null_mut()) };
    }
    ROUTES[index].signals.store(0, SeqCst);
    while HANDLERS_RUNNING.load(SeqCst) > 0 {
        std::thread::yield_now();
    }
    routes.writers[index] = None;
}
