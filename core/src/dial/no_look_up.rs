//! In place of the threads that look names up.

use crate::address::Addresses;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{Native, System};

pub(super) enum LookUp {}

impl LookUp {
    pub(super) fn start(_: &str, _: u16, _: <Native as System>::Fd) -> Result<Self> {
        let needs = "a connect to a name needs both the `std` and the `file` feature";
        Err(Error::new(ErrorKind::Unsupported, needs))
    }

    pub(super) fn answer(&self) -> Option<Result<Addresses>> {
        match *self {}
    }
}
