//! Stands in for `this_thread.rs` without std, where threads cannot be told apart.

pub(super) fn yield_now() {}

pub(crate) fn current_thread() -> Option<core::num::NonZeroUsize> {
    None
}
