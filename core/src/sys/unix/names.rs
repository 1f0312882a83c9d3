//! Looking a name up, through std's `getaddrinfo`.

use core::ffi::CStr;

use crate::address::Addresses;
use crate::error::{Error, Result};
use crate::sys::{Errno, LOOK_UP_FAILURES, NO_SUCH_HOST};

pub(super) fn resolve(name: &str, port: u16) -> Result<Addresses> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(&(name, port));
    let found = found.map_err(look_up_failure)?;
    (found.len() > 0).then(|| Addresses::of(found)).ok_or(NO_SUCH_HOST)
}

/// Of a failure that is `getaddrinfo`'s own, std keeps only the text.
#[expect(unsafe_code, reason = "a call of libc")]
fn look_up_failure(error: std::io::Error) -> Error {
    unsafe extern "C" {
        safe fn gai_strerror(code: core::ffi::c_int) -> *const core::ffi::c_char;
    }
    if let Some(raw) = rustix::io::Errno::from_io_error(&error) {
        return Errno::from(raw).during("look up a name");
    }
    let codes = if cfg!(target_os = "linux") { [-3, -4, -10] } else { [2, 4, 6] };
    let text = std::string::ToString::to_string(&error);
    // SAFETY: for a code that it knows, the call gives a C string that is never freed.
    let is_it =
        |code| text.as_bytes().ends_with(unsafe { CStr::from_ptr(gai_strerror(code)) }.to_bytes());
    LOOK_UP_FAILURES[codes.into_iter().position(is_it).map_or(0, |place| place + 1)]
}
