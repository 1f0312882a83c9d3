//! What a loop believes about its channels, for the simulator to show.

use alloc::vec::Vec;

use super::connection::{AnyTable, ConnectionView, reminder, stage_timer, timer, watchdog};
use super::state::Flags;
use crate::event_loop::Lent;
use crate::io::Direction;
use crate::sys::simulated::Simulated;
use crate::sys::{AnyFd, System};
use crate::time::Instant;

/// What a loop believes about one of its channels.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct ChannelState {
    /// The number of its descriptor.
    pub descriptor: i32,
    /// The bytes of output that the kernel has yet to take.
    pub queued: usize,
    /// Whether the loop thinks that there may be input to read.
    pub expects_input: bool,
    /// Whether its queued output is below the watermark that stops writing and reading.
    pub is_writable: bool,
    /// Whether it is held back until the output pool has room.
    pub waits_for_room: bool,
    /// Whether it is still open, and not closing.
    pub is_open: bool,
}

/// The channels of a simulated loop, if it has any. Their timers are added to `deadlines`.
pub(crate) fn channel_states(
    mut service: Lent<'_>,
    deadlines: &mut Vec<Instant>,
) -> Vec<ChannelState> {
    let (mut states, mut next) = (Vec::new(), 0);
    let Some(host) = service.get::<dyn AnyTable>() else { return states };
    while let Some(index) = host.next_occupied(next) {
        next = index + 1;
        let ConnectionView { state, status, fd: AnyFd::Simulated(fd), shared } = host.peek(index)
        else {
            continue;
        };
        deadlines.extend(
            [timer, watchdog, stage_timer, reminder]
                .iter()
                .filter_map(|place| shared.wheel.deadline(place(index))),
        );
        states.push(ChannelState {
            descriptor: Simulated::number(fd),
            queued: state.queued(),
            expects_input: !status.awaits_event(Direction::Read),
            is_writable: state.writability.is_writable(),
            waits_for_room: state.flags.any(Flags::WAITS_FOR_POOL),
            is_open: state.life.is_open(),
        });
    }
    states
}
