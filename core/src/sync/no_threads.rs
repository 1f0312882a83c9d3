//! Stands in for `threads.rs` without std, where a port or a pool starts no thread of its own.

use super::workers::Parker;

#[derive(Default)]
pub(crate) struct Threads(());

impl Threads {
    pub(crate) fn stop(&self, _: usize, _: &dyn Parker, tell: impl FnOnce()) {
        tell();
    }
}
