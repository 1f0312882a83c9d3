//! A channel's socket: its origin, its options and its addresses.

use super::api::Channel;
use super::connection::ConnectionView;
use super::state::Origin;
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::io::Kind;
use crate::net::SocketOptions;
use crate::sys::{AnyFd, Credentials, During};

impl Channel<'_> {
    /// Its descriptor, for a call that only a socket takes.
    pub(super) fn socket(&self) -> Result<AnyFd<'_>> {
        let ConnectionView { fd, status, .. } = self.host.peek(self.index);
        match status.kind {
            Kind::StandIn => Err(Error::new(
                ErrorKind::NotConnected,
                "a channel that connects to a host has no socket until it opens",
            )),
            _ => Ok(fd),
        }
    }

    /// Returns true if a listener accepted this channel, and false if it was connected or adopted.
    pub fn is_accepted(&self) -> bool {
        self.host.peek(self.index).state.origin != Origin::Own
    }

    /// Applies the options that are set in `options`. If the kernel refuses one, this fails with
    /// its error and does not apply the rest.
    pub fn set_options(&mut self, options: SocketOptions) -> Result<()> {
        options.apply(&*self.socket()?)
    }

    /// Returns this end's address. Fails if the channel is not a socket.
    pub fn local_address(&self) -> Result<Address> {
        self.socket()?.local_address().during("get the local address")
    }

    /// Returns the other end's address. Fails once the connection is gone.
    pub fn peer_address(&self) -> Result<Address> {
        self.socket()?.peer_address().during("get the peer's address")
    }

    /// Returns who the other end of a Unix stream is. Fails as
    /// [`Stream::peer_credentials`](crate::Stream::peer_credentials) does.
    pub fn peer_credentials(&self) -> Result<Credentials> {
        self.socket()?.peer_credentials().during("get the peer's credentials")
    }
}
