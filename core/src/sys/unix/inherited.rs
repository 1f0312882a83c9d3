//! The descriptors that a service manager has opened for this process.
//!
//! Invariant: each is handed out at most once, and one that nobody asks for stays open.
#![expect(unsafe_code, reason = "takes ownership of descriptors that are known by number")]

use std::string::String;
use std::sync::{Mutex, PoisonError};
use std::vec::Vec;

use rustix::fd::{BorrowedFd, FromRawFd, OwnedFd};
use rustix::io::{self, FdFlags};
use rustix::net::{self, AddressFamily, SocketType, sockopt};

use crate::error::{Error, Result};

const FIRST: i32 = 3;

/// What an inherited descriptor can be taken as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Listener,
    Stream,
    Datagram,
    Other,
}

struct Passed {
    fd: OwnedFd,
    role: Role,
    /// `None` if `LISTEN_FDNAMES` does not fit `LISTEN_FDS`.
    name: Option<String>,
}

fn number_in(variable: &str) -> Result<Option<u32>> {
    let malformed = Error::invalid("LISTEN_PID and LISTEN_FDS must be numbers");
    let parse = |text: std::ffi::OsString| text.to_str()?.parse().ok();
    std::env::var_os(variable).map(|text| parse(text).ok_or(malformed)).transpose()
}

fn role_of(fd: &OwnedFd) -> Role {
    // macOS has no `SO_ACCEPTCONN`.
    #[cfg(target_vendor = "apple")]
    let is_listening = net::getpeername(fd).is_err();
    #[cfg(not(target_vendor = "apple"))]
    let is_listening = sockopt::socket_acceptconn(fd) == Ok(true);
    let family = net::getsockname(fd).map(|address| address.address_family());
    let has_address =
        matches!(family, Ok(AddressFamily::INET | AddressFamily::INET6 | AddressFamily::UNIX));
    match sockopt::socket_type(fd) {
        Ok(SocketType::STREAM) if is_listening => Role::Listener,
        Ok(SocketType::STREAM) => Role::Stream,
        Ok(SocketType::DGRAM) if has_address => Role::Datagram,
        _ => Role::Other,
    }
}

fn check(number: i32) -> Result<()> {
    // SAFETY: the borrow is only used to ask about the number, which is harmless if it is closed.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    // What came through `exec` is not close-on-exec, and all that std and this crate open is.
    let message = "LISTEN_FDS counts something that was not inherited: its descriptor";
    let is_inherited = io::fcntl_getfd(fd) == Ok(FdFlags::empty());
    is_inherited.then_some(()).ok_or(Error::numbered(message, number as u32))
}

/// Takes over all that `LISTEN_FDS` counts, or on failure none. It must succeed only once.
fn claim() -> Result<Vec<Passed>> {
    if number_in("LISTEN_PID")? != Some(std::process::id()) {
        return Ok(Vec::new());
    }
    let count = number_in("LISTEN_FDS")?.unwrap_or(0) as usize;
    (FIRST..).take(count).try_for_each(check)?;
    let names: Vec<String> = match std::env::var_os("LISTEN_FDNAMES") {
        Some(names) => names.to_string_lossy().split(':').map(String::from).collect(),
        None => std::vec!["unknown".into(); count],
    };
    let take = |index: usize| {
        // SAFETY: the parent has passed this descriptor on to be owned, and it is taken only once.
        let fd = unsafe { OwnedFd::from_raw_fd(FIRST + index as i32) };
        _ = io::fcntl_setfd(&fd, FdFlags::CLOEXEC);
        Passed {
            role: role_of(&fd),
            name: (names.len() == count).then(|| names[index].clone()),
            fd,
        }
    };
    Ok((0..count).map(take).collect())
}

/// Takes those that have this role, and this name if one is given.
pub(crate) fn take_inherited(role: Role, name: Option<&str>) -> Result<Vec<OwnedFd>> {
    static LEFT: Mutex<Option<Vec<Passed>>> = Mutex::new(None);
    let left = &mut *LEFT.lock().unwrap_or_else(PoisonError::into_inner);
    let left = match left {
        Some(left) => left,
        None => left.insert(claim()?),
    };
    if name.is_some() && left.iter().any(|passed| passed.name.is_none()) {
        return Err(Error::invalid("LISTEN_FDNAMES must have one name for each of LISTEN_FDS"));
    }
    let is_wanted =
        |it: &mut Passed| it.role == role && (name.is_none() || it.name.as_deref() == name);
    Ok(left.extract_if(.., is_wanted).map(|passed| passed.fd).collect())
}
