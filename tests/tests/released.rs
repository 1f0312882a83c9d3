//! A program that fills a closure or a future's slot keeps working: no value grows unnoticed. The
//! figures are for x86-64 Linux.
#![cfg(target_pointer_width = "64")]

use std::marker::PhantomData;

use bareloop::file::{self, File};
use bareloop::port::{self, Accepted, PortListener, PortStream, Ticket};
use bareloop::task::{
    AsyncDatagram, AsyncListener, AsyncStream, Interval, JoinHandle, ReadHalf, Runtime, Sleep,
    Timeout, WriteHalf,
};
use bareloop::{
    Address, ChannelFuture, ChannelHandle, ChannelId, Handle, Pending, SocketOptions, TimerId,
};

/// Each row is a name, today's bytes and the released bytes.
#[track_caller]
fn assert_none_grew(rows: &[(&str, usize, usize)]) {
    let mut grown = String::new();
    for (name, today, released) in rows {
        println!("{name}: {today}");
        if today > released {
            grown += &format!("\n{name} takes {today} bytes, and had {released}");
        }
    }
    assert!(grown.is_empty(), "{grown}");
}

/// Stands for a type, which may be one that has no name.
struct Probe<T>(PhantomData<T>);

impl<T> Probe<T> {
    fn new() -> Self {
        Self(PhantomData)
    }

    /// The type that `call` returns. It is never called.
    fn returned_by<A: 'static>(_call: impl FnOnce(&'static mut A) -> T) -> Self {
        Self::new()
    }

    fn row(self, name: &str, released: usize) -> (&str, usize, usize) {
        (name, size_of::<T>(), released)
    }

    // Each of these compiles only if the type has the trait.

    fn send(self) -> Self
    where
        T: Send,
    {
        self
    }

    fn sync(self) -> Self
    where
        T: Sync,
    {
        self
    }

    fn unpin(self) -> Self
    where
        T: Unpin,
    {
        self
    }
}

#[test]
fn values_are_no_larger_and_keep_their_auto_traits() {
    assert_none_grew(&[
        Probe::<Handle>::new().send().sync().unpin().row("Handle", 8),
        Probe::<ChannelHandle>::new().send().sync().unpin().row("ChannelHandle", 24),
        Probe::<ChannelId>::new().send().sync().unpin().row("ChannelId", 12),
        Probe::<TimerId>::new().send().sync().unpin().row("TimerId", 12),
        Probe::<ChannelFuture>::new().send().sync().unpin().row("ChannelFuture", 24),
        Probe::<Pending<u64>>::new().send().sync().unpin().row("Pending<u64>", 80),
        Probe::<PortStream>::new().send().sync().unpin().row("PortStream", 24),
        Probe::<PortListener>::new().send().sync().unpin().row("PortListener", 24),
        Probe::<Ticket>::new().send().sync().unpin().row("Ticket", 32),
        Probe::<port::Transfer<Vec<u8>>>::new()
            .send()
            .sync()
            .unpin()
            .row("port::Transfer<Vec<u8>>", 80),
        Probe::<Accepted>::new().send().sync().unpin().row("Accepted", 56),
        Probe::<file::Transfer<Vec<u8>>>::new()
            .send()
            .sync()
            .unpin()
            .row("file::Transfer<Vec<u8>>", 56),
        Probe::<File>::new().send().sync().unpin().row("File", 24),
        Probe::<Runtime>::new().unpin().row("Runtime", 8),
        Probe::<AsyncListener>::new().unpin().row("AsyncListener", 16),
        Probe::<AsyncStream>::new().unpin().row("AsyncStream", 16),
        Probe::<AsyncDatagram>::new().unpin().row("AsyncDatagram", 16),
        Probe::<ReadHalf>::new().unpin().row("ReadHalf", 16),
        Probe::<WriteHalf>::new().unpin().row("WriteHalf", 16),
        Probe::<JoinHandle<u64>>::new().unpin().row("JoinHandle<u64>", 16),
        Probe::<Sleep>::new().unpin().row("Sleep", 32),
        Probe::<Interval>::new().unpin().row("Interval", 48),
        Probe::<Timeout<Sleep>>::new().unpin().row("Timeout<Sleep>", 72),
    ]);
}

#[test]
fn futures_are_no_larger_and_keep_their_auto_traits() {
    fn peer() -> Address {
        unreachable!("no future is made")
    }
    assert_none_grew(&[
        Probe::returned_by(|it: &mut AsyncStream| it.read(&mut []))
            .unpin()
            .row("AsyncStream::read", 32),
        Probe::returned_by(|it: &mut AsyncStream| it.read_exact(&mut []))
            .row("AsyncStream::read_exact", 104),
        Probe::returned_by(|it: &mut AsyncStream| it.write(&[]))
            .unpin()
            .row("AsyncStream::write", 32),
        Probe::returned_by(|it: &mut AsyncStream| it.write_all(&[]))
            .unpin()
            .row("AsyncStream::write_all", 32),
        Probe::returned_by(|it: &mut ReadHalf| it.read(&mut [])).unpin().row("ReadHalf::read", 32),
        Probe::returned_by(|it: &mut ReadHalf| it.read_exact(&mut []))
            .row("ReadHalf::read_exact", 104),
        Probe::returned_by(|it: &mut WriteHalf| it.write(&[])).unpin().row("WriteHalf::write", 32),
        Probe::returned_by(|it: &mut WriteHalf| it.write_all(&[]))
            .unpin()
            .row("WriteHalf::write_all", 32),
        Probe::returned_by(|it: &mut AsyncListener| it.accept()).row("AsyncListener::accept", 48),
        Probe::returned_by(|it: &mut Runtime| it.connect(peer())).row("Runtime::connect", 328),
        Probe::returned_by(|it: &mut Runtime| it.connect_with(peer(), SocketOptions::new()))
            .row("Runtime::connect_with", 208),
        Probe::returned_by(|it: &mut AsyncDatagram| it.receive_from(&mut []))
            .row("AsyncDatagram::receive_from", 64),
        Probe::returned_by(|it: &mut AsyncDatagram| it.send(&[])).row("AsyncDatagram::send", 64),
        Probe::returned_by(|it: &mut AsyncDatagram| it.send_to(&[], peer()))
            .row("AsyncDatagram::send_to", 392),
        Probe::returned_by(|it: &mut Interval| it.tick()).row("Interval::tick", 32),
        Probe::returned_by(|it: &mut PortStream| it.read([0; 8]).into_future())
            .send()
            .sync()
            .unpin()
            .row("PortStream::read", 96),
        Probe::returned_by(|it: &mut PortStream| it.write([0; 8]).into_future())
            .send()
            .sync()
            .unpin()
            .row("PortStream::write", 96),
        Probe::returned_by(|it: &mut PortListener| it.accept().into_future())
            .send()
            .sync()
            .unpin()
            .row("PortListener::accept", 96),
    ]);
}
