//! Stands in for `dialing.rs` without the feature `dial`. No dial can start.

use core::time::Duration;

use crate::address::HostSpec;
use crate::channel::table::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::net::SocketOptions;
use crate::selector::Selector;
use crate::sys::Platform;

impl<P: Platform> Table<P> {
    pub(super) fn dial(&mut self, _: HostSpec<'_>, _: SocketOptions, _: Duration) -> Result<u32> {
        let needs = "a connect to anything but one numeric address needs the `dial` feature";
        Err(Error::new(ErrorKind::Unsupported, needs))
    }

    pub(super) fn advance_dial(&mut self, _: &mut Selector<P>, _: u32) {}
}
