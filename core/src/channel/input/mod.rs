//! The inbound path: from a readable descriptor to the handler's `read`.

#[cfg_attr(not(feature = "datagram"), path = "no_datagram.rs")]
pub(super) mod datagram;
pub(super) mod partial_input;
pub(super) mod read;
