//! Waiting for any descriptor, for a signal, or for a child.
//!
//! The table holds a duplicate of the descriptor. Each wait registers that afresh, so the kernel
//! says whether it is ready now, and no readiness has to be saved or cleared.

use core::ops::{Deref, DerefMut};

use super::operation::{READ, SHARED, WRITE};
use super::runtime::Runtime;
use super::socket::Socket;
use super::users::Origin;
use crate::error::Result;
use crate::io::{self, Direction, Kind};
use crate::opaque::opaque_debug;
use crate::process::{Child, Signals};
use crate::sync::Rejected;
use crate::sys::{During, Exit, Native, Platform, Signal, Source};

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Lets tasks wait until `source` is ready, and leaves reading and writing to them. The
    /// descriptor's flags are not changed. The watch takes one more descriptor, and one of
    /// `max_sockets`.
    ///
    /// `source` is handed back if either of those is not available, or if epoll refuses it because
    /// it is a regular file.
    ///
    /// ```
    /// use bareloop::{Child, Exit};
    ///
    /// bareloop::task::block_on(async |runtime| {
    ///     let child = Child::try_from(std::process::Command::new("true").spawn()?)?;
    ///     assert_eq!(runtime.watch(child)?.exit().await?, Exit::Code(0));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn watch<T: Source<P>>(&self, source: T) -> Result<Watched<T, P>, Rejected<T>> {
        let fd = P::duplicate(source.as_borrowed()).during("watch a descriptor");
        let socket = fd.map(|fd| io::Socket::new(fd, Kind::Watched));
        match socket.and_then(|socket| Socket::new(&self.reactor, socket, Origin::Adopted)) {
            Ok(socket) => Ok(Watched { socket, source }),
            Err(error) => Err(Rejected::new(source, error)),
        }
    }
}

impl<P: Platform> Socket<P> {
    /// Waits until a watched descriptor is ready. With `is_work`, a graceful shutdown waits too.
    async fn await_readiness<const DIRECTION: usize>(&self, is_work: bool) -> Result<()> {
        self.reactor.rearm(self.key, Direction::BOTH[DIRECTION], is_work)?;
        self.perform::<DIRECTION, SHARED, _>(|| "watch a descriptor", |_| Ok(())).await
    }
}

/// A source that tasks can wait for, from [`Runtime::watch`]. It derefs to the source.
///
/// Any number of waits can be under way. Cancelling one loses nothing, and each fails with `Closed`
/// once the loop has stopped.
pub struct Watched<T, P: Platform = Native> {
    socket: Socket<P>,
    source: T,
}

impl<T, P: Platform> Watched<T, P> {
    /// Waits until a read would not block. While any input is left unread, it does not wait.
    pub async fn readable(&self) -> Result<()> {
        self.socket.await_readiness::<READ>(false).await
    }

    /// Waits until a write would not block.
    pub async fn writable(&self) -> Result<()> {
        self.socket.await_readiness::<WRITE>(false).await
    }
}

impl<P: Platform> Watched<Signals<P>, P> {
    /// Waits for the next signal.
    pub async fn next(&self) -> Result<Signal> {
        self.source.birth.check()?;
        loop {
            self.readable().await?;
            if let Some(signal) = self.source.take() {
                return Ok(signal);
            }
        }
    }
}

impl<P: Platform> Watched<Child<P>, P> {
    /// Waits until the child has ended, and reaps it. A graceful shutdown waits for this.
    pub async fn exit(&self) -> Result<Exit> {
        loop {
            if let Some(exit) = self.source.try_wait()? {
                return Ok(exit);
            }
            self.socket.await_readiness::<READ>(true).await?;
        }
    }
}

impl<T, P: Platform> Deref for Watched<T, P> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.source
    }
}

impl<T, P: Platform> DerefMut for Watched<T, P> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.source
    }
}

opaque_debug!([T, P: Platform] Watched<T, P>);
