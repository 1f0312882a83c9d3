//! The syscall boundary: each call costs time, may meet a fault, and leaves a record.

use core::any::Any;
use core::ffi::CStr;
use core::panic::Location;

use super::faults::FaultKind;
use super::ids::{Id, Process};
use super::kernel::Kernel;
use super::objects::{Datagram, Object};
use super::poll::Cause;
use super::poller_calls::AnyPoller;
use super::{Backend, Fd, Simulated};
use crate::address::{Address, Addresses, UnixPath};
use crate::error::{ErrorKind, Result};
use crate::sys::dialect::Dialect;
use crate::sys::{
    Access, Credentials, DatagramCalls, DatagramOption, Descriptor, Envelope, Errno, Exit, FdType,
    Interest, NO_SUCH_HOST, Outcome, ProcessCalls, Setting, Signal, SocketKind, System,
};
use crate::time::Instant;

impl Kernel {
    pub(super) fn close(&mut self, process: Process, number: i32, id: Id) {
        let is_last = self.uninstall(process, number, id);
        self.drop_watches(id, number, is_last);
        // A file and a process outlive their descriptors.
        if !is_last || matches!(self.peek(id), Object::File(_) | Object::Process(_)) {
            return;
        }
        self.unbind(id);
        if let Object::Stream(_) = self.peek(id) {
            return self.close_stream(id);
        }
        match core::mem::replace(self.object(id), Object::Gone) {
            Object::Listening(listening) => {
                listening.queue.into_iter().for_each(|stream| self.reset(stream))
            }
            Object::PipeReader(pipe) => self.notify(pipe.writer, Cause::Change),
            Object::PipeWriter { reader } => self.notify(reader, Cause::Change),
            Object::TimerFd { pending: Some(due), .. } => _ = self.agenda.remove(due),
            Object::Poller(poller) => {
                poller.keys.into_iter().for_each(|key| _ = self.remove_watch(id, key))
            }
            _ => {}
        }
    }

    /// Takes one chance of a fault that makes a call fail with `kind`.
    pub(super) fn fail_if(&mut self, fault: FaultKind, kind: ErrorKind) -> Outcome<()> {
        self.fault(fault, 1).map_or(Ok(()), |_| Err(Errno::new(kind)))
    }

    /// The faults that a read and a write share.
    fn disturb(&mut self, id: Id) -> Outcome<()> {
        if !self.stream(id)?.is_unix() && self.fault(FaultKind::Reset, 1).is_some() {
            self.sever(id);
        }
        self.fail_if(FaultKind::Interrupt, ErrorKind::Interrupted)
    }
}

impl Simulated {
    fn dialect(&self) -> Dialect {
        self.backend.quirks().dialect
    }

    /// Makes a call. `value` is what the trace shows of a success.
    #[track_caller]
    fn call<T>(
        &self,
        name: (&'static str, Option<i32>),
        body: impl FnOnce(&mut Kernel) -> Outcome<T>,
        value: impl FnOnce(&T) -> usize,
    ) -> Outcome<T> {
        self.with(|kernel| {
            let began = kernel.enter_call(self.process);
            let outcome = body(kernel);
            kernel.leave_call(
                self.process,
                name,
                began,
                outcome.as_ref().map(value).map_err(|errno| *errno),
            );
            outcome
        })
    }

    /// A call that makes a descriptor. As on Linux, the limit is met before anything else.
    #[track_caller]
    fn call_for_fd(
        &self,
        name: (&'static str, Option<i32>),
        body: impl FnOnce(&mut Kernel) -> Outcome<Id>,
    ) -> Outcome<Fd> {
        let open = |kernel: &mut Kernel| {
            kernel.vacancy(self.process)?;
            let id = body(kernel)?;
            kernel.install(self.process, id)
        };
        let number = self.call(name, open, |number| *number as usize)?;
        Ok(self.fd(number))
    }

    pub(super) fn open(&self, name: &'static str, object: Object) -> Outcome<Fd> {
        self.call_for_fd((name, None), |kernel| Ok(kernel.create(object)))
    }
}

impl Fd {
    pub(super) fn id(&self, kernel: &Kernel) -> Outcome<Id> {
        kernel.resolve(self.platform.process, self.number)
    }

    #[track_caller]
    fn call<T>(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut Kernel, Id) -> Outcome<T>,
        value: impl FnOnce(&T) -> usize,
    ) -> Outcome<T> {
        self.platform.call(
            (name, Some(self.number)),
            |kernel| body(kernel, self.id(kernel)?),
            value,
        )
    }

    /// A call that returns zero.
    #[track_caller]
    pub(super) fn command<T>(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut Kernel, Id) -> Outcome<T>,
    ) -> Outcome<T> {
        self.call(name, body, |_| 0)
    }

    /// A call that returns a count.
    #[track_caller]
    pub(super) fn transfer(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut Kernel, Id) -> Outcome<usize>,
    ) -> Outcome<usize> {
        self.call(name, body, |count| *count)
    }

    pub(super) fn meets_faults(&self) -> bool {
        self.platform.process != Process::PEERS
    }

    #[track_caller]
    fn send_slices(&self, name: &'static str, slices: &[&[u8]]) -> Outcome<usize> {
        let mut is_stream = true;
        let outcome = self.transfer(name, |kernel, id| {
            is_stream = !matches!(kernel.peek(id), Object::Datagram(_));
            self.send_on(kernel, id, slices)
        });
        // A real kernel has an error of its own for a datagram with nowhere to go.
        if is_stream { self.platform.dialect().sent(outcome) } else { outcome }
    }

    /// `other`, if it is a descriptor of the same process.
    fn sibling<'a>(&self, other: &'a dyn Any) -> Outcome<&'a Self> {
        let other = other.downcast_ref::<Self>().filter(|other| other.platform.is(&self.platform));
        other.ok_or(Errno::new(ErrorKind::Unsupported))
    }

    /// Only Linux has `splice`.
    fn splice(
        &self,
        pipe: &dyn Any,
        body: impl FnOnce(&mut Kernel, Id, Id) -> Outcome<usize>,
    ) -> Outcome<usize> {
        let pipe = self.sibling(pipe)?;
        if self.platform.backend != Backend::Epoll {
            return Err(Errno::new(ErrorKind::Unsupported));
        }
        self.transfer("splice", |kernel, id| body(kernel, id, pipe.id(kernel)?))
    }

    fn receive_on(&self, kernel: &mut Kernel, id: Id, buffer: &mut [u8]) -> Outcome<usize> {
        let mut most = buffer.len();
        if self.meets_faults() {
            kernel.disturb(id)?;
            let possible = most.min(kernel.stream(id)?.inbox.len());
            if let Some(fewer) = kernel.fault(FaultKind::ShortRead, possible.saturating_sub(1)) {
                kernel.notify(id, Cause::Input);
                most = fewer;
            }
        }
        kernel.receive(id, &mut buffer[..most])
    }

    fn send_on(&self, kernel: &mut Kernel, id: Id, slices: &[&[u8]]) -> Outcome<usize> {
        if let Object::Datagram(_) = kernel.peek(id) {
            return kernel.send_packet(id, &slices.concat(), None);
        }
        let mut most = slices.iter().map(|slice| slice.len()).sum::<usize>();
        if self.meets_faults() {
            kernel.disturb(id)?;
            kernel.fail_if(FaultKind::NoBuffers, ErrorKind::OutOfMemory)?;
            let possible = most.min(kernel.stream(id)?.room());
            if let Some(fewer) = kernel.fault(FaultKind::ShortWrite, possible.saturating_sub(1)) {
                // A real send is cut short only by a full buffer, whose draining is an edge.
                kernel.notify(id, Cause::Room { awaited: true });
                most = fewer;
            }
        }
        kernel.send(id, slices, most)
    }
}

impl System for Simulated {
    type Fd = Fd;
    type Borrowed<'a> = &'a Fd;
    type Poller = AnyPoller;

    fn borrow(fd: &Fd) -> &Fd {
        fd
    }

    fn number(fd: &Fd) -> i32 {
        fd.number
    }

    fn duplicate(fd: &Fd) -> Outcome<Fd> {
        fd.duplicate()
    }

    fn memory_allowance(&self) -> usize {
        self.with(|kernel| kernel.config.memory)
    }

    fn lets_binds_overlap(&self) -> bool {
        self.dialect().is_bsd()
    }

    fn now(&self) -> Instant {
        Self::now(self)
    }

    fn socket(&self, address: &Address, kind: SocketKind) -> Outcome<Fd> {
        let socket = self.call_for_fd(("socket", None), |kernel| {
            let socket = kernel.new_socket(address, self.process, self.host);
            Ok(kernel.create(match kind {
                SocketKind::Stream => Object::Unconnected(socket),
                SocketKind::Datagram => kernel.new_datagram(socket),
            }))
        })?;
        self.dialect().prepare(&socket, address, kind).map(|()| socket)
    }

    fn open_path(&self, path: &CStr, access: Access) -> Outcome<Option<Fd>> {
        self.call_for_fd(("open", None), |kernel| {
            kernel.open_path(self.host, path.to_bytes(), access)
        })
        .map(Some)
    }

    fn pipe(&self) -> Outcome<(Fd, Fd)> {
        let (reader, writer) = self.with(Kernel::create_pipe);
        let reader = self.call_for_fd(("pipe", None), |_| Ok(reader))?;
        let number = self.with(|kernel| kernel.install(self.process, writer))?;
        Ok((reader, self.fd(number)))
    }

    fn resolve(&self, name: &str, port: u16) -> Result<Addresses> {
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        let found = self.with(|kernel| kernel.names.get(&name).cloned());
        let found = found.filter(|found| !found.is_empty()).ok_or(NO_SUCH_HOST)?;
        Ok(Addresses::of(found.iter().map(|ip| (*ip, port).into())))
    }
}

impl ProcessCalls<Fd> for Simulated {
    fn route_signals(&self, signals: u8, writer: Fd) -> Result<u32> {
        // The kernel keeps the descriptor open by its number, since an `Fd` would own the kernel.
        let kept = self.with(|kernel| {
            let id = writer.id(kernel)?;
            let number = kernel.install(self.process, id)?;
            kernel.process(self.process).signal_routes.insert(number, (signals, id));
            Ok(number as u32)
        });
        kept.map_err(|errno: Errno| errno.during("listen for signals"))
    }

    fn unroute_signals(&self, route: u32) {
        self.with(|kernel| kernel.process(self.process).signal_routes.remove(&(route as i32)));
        drop(self.fd(route as i32));
    }

    fn open_child(&self, id: u32) -> Outcome<Fd> {
        self.call_for_fd(("pidfd_open", None), |kernel| kernel.child(id))
    }

    /// Only a child that has been killed is waited for, and that ends it at once.
    fn reap(&self, id: u32, _: bool) -> Outcome<Option<Exit>> {
        self.call(("waitpid", None), |kernel| kernel.reap(id), |_| 0)
    }

    /// A simulated child is alone in its group.
    fn signal_child(&self, id: u32, signal: Signal, _: bool) -> Outcome<()> {
        self.call(("kill", None), |kernel| kernel.signal_child(id, signal), |_| 0)
    }

    fn fd_type(fd: &Fd) -> FdType {
        let fd_type = fd.command("fstat", |kernel, id| {
            Ok(match kernel.peek(id) {
                Object::PipeReader(_) => FdType::Polled(Interest::READ),
                Object::PipeWriter { .. } => FdType::Polled(Interest::WRITE),
                Object::File(_) => FdType::Unpolled(Interest::READ),
                _ => FdType::Polled(Interest::BOTH),
            })
        });
        fd_type.unwrap_or(FdType::Polled(Interest::BOTH))
    }
}

impl Descriptor for Fd {
    fn duplicate(&self) -> Outcome<Self> {
        self.platform.call_for_fd(("dup", Some(self.number)), |kernel| self.id(kernel))
    }

    fn read(&self, buffer: &mut [u8]) -> Outcome<usize> {
        self.transfer("read", |kernel, id| match kernel.peek(id) {
            Object::File(_) => Ok(kernel.disk(id)?.read_on(buffer)),
            _ => kernel.read_pipe(id, buffer),
        })
    }

    fn write(&self, bytes: &[u8]) -> Outcome<usize> {
        self.transfer("write", |kernel, id| kernel.write_pipe(id, bytes))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Outcome<usize> {
        self.transfer("pread", |kernel, id| {
            let is_loaded = kernel.file(id)?.is_loaded(offset, buffer.len());
            let file = if is_loaded { kernel.file(id) } else { kernel.disk(id) }?;
            Ok(file.read(buffer, offset, usize::MAX))
        })
    }

    fn load(&self, offset: u64, len: usize) -> Outcome<usize> {
        self.transfer("pread", |kernel, id| {
            Ok(kernel.disk_unless_cached(id, offset, len)?.load(offset, len))
        })
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> Outcome<usize> {
        if self.platform.backend != Backend::Epoll {
            return Err(Errno::new(ErrorKind::Unsupported));
        }
        self.transfer("preadv2", |kernel, id| kernel.file(id)?.read_cached(buffer, offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Outcome<usize> {
        self.transfer("pwrite", |kernel, id| kernel.disk(id)?.write(bytes, offset))
    }

    fn size(&self) -> Outcome<u64> {
        self.command("fstat", |kernel, id| Ok(kernel.file(id)?.contents.len() as u64))
    }

    fn truncate(&self, len: u64) -> Outcome<()> {
        self.command("ftruncate", |kernel, id| kernel.disk(id)?.resize(len))
    }

    fn sync(&self) -> Outcome<()> {
        self.command("fsync", |kernel, id| kernel.disk(id).map(|file| file.sync()))
    }

    fn receive_vectored(&self, slices: &mut [&mut [u8]]) -> Outcome<usize> {
        let mut joined = alloc::vec![0; slices.iter().map(|slice| slice.len()).sum()];
        let len = self.receive(&mut joined)?;
        slices
            .iter_mut()
            .flat_map(|slice| slice.iter_mut())
            .zip(&joined[..len])
            .for_each(|(place, byte)| *place = *byte);
        Ok(len)
    }

    fn set(&self, setting: Setting) -> Outcome<()> {
        let caller = Location::caller();
        let call = |setting| {
            self.command("setsockopt", |kernel, id| {
                kernel.caller = Some(caller);
                kernel.set_option(id, setting)
            })
        };
        self.platform.dialect().set(self, setting, call)
    }

    fn keep_alive(&self) -> Outcome<u16> {
        self.command("getsockopt", |kernel, id| Ok(kernel.socket(id)?.keep_alive))
    }

    fn resets_on_close(&self) -> Outcome<bool> {
        self.command("getsockopt", |kernel, id| Ok(kernel.socket(id)?.reset_on_close))
    }

    fn allow_ipv4(&self) -> Outcome<()> {
        self.command("setsockopt", |kernel, id| kernel.socket(id).map(|it| it.serves_ipv4 = true))
    }

    fn interface_index(&self, name: &str) -> Outcome<u32> {
        self.command("ioctl", |_, _| super::multicast::interface_index(name))
    }

    fn bind(&self, address: &Address) -> Outcome<()> {
        self.command("bind", |kernel, id| kernel.bind(id, &address.with_local(None)))
    }

    fn bind_over_stale(&self, path: &UnixPath, in_use: Errno) -> Outcome<()> {
        self.command("unlink", |kernel, _| {
            kernel.remove_stale(self.platform.host, path).then_some(()).ok_or(in_use)
        })?;
        self.bind(&Address::Unix(*path))
    }

    fn listen(&self, backlog: u32) -> Outcome<()> {
        let backlog = self.platform.dialect().backlog(backlog);
        self.command("listen", |kernel, id| kernel.listen(id, backlog))
    }

    fn accept(&self) -> Outcome<Self> {
        // A closure does not pass its caller on.
        let (process, caller) = (self.platform.process, Location::caller());
        let accept = |kernel: &mut Kernel, id| {
            kernel.caller = Some(caller);
            if self.meets_faults() && kernel.vacancy(process).is_ok() {
                kernel.fail_if(FaultKind::Interrupt, ErrorKind::Interrupted)?;
                kernel.fail_if(FaultKind::DescriptorLimit, ErrorKind::DescriptorLimit)?;
            }
            let client = kernel.accept(id, process)?;
            kernel.install(process, client)
        };
        self.platform.dialect().accept(self, || {
            let number = self.call("accept", accept, |number| *number as usize)?;
            Ok(self.platform.fd(number))
        })
    }

    fn connect(&self, address: &Address) -> Outcome<()> {
        let outcome =
            self.command("connect", |kernel, id| kernel.connect(id, &address.with_local(None)));
        let is_stale = |path: &_| {
            self.command("connect", |kernel, _| Ok(kernel.is_stale(self.platform.host, path)))
        };
        self.platform.dialect().connected(outcome, address, is_stale)
    }

    fn receive(&self, buffer: &mut [u8]) -> Outcome<usize> {
        self.transfer("recv", |kernel, id| self.receive_on(kernel, id, buffer))
    }

    fn send(&self, bytes: &[u8]) -> Outcome<usize> {
        self.send_slices("send", &[bytes])
    }

    fn send_vectored(&self, slices: &[&[u8]]) -> Outcome<usize> {
        self.send_slices("sendmsg", slices)
    }

    fn send_before_more(&self, slices: &[&[u8]]) -> Outcome<usize> {
        self.send_vectored(slices)
    }

    fn send_file(&self, file: &dyn Any, offset: u64, len: usize) -> Outcome<usize> {
        let file = self.sibling(file)?;
        let outcome = self.transfer("sendfile", |kernel, id| {
            if kernel.quirks().send_file_needs_peer && kernel.stream_peer(id).is_err() {
                return Err(Errno::new(ErrorKind::NotConnected));
            }
            // One byte more than there is room for is enough to meet a full buffer.
            let (source, len) = (file.id(kernel)?, len.min(kernel.stream(id)?.room() + 1));
            let source = kernel.disk_unless_cached(source, offset, len)?;
            match &source.contents[source.clamp(offset, len)].to_vec()[..] {
                [] => Ok(0),
                bytes => self.send_on(kernel, id, &[bytes]),
            }
        });
        self.platform.dialect().sent_file(outcome)
    }

    fn splice_into(&self, pipe: &dyn Any, len: usize) -> Outcome<usize> {
        self.splice(pipe, |kernel, id, pipe| {
            let mut bytes = alloc::vec![0; len.min(kernel.pipe_room(pipe)?)];
            let len = self.receive_on(kernel, id, &mut bytes)?;
            kernel.write_pipe(pipe, &bytes[..len])
        })
    }

    fn splice_from(&self, pipe: &dyn Any, len: usize) -> Outcome<usize> {
        self.splice(pipe, |kernel, id, pipe| {
            let mut bytes = kernel.peek_pipe(pipe, len)?;
            let sent = self.send_on(kernel, id, &[&bytes])?;
            kernel.read_pipe(pipe, &mut bytes[..sent])
        })
    }

    fn shutdown_output(&self) -> Outcome<()> {
        self.platform.dialect().shut_down(self.command("shutdown", Kernel::shutdown), self)
    }

    fn local_address(&self) -> Outcome<Address> {
        self.command("getsockname", |kernel, id| Ok(kernel.socket(id)?.local))
    }

    fn peer_address(&self) -> Outcome<Address> {
        let found = self.command("getpeername", |kernel, id| match kernel.peek(id) {
            Object::Datagram(Datagram { peer: Some(peer), .. }) => Ok(*peer),
            _ => kernel.stream_peer(id),
        });
        self.platform.dialect().found_peer(found)
    }

    fn peer_credentials(&self) -> Outcome<Credentials> {
        self.command("getsockopt", Kernel::peer_credentials)
    }

    fn unsent(&self) -> Outcome<usize> {
        self.transfer("ioctl", |kernel, id| Ok(kernel.stream(id)?.outbox.len()))
    }

    fn take_error(&self) -> Outcome<()> {
        let pending = self.command("getsockopt", |kernel, id| {
            Ok(match kernel.object(id) {
                Object::Stream(stream) => stream.error.take(),
                Object::Datagram(datagram) => datagram.error.take(),
                _ => None,
            })
        })?;
        pending.map_or(Ok(()), |kind| Err(Errno::new(kind)))
    }
}

impl DatagramCalls for Fd {
    fn set_for_datagrams(&self, option: DatagramOption) -> Outcome<()> {
        self.command("setsockopt", |kernel, id| kernel.set_datagram_option(id, option))
    }

    fn report_targets(&self) -> bool {
        self.platform.with(|kernel| {
            self.id(kernel).and_then(|id| kernel.socket(id)).is_ok_and(|it| it.is_wildcard())
        })
    }

    fn receive_datagrams(&self, buffer: &mut [u8], envelopes: &mut [Envelope]) -> Outcome<usize> {
        let receive = |kernel: &mut Kernel, id| kernel.receive_packets(id, buffer, envelopes);
        self.call("recvfrom", receive, |(_, bytes)| *bytes).map(|(count, _)| count)
    }

    fn send_datagrams(&self, bytes: &[u8], envelopes: &[Envelope]) -> Outcome<usize> {
        let Envelope { len, peer } = envelopes[0];
        let bytes = &bytes[..len];
        let sent = match peer {
            None => self.send(bytes),
            _ => self.transfer("sendto", |kernel, id| kernel.send_packet(id, bytes, peer)),
        };
        peer.map_or(sent, |peer| self.platform.dialect().sent_to(sent, self, bytes, &peer))
            .map(|_| 1)
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        _ = self.command("close", |kernel, id| {
            kernel.has_reset = kernel.socket(id).is_ok_and(|socket| socket.reset_on_close);
            kernel.close(self.platform.process, self.number, id);
            Ok(())
        });
    }
}
