//! What a graceful shutdown does to a loop's channels.

use crate::channel::connection::Connection;
use crate::channel::phases::{Input, Life};
use crate::channel::state::{Attention, Flags, Origin};
use crate::channel::table::Table;
use crate::event_loop::{Context, Duty};
use crate::io::{Direction, Output};
use crate::sys::{OnPlatform, Platform, on_any_platform};
use crate::time::Instant;

impl Connection<'_> {
    /// Has its handler told of the shutdown, after any request that has arrived already. A handler
    /// would otherwise take a client from the backlog for an idle one.
    pub(in crate::channel) fn note_shutdown(&mut self) {
        self.state.flags.insert(Flags::SHUTDOWN_DUE | Flags::ACTIVE);
        // The silence of its handles counts from now.
        self.quiet_at(self.balance());
        if self.is_upstream() && self.state.life == Life::Connecting && !self.state.has_output() {
            self.abort();
        }
        if self.state.life == Life::Open && self.status.kind.is_stream() {
            self.state.flags.insert(Flags::READ_FIRST);
            self.status.set_ready(Direction::Read, true);
        }
    }

    /// Whether a channel that is over has ended cleanly, in a shutdown.
    pub(super) fn has_shut_down(&self) -> bool {
        self.shared.is_draining
            && self.status.output == Output::Ended
            && self.state.failure.is_none()
    }

    /// Whether it is a client whose reply may come from another channel.
    fn awaits_others(&self) -> bool {
        let is_client = self.state.origin != Origin::Own && self.state.takes_output();
        is_client && (self.state.flags.any(Flags::PAUSED) || self.balance().has(Duty::Writer))
    }

    /// Whether a service keeps it connected.
    fn is_upstream(&self) -> bool {
        self.state.origin == Origin::Own && self.state.service > 0 && !self.is_datagram()
    }

    /// Returns whether it has been silent since the last look. Datagrams may come for ever, and none
    /// is a request in progress. So once the streams are done, a socket that still gets them stops
    /// reading, and only finishes its replies.
    fn take_silence(&mut self, are_streams_done: bool) -> bool {
        let is_silent = !self.state.flags.take(Flags::ACTIVE);
        let is_left =
            are_streams_done && self.is_datagram() && !self.state.flags.any(Flags::SHUTDOWN_DUE);
        // A connected socket's input may be the answer that its own work waits for.
        if is_left && !is_silent && !self.state.flags.any(Flags::HAS_PEER) {
            self.state.set_input(Input::Ended);
        }
        is_silent || is_left
    }
}

impl<P: Platform> Table<P> {
    /// Drains the listeners, and has every handler, present or future, told of the shutdown.
    fn begin_draining(&mut self) {
        (self.acceptor.is_closing, self.shared.is_draining) = (true, true);
        self.list_where(&mut |mut connection| {
            connection.note_shutdown();
            true
        });
    }
}

/// One look of a graceful shutdown. See [`Context::close_idle_channels`].
struct Look<'a, 'c>(&'a mut Context<'c>, Instant);

impl OnPlatform for Look<'_, '_> {
    type Output = bool;

    fn on<P: Platform>(&mut self) -> Option<bool> {
        let Self(context, horizon) = self;
        let jobs = context.scheduler.awaited_jobs();
        let table = context.table::<P>().ok()?;
        if !table.shared.is_draining {
            table.begin_draining();
        }
        let (may_be_idle, mut are_all_closing) =
            (table.accounts_for(jobs), table.acceptor.is_empty());
        // An upstream may be waiting for the last datagram, to pass that on.
        let (mut are_streams_done, mut is_any_client_waiting) = (table.acceptor.is_empty(), false);
        table.list_where(&mut |connection| {
            is_any_client_waiting |= connection.awaits_others();
            are_streams_done &= !connection.state.life.is_open()
                || connection.is_datagram()
                || connection.is_upstream();
            false
        });
        table.list_where(&mut |mut connection| {
            let is_quiet = connection.take_silence(are_streams_done);
            // Nothing says which upstream a client waits for, and a pause is not the end of its reply.
            let may_be_awaited = is_any_client_waiting && connection.state.origin == Origin::Own;
            let is_idle = is_quiet
                && may_be_idle
                && !may_be_awaited
                && connection.quiet_at(connection.balance()).is_none()
                && !connection.has_outstanding_work(*horizon);
            if is_idle {
                connection.close_as_idle();
            }
            let is_let_go = is_quiet && connection.lingers_after_alert();
            if is_let_go {
                connection.stop_lingering_after_alert();
            }
            are_all_closing &= !connection.state.life.is_open();
            is_idle || is_let_go || connection.state.attention == Attention::Routine
        });
        Some(are_all_closing)
    }
}

impl Context<'_> {
    /// Closes each channel that has been quiet since the last call, and has no work outstanding
    /// before `horizon`. The first call begins the shutdown. Returns whether no channel or
    /// listener is left open.
    pub(crate) fn close_idle_channels(&mut self, horizon: Instant) -> bool {
        on_any_platform(Look(self, horizon)).unwrap_or(true)
    }
}
