//! Stands in for `stages` without the feature `pipeline`. Nothing divides a buffer.

use super::channels::Channels;
use super::input::read::{Delivery, Reading};
use crate::event_loop::Core;
use crate::sys::{Errno, Platform};

impl<H, F, P: Platform> Channels<H, F, P> {
    pub(super) fn read_if_divided<O>(
        &mut self,
        _: &mut Core<P, O>,
        _: u32,
        _: Reading,
    ) -> Option<Result<Delivery, Option<Errno>>> {
        None
    }
}
