//! What is different on a datagram channel: each read has a sender, and a write is not queued.

use super::partial_input::Lender;
use super::read::deliver;
use crate::address::{Address, ToAddress};
use crate::channel::api::Channel;
use crate::channel::channels::Channels;
use crate::channel::config::ChannelConfig;
use crate::channel::connection::Connection;
use crate::channel::handler::Handler;
use crate::channel::lifecycle::Adoptable;
use crate::channel::output::write::CLOSED;
use crate::channel::state::Flags;
use crate::error::{Error, Result};
use crate::event_loop::Core;
use crate::io::{Direction, FailureClass, Kind, MAX_BATCH};
use crate::net::Datagram;
use crate::observe::{Activity, Observer};
use crate::sys::{DatagramOption, During, Errno, Outcome, Platform};

const NO_PEER: Error = Error::invalid(
    "outside `read`, a datagram channel has no peer to write to: use `send_to` or `send_message_to`",
);

impl<P: Platform> Adoptable<P> for Datagram<P> {}

impl ChannelConfig {
    /// Sets how many datagrams one system call may receive, up to 16. That takes 64 KiB for each, and
    /// as much again in which replies wait to share a call. With 0 there are no such buffers.
    ///
    /// The default is 16 in memory that the library allocates, where only the pages in use are
    /// resident, and 0 in memory that you give. A server has 0 unless it has a
    /// [datagram service](crate::Services::datagram) or `spare_datagrams`, and then 4 under a budget.
    ///
    /// ```
    /// // A collector in static memory, which has to keep up with bursts.
    /// const CHANNELS: bareloop::ChannelConfig = bareloop::ChannelConfig::new().datagram_batch(4);
    /// ```
    pub const fn datagram_batch(self, datagrams: u32) -> Self {
        let batch = if datagrams < MAX_BATCH { datagrams } else { MAX_BATCH };
        Self { datagram_batch: Some(batch), ..self }
    }

    pub(in crate::channel) const fn batch(&self) -> u32 {
        if let Some(batch) = self.datagram_batch { batch } else { 0 }
    }
}

impl Connection<'_> {
    pub(in crate::channel) fn is_datagram(&self) -> bool {
        self.status.kind == Kind::Datagram
    }

    /// Sets up a new channel, if it is a datagram channel.
    pub(in crate::channel) fn prepare_for_datagrams(&mut self) {
        if self.is_datagram() {
            self.shared.datagrams.budget.admit(self.fd);
            self.state.flags.insert(Flags::LAST_INPUT);
            self.state.flags.set(Flags::HAS_PEER, self.fd.peer_address().is_ok());
        }
    }

    fn receive_datagram(&mut self, buffer: &mut [u8]) -> Outcome<usize> {
        self.shared.datagrams.receive((self.index, self.fd), buffer).map(|it| it.len)
    }

    pub(in crate::channel) fn send_datagram(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_datagram()?;
        let (has_peer, datagrams) =
            (self.state.flags.any(Flags::HAS_PEER), &mut self.shared.datagrams);
        // BSD refuses an address on a connected socket, whose only sender is its peer anyway.
        if !has_peer && datagrams.request(self.index).is_some() {
            return datagrams.reply((self.index, self.fd), bytes).map_err(Errno::unsent);
        }
        match datagrams.redirection(self.index) {
            None if !has_peer => Err(NO_PEER),
            peer => self.send_in(bytes, peer.as_ref()),
        }
    }

    /// Whether it goes on to another datagram of the same call. Its steps then share one ending, since
    /// it queues no output and is never held.
    pub(in crate::channel) fn is_amid_batch(&self) -> bool {
        self.shared.datagrams.has_unread(self.index)
            && self.state.takes_output()
            && !self.has_completions()
    }

    /// Sends its replies that wait. The loop's error hook hears of one that fails.
    pub(in crate::channel) fn flush_datagrams(&mut self) {
        if self.shared.datagrams.waiting_socket() == Some(self.index) {
            _ = self.shared.datagrams.flush(self.fd);
        }
    }

    fn send_in(&mut self, bytes: &[u8], peer: Option<&Address>) -> Result<()> {
        self.shared
            .datagrams
            .send((self.index, self.fd), *self.status, bytes, peer)
            .map_err(Errno::unsent)
    }

    fn check_datagram(&self) -> Result<()> {
        if !self.is_datagram() {
            return Err(Error::invalid("only a datagram channel can send to an address"));
        }
        if self.state.writes.are_closed() { Err(CLOSED) } else { Ok(()) }
    }
}

impl<H: Handler, F, P: Platform> Channels<H, F, P> {
    /// One datagram, which may be empty. An error belongs to one datagram, and ends nothing.
    pub(in crate::channel) fn read_datagram<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
    ) {
        let mut connection = self.table.connection(index);
        let error = match connection.receive_datagram(&mut self.read_buffer) {
            Ok(len) => {
                let channel = (&mut self.table, &mut **self.handlers.get_mut(), index);
                let lender = Lender::new(&mut self.partial_input, H::MAX_KEPT);
                deliver(core, channel, (&mut [], lender), &self.read_buffer[..len]).error
            }
            Err(errno) => (connection.status.note_failure(Direction::Read, errno)
                == FailureClass::Fatal)
                .then(|| errno.during("receive a datagram")),
        };
        self.table.shared.datagrams.end_request();
        if let Some(error) = error {
            self.callback_failed(core, index, Activity::Read, error);
        }
    }
}

impl Channel<'_> {
    #[inline]
    pub(crate) fn carries_datagrams(&self) -> bool {
        // Only a stream has a stage.
        self.stage.is_empty() && self.host.peek(self.index).status.kind == Kind::Datagram
    }

    /// Returns who sent the datagram that [`Handler::read`](crate::Handler::read) is handling.
    /// Returns `None` outside that call, and on a channel that is not a datagram socket.
    ///
    /// To answer later, keep the `Address` and call [`Self::send_to`] or [`Self::send_message_to`]. It is
    /// too large for a closure on the loop to capture, so give that its [`endpoint`](Address::endpoint).
    /// Both carry [where the sender asked](Address::local_ip), which [`Address::ip`] does not.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use bareloop::{Channel, Error, Handler, Result};
    ///
    /// struct Late;
    ///
    /// impl Handler for Late {
    ///     fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
    ///         let peer = channel.sender().and_then(|sender| sender.endpoint());
    ///         let peer = peer.ok_or(Error::other("this service needs UDP"))?;
    ///
    ///         // From a timer.
    ///         let id = channel.id();
    ///         channel.context().schedule(Duration::from_millis(5), move |context| {
    ///             context.channel(id).map_or(Ok(()), |mut channel| channel.send_to(b"wait", peer))
    ///         })?;
    ///
    ///         // From a thread. There is room for 8 bytes beside the peer, so a longer answer needs a box.
    ///         let handle = channel.handle();
    ///         std::thread::spawn(move || -> Result<()> {
    ///             let answer = Box::new(String::from("42"));
    ///             Ok(handle.post(move |channel| channel.send_to(answer.as_bytes(), peer))?)
    ///         });
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let socket = bareloop::Datagram::bind("127.0.0.1:0")?;
    /// let services = bareloop::Services::new(bareloop::pipeline::Pipeline::new).datagram(socket, || Late);
    /// bareloop::Server::bind("127.0.0.1:0")?.serve_all(services)?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sender(&self) -> Option<Address> {
        self.host.peek(self.index).shared.datagrams.request(self.index)?.peer
    }

    /// Sends one datagram to `address`. Fails with `WouldBlock` if the kernel has no room
    /// for it, `InvalidInput` if this is not a datagram channel, and `Closed` after a close.
    ///
    /// Replies to the [sender](Self::sender) may wait until the channel's turn is over or it is
    /// [flushed](Self::flush), to share one system call. An exit of the process sends those that wait.
    /// If such a reply fails, the others are still sent, and the loop's error hook is told.
    pub fn send_to(&mut self, bytes: &[u8], address: impl ToAddress) -> Result<()> {
        self.connection().check_datagram()?;
        self.connection().send_in(bytes, Some(&address.to_address()?))
    }

    /// Works like [`Self::write_message`], and sends what the handler writes to `address`. So a late
    /// reply goes through a pipeline's encoders. Fails as that and [`Self::send_to`] do.
    ///
    /// ```
    /// use bareloop::{ChannelHandle, IpEndpoint, Result};
    ///
    /// fn answer(handle: &ChannelHandle, peer: IpEndpoint) -> Result<()> {
    ///     Ok(handle.post(move |channel| channel.send_message_to(b"42", peer))?)
    /// }
    /// ```
    pub fn send_message_to(&mut self, message: &[u8], address: impl ToAddress) -> Result<()> {
        self.connection().check_datagram()?;
        let suspended = self.host.shared().datagrams.redirect(self.index, address.to_address()?);
        // This catches a handler's panic, so the next line always runs.
        let written = self.write_message(message);
        self.host.shared().datagrams.resume(suspended);
        written
    }

    /// Changes a datagram channel's multicast or broadcast settings. Fails as
    /// [`Datagram::set_option`](crate::Datagram::set_option) does.
    pub fn set_datagram_option(&mut self, option: DatagramOption) -> Result<()> {
        self.socket()?.set_for_datagrams(option).during("set a datagram option")
    }
}
