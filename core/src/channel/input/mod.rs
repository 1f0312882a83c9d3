//! The inbound path: from a readable descriptor to the handler's `read`.

pub(super) mod datagram;
pub(super) mod partial_input;
pub(super) mod read;
