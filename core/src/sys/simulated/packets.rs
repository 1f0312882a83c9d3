//! The log of what TCP has put on the links. It is kept apart from the trace, which it would swamp.

use core::time::Duration;

use super::ids::Host;

/// One TCP packet between two hosts, from [`Simulation::packets`](crate::sim::Simulation::packets).
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Packet {
    /// When it was sent, in virtual time since the start.
    pub at: Duration,
    /// The host that sent it.
    pub from: Host,
    /// The host that it is for.
    pub to: Host,
    /// How many of the stream's bytes it carries. A handshake or an acknowledgement has none.
    pub bytes: u32,
    /// Whether those bytes have been sent before.
    pub is_repeat: bool,
    /// What the link does with it.
    pub delivery: Delivery,
}

/// What a link does with a [`Packet`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Delivery {
    /// It arrives at this time.
    Arrives(Duration),
    /// It is lost, by chance or in an outage.
    Lost,
    /// It is dropped, because the link's queue is full.
    Overflows,
}
