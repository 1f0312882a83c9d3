//! The native platform on a target with no kernel, such as wasm32: nothing can be opened.

use super::{
    Batch, Change, Credentials, Descriptor, Errno, Event, Interest, Native, Outcome, Poller,
    Setting, SocketKind, System, Timeout, Watch,
};
use crate::address::{Address, Addresses, UnixPath};
use crate::error::{ErrorKind, Result};
use crate::time::Instant;

const UNSUPPORTED: Errno = Errno::new(ErrorKind::Unsupported);

/// A descriptor or a poller, neither of which can exist here.
#[derive(Clone, Copy, Debug)]
pub enum Never {}

#[rustfmt::skip]
impl System for Native {
    type Fd = Never;
    type Borrowed<'a> = Never;
    type Poller = Never;

    fn borrow(fd: &Never) -> Never { *fd }
    fn number(fd: Never) -> i32 { match fd {} }
    fn duplicate(fd: Never) -> Outcome<Never> { match fd {} }
    fn lets_binds_overlap(&self) -> bool { false }
    fn now(&self) -> Instant { Instant::ZERO }
    fn socket(&self, _: &Address, _: SocketKind) -> Outcome<Never> { Err(UNSUPPORTED) }
    fn open_path(&self, _: &core::ffi::CStr, _: super::Access) -> Outcome<Option<Never>> { Err(UNSUPPORTED) }
    fn pipe(&self) -> Outcome<(Never, Never)> { Err(UNSUPPORTED) }
    fn resolve(&self, _: &str, _: u16) -> Result<Addresses> { Err(UNSUPPORTED.during("look up a name")) }
}

#[rustfmt::skip]
impl Descriptor for Never {
    fn duplicate(&self) -> Outcome<Self> { match *self {} }
    fn read(&self, _: &mut [u8]) -> Outcome<usize> { match *self {} }
    fn write(&self, _: &[u8]) -> Outcome<usize> { match *self {} }
    fn read_at(&self, _: &mut [u8], _: u64) -> Outcome<usize> { match *self {} }
    fn read_cached_at(&self, _: &mut [u8], _: u64) -> Outcome<usize> { match *self {} }
    fn load(&self, _: u64, _: usize) -> Outcome<usize> { match *self {} }
    fn write_at(&self, _: &[u8], _: u64) -> Outcome<usize> { match *self {} }
    fn size(&self) -> Outcome<u64> { match *self {} }
    fn truncate(&self, _: u64) -> Outcome<()> { match *self {} }
    fn sync(&self) -> Outcome<()> { match *self {} }
    fn receive_vectored(&self, _: &mut [&mut [u8]]) -> Outcome<usize> { match *self {} }
    fn set(&self, _: Setting) -> Outcome<()> { match *self {} }
    fn keep_alive(&self) -> Outcome<u16> { match *self {} }
    fn resets_on_close(&self) -> Outcome<bool> { match *self {} }
    fn bind(&self, _: &Address) -> Outcome<()> { match *self {} }
    fn bind_over_stale(&self, _: &UnixPath, _: Errno) -> Outcome<()> { match *self {} }
    fn allow_ipv4(&self) -> Outcome<()> { match *self {} }
    fn interface_index(&self, _: &str) -> Outcome<u32> { match *self {} }
    fn peer_credentials(&self) -> Outcome<Credentials> { match *self {} }
    fn listen(&self, _: u32) -> Outcome<()> { match *self {} }
    fn accept(&self) -> Outcome<Self> { match *self {} }
    fn connect(&self, _: &Address) -> Outcome<()> { match *self {} }
    fn receive(&self, _: &mut [u8]) -> Outcome<usize> { match *self {} }
    fn send(&self, _: &[u8]) -> Outcome<usize> { match *self {} }
    fn send_vectored(&self, _: &[&[u8]]) -> Outcome<usize> { match *self {} }
    fn send_before_more(&self, _: &[&[u8]]) -> Outcome<usize> { match *self {} }
    fn send_file(&self, _: &dyn core::any::Any, _: u64, _: usize) -> Outcome<usize> { match *self {} }
    fn splice_into(&self, _: &dyn core::any::Any, _: usize) -> Outcome<usize> { match *self {} }
    fn splice_from(&self, _: &dyn core::any::Any, _: usize) -> Outcome<usize> { match *self {} }
    fn shutdown_output(&self) -> Outcome<()> { match *self {} }
    fn local_address(&self) -> Outcome<Address> { match *self {} }
    fn peer_address(&self) -> Outcome<Address> { match *self {} }
    fn unsent(&self) -> Outcome<usize> { match *self {} }
    fn take_error(&self) -> Outcome<()> { match *self {} }
}

#[rustfmt::skip]
impl Poller<Native> for Never {
    fn open(_: &Native) -> Outcome<Self> { Err(UNSUPPORTED) }
    fn fd(&self) -> &Never { self }
    fn short_read_drains(&self) -> bool { match *self {} }
    fn balances_listeners(_: &Native) -> bool { false }
    fn control(poller: &Never, _: Never, _: Change) -> Outcome<()> { match *poller {} }
    fn enqueue(&mut self, _: Never, _: Option<Interest>, _: Watch) -> Outcome<()> { match *self {} }
    fn has_changes(&self) -> bool { match *self {} }
    fn forget(&mut self, _: Never) { match *self {} }
    fn open_waker(&self, _: &Native) -> Outcome<Never> { match *self {} }
    fn wake(waker: &Never) -> Outcome<()> { match *waker {} }
    fn wait(&mut self, _: &Native, _: &mut [Event], _: Timeout) -> Outcome<Batch> { match *self {} }
}

#[cfg(feature = "process")]
#[rustfmt::skip]
impl super::ProcessCalls<Never> for Native {
    fn open_child(&self, _: u32) -> Outcome<Never> { Err(UNSUPPORTED) }
    fn reap(&self, _: u32, _: bool) -> Outcome<Option<super::Exit>> { Err(UNSUPPORTED) }
    fn signal_child(&self, _: u32, _: super::Signal, _: bool) -> Outcome<()> { Err(UNSUPPORTED) }
    fn fd_type(fd: &Never) -> super::FdType { match *fd {} }
}

#[cfg(feature = "datagram")]
#[rustfmt::skip]
impl super::DatagramCalls for Never {
    fn set_for_datagrams(&self, _: super::DatagramOption) -> Outcome<()> { match *self {} }
    fn report_targets(&self) -> bool { match *self {} }
    fn receive_datagrams(&self, _: &mut [u8], _: &mut [super::Envelope]) -> Outcome<usize> { match *self {} }
    fn send_datagrams(&self, _: &[u8], _: &[super::Envelope]) -> Outcome<usize> { match *self {} }
}
