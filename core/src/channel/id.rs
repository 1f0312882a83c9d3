//! The name that a channel keeps for life.

use crate::queue::Key;

/// Identifies one channel, so that you can reach it later with [`Context::channel`](crate::Context::channel).
///
/// An id is safe to keep: once its channel has closed, or on another loop, it finds nothing.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct ChannelId {
    pub(super) key: Key,
    pub(super) loop_id: u32,
}
