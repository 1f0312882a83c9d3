//! Socket activation: what a service manager has passed in, by its kind and by its name.

use std::vec::Vec;

use super::{Datagram, Listener, Pipe, SocketOptions, Stream};
use crate::error::{Error, Result};
use crate::sys::fd::OwnedFd;
use crate::sys::{Role, take_inherited};

fn take<T: TryFrom<OwnedFd, Error = Error>>(role: Role, name: Option<&str>) -> Result<Vec<T>> {
    let prepare = |fd| {
        if matches!(role, Role::Listener | Role::Stream) {
            // Only TCP has this option.
            _ = SocketOptions::new().no_delay(true).apply(&fd);
        }
        T::try_from(fd)
    };
    take_inherited(role, name)?.into_iter().map(prepare).collect()
}

impl Listener {
    /// Takes the listeners that a service manager such as systemd has passed in, in their order.
    ///
    /// They are among the `LISTEN_FDS` descriptors from 3 on, if `LISTEN_PID` is this process.
    /// Otherwise the list is empty. Each is given only once, and descriptors of other kinds are left
    /// for their own types. Child processes inherit none of them.
    ///
    /// Fails if a variable is not a number, or counts a descriptor that was not inherited.
    pub fn inherited() -> Result<Vec<Self>> {
        take(Role::Listener, None)
    }

    /// Works like [`Self::inherited`], for those that `LISTEN_FDNAMES` calls `name`. Without that
    /// variable, each is called `unknown`.
    ///
    /// Also fails if the variable does not have one name for each descriptor.
    pub fn inherited_named(name: &str) -> Result<Vec<Self>> {
        take(Role::Listener, Some(name))
    }
}

impl Datagram {
    /// Takes the UDP and Unix datagram sockets that were passed in, as [`Listener::inherited`] does.
    pub fn inherited() -> Result<Vec<Self>> {
        take(Role::Datagram, None)
    }

    /// Works like [`Self::inherited`], for one name, as [`Listener::inherited_named`] does.
    pub fn inherited_named(name: &str) -> Result<Vec<Self>> {
        take(Role::Datagram, Some(name))
    }
}

impl Stream {
    /// Takes the connections that were passed in, as [`Listener::inherited`] does. systemd passes
    /// one under `Accept=yes`.
    pub fn inherited() -> Result<Vec<Self>> {
        take(Role::Stream, None)
    }

    /// Works like [`Self::inherited`], for one name, as [`Listener::inherited_named`] does.
    pub fn inherited_named(name: &str) -> Result<Vec<Self>> {
        take(Role::Stream, Some(name))
    }
}

impl Pipe {
    /// Takes whatever else was passed in, such as a FIFO or a device, as [`Listener::inherited`]
    /// does. Convert it to an `OwnedFd` if it needs calls of its own.
    pub fn inherited() -> Result<Vec<Self>> {
        take(Role::Other, None)
    }

    /// Works like [`Self::inherited`], for one name, as [`Listener::inherited_named`] does.
    pub fn inherited_named(name: &str) -> Result<Vec<Self>> {
        take(Role::Other, Some(name))
    }
}
