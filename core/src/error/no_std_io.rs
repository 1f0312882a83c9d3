//! Stands in for `std_io.rs` without std. There is nowhere to print, and no error is foreign.

use core::fmt;

impl super::Error {
    pub(crate) fn print(self) {}

    pub(super) fn describe_foreign(self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}
