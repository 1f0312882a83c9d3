//! A dial: a connect to a host, which may have several addresses.
//!
//! A name is first looked up on the pool. The addresses are then tried in turn, as RFC 8305 says:
//! the next starts when one fails or has had [`STAGGER`], and the first to connect wins.
//!
//! The dial's owner keeps its place in a table with a *stand-in*, which is the writing end of a
//! pipe. The look-up holds the reading end and closes it when it is done, and each attempt is
//! registered under the stand-in's token. So all news of a dial is an event that says "writable".
//!
//! Invariant: an attempt that does not win is reset, so no peer takes it for an empty stream.

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use core::time::Duration;

use crate::address::{Addresses, HostSpec};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Kind, Socket, check_connection};
use crate::memory::Memory;
use crate::net::{SocketOptions, Stream};
use crate::sync::{Lock, Pool, Pooled};
use crate::sys::{
    Change, During, Errno, Interest, NO_SUCH_HOST, Outcome, Platform, Poller, Trigger, Watch,
};
use crate::time::Instant;

/// RFC 8305's Connection Attempt Delay.
const STAGGER: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
enum Target {
    Name { bytes: [u8; HostSpec::MAX_NAME_LEN], len: u8, port: u16 },
    Found(Addresses),
    NotFound(Errno),
}

impl Target {
    fn new(host: HostSpec<'_>) -> Result<Self> {
        Ok(match host {
            HostSpec::This(port) => Self::Found(Addresses::of([
                SocketAddr::from((Ipv6Addr::LOCALHOST, port)),
                SocketAddr::from((Ipv4Addr::LOCALHOST, port)),
            ])),
            HostSpec::List([]) => return Err(Addresses::NONE_GIVEN),
            HostSpec::List(list) => Self::Found(Addresses::of(list.iter().copied())),
            HostSpec::Name(name, port) => {
                let mut bytes = [0; _];
                bytes[..name.len()].copy_from_slice(name.as_bytes());
                Self::Name { bytes, len: name.len() as u8, port }
            }
        })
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

/// Dropping it ends its attempts. A look-up that has begun keeps the place until it returns.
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

    #[inline(always)]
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
        let (target, attempts) = (Target::new(host)?, [const { None }; _]);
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
        let (reader, stand_in) = platform.pipe().during("connect")?;
        if let Target::Name { .. } = target {
            let (dial, own) = (Dial(race.clone()), platform.clone());
            off_the_loop(platform, move || {
                dial.look_up(&own);
                drop((dial, reader));
            })?;
        }
        Ok((Dial(race), stand_in))
    }
}

/// The simulated kernel answers at once, so only a real look-up needs a thread.
#[cfg(all(feature = "std", feature = "file"))]
fn off_the_loop<P: Platform>(platform: &P, look_up: impl FnOnce() + Send + 'static) -> Result<()> {
    if (platform as &dyn core::any::Any).is::<crate::sys::Native>() {
        return Ok(crate::file::Pool::global()?.run(look_up).then(drop)?);
    }
    look_up();
    Ok(())
}

#[cfg(not(all(feature = "std", feature = "file")))]
fn off_the_loop<P: Platform>(platform: &P, look_up: impl FnOnce()) -> Result<()> {
    let needs = Error::new(
        ErrorKind::Unsupported,
        "a name needs the `std` feature, and `file` to connect to it",
    );
    (!(platform as &dyn core::any::Any).is::<crate::sys::Native>()).then(look_up).ok_or(needs)
}

impl<P: Platform> Dial<P> {
    fn look_up(&self, platform: &P) {
        // Its owner may have given up while it waited for a thread.
        if let Target::Name { bytes, len, port } = self.0.with(|race| race.target)
            && self.0.is_shared()
        {
            let name = str::from_utf8(&bytes[..len.into()]).unwrap_or_default();
            let found = platform.resolve(name, port).map_err(Errno::of);
            self.0.with(|race| race.target = found.map_or_else(Target::NotFound, Target::Found));
        }
    }

    /// Looks at the attempts, and starts those that are due. `token` is the stand-in's, in `poller`.
    pub(crate) fn advance(&self, platform: &P, poller: &P::Fd, token: u64) -> Progress<P> {
        self.0.with(|race| match race.target {
            Target::Name { .. } => Progress::Waiting(None),
            Target::NotFound(errno) => Progress::Ended(Err(errno)),
            Target::Found(addresses) => match race.take_winner() {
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

/// The error for a socket's failure in `call`, or for the failure of its look-up.
#[inline(always)]
pub(crate) fn explain(errno: Errno, call: &'static str) -> Error {
    match errno == Errno::new(ErrorKind::NotFound) {
        true => NO_SUCH_HOST,
        false => errno.during(call),
    }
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
            assert!(error.unwrap().to_string().contains("a name needs the `std` feature"));
        }
    }
}
