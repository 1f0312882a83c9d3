//! Channels as a loop's service: what the turn calls for events, the backlog and timers.

use super::channels::Channels;
use super::config::ChannelConfig;
use super::connection::AnyTable;
use super::factory::Factory;
use super::group::deliver_mail;
use super::handler::Handler;
use super::state::Flags;
use crate::error::Result;
use crate::event_loop::{Builder, Context, Core, EventLoop, Lent, Room, Serve};
use crate::io::{Kind, LISTENER_TOKENS};
use crate::net::Listener;
use crate::observe::{Activity, Observation, Observer, Shortage};
use crate::queue::{Key, NIL};
use crate::sys::{Event, Platform};
use crate::time::Instant;

/// In place of the current channel: the messages that have come for this loop's groups, or its listeners.
const MAIL: u32 = NIL - 1;
const LISTENERS: u32 = NIL - 2;

impl<H: Handler, F, P: Platform> Channels<H, F, P> {
    #[inline(never)]
    fn accept<O: Observer>(&mut self, core: &mut Core<P, O>) {
        let outcome = self.table.accept(&mut core.selector, &mut core.observer);
        core.check(Activity::Accept, outcome);
        self.table.reclaim();
        self.current = if self.table.acceptor.has_current() { LISTENERS } else { NIL };
    }

    /// Makes the listeners' retry, if that is due.
    fn resume_accepting<O: Observer>(&mut self, core: &mut Core<P, O>, now: Instant) {
        let outcome = self.table.acceptor.expire(&mut core.selector, now);
        core.check(Activity::Accept, outcome);
    }

    /// Notes an event that is not routine, and makes its source current unless it is listed.
    #[inline(never)]
    pub(super) fn notice(&mut self, event: Event) {
        let Some((index, entry)) = self.table.sockets.notice(event) else {
            // Otherwise the event's channel has closed since the event was collected.
            if event.token() as u32 >= LISTENER_TOKENS {
                self.table.acceptor.notice(event, self.table.shared.config.turn_budget);
                self.make_current(LISTENERS);
            }
            return;
        };
        entry.owner.flags.insert(Flags::ACTIVE);
        if event.is_read_closed() && entry.socket.status.kind == Kind::Tcp {
            entry.owner.flags.insert(Flags::PEER_HAS_ENDED);
            entry.owner.restart_silence_if_left();
        }
        if self.table.attend(index) {
            self.make_current(index);
        }
        if let Some(errno) = event.refusal() {
            self.table.connection(index).fail(errno);
        }
    }
}

impl<H: Handler, F: Factory<H>, P: Platform> Channels<H, F, P> {
    /// When a service is next to connect to its upstream.
    fn connect_at(&self) -> Option<Instant> {
        self.factory.deadline(self.table.acceptor.is_closing).filter(|_| !self.table.is_stopped)
    }

    /// Kept out of the turn, so that the path of a routine read is compiled with no other in view.
    #[inline(never)]
    fn work_on_current<O: Observer>(&mut self, core: &mut Core<P, O>) {
        if self.current == MAIL {
            self.current = NIL;
            let service = Lent { handlers: Some(&self.handlers), ..self.table.lend() };
            let deliver = |scheduler: &mut _| deliver_mail(&mut Context { scheduler, service });
            let outcome = core.call(Activity::Task, None, deliver);
            core.check(Activity::Task, outcome);
        } else if self.current == LISTENERS {
            self.accept(core);
        } else if let Some(fresh) = self.act(core, self.current) {
            self.answer(core, fresh);
        }
    }
}

impl<H: Handler, F: Factory<H>, P: Platform> Serve<P> for Channels<H, F, P> {
    fn lend(&mut self) -> Lent<'_> {
        Lent { handlers: Some(&self.handlers), ..self.table.lend() }
    }

    #[inline]
    fn has_current(&self) -> bool {
        self.current != NIL
    }

    #[inline(always)]
    fn work<O: Observer>(&mut self, core: &mut Core<P, O>, event: Option<Event>) {
        match event {
            Some(event) => {
                if let Some(fresh) = self.read_routinely(core, event) {
                    self.answer(core, fresh);
                }
            }
            None => self.work_on_current(core),
        }
    }

    #[inline]
    fn has_backlog(&self) -> bool {
        let table = &self.table;
        let has_news = table.shared.accounts().has_news()
            || table.shared.ledger.mailbox.is_flagged()
            || table.shared.ledger.handle.has_word_of_shortage()
            || table.shared.idlers.has_candidate
            || table.acceptor.has_backlog(|_| false);
        has_news
            || !table.pending.is_empty()
            || !table.deferred.is_empty()
            || table.shared.can_readmit()
    }

    #[inline]
    fn begin_turn(&mut self) {
        let table = &mut self.table;
        table.pending.append(table.sockets.nodes(), &mut table.deferred);
    }

    #[inline]
    fn begin_pass(&mut self) {
        let table = &mut self.table;
        if table.shared.accounts().has_news() {
            table.take_news();
        }
        if let Some(is_short) = table.shared.ledger.handle.take_shortage() {
            table.shared.idlers.is_slot_wanted = is_short;
        }
        table.reclaim();
        table.shared.pressure.readmissions = table.sockets.len();
        table.running = core::mem::take(&mut table.pending);
        table.is_mail_due = table.shared.ledger.mailbox.is_flagged();
    }

    #[inline]
    fn admit_task<O: Observer>(&mut self, core: &mut Core<P, O>) -> bool {
        let was_held = self.holds_tasks();
        let is_admitted = self.table.shared.admits_tasks();
        self.table.shared.pressure.has_waiting_task = !is_admitted;
        if !is_admitted && !was_held {
            core.observer.observe(Observation::Waited(Shortage::OutputPool));
        }
        is_admitted
    }

    #[inline]
    fn holds_tasks(&self) -> bool {
        self.table.shared.pressure.has_waiting_task && !self.table.shared.admits_tasks()
    }

    fn admits_timer(&self) -> bool {
        self.table.shared.admits_tasks()
    }

    fn room_on(&mut self, source: Key) -> Room {
        self.table.room_on(source)
    }

    #[inline]
    fn take_next(&mut self) -> bool {
        let table = &mut self.table;
        let mail = core::mem::take(&mut table.is_mail_due).then_some(MAIL);
        let listed = mail.or_else(|| table.running.pop_front(table.sockets.nodes()));
        let next = listed.or_else(|| table.readmit()).or_else(|| {
            table
                .acceptor
                .take_next(|_| false, table.shared.config.turn_budget)
                .then_some(LISTENERS)
        });
        next.map(|index| self.make_current(index)).is_some()
    }

    #[inline]
    fn deadline(&self) -> Option<Instant> {
        let table = &self.table;
        let retry =
            Instant::earliest(table.acceptor.backoff.retry_at, table.sockets.backoff.retry_at);
        let pressure = Instant::earliest(self.relief_at(), table.shared.pressure.release_at);
        let timer = table.shared.wheel.next_deadline();
        Instant::earliest(
            Instant::earliest(timer, self.connect_at()),
            Instant::earliest(retry, pressure),
        )
    }

    fn expire<O: Observer>(&mut self, core: &mut Core<P, O>, now: Instant) {
        self.table.expire(now);
        self.relieve(now);
        self.release_pages(now);
        self.resume_accepting(core, now);
        while self.connect_at().is_some_and(|at| at <= now) {
            let is_shutting_down = self.table.acceptor.is_closing;
            let context =
                &mut Context { scheduler: &mut core.scheduler, service: self.table.lend() };
            let outcome = self.factory.connect(context, is_shutting_down);
            core.check(Activity::Open, outcome);
        }
    }

    fn stop<O: Observer>(&mut self, core: &mut Core<P, O>) {
        self.table.acceptor.close(&mut core.selector);
        self.table.stop(core.scheduler.awaited_jobs());
    }
}

impl<P: Platform, O: Observer> Builder<P, O> {
    /// Builds a loop that serves channels. `factory` makes a handler for each new connection.
    ///
    /// Fails as [`Self::build`] does.
    ///
    /// ```
    /// # use bareloop::*;
    /// # struct Echo;
    /// # impl Handler for Echo {
    /// #     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
    /// #         channel.write(bytes)
    /// #     }
    /// # }
    /// let mut event_loop = EventLoop::builder().serve(ChannelConfig::new(), || Echo)?;
    /// event_loop.listen(Listener::bind("127.0.0.1:0")?)?;
    /// # event_loop.context().stop();
    /// event_loop.run()?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn serve<H, F>(
        self,
        config: ChannelConfig,
        factory: F,
    ) -> Result<EventLoop<Channels<H, F, P>, P, O>>
    where
        H: Handler,
        F: FnMut() -> H,
    {
        self.serve_from(config, factory)
    }

    pub(super) fn serve_from<H: Handler, F: Factory<H>>(
        self,
        config: ChannelConfig,
        factory: F,
    ) -> Result<EventLoop<Channels<H, F, P>, P, O>> {
        config.check()?;
        let config = match &self.memory {
            Some(memory) => {
                config.filling::<H>(memory.remaining().saturating_sub(self.config.memory_size()))
            }
            None if config.releases_pages => config,
            None => config.roomy::<H>(self.platform.memory_allowance() / 4),
        };
        self.build_with(config.memory_size::<H>(), |memory, selector, handle| {
            Channels::new(memory, selector, handle, config, factory)
        })
    }
}

impl<H: Handler, F: Factory<H>, P: Platform, O: Observer> EventLoop<Channels<H, F, P>, P, O> {
    /// Accepts connections from `listener` until the loop stops.
    ///
    /// Accepting pauses while the connection table is full. At the descriptor limit it pauses
    /// too, reports that once to the error hook, and resumes by itself.
    ///
    /// Fails if the loop has `max_listeners` already, or has stopped.
    pub fn listen(&mut self, listener: Listener<P>) -> Result<()> {
        self.listen_for(0, listener)
    }

    pub(super) fn listen_for(&mut self, service: u8, listener: Listener<P>) -> Result<()> {
        self.rouse();
        self.service.table.listen(service, listener)?;
        self.service.resume_accepting(&mut self.core, Instant::ZERO);
        Ok(())
    }
}
