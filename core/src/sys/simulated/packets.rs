//! The log of what TCP has put on the links. It is kept apart from the trace, which it would swamp.

use core::time::Duration;

use super::ids::Host;
use super::kernel::Kernel;
use super::link::Mishap;
use super::tcp_state::{Content, Frame};
use crate::time::Instant;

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
    pub fate: Fate,
}

/// What a link does with a [`Packet`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Fate {
    /// It arrives at this time.
    Arrives(Duration),
    /// It is lost, by chance or in an outage.
    Lost,
    /// It is dropped, because the link's queue is full.
    Overflows,
}

impl Kernel {
    pub(super) fn log_packet(&mut self, frame: &Frame, carried: Result<Instant, Mishap>) {
        if self.is_untraced {
            return;
        }
        let (mut len, mut is_repeat) = (0, false);
        if let Content::Data { start, bytes, .. } = &frame.content
            && let Some(tcp) = self.stream(frame.from).ok().and_then(|it| it.tcp.as_mut())
        {
            (len, is_repeat) = (bytes.len() as u32, !bytes.is_empty() && *start < tcp.logged);
            tcp.logged = tcp.logged.max(start + u64::from(len));
        }
        let fate = match carried {
            Ok(arrival) => Fate::Arrives(arrival - Instant::ZERO),
            Err(Mishap::Loss) => Fate::Lost,
            Err(Mishap::Overflow) => Fate::Overflows,
        };
        let (at, (from, to)) = (self.now() - Instant::ZERO, self.wires[frame.wire].ends);
        self.packets.push(Packet { at, from, to, bytes: len, is_repeat, fate });
    }
}
