//! The three things that hyper asks of a runtime.

use std::io::{self, Result};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bareloop::task::{PollRead, PollWrite, Remote, Runtime, Sleep};
use bareloop::{ErrorKind, Native, Platform};
use hyper::rt::{self, ReadBufCursor};

use crate::scratch;

/// A stream, plain or over TLS, as hyper's transport.
///
/// The stream is [unfinished](PollWrite::set_unfinished) until hyper shuts it down. So if hyper
/// fails or is dropped, the peer is reset, whatever the task then does with the error. A graceful
/// shutdown waits for it too, so call hyper's own when [`Runtime::shutting_down`] ends.
#[derive(Debug)]
pub struct Io<T>(T);

impl<T: PollWrite> Io<T> {
    /// Wraps `stream`.
    pub fn new(mut stream: T) -> Self {
        stream.set_unfinished(true);
        Self(stream)
    }

    /// The stream, for a protocol that follows an upgrade. It is no longer unfinished.
    pub fn into_inner(mut self) -> T {
        self.0.set_unfinished(false);
        self.0
    }
}

impl<T> Unpin for Io<T> {}

impl<T: PollRead> rt::Read for Io<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        scratch::poll_read(&mut self.0, context, buffer.remaining(), |bytes| {
            buffer.put_slice(bytes)
        })
        .map(|read| read.map(drop).map_err(Into::into))
    }
}

impl<T: PollWrite> rt::Write for Io<T> {
    crate::writes::write_methods!(poll_shutdown);

    fn is_write_vectored(&self) -> bool {
        true
    }
}

/// hyper's timeouts and keep-alive pings on a loop's clock, which is virtual in the simulator.
///
/// Each takes one of `max_sleeps`. One that finds none free tries again when hyper next polls it.
#[derive(Clone, Debug)]
pub struct Timer<const SIZE: usize = 8192> {
    remote: Remote<SIZE>,
    /// One moment by both clocks, since hyper counts in std's.
    origin: (Instant, bareloop::Instant),
}

impl<const SIZE: usize> Timer<SIZE> {
    /// A timer on the loop of `runtime`.
    pub fn new<P: Platform>(runtime: &Runtime<P, SIZE>) -> Self {
        Self { remote: runtime.remote(), origin: (Instant::now(), runtime.now()) }
    }
}

impl<const SIZE: usize> rt::Timer for Timer<SIZE> {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(Pause(self.remote.sleep(duration)))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        self.sleep(deadline.saturating_duration_since(self.now()))
    }

    fn now(&self) -> Instant {
        self.origin.0 + (self.remote.now() - self.origin.1)
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn rt::Sleep>>, deadline: Instant) {
        let delay = deadline.saturating_duration_since(self.now());
        match sleep.as_mut().downcast_mut_pin::<Pause>() {
            Some(mut pause) => pause.0 = self.remote.sleep(delay),
            None => *sleep = self.sleep(delay),
        }
    }
}

struct Pause(Sleep);

impl Future for Pause {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        match Pin::new(&mut self.0).poll(context) {
            // Ending early would cut a connection that has done nothing wrong.
            Poll::Ready(Err(error)) if error.kind() == ErrorKind::Full => Poll::Pending,
            polled => polled.map(drop),
        }
    }
}

impl rt::Sleep for Pause {}

/// Spawns the futures that hyper's HTTP/2 makes. They need not be `Send`, and can be of any size.
///
/// hyper cannot take a future back. If `max_spawned` are running, its request or connection fails,
/// and the loop's error hook is told.
#[derive(Clone, Debug)]
pub struct Executor<P: Platform = Native, const SIZE: usize = 8192>(Runtime<P, SIZE>);

impl<P: Platform, const SIZE: usize> Executor<P, SIZE> {
    /// An executor on `runtime`.
    pub fn new(runtime: &Runtime<P, SIZE>) -> Self {
        Self(runtime.clone())
    }
}

impl<F: Future + 'static, P: Platform, const SIZE: usize> rt::Executor<F> for Executor<P, SIZE> {
    fn execute(&self, future: F) {
        if let Err(error) = self.0.spawn(Box::pin(future)).map_err(|rejected| rejected.error()) {
            _ = self.0.handle().post(move |_| Err(error));
        }
    }
}
