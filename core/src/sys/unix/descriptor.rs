//! The calls on a native descriptor.

use core::any::Any;
use core::time::Duration;

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs;
use rustix::io::{self, Errno as Raw, IoSlice, IoSliceMut};
use rustix::net::{self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendFlags, sockopt};

use super::address::{from_raw, to_raw};
use super::creation::{self, SEND_FLAGS};
use super::options::set_option;
use super::os::DIALECT;
use super::socket_file;
use crate::address::{Address, UnixPath};
use crate::error::ErrorKind;
use crate::sys::{Credentials, Descriptor, Errno, MAX_SLICES, Mark, Outcome, Setting, tap};

/// macOS gives EPROTOTYPE for a send that races the connection's end. A retry can spin for ever.
fn send_failure(raw: Raw) -> Errno {
    match raw {
        Raw::PROTOTYPE => Errno { kind: ErrorKind::ConnectionReset, ..raw.into() },
        _ => datagram_failure(raw),
    }
}

pub(super) fn datagram_failure(raw: Raw) -> Errno {
    if raw == Raw::MSGSIZE { Errno::TOO_LARGE } else { raw.into() }
}

/// Whether a call has failed because `fd` is a terminal whose other side has closed. A terminal
/// says that with `EIO`, which from anything else is a real failure.
fn is_hang_up(fd: &OwnedFd, failure: Raw) -> bool {
    failure == Raw::IO && matches!(rustix::termios::tcgetwinsize(fd), Ok(_) | Err(Raw::IO))
}

/// Cuts the slices of one socket call to a total that the kernel accepts. macOS answers more than
/// `INT_MAX` with EINVAL, where other kernels move only a part.
struct Allowance(Option<usize>);

impl Allowance {
    #[inline]
    fn new() -> Self {
        Self(cfg!(target_vendor = "apple").then_some(i32::MAX as usize))
    }

    #[inline]
    fn take(&mut self, len: usize) -> usize {
        let Some(left) = &mut self.0 else { return len };
        let len = len.min(*left);
        *left -= len;
        len
    }

    #[inline]
    fn cut<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[..self.take(bytes.len())]
    }

    #[inline]
    fn cut_mut<'a>(&mut self, buffer: &'a mut [u8]) -> &'a mut [u8] {
        let len = self.take(buffer.len());
        &mut buffer[..len]
    }
}

#[inline]
fn send_slices(socket: &OwnedFd, slices: &[&[u8]], flags: SendFlags) -> Outcome<usize> {
    let (mut vectors, mut allowance) = ([IoSlice::new(&[]); MAX_SLICES], Allowance::new());
    for (vector, slice) in vectors.iter_mut().zip(slices) {
        *vector = IoSlice::new(allowance.cut(slice));
    }
    // `writev` has no flags, and so would raise SIGPIPE.
    let (vectors, control) = (&vectors[..slices.len()], &mut SendAncillaryBuffer::default());
    noted(
        socket,
        Mark::Wrote,
        DIALECT.sent(net::sendmsg(socket, vectors, control, flags).map_err(send_failure)),
    )
}

/// Tells the thread's recorder of a read or a write. Each arm asks for itself, since a mark that is
/// made of the whole outcome costs every call about 20 instructions, with a recorder or without.
#[inline]
pub(super) fn noted(
    socket: &OwnedFd,
    mark: fn(Outcome<usize>) -> Mark,
    outcome: Outcome<usize>,
) -> Outcome<usize> {
    let descriptor = || Some(socket.as_raw_fd());
    outcome
        .inspect(|len| tap::note_with(|| (mark(Ok(*len)), descriptor())))
        .inspect_err(|errno| tap::note_with(|| (mark(Err(*errno)), descriptor())))
}

impl Descriptor for OwnedFd {
    #[inline]
    fn mark(&self, mark: Mark) {
        tap::note_with(|| (mark, Some(self.as_raw_fd())));
    }

    fn duplicate(&self) -> Outcome<Self> {
        Ok(io::fcntl_dupfd_cloexec(self, 0)?)
    }

    #[inline]
    fn read(&self, buffer: &mut [u8]) -> Outcome<usize> {
        match io::read(self, buffer) {
            Err(raw) if is_hang_up(self, raw) => Ok(0),
            outcome => Ok(outcome?),
        }
    }

    #[inline]
    fn write(&self, bytes: &[u8]) -> Outcome<usize> {
        match io::write(self, bytes) {
            Err(raw) if is_hang_up(self, raw) => Err(Raw::PIPE.into()),
            outcome => Ok(outcome?),
        }
    }

    #[cfg(feature = "process")]
    fn restore_mode(&self) {
        super::blocking::release(self);
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Outcome<usize> {
        Ok(io::pread(self, buffer, offset)?)
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> Outcome<usize> {
        Ok(super::os::read_cached_at(self, buffer, offset)?)
    }

    fn load(&self, offset: u64, len: usize) -> Outcome<usize> {
        // The kernel's calls for reading ahead do not wait, and may stop short.
        let (mut scratch, mut loaded) = ([0; 16 * 1024], 0);
        while loaded < len {
            let wanted = scratch.len().min(len - loaded);
            match io::retry_on_intr(|| {
                io::pread(self, &mut scratch[..wanted], offset + loaded as u64)
            })? {
                0 => break,
                count => loaded += count,
            }
        }
        Ok(loaded)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Outcome<usize> {
        Ok(io::pwrite(self, bytes, offset)?)
    }

    fn size(&self) -> Outcome<u64> {
        Ok(fs::fstat(self)?.st_size as u64)
    }

    fn truncate(&self, len: u64) -> Outcome<()> {
        Ok(fs::ftruncate(self, len)?)
    }

    fn sync(&self) -> Outcome<()> {
        // macOS's `fsync` leaves the data in the drive's own cache. It is the most that some file
        // systems can do, but must not hide a flush that has failed.
        #[cfg(target_vendor = "apple")]
        match fs::fcntl_fullfsync(self) {
            Err(Raw::NOTSUP | Raw::OPNOTSUPP | Raw::NOTTY | Raw::INVAL) => {}
            flushed => return Ok(flushed?),
        }
        Ok(fs::fsync(self)?)
    }

    fn receive_vectored(&self, slices: &mut [&mut [u8]]) -> Outcome<usize> {
        let (count, mut allowance) = (slices.len(), Allowance::new());
        let mut slices = slices.iter_mut().map(|slice| allowance.cut_mut(slice));
        let mut vectors: [_; MAX_SLICES] =
            core::array::from_fn(|_| IoSliceMut::new(slices.next().unwrap_or_default()));
        noted(self, Mark::Read, io::readv(self, &mut vectors[..count]).map_err(Errno::from))
    }

    fn set(&self, setting: Setting) -> Outcome<()> {
        DIALECT.set(self, setting, |setting| set_option(self, setting))
    }

    fn keep_alive(&self) -> Outcome<u16> {
        let idle = sockopt::socket_keepalive(self)?.then(|| sockopt::tcp_keepidle(self));
        Ok(idle.transpose()?.map_or(0, |idle| idle.as_secs().try_into().unwrap_or(u16::MAX)))
    }

    fn resets_on_close(&self) -> Outcome<bool> {
        Ok(sockopt::socket_linger(self)? == Some(Duration::ZERO))
    }

    fn allow_ipv4(&self) -> Outcome<()> {
        Ok(sockopt::set_ipv6_v6only(self, false)?)
    }

    fn interface_index(&self, name: &str) -> Outcome<u32> {
        Ok(super::os::interface_index(self, name)?)
    }

    #[inline]
    fn bind(&self, address: &Address) -> Outcome<()> {
        Ok(net::bind(self, &to_raw(address)?)?)
    }

    fn bind_over_stale(&self, path: &UnixPath, in_use: Errno) -> Outcome<()> {
        socket_file::replace(path.as_bytes(), in_use, || self.bind(&Address::Unix(*path)))
    }

    fn listen(&self, backlog: u32) -> Outcome<()> {
        Ok(net::listen(self, DIALECT.backlog(backlog).try_into().unwrap_or(i32::MAX))?)
    }

    fn accept(&self) -> Outcome<Self> {
        DIALECT
            .accept(self, || Ok(creation::accept(self)?))
            .inspect(|fd: &Self| fd.mark(Mark::Accepted))
    }

    fn connect(&self, address: &Address) -> Outcome<()> {
        let outcome = match net::connect(self, &to_raw(address)?) {
            // An interrupted attempt goes on in the background.
            Ok(()) | Err(Raw::INPROGRESS | Raw::INTR) => Ok(()),
            Err(raw) => Err(raw.into()),
        };
        self.mark(Mark::Connected);
        DIALECT.connected(outcome, address, |path| socket_file::is_stale(path.as_bytes()))
    }

    #[inline]
    fn receive(&self, buffer: &mut [u8]) -> Outcome<usize> {
        let outcome = net::recv(self, Allowance::new().cut_mut(buffer), RecvFlags::empty());
        noted(self, Mark::Read, outcome.map(|(len, _)| len).map_err(Errno::from))
    }

    #[inline]
    fn send(&self, bytes: &[u8]) -> Outcome<usize> {
        noted(
            self,
            Mark::Wrote,
            DIALECT.sent(
                net::send(self, Allowance::new().cut(bytes), SEND_FLAGS).map_err(send_failure),
            ),
        )
    }

    fn send_vectored(&self, slices: &[&[u8]]) -> Outcome<usize> {
        send_slices(self, slices, SEND_FLAGS)
    }

    fn send_before_more(&self, slices: &[&[u8]]) -> Outcome<usize> {
        send_slices(self, slices, SEND_FLAGS | super::os::MORE)
    }

    fn send_file(&self, file: &dyn Any, offset: u64, len: usize) -> Outcome<usize> {
        let file = file.downcast_ref().ok_or(Raw::OPNOTSUPP)?;
        noted(
            self,
            Mark::Wrote,
            DIALECT.sent_file(
                super::zero_copy::send_file(self, file, offset, len).map_err(send_failure),
            ),
        )
    }

    fn splice_into(&self, pipe: &dyn Any, len: usize) -> Outcome<usize> {
        let pipe = pipe.downcast_ref().ok_or(Raw::OPNOTSUPP)?;
        noted(self, Mark::Read, super::zero_copy::splice(self, pipe, len).map_err(Errno::from))
    }

    fn splice_from(&self, pipe: &dyn Any, len: usize) -> Outcome<usize> {
        let pipe = pipe.downcast_ref().ok_or(Raw::OPNOTSUPP)?;
        noted(self, Mark::Wrote, super::zero_copy::splice(pipe, self, len).map_err(Errno::from))
    }

    fn shutdown_output(&self) -> Outcome<()> {
        DIALECT.shut_down(net::shutdown(self, net::Shutdown::Write).map_err(Errno::from), self)
    }

    fn local_address(&self) -> Outcome<Address> {
        Ok(from_raw(Some(net::getsockname(self)?)))
    }

    fn peer_address(&self) -> Outcome<Address> {
        DIALECT.found_peer(net::getpeername(self).map_err(Errno::from)).map(from_raw)
    }

    fn peer_credentials(&self) -> Outcome<Credentials> {
        // Linux answers for any socket, with ids that belong to nobody.
        if net::getsockname(self)?.address_family() != AddressFamily::UNIX
            || sockopt::socket_type(self)? != net::SocketType::STREAM
        {
            return Err(Raw::INVAL.into());
        }
        Ok(super::os::peer_credentials(self)?)
    }

    fn unsent(&self) -> Outcome<usize> {
        Ok(super::os::unsent(self)?)
    }

    fn take_error(&self) -> Outcome<()> {
        Ok(sockopt::socket_error(self)??)
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
