//! What std would otherwise supply: the entry point, a place for the counts, printing, and the end of a panic.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};

use bareloop::{Listener, Result};

use crate::Counts;

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
    fn getenv(name: *const c_char) -> *const c_char;
    fn write(descriptor: i32, bytes: *const u8, len: usize) -> isize;
}

fn print(line: fmt::Arguments<'_>) {
    let mut text = heapless::String::<200>::new();
    _ = writeln!(text, "{line}");
    // SAFETY: the pointer and the length are those of `text`.
    unsafe { write(1, text.as_ptr(), text.len()) };
}

fn listen() -> Result<Listener> {
    // SAFETY: `getenv` gives null or a C string, which lasts since nothing changes the environment.
    let address = unsafe { getenv(c"ADDRESS".as_ptr()).as_ref().map(|text| CStr::from_ptr(text)) };
    let listener = Listener::bind(address.map_or("127.0.0.1:7878", |it| it.to_str().unwrap()))?;
    print(format_args!("listening on {}", listener.local_address()?));
    Ok(listener)
}

pub fn counts() -> &'static Counts {
    static mut COUNTS: Counts = Counts::new(heapless::index_map::FnvIndexMap::new());
    let counts = &raw const COUNTS;
    // SAFETY: this program has one thread, and makes only shared references to the counts.
    unsafe { &*counts }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let outcome = listen().and_then(crate::serve);
    outcome.inspect_err(|error| print(format_args!("{error}"))).is_err().into()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

// Rust's `core` comes compiled for unwinding, so the linker asks for these two. Neither is called.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() -> ! {
    abort()
}
