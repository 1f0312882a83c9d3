//! Stands in for `heap.rs` without the feature `alloc`. The memory is the caller's, and keeps its pages.

use super::channels::Channels;
use super::config::ChannelConfig;
use crate::sys::Platform;
use crate::time::Instant;

impl ChannelConfig {
    #[expect(clippy::extra_unused_type_parameters, reason = "the real one needs it")]
    pub(super) fn roomy<H>(self, _: usize) -> Self {
        self
    }
}

impl<H, F, P: Platform> Channels<H, F, P> {
    pub(super) fn plan_release(&mut self, _: impl Fn() -> Instant) {}

    pub(super) fn release_pages(&mut self, _: Instant) {}
}
