//! The calls that make an operation on a port's socket.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use super::handles::{PortListener, PortStream};
use super::kinds::{Accept, Access, Move, Read, ReadVectored, Write, WriteVectored};
use super::operation::Operation;
use crate::sys::Platform;

type Moving<B, A, P> = Operation<Move<B, A>, P>;

impl<P: Platform> PortListener<P> {
    /// Returns an operation that accepts one connection. Its result is an
    /// [`Accepted`](super::Accepted). While the port has `max_sockets` the operation waits, and so
    /// do clients, in the kernel's backlog.
    ///
    /// If an accept has failed for lack of descriptors or kernel memory, the next one first waits,
    /// so that a server does not spin. The delay doubles from 10 ms to 1 s, and ends early when one
    /// of the port's sockets is closed.
    pub fn accept(&self) -> Operation<Accept<P>, P> {
        Operation::new(self.0.clone(), Accept(None))
    }
}

impl<P: Platform> PortStream<P> {
    fn transfer<B: Send + 'static, A: Access<B>>(&self, buffer: B) -> Moving<B, A, P> {
        Operation::new(self.0.clone(), Move { buffer, count: 0, whole: false, access: PhantomData })
    }

    /// Returns an operation that reads what has arrived: at least one byte, unless the input has
    /// ended.
    pub fn read<B: AsMut<[u8]> + Send + 'static>(&self, buffer: B) -> Moving<B, Read, P> {
        self.transfer(buffer)
    }

    /// Returns an operation that fills the buffer. Its result is `UnexpectedEnd` if the input ends
    /// first.
    pub fn read_exact<B: AsMut<[u8]> + Send + 'static>(&self, buffer: B) -> Moving<B, Read, P> {
        self.read(buffer).whole()
    }

    /// Works like [`Self::read`], but scatters the bytes over the parts of a `Vec` or a boxed
    /// slice.
    pub fn read_vectored<B, T>(&self, buffer: B) -> Moving<B, ReadVectored, P>
    where
        B: DerefMut<Target = [T]> + Send + 'static,
        T: AsMut<[u8]>,
    {
        self.transfer(buffer)
    }

    /// Returns an operation that writes as much of the buffer as the kernel takes at once.
    pub fn write<B: AsRef<[u8]> + Send + 'static>(&self, buffer: B) -> Moving<B, Write, P> {
        self.transfer(buffer)
    }

    /// Returns an operation that writes the whole buffer.
    pub fn write_all<B: AsRef<[u8]> + Send + 'static>(&self, buffer: B) -> Moving<B, Write, P> {
        self.write(buffer).whole()
    }

    /// Works like [`Self::write`], but gathers the bytes from the parts of a `Vec` or a slice.
    pub fn write_vectored<B, T>(&self, buffer: B) -> Moving<B, WriteVectored, P>
    where
        B: Deref<Target = [T]> + Send + 'static,
        T: AsRef<[u8]>,
    {
        self.transfer(buffer)
    }
}
