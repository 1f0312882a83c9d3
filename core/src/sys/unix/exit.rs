//! Work for the end of the process.
#![expect(unsafe_code, reason = "a call of libc")]

/// Has libc make this call when the process exits.
pub(in crate::sys) fn register(callback: extern "C" fn()) {
    unsafe extern "C" {
        safe fn atexit(callback: extern "C" fn()) -> core::ffi::c_int;
    }
    atexit(callback);
}
