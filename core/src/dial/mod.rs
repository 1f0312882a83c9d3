//! A dial: a connect to a host, which may have several addresses.
//!
//! A name is first looked up on another thread. The addresses are then tried in turn, as RFC 8305 says:
//! the next starts when one fails or has had [`STAGGER`], and the first to connect wins.
//!
//! The dial's owner keeps its place in a table with a *stand-in*, which is the writing end of a
//! pipe. The look-up holds the reading end and closes it when it is done, and each attempt is
//! registered under the stand-in's token. So all news of a dial is an event that says "writable".
//!
//! Invariant: an attempt that does not win is reset, so no peer takes it for an empty stream.

#[cfg(not(all(feature = "std", feature = "file")))]
mod no_look_up;

use core::any::Any;
use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use core::time::Duration;

#[cfg(not(all(feature = "std", feature = "file")))]
use no_look_up::LookUp;

use crate::address::{Addresses, HostSpec};
use crate::error::{Error, Result};
#[cfg(all(feature = "std", feature = "file"))]
use crate::file::LookUp;
use crate::io::{Kind, Socket, check_connection};
use crate::memory::Memory;
use crate::net::{SocketOptions, Stream};
use crate::sync::{Lock, Pool, Pooled};
use crate::sys::{
    Change, During, Errno, Interest, LOOK_UP_FAILURES, Outcome, Platform, Poller, Trigger, Watch,
};
use crate::time::Instant;

/// RFC 8305's Connection Attempt Delay.
const STAGGER: Duration = Duration::from_millis(250);

/// No kernel has the numbers from here on.
const FIRST_CODE: u16 = 0xff00;

#[allow(clippy::large_enum_variant, reason = "there is no heap to put the addresses on")]
enum Target {
    Name(LookUp),
    Found(Result<Addresses>),
}

impl Target {
    /// `alarm` is closed when the addresses are known.
    fn new<P: Platform>(platform: &P, host: HostSpec<'_>, alarm: P::Fd) -> Result<Self> {
        Ok(Self::Found(match host {
            HostSpec::This(port) => Ok(Addresses::of([
                SocketAddr::from((Ipv6Addr::LOCALHOST, port)),
                SocketAddr::from((Ipv4Addr::LOCALHOST, port)),
            ])),
            HostSpec::List([]) => return Err(Addresses::NONE_GIVEN),
            HostSpec::List(list) => Ok(Addresses::of(list.iter().copied())),
            HostSpec::Name(name, port) => {
                match (&mut Some(alarm) as &mut dyn Any).downcast_mut().and_then(Option::take) {
                    Some(native) => return Ok(Self::Name(LookUp::start(name, port, native)?)),
                    // The simulated kernel answers at once, so only a real look-up needs a thread.
                    None => platform.resolve(name, port),
                }
            }
        }))
    }

    /// `None` while the look-up goes on.
    fn addresses(&mut self) -> Option<Result<Addresses>> {
        match self {
            Self::Name(look_up) => look_up.answer().inspect(|found| *self = Self::Found(*found)),
            Self::Found(found) => Some(*found),
        }
    }
}

struct Race<P: Platform> {
    target: Target,
    options: SocketOptions,
    /// One place for each address.
    attempts: [Option<Socket<P::Fd>>; Addresses::MAX_LEN],
    started: usize,
    next_start: Instant,
    /// The last answer from the network. An address that could not even be tried says less, so its
    /// error is kept only if there is no other.
    failure: Option<Errno>,
}

/// The places for a loop's or a runtime's dials.
pub(crate) struct Dials<P: Platform>(Option<Pool<Lock<Race<P>>>>);

/// Dropping it ends its attempts, and its wait for a look-up.
pub(crate) struct Dial<P: Platform>(Pooled<Lock<Race<P>>>);

pub(crate) enum Progress<P: Platform> {
    Ended(Outcome<Socket<P::Fd>>),
    /// It needs another look at the next event, or at this time if there is one.
    Waiting(Option<Instant>),
}

impl<P: Platform> Dials<P> {
    pub(crate) const fn memory_size(capacity: u32) -> usize {
        if capacity > 0 { Pool::<Lock<Race<P>>>::memory_size(capacity) } else { 0 }
    }

    pub(crate) fn new(memory: &mut Memory, capacity: u32) -> Self {
        Self((capacity > 0).then(|| Pool::new(memory, capacity)))
    }

    /// Starts a dial, and returns it with its stand-in.
    pub(crate) fn start(
        &self,
        platform: &P,
        host: HostSpec<'_>,
        options: SocketOptions,
    ) -> Result<(Dial<P>, P::Fd)> {
        let (reader, stand_in) = platform.pipe().during("connect")?;
        let (target, attempts) = (Target::new(platform, host, reader)?, [const { None }; _]);
        let race = Race {
            target,
            options,
            attempts,
            started: 0,
            next_start: Instant::ZERO,
            failure: None,
        };
        let limit = self.0.as_ref().map_or(0, Pool::capacity);
        let race = self.0.as_ref().and_then(|pool| pool.insert(Lock::new(race)));
        let race = race.ok_or(Error::full("no room to connect to a host: max_dials", limit))?;
        Ok((Dial(race), stand_in))
    }
}

impl<P: Platform> Dial<P> {
    /// Looks at the attempts, and starts those that are due. `token` is the stand-in's, in `poller`.
    pub(crate) fn advance(&self, platform: &P, poller: &P::Fd, token: u64) -> Progress<P> {
        self.0.with(|race| match race.target.addresses() {
            None => Progress::Waiting(None),
            Some(Err(error)) => Progress::Ended(Err(shrink(error))),
            Some(Ok(addresses)) => match race.take_winner() {
                Some(winner) => {
                    let removed = P::Poller::control(poller, P::borrow(&winner.fd), Change::Remove);
                    Progress::Ended(removed.map(|()| winner))
                }
                None => race.start_next(addresses.as_slice(), platform, poller, token),
            },
        })
    }
}

impl<P: Platform> Race<P> {
    /// Also closes the attempts that have failed.
    fn take_winner(&mut self) -> Option<Socket<P::Fd>> {
        self.attempts.iter_mut().find_map(|place| {
            let ending = check_connection(&place.as_ref()?.fd, Kind::Tcp).ok()?;
            if let Err(errno) = ending {
                (self.failure, self.next_start) = (Some(errno), Instant::ZERO);
            }
            place.take().filter(|_| ending.is_ok())
        })
    }

    fn start_next(
        &mut self,
        addresses: &[SocketAddr],
        platform: &P,
        poller: &P::Fd,
        token: u64,
    ) -> Progress<P> {
        let now = platform.now();
        let watch = Change::Add(Watch { token, interest: Interest::WRITE, trigger: Trigger::Edge });
        while let Some(address) = addresses.get(self.started).filter(|_| self.next_start <= now) {
            let stream = Stream::connect_with(platform, address, self.options).map_err(Errno::of);
            let attempt = stream.map(Socket::adopt).and_then(|attempt| {
                P::Poller::control(poller, P::borrow(&attempt.fd), watch).map(|()| attempt)
            });
            match attempt {
                Ok(attempt) => {
                    (self.attempts[self.started], self.next_start) = (Some(attempt), now + STAGGER);
                }
                Err(errno) => _ = self.failure.get_or_insert(errno),
            }
            self.started += 1;
        }
        match self.failure.filter(|_| self.attempts.iter().all(Option::is_none)) {
            Some(errno) => Progress::Ended(Err(errno)),
            None => Progress::Waiting((self.started < addresses.len()).then_some(self.next_start)),
        }
    }
}

/// A look-up's failure in the form of a socket's. Its own failures have no number.
fn shrink(error: Error) -> Errno {
    let place = LOOK_UP_FAILURES.iter().position(|failure| *failure == error);
    place.map_or(Errno::of(error), |place| Errno {
        kind: error.kind(),
        code: FIRST_CODE + place as u16,
    })
}

/// The error for a socket's failure in `call`, or for the failure of its look-up.
pub(crate) fn explain(errno: Errno, call: &'static str) -> Error {
    let place = usize::from(errno.code.wrapping_sub(FIRST_CODE));
    LOOK_UP_FAILURES.get(place).copied().unwrap_or(errno.during(call))
}

#[cfg(all(test, unix, not(feature = "std"), not(loom)))]
mod tests {
    use std::string::ToString;

    use super::*;
    use crate::sys::Native;

    #[test]
    fn without_std_a_name_gives_an_error_that_says_what_it_needs() {
        let dials = Dials::new(&mut Memory::allocate(Dials::<Native>::memory_size(1)).unwrap(), 1);
        let started = dials.start(&Native, HostSpec::Name("localhost", 80), SocketOptions::new());
        let bound = crate::net::Listener::bind("localhost:0");
        for error in [started.err(), bound.err()] {
            assert!(error.unwrap().to_string().contains("the `std`"));
        }
    }
}
