//! Datagram sockets whose calls are futures.

use core::cell::RefMut;
use core::ops::Deref;
use core::task::{Context, Poll};

use super::operation::{READ, SHARED, WRITE};
use super::poll::Gathered;
use super::reactor::Reactor;
use super::runtime::Runtime;
use super::socket::Socket;
use super::users::Origin;
use crate::address::{Address, ToAddress};
use crate::error::{Error, Result};
use crate::io::{self, Datagrams, Direction, Kind};
use crate::net::Datagram;
use crate::observe::Activity;
use crate::opaque::opaque_debug;
use crate::sys::{
    AnyFd, Change, DatagramCalls, DatagramOption, Descriptor, During, Interest, Native, Outcome,
    Platform, Poller, Trigger, Watch,
};

const RECEIVE: &str = "receive a datagram";
const SEND: &str = "send a datagram";

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Takes over a datagram socket. Fails as [`Self::adopt`] does, and with `Full` if a server's memory
    /// budget has no `spare_datagrams` for it.
    pub fn adopt_datagram(&self, socket: Datagram<P>) -> Result<AsyncDatagram<P>> {
        let datagrams = &self.reactor.datagrams;
        datagrams.borrow().budget.check_room()?;
        let socket = Socket::new(&self.reactor, io::Socket::adopt(socket), Origin::Adopted)?;
        socket.with(|it| datagrams.borrow_mut().budget.admit(AnyFd::of::<P>(&it.fd)))?;
        Ok(AsyncDatagram(socket))
    }
}

impl<P: Platform> Reactor<P> {
    /// Sends the replies that wait. What the kernel has no room for, and any error, is left to the next retry.
    pub(super) fn flush_datagrams(&self) {
        let (mut datagrams, sockets) =
            (self.datagrams.borrow_mut(), &mut *self.sockets.borrow_mut());
        // A task that had to yield goes on with its replies.
        if !self.has_yielded.take() {
            datagrams.end_request();
        }
        let flushed = datagrams
            .waiting_socket()
            .map(|index| datagrams.flush(AnyFd::of::<P>(&sockets.table[index].socket.fd)));
        let error = datagrams.take_error().err().map(|error| (Activity::Task, error));
        if error.is_some() || flushed.is_some_and(|it| it.is_err()) {
            sockets.error = sockets.error.or(error);
            sockets.table.backoff.plan(self.platform.now());
        }
    }

    /// Stops or resumes the input of a datagram socket that anybody can send to.
    pub(super) fn heed_datagrams(&self, index: u32, is_heeded: bool) {
        let table = &mut self.sockets.borrow_mut().table;
        let interest = Interest::new(is_heeded, true);
        let watch = Watch { interest, ..table.watch(index, Trigger::Edge) };
        let io::Socket { fd, status } = &mut table[index].socket;
        if status.kind == Kind::Datagram && fd.peer_address().is_err() {
            status.set_ready(Direction::Read, is_heeded && !status.awaits_event(Direction::Read));
            _ = P::Poller::control(&self.poller, P::borrow(fd), Change::Modify(watch));
        }
    }
}

/// A UDP socket on a [`Runtime`]. Clones refer to the same socket, and dropping the last one closes
/// it.
///
/// Any number of tasks can send and receive at once, with futures or with the poll methods.
/// Dropping a future loses nothing, because a datagram moves whole or not at all.
#[derive(Clone)]
pub struct AsyncDatagram<P: Platform = Native>(Socket<P>);

impl<P: Platform> AsyncDatagram<P> {
    /// Waits for one datagram, and returns its length and its sender. The datagram may be empty,
    /// and what does not fit in `buffer` is dropped.
    ///
    /// After an error, such as a refusal by the peer, the socket stays usable.
    pub fn receive_from(
        &self,
        buffer: &mut [u8],
    ) -> impl Future<Output = Result<(usize, Address)>> {
        self.0.perform::<READ, SHARED, _>(|| RECEIVE, move |socket| self.take(socket, buffer))
    }

    /// Replies wait for the end of the poll, so outside one they cannot.
    fn datagrams(&self) -> RefMut<'_, Datagrams> {
        let Reactor { datagrams, executor, budget, has_yielded, .. } = &*self.0.reactor;
        let mut datagrams = datagrams.borrow_mut();
        has_yielded.set(budget.is_spent() && executor.is_polling());
        if executor.is_polling() {
            executor.trail.note_news()
        } else {
            datagrams.end_request()
        }
        datagrams
    }

    /// Returns the datagram's length and its sender.
    #[inline]
    fn take(&self, socket: &io::Socket<P::Fd>, buffer: &mut [u8]) -> Outcome<(usize, Address)> {
        let socket = (self.0.key.index, AnyFd::of::<P>(&socket.fd));
        self.datagrams().receive(socket, buffer).map(|it| (it.len, it.sender()))
    }

    fn give(
        &self,
        socket: &io::Socket<P::Fd>,
        bytes: &[u8],
        peer: Option<&Address>,
    ) -> Outcome<()> {
        let mut datagrams = self.datagrams();
        let before = datagrams.waiting();
        let (index, fd) = (self.0.key.index, AnyFd::of::<P>(&socket.fd));
        datagrams.send((index, fd), socket.status, bytes, peer)?;
        if before > 0 && datagrams.waiting() > before {
            // It has made no system call.
            let reactor = &self.0.reactor;
            reactor.budget.refund();
            reactor.has_yielded.set(false);
        }
        Ok(())
    }

    fn send_in(&self, bytes: &[u8], peer: Option<&Address>) -> impl Future<Output = Result<()>> {
        self.0.perform::<WRITE, SHARED, _>(|| SEND, move |socket| self.give(socket, bytes, peer))
    }

    /// Sends one datagram to the peer that [`Datagram::connect`] set, waiting for room if need be.
    pub fn send(&self, bytes: &[u8]) -> impl Future<Output = Result<()>> {
        self.send_in(bytes, None)
    }

    /// Sends one datagram to `address`.
    ///
    /// Replies to the sender that a task has just heard from may wait until the task next waits, to share one
    /// system call. They are also sent if the task calls `std::process::exit`.
    /// If such a reply fails, the others are still sent, and the loop's error hook is told.
    pub async fn send_to(&self, bytes: &[u8], address: impl ToAddress) -> Result<()> {
        self.send_in(bytes, Some(&address.to_address()?)).await
    }

    /// Works like [`Self::receive_from`], by polling instead of with a future.
    pub fn poll_receive_from(
        &self,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<(usize, Address)>> {
        self.0.poll_call::<READ, SHARED, _>(context, None, RECEIVE, |socket| {
            self.take(socket, buffer)
        })
    }

    /// Works like [`Self::send`], by polling instead of with a future.
    pub fn poll_send(&self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<()>> {
        self.poll_send_vectored(context, &[bytes])
    }

    /// Works like [`Self::poll_send`], for one datagram that is made of several slices. Fails with
    /// `InvalidInput` if more than 16 of them are not empty.
    ///
    /// It saves copying a header and a body into one buffer.
    ///
    /// ```
    /// use std::future::poll_fn;
    ///
    /// async fn send(socket: &bareloop::task::AsyncDatagram, body: &[u8]) -> bareloop::Result<()> {
    ///     poll_fn(|context| socket.poll_send_vectored(context, &[&b"v1 "[..], body])).await
    /// }
    /// ```
    pub fn poll_send_vectored(
        &self,
        context: &mut Context<'_>,
        slices: &[impl Deref<Target = [u8]>],
    ) -> Poll<Result<()>> {
        let gathered = Gathered::new(slices);
        if gathered.slices().iter().map(|slice| slice.len()).sum::<usize>() < gathered.offered {
            return Poll::Ready(Err(Error::invalid("a datagram may be made of 16 slices at most")));
        }
        self.0.poll_call::<WRITE, SHARED, _>(context, None, SEND, |socket| {
            self.datagrams().make_way((self.0.key.index, AnyFd::of::<P>(&socket.fd)))?;
            match gathered.slices() {
                [] => socket.fd.send(&[]).map(drop),
                slices => socket.fd.send_vectored(slices).map(drop),
            }
        })
    }

    /// Works like [`Self::send_to`], by polling instead of with a future.
    ///
    /// Another crate's trait for sockets, such as a QUIC library's, may need this form.
    ///
    /// ```
    /// use std::future::poll_fn;
    ///
    /// async fn greet(socket: &bareloop::task::AsyncDatagram) -> bareloop::Result<()> {
    ///     let (_, sender) = socket.receive_from(&mut [0; 64]).await?;
    ///     poll_fn(|context| socket.poll_send_to(context, b"hello", &sender)).await
    /// }
    /// ```
    pub fn poll_send_to(
        &self,
        context: &mut Context<'_>,
        bytes: &[u8],
        address: &Address,
    ) -> Poll<Result<()>> {
        self.0.poll_call::<WRITE, SHARED, _>(context, None, SEND, |socket| {
            self.give(socket, bytes, Some(address))
        })
    }

    /// Changes the socket's multicast or broadcast settings. Fails as [`Datagram::set_option`]
    /// does.
    pub fn set_option(&self, option: DatagramOption) -> Result<()> {
        self.0.with_fd(|fd| fd.set_for_datagrams(option).during("set a datagram option"))
    }

    /// Returns the address that it is bound to, with the port that the kernel chose.
    pub fn local_address(&self) -> Result<Address> {
        self.0.local_address()
    }
}

opaque_debug!([P: Platform] AsyncDatagram<P>);
