//! What a thread still owes when it calls `std::process::exit`, which drops nothing.
#![expect(unsafe_code, reason = "a call of libc")]

use core::cell::Cell;
use core::mem::ManuallyDrop;

use crate::memory::{Inline, erasable};

/// Has libc make this call when the process exits.
pub(super) fn register(callback: extern "C" fn()) {
    unsafe extern "C" {
        safe fn atexit(callback: extern "C" fn()) -> core::ffi::c_int;
    }
    atexit(callback);
}

erasable!(Fn());

type Action = Inline<dyn Fn(), 32>;

std::thread_local! {
    /// It has no destructor, since libc may run those before its own callbacks.
    static OWED: Cell<ManuallyDrop<Option<Action>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

fn replace(action: Option<Action>) -> Option<Action> {
    ManuallyDrop::into_inner(OWED.replace(ManuallyDrop::new(action)))
}

pub(super) fn arrange(action: impl Fn() + 'static) {
    extern "C" fn act() {
        replace(None).inspect(|action| action());
    }
    static ARRANGED: std::sync::Once = std::sync::Once::new();
    ARRANGED.call_once(|| register(act));
    replace(Some(Inline::new(action)));
}

pub(super) fn cancel() {
    replace(None);
}
