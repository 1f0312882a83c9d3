//! What is different on a datagram channel: each read has a sender, and a write is not queued.

use crate::address::{Address, ToAddress};
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::output::write::CLOSED;
use crate::channel::state::Flags;
use crate::error::{Error, Result};
use crate::io::Kind;
use crate::sys::{During, Outcome};

impl Connection<'_> {
    /// Sets up a new channel, if it is a datagram channel.
    pub(in crate::channel) fn prepare_for_datagrams(&mut self) {
        if self.is_datagram() {
            self.state.flags.insert(Flags::LAST_INPUT);
            self.state.flags.set(Flags::HAS_PEER, self.fd.has_peer().is_ok());
        }
    }

    pub(super) fn receive_datagram(&mut self, buffer: &mut [u8]) -> Outcome<usize> {
        let (len, sender) = self.fd.receive_from(buffer)?;
        self.shared.sender = Some((self.index, sender));
        Ok(len)
    }

    pub(in crate::channel) fn send_datagram(&mut self, bytes: &[u8]) -> Result<()> {
        let sender = self.shared.sender.filter(|sender| sender.0 == self.index);
        // BSD refuses an address on a connected socket, whose only sender is its peer anyway.
        let sent = match sender.filter(|_| !self.state.flags.any(Flags::HAS_PEER)) {
            Some((_, sender)) => self.fd.send_to(bytes, &sender),
            None => self.fd.send(bytes),
        };
        sent.map(drop).during("send a datagram")
    }
}

impl Channel<'_> {
    #[inline(always)]
    pub(crate) fn carries_datagrams(&self) -> bool {
        // Only a stream has a stage.
        self.stage.is_empty() && self.host.peek(self.index).status.kind == Kind::Datagram
    }

    /// Returns who sent the datagram that [`Handler::read`](crate::Handler::read) is handling.
    /// Returns `None` outside that call, and on a channel that is not a datagram socket.
    pub fn sender(&self) -> Option<Address> {
        let (index, sender) = self.host.peek(self.index).shared.sender?;
        (index == self.index).then_some(sender)
    }

    /// Sends one datagram to `address` at once. Fails with `WouldBlock` if the kernel has no room
    /// for it, `InvalidInput` if this is not a datagram channel, and `Closed` after a close.
    pub fn send_to(&mut self, bytes: &[u8], address: impl ToAddress) -> Result<()> {
        let connection = self.connection();
        if !connection.is_datagram() {
            return Err(Error::invalid("only a datagram channel can send to an address"));
        } else if connection.state.writes.are_closed() {
            return Err(CLOSED);
        }
        connection.fd.send_to(bytes, &address.to_address()?).map(drop).during("send a datagram")
    }
}
