//! Connecting, to one address or to a [host](crate::dial).
//!
//! The future is written by hand, so that its arguments and its later states share their room.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::operation::{SOLE, WRITE};
use super::runtime::Runtime;
use super::socket::Socket;
use super::stream::AsyncStream;
use super::time::Sleep;
use super::users::Origin;
use crate::address::ToAddress;
use crate::dial::{self, Dial, Progress};
use crate::error::{ErrorKind, Result};
use crate::io::{self, Direction, Kind, Output, check_connection};
use crate::net::{SocketOptions, Stream};
use crate::sys::{During, Errno, Platform};
use crate::time::Instant;

enum ConnectPhase<A, P: Platform> {
    New(A, SocketOptions),
    /// The socket is the dial's stand-in, and the sleep ends when its next attempt is due.
    Dialing(Socket<P>, Dial<P>, Option<Sleep>),
    Connecting(Socket<P>),
    Over,
}

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Connects to a TCP or Unix address, or to a host name. Fails as [`Stream::connect`] and
    /// [`Self::adopt`] do, or with the error that ended the attempt.
    ///
    /// If `address` is [a name or a list](ToAddress), its addresses are tried in turn, 250 ms apart
    /// or as soon as one fails. That takes one of `max_dials` and one of `max_sleeps`. A
    /// [timeout](Self::timeout) around this call covers the look-up and all the attempts.
    ///
    /// Dropping the future resets the connection, which the peer may have accepted by then.
    pub fn connect(&self, address: impl ToAddress) -> impl Future<Output = Result<AsyncStream<P>>> {
        self.connect_with(address, SocketOptions::new())
    }

    /// Works like [`Self::connect`], with socket options.
    pub fn connect_with(
        &self,
        address: impl ToAddress,
        options: SocketOptions,
    ) -> impl Future<Output = Result<AsyncStream<P>>> {
        let mut phase = ConnectPhase::New(address, options);
        core::future::poll_fn(move |context| {
            let outcome = ready!(self.poll_connect(context, &mut phase));
            outcome.is_err().then(|| self.executor().trail.note_failure(Some(Origin::Outbound)));
            phase = ConnectPhase::Over;
            Poll::Ready(outcome.map(AsyncStream))
        })
    }

    fn poll_connect<A: ToAddress>(
        &self,
        context: &mut Context<'_>,
        phase: &mut ConnectPhase<A, P>,
    ) -> Poll<Result<Socket<P>>> {
        if let ConnectPhase::New(address, options) = phase {
            *phase = self.start_connect(address, *options)?;
        }
        match phase {
            ConnectPhase::Dialing(stand_in, dial, sleep) => {
                let winner = ready!(self.poll_dial(context, stand_in, dial, sleep))?;
                // The winner may need the stand-in's slot.
                *phase = ConnectPhase::Over;
                Poll::Ready(Socket::new(&self.reactor, winner, Origin::Outbound))
            }
            ConnectPhase::Connecting(socket) => {
                let polled =
                    socket.poll_call::<WRITE, SOLE, _>(context, None, "connect", |socket| {
                        check_connection(&socket.fd, socket.status.kind)
                            .inspect(|_| socket.status.output.note(Output::Whole))
                    });
                Poll::Ready(ready!(polled)?.during("connect").map(|()| socket.clone()))
            }
            _ => panic!("a connect was polled after it had ended"),
        }
    }

    fn start_connect<A: ToAddress>(
        &self,
        address: &A,
        options: SocketOptions,
    ) -> Result<ConnectPhase<A, P>> {
        let reactor = &self.reactor;
        let Some(host) = address.host() else {
            let stream = Stream::connect_with(&reactor.platform, address, options)?;
            return Socket::new(reactor, io::Socket::adopt(stream), Origin::Outbound)
                .map(ConnectPhase::Connecting);
        };
        let (dial, stand_in) = reactor.dials.start(&reactor.platform, host, options)?;
        let stand_in =
            Socket::new(reactor, io::Socket::new(stand_in, Kind::StandIn), Origin::Outbound)?;
        Ok(ConnectPhase::Dialing(stand_in, dial, None))
    }

    fn poll_dial(
        &self,
        context: &mut Context<'_>,
        stand_in: &Socket<P>,
        dial: &Dial<P>,
        sleep: &mut Option<Sleep>,
    ) -> Poll<Result<io::Socket<P::Fd>>> {
        let (reactor, token) = (&self.reactor, stand_in.key.to_bits() | u64::from(io::TASK_TOKENS));
        loop {
            if let Some(Poll::Ready(slept)) = sleep.as_mut().map(|it| Pin::new(it).poll(context)) {
                slept.and(stand_in.with(|it| it.status.set_ready(Direction::Write, true)))?;
                *sleep = None;
            }
            let mut plan = None::<Option<Instant>>;
            let advance = |_: &mut _| match dial.advance(&reactor.platform, &reactor.poller, token)
            {
                Progress::Ended(ending) => {
                    Ok(ending.map_err(|errno| dial::explain(errno, "connect")))
                }
                Progress::Waiting(next) => {
                    plan = Some(next);
                    Err(Errno::new(ErrorKind::WouldBlock))
                }
            };
            let polled = stand_in.poll_call::<WRITE, SOLE, _>(context, None, "connect", advance);
            match (polled, plan) {
                (Poll::Pending, Some(next)) => *sleep = next.map(|at| self.sleep(at - self.now())),
                (polled, _) => return polled.map(Result::flatten),
            }
        }
    }
}
