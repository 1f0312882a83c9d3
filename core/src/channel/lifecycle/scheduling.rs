//! The end of a channel's step: whether it stays current, waits for the next turn, or rests.

use crate::channel::channels::Channels;
use crate::channel::connection::AnyTable;
use crate::channel::handler::Handler;
use crate::channel::pressure::state::Hold;
use crate::channel::state::{Attention, Flags};
use crate::event_loop::Core;
use crate::io::Kind;
use crate::observe::{Activity, Budget, Observation, Observer, Shortage};
use crate::queue::NIL;
use crate::sys::{Change, Interest, Platform, Poller, Trigger, Watch};

impl<H: Handler, F, P: Platform> Channels<H, F, P> {
    /// Sends what the step has written, and decides where the channel goes.
    #[inline(never)]
    pub(in crate::channel) fn end_step<O: Observer>(&mut self, core: &mut Core<P, O>, index: u32) {
        debug_assert_eq!(self.current, index);
        let mut connection = self.table.connection(index);
        debug_assert_eq!(connection.state.attention, Attention::Listed);
        let file = connection.leading_file();
        connection.send_last();
        if file.is_some() && connection.leading_file() == file {
            // One slice of a file is as much as a whole turn of other sends.
            self.steps_left = 0;
        }
        connection.settle(|| core.now());
        connection.note_borrowing();
        let (flags, is_broken) = (connection.state.flags, connection.state.failure.is_some());
        let has_room =
            connection.state.writability.is_writable() || !connection.state.takes_output();
        if connection.status.is_starved() {
            self.table.sockets.starve(index, core.now());
        }
        if has_room {
            self.table.release_partner(index);
        }
        if flags.any(Flags::ENDS_PARTNER) {
            self.table.end_partner(index);
        }
        if is_broken && flags.any(Flags::HELD) {
            self.table.hurry_partner(index);
        }
        self.share_room(index);
        self.plan_release(|| core.now());
        let connection = self.table.connection(index);
        let has_work = connection.next_action(connection.is_admitted()).is_some();
        self.steps_left = self.steps_left.saturating_sub(1);
        // There is room for only one callback's error, so that is reported whatever the budget.
        if has_work && (self.steps_left > 0 || flags.any(Flags::ERROR_DUE)) {
            return;
        }
        self.update_interest(core, index);
        if let Some(index) = self.table.shared.datagrams.waiting_socket() {
            self.table.connection(index).flush_datagrams();
        }
        core.check(Activity::Read, self.table.shared.datagrams.take_error());
        self.current = NIL;
        let connection = self.table.connection(index);
        let has_waited = connection.state.flags.take(Flags::WAITS_FOR_POOL);
        let is_admitted = connection.is_admitted();
        connection.state.flags.remove(Flags::READ_FIRST);
        let is_deferred = connection.next_action(is_admitted).is_some();
        let must_wait = !is_admitted && !is_deferred && connection.next_action(true).is_some();
        let new_wait = connection.shared.pressure.new_wait.take();
        if let Some(shortage) =
            new_wait.or((must_wait && !has_waited).then_some(Shortage::OutputPool))
        {
            core.observer.observe(Observation::Waited(shortage));
        }
        if is_deferred {
            core.observer.observe(Observation::BudgetSpent(Budget::Channel));
            let table = &mut self.table;
            table.deferred.push_back(table.sockets.nodes(), index);
        } else if must_wait {
            self.table.wait_for_pool(index);
        } else {
            connection.state.attention =
                if connection.is_routine() { Attention::Routine } else { Attention::Resting };
        }
    }

    /// Starts and ends the waits that follow from what a step has queued, sent or kept.
    fn share_room(&mut self, index: u32) {
        let queued = self.table.connection(index).backlog();
        self.table.shared.ledger.publish(index, queued);
        (&mut self.table as &mut dyn AnyTable).judge_writes(Some(index));
        if self.table.sockets[index].owner.hold != Hold::Nothing {
            self.table.release_writers(index);
        }
        if self.table.sockets[index].owner.has_messages {
            self.table.connection(index).review_memberships();
        }
        if H::MAX_KEPT > 0 {
            self.share_input_buffers();
        }
    }

    fn update_interest<O>(&mut self, core: &mut Core<P, O>, index: u32) {
        let connection = self.table.connection(index);
        let (flags, is_tcp) = (connection.state.flags, connection.status.kind == Kind::Tcp);
        let was = connection.state.interest;
        let interest = connection.level_interest();
        let is_over = connection.state.life.is_over() && !connection.lingers_after_alert();
        let is_level = self.table.trigger(index) == Some(Trigger::Level);
        if !is_level || interest == was || is_over || flags.any(Flags::NEW) {
            return;
        }
        let watch = Watch { interest, ..self.table.sockets.watch(index, Trigger::Level) };
        let (poller, fd) = (&mut core.selector.poller, self.table.fd(index));
        let changed = if is_tcp && [was, interest].contains(&Interest::NONE) {
            // kqueue tells of a reset only through a filter. As an edge, this one stays quiet.
            let alarm = Watch { interest: Interest::WRITE, trigger: Trigger::Edge, ..watch };
            poller.forget(fd);
            P::Poller::control(
                poller.fd(),
                fd,
                Change::Add(if interest == Interest::NONE { alarm } else { watch }),
            )
        } else {
            poller.enqueue(fd, Some(was), watch)
        };
        let mut connection = self.table.connection(index);
        match changed {
            Ok(()) => connection.state.interest = interest,
            Err(errno) => connection.fail(errno),
        }
    }
}
