//! Stands in for `transport` without that feature. Each call does what it does for a plain channel.

pub(super) mod column;

use super::connection::Connection;
use crate::error::{Error, ErrorKind};
use crate::io::{Phase, Reason};
use crate::sys::{Errno, Outcome};
use crate::time::Instant;

impl Connection<'_> {
    #[inline]
    pub(super) fn has_transport(&self) -> bool {
        false
    }

    pub(super) fn may_get_transport(&self) -> bool {
        false
    }

    pub(super) fn heed_transport(&mut self) {}

    pub(super) fn transport_phase(&self) -> Option<Phase> {
        None
    }

    pub(super) fn has_transport_input(&self) -> bool {
        false
    }

    pub(super) fn can_go_on_with_handshake(&self) -> bool {
        false
    }

    pub(super) fn begin_handshake(&mut self, _: Instant) {}

    pub(super) fn go_on_with_handshake(&mut self) {}

    pub(super) fn judge_handshake(&mut self, _: Instant, _: Instant) {}

    pub(super) fn lingers_after_alert(&self) -> bool {
        false
    }

    pub(super) fn stop_lingering_after_alert(&mut self) {}

    pub(super) fn receive_through_transport(&mut self, _: &mut [u8]) -> Outcome<usize> {
        Err(Errno::new(ErrorKind::Closed))
    }

    pub(super) fn send_through_transport(&self, _: &[&[u8]]) -> Outcome<usize> {
        Err(Errno::new(ErrorKind::Closed))
    }

    pub(super) fn finish_transport(&mut self, _: Reason) -> bool {
        true
    }

    pub(super) fn describe_transport_failure(&self, _: Errno) -> Option<Error> {
        None
    }

    pub(super) fn drop_transport(&mut self) {}
}
