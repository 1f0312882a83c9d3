//! The ways for a channel to come about, other than being accepted.

use core::time::Duration;

use crate::address::{Address, HostSpec, ToAddress};
use crate::channel::api::Channel;
use crate::channel::connection::watchdog;
use crate::channel::phases::Life;
use crate::channel::state::Origin;
use crate::channel::table::{NO_CHANNELS, Table};
use crate::error::Result;
use crate::event_loop::Context;
use crate::io::{Direction, IntoParts, Socket};
use crate::net::{Listener, SocketOptions, Stream};
use crate::sync::Rejected;
use crate::sys::{Native, OnPlatform, Platform, on_any_platform};
use crate::time::Instant;

/// Something that a loop can make a channel of: a [`Stream`], a [`Datagram`](crate::Datagram) or a
/// [`Pipe`](crate::Pipe). This trait is sealed.
pub trait Adoptable<P: Platform = Native>: IntoParts<P> {}

impl<P: Platform> Adoptable<P> for Stream<P> {}
#[cfg(feature = "process")]
impl<P: Platform> Adoptable<P> for crate::net::Pipe<P> {}

#[derive(Clone, Copy)]
enum Target<'a> {
    One(&'a Address),
    Several(HostSpec<'a>),
}

/// A connect, which gives the index of its channel.
struct Connect<'a, 'c>(&'a mut Context<'c>, Target<'a>, SocketOptions, Duration);

impl OnPlatform for Connect<'_, '_> {
    type Output = Result<u32>;

    fn on<P: Platform>(&mut self) -> Option<Result<u32>> {
        let Self(context, target, options, timeout) = self;
        Some(context.table::<P>().ok()?.connect(*target, *options, *timeout))
    }
}

impl<P: Platform> Table<P> {
    fn connect(
        &mut self,
        target: Target<'_>,
        options: SocketOptions,
        timeout: Duration,
    ) -> Result<u32> {
        self.check_room()?;
        match target {
            Target::One(address) => {
                let stream = Stream::connect_with(&self.platform, address, options)?;
                Ok(self.insert_connecting(Socket::adopt(stream), self.platform.now() + timeout))
            }
            Target::Several(host) => self.dial(host, options, timeout),
        }
    }

    pub(super) fn insert_connecting(&mut self, socket: Socket<P::Fd>, deadline: Instant) -> u32 {
        let index = self.insert(socket, Origin::Own, 0);
        self.shared.wheel.arm(watchdog(index), deadline);
        let connection = self.connection(index);
        connection.state.life = Life::Connecting;
        connection.status.set_ready(Direction::Write, false);
        index
    }
}

impl Context<'_> {
    /// Makes a channel of a stream, a datagram socket or a pipe. The loop's factory gives it a
    /// handler within the turn, unless you [give it one](Channel::set_handler).
    ///
    /// `source` is handed back if the connection table is full, the loop has stopped, or the loop
    /// was built without channels. So is a datagram socket that a server's memory budget has no
    /// `spare_datagrams` for.
    pub fn adopt<P: Platform, T: Adoptable<P>>(
        &mut self,
        source: T,
    ) -> Result<Channel<'_>, Rejected<T>> {
        let table = self.service.value.downcast_mut::<Table<P>>().ok_or(NO_CHANNELS);
        let check = |table: &Table<P>| {
            table.check_room()?;
            if T::IS_DATAGRAM { table.shared.datagrams.budget.check_room() } else { Ok(()) }
        };
        match table.and_then(|table| check(table).map(|()| table)) {
            Err(error) => Err(self.scheduler.refuse(source, error)),
            Ok(table) => {
                let index = table.insert(Socket::adopt(source), Origin::Own, 0);
                let mut connection = table.connection(index);
                connection.prepare_for_datagrams();
                if !connection.is_datagram() {
                    connection.shared.accounts().note_opened(index, self.scheduler.handle.now());
                }
                Ok(Channel {
                    handlers: self.service.handlers,
                    ..Channel::new(table, self.scheduler, index)
                })
            }
        }
    }

    /// Starts an outbound connection, and returns its channel. You can write to that at once.
    ///
    /// The channel's handler comes from the loop's factory, unless you [give it
    /// one](Channel::set_handler). It gets `open` once the connection is made. If connecting fails or
    /// takes longer than `timeout`, it gets only `error` and `closed`.
    ///
    /// If `address` is [a name or a list](ToAddress), its addresses are tried in turn, 250 ms apart
    /// or as soon as one fails. `timeout` covers the look-up and all the attempts. Such a channel
    /// has no socket until it opens, so give its socket options to [`Self::connect_with`].
    ///
    /// # Errors
    /// This call fails at once if the connection table is full, `max_dials` connects are under way,
    /// or the kernel refuses to try, as it does when a Unix listener's backlog is full.
    pub fn connect(&mut self, address: impl ToAddress, timeout: Duration) -> Result<Channel<'_>> {
        self.connect_with(address, SocketOptions::new(), timeout)
    }

    /// Works like [`Self::connect`], with socket options.
    pub fn connect_with(
        &mut self,
        address: impl ToAddress,
        options: SocketOptions,
        timeout: Duration,
    ) -> Result<Channel<'_>> {
        let target = match address.host() {
            Some(host) => Target::Several(host),
            None => Target::One(&{ address.to_address()? }),
        };
        let connect = Connect(self, target, options, timeout);
        let index = on_any_platform(connect)
            .ok_or(NO_CHANNELS)?
            .map_err(|error| self.scheduler.refuse((), error))?;
        self.scheduler.handle.accounts().note_opened(index, self.now());
        Channel::listed(self, index).ok_or(NO_CHANNELS)
    }

    /// Starts to accept connections from `listener` on a loop that is already running. Fails as
    /// [`EventLoop::listen`](crate::EventLoop::listen) does.
    pub fn listen<P: Platform>(&mut self, listener: Listener<P>) -> Result<()> {
        self.table()?.listen(0, listener)
    }
}
