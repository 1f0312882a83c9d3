//! What a handler or a task can do with a channel.

use core::fmt;
use core::time::Duration;

use super::connection::{AnyTable, Connection, timer};
use super::id::ChannelId;
use super::input::partial_input::Lender;
use super::output::send::room;
use super::state::{Attention, Flags};
use crate::error::{Error, Result};
use crate::event_loop::{Context, Handlers, Lent, Scheduler};
use crate::queue::NIL;
use crate::sys::Mark;
use crate::time::Instant;

/// One connection, which the loop lends to a callback for as long as that runs.
///
/// You write to the peer, close the connection and set its timer through this type. You cannot keep
/// it. To reach the connection later, keep its [`id`](Self::id), or a [`handle`](Self::handle) for
/// another thread.
///
/// ```
/// use std::time::Duration;
///
/// use bareloop::{Channel, Handler, Result};
///
/// /// Echoes, and says goodbye after a minute of silence.
/// struct Patient;
///
/// impl Handler for Patient {
///     fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
///         channel.set_timer(Duration::from_secs(60));
///         Ok(())
///     }
///
///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
///         channel.set_timer(Duration::from_secs(60));
///         channel.write(bytes)
///     }
///
///     fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
///         channel.write(b"bye")?;
///         channel.close();
///         Ok(())
///     }
/// }
///
/// # #[cfg(feature = "sim")] {
/// // The simulator's clock is virtual, so this does not take a minute.
/// use bareloop::sim::{Script, SimConfig, Simulation};
///
/// let mut sim = Simulation::new(SimConfig::new());
/// let address = sim.serve(bareloop::ChannelConfig::new(), || Patient)?;
/// sim.client(Script::connect(address).send("hi").expect("hi").expect("bye").expect_end());
/// sim.run().unwrap();
/// # }
/// # Ok::<(), bareloop::Error>(())
/// ```
pub struct Channel<'a> {
    pub(super) host: &'a mut dyn AnyTable,
    pub(super) scheduler: &'a mut Scheduler,
    pub(super) index: u32,
    /// The handlers that a message can be written through.
    pub(super) handlers: Option<&'a dyn Handlers>,
    /// Where writes gather while the channel is known to be healthy, with room for a chunk. It is
    /// no larger than that, and is empty when that is not known.
    pub(super) stage: &'a mut [u8],
    pub(super) staged: usize,
    /// Whether the pool could follow the stage with a chunk.
    pub(super) has_spare_chunk: bool,
    /// How much of the input that is being delivered may be kept, and how much is.
    pub(super) may_keep: usize,
    pub(super) kept: usize,
    pub(super) lender: Lender<'a>,
    /// It was reached through a context, and so is not the one whose callback is running.
    pub(super) is_foreign: bool,
    /// No stage had a deadline for a reply when this callback began. False if that is not known.
    pub(super) lacks_deadline: bool,
    /// The callback has asked for [another protocol](Self::switch_protocol).
    pub(crate) is_switching: bool,
    /// The callback is to the first handler of a `Switch`.
    pub(crate) may_switch: bool,
}

impl<'a> Channel<'a> {
    #[inline]
    pub(super) fn new(
        host: &'a mut dyn AnyTable,
        scheduler: &'a mut Scheduler,
        index: u32,
    ) -> Self {
        Self {
            host,
            scheduler,
            index,
            handlers: None,
            stage: &mut [],
            staged: 0,
            has_spare_chunk: false,
            may_keep: 0,
            kept: 0,
            lender: Lender::Absent,
            is_foreign: false,
            lacks_deadline: false,
            is_switching: false,
            may_switch: false,
        }
    }

    /// The channel with this index, which is listed already, on a loop that has channels.
    pub(super) fn listed(context: &'a mut Context<'_>, index: u32) -> Option<Self> {
        let (handlers, host) = (context.service.handlers, context.service.get::<dyn AnyTable>()?);
        Some(Self { handlers, ..Self::new(host, context.scheduler, index) })
    }

    /// The channel's full state. What was staged joins its queue first, to keep the order.
    #[inline]
    pub(super) fn connection(&mut self) -> Connection<'_> {
        if !self.stage.is_empty() {
            let mut connection = self.host.borrow(self.index);
            // A routine read leaves its channel unmarked until this point.
            connection.state.attention = Attention::Listed;
            let staged = &core::mem::take(&mut self.stage)[..core::mem::take(&mut self.staged)];
            match self.is_foreign {
                // If this fails, it resets the peer.
                true => _ = connection.write(staged, true),
                false => connection.queue(staged),
            }
        }
        self.host.borrow(self.index)
    }

    /// Queues all of `bytes`, to be sent when the callback returns.
    ///
    /// The bytes go through the channel's transport, such as TLS, but not through a pipeline's
    /// stages. For that, use [`Self::write_message`].
    ///
    /// `Ok` does not mean that the peer has the bytes. If the connection breaks, that is reported
    /// later to [`Handler::error`](super::Handler::error).
    ///
    /// # Errors
    /// - `Closed` after [`Self::close`] or [`Self::shutdown_output`].
    /// - `InvalidInput` outside `read`, on a datagram channel that is not connected. Use [`Self::send_to`].
    /// - `Full` if the handler would have more than `max_output` queued, or others more than
    ///   `max_backlog`, or if the output pool is used up. The stream would have a hole, so the peer is reset. See [`Self::try_write`].
    ///
    /// A reply of up to `max_output` bytes never fails with `Full`, provided that the channel was
    /// [reading](Self::is_reading) when you took its request. For very small pools, see
    /// [`shared_chunks`](super::ChannelConfig::shared_chunks).
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // Even an empty write must fail on a closed channel, or be a datagram. Neither has a stage.
        let may_stage = !bytes.is_empty() || !self.stage.is_empty();
        match self.stage.get_mut(self.staged..self.staged.wrapping_add(bytes.len())) {
            Some(place) if may_stage => {
                place.copy_from_slice(bytes);
                self.staged += bytes.len();
                Ok(())
            }
            _ => self.write_unstaged(bytes),
        }
    }

    #[inline]
    fn write_unstaged(&mut self, bytes: &[u8]) -> Result<()> {
        let is_foreign = self.is_foreign;
        self.connection().write(bytes, is_foreign)
    }

    /// Writes all of `bytes` if there is [room](Self::room) for them, and returns whether there was.
    /// If not, nothing is written and the stream goes on, so you can skip the bytes or try again in
    /// [`Handler::writability`](super::Handler::writability).
    ///
    /// Otherwise it fails as [`Self::write`] does, as for more than `max_output` bytes.
    pub fn try_write(&mut self, bytes: &[u8]) -> Result<bool> {
        let is_foreign = self.is_foreign;
        if bytes.len() > self.room() && !self.connection().make_room(bytes.len(), is_foreign) {
            return Ok(false);
        }
        // What fits cannot make the channel a laggard, and this writer needs no holding back.
        let was_metered = core::mem::replace(&mut self.host.shared().pressure.is_metered, true);
        let written = self.write(bytes);
        self.host.shared().pressure.is_metered = was_metered;
        written.map(|()| true)
    }

    /// Sends as much queued output as the kernel will take now, instead of when the callback
    /// returns.
    pub fn flush(&mut self) {
        self.connection().flush();
        self.connection().flush_datagrams();
    }

    /// Returns whether you should write more. While this is true, at least one
    /// [chunk](super::ChannelConfig::chunk_size) of output fits.
    ///
    /// After it has returned false, the loop calls
    /// [`Handler::writability`](super::Handler::writability) when there is room again.
    #[inline]
    pub fn is_writable(&mut self) -> bool {
        if self.is_untroubled() {
            return true;
        }
        let mut connection = self.connection();
        connection.note_congestion();
        connection.state.takes_output() && connection.state.writability.is_writable()
    }

    /// Whether the stage alone shows that the channel is open, reading and writable.
    #[inline]
    fn is_untroubled(&self) -> bool {
        !self.stage.is_empty() && (self.staged == 0 || self.has_spare_chunk)
    }

    /// Returns how many bytes can be written now with no risk of `Full`.
    pub fn room(&self) -> usize {
        let view = self.host.peek(self.index);
        room(view.state, view.shared, self.is_foreign) - self.staged
    }

    /// Returns how many written bytes the kernel has yet to take.
    pub fn queued(&self) -> usize {
        self.host.peek(self.index).state.queued() + self.staged
    }

    /// Stops reading, which slows the peer down.
    ///
    /// A paused channel does not notice the end of its input, so the code that pauses it must later
    /// resume or close it. It does notice a reset, and then closes without delivering more input. If
    /// its peer has ended its output and may have left, it is reset when a new client needs its slot.
    ///
    /// Pause while a reply depends on another thread or another channel. That keeps later requests in
    /// order, and no timeout then counts the wait against the peer.
    ///
    /// It is reset 30 s after its last [handle](Self::handle) is dropped, if nothing else is under
    /// way. If its Unix peer closes, it closes after 2 minutes. A datagram channel resumes wherever a stream
    /// would be reset.
    pub fn pause_reading(&mut self) {
        let connection = self.connection();
        connection.state.flags.insert(Flags::PAUSED);
        connection.state.restart_silence_if_left();
        connection.shared.accounts().note_pause(connection.index);
        connection.fd.mark(Mark::Paused);
    }

    /// Starts reading again after [`Self::pause_reading`].
    pub fn resume_reading(&mut self) {
        self.connection().resume();
    }

    /// Returns whether the channel is taking input: it is open, it is not paused, and it has room
    /// for a reply.
    ///
    /// A handler that answers several requests in one `read` should check this before each. When it
    /// is false, stop and [keep](Self::keep) the rest of the input.
    #[inline]
    pub fn is_reading(&mut self) -> bool {
        self.is_untroubled() && !self.is_foreign || self.is_reading_after_all()
    }

    fn is_reading_after_all(&mut self) -> bool {
        if !self.is_foreign {
            self.host.judge_writes(Some(self.index));
        }
        let (is_switching, may_keep) = (self.is_switching, self.may_keep);
        let mut connection = self.connection();
        connection.note_congestion();
        let is_reading = connection.state.wants_input() && connection.is_admitted();
        if !is_reading && may_keep > 0 {
            // The pool may have room again before this callback returns.
            connection.state.flags.insert(Flags::REPLAY);
        }
        // The rest of a datagram cannot wait.
        connection.state.life.is_open() && (connection.is_datagram() || is_reading && !is_switching)
    }

    /// Keeps the last `len` bytes of the input for later, such as a request that is not yet
    /// complete. Call it within [`Handler::read`](super::Handler::read).
    ///
    /// The kept bytes are delivered again at the front of the next input. If the channel is not
    /// [reading](Self::is_reading), they are delivered as soon as it is, without waiting for more.
    /// They are delivered one last time when the input [ends](Self::is_input_ending), and are then
    /// dropped.
    ///
    /// Fails with `InvalidInput` on a datagram channel, if `len` is more than the input, or if the
    /// handler's [`MAX_KEPT`](super::Handler::MAX_KEPT) is zero.
    pub fn keep(&mut self, len: usize) -> Result<()> {
        if len > self.may_keep {
            return Err(Error::invalid(
                "only a read's own input can be kept, by a handler with MAX_KEPT, which a wrapper must forward",
            ));
        }
        self.kept = len;
        Ok(())
    }

    /// Returns whether the handler, or one of its decoders, had [kept](Self::keep) input when this
    /// callback began. After a timeout, true means that the peer stopped inside a frame, and false
    /// that it was idle.
    ///
    /// It is always false in a completion, and for a channel that you got from a [`Context`].
    pub fn has_kept_input(&self) -> bool {
        match &self.lender {
            Lender::Absent => false,
            Lender::Lent(had_input) => *had_input,
            Lender::Free(input) => input.len(self.index) > 0,
            Lender::Replaying(_) | Lender::InUse | Lender::Asked(_) => true,
        }
    }

    /// Returns whether the peer has ended its input, so that no more will follow what is
    /// [kept](Self::keep).
    ///
    /// ```
    /// /// A last record need not have its separator.
    /// fn read_rest(channel: &mut bareloop::Channel<'_>, rest: &[u8]) -> bareloop::Result<()> {
    ///     if channel.is_input_ending() { channel.write(rest) } else { channel.keep(rest.len()) }
    /// }
    /// ```
    pub fn is_input_ending(&self) -> bool {
        self.host.peek(self.index).state.flags.any(Flags::LAST_INPUT)
    }

    /// Makes this channel and `other` partners, for relaying between them. The loop then reads from
    /// each only as much as the *other* has room to send, so a slow receiver slows the sender.
    ///
    /// By default, the end of one's input ends the other's output, and both close when both inputs have ended.
    ///
    /// A graceful shutdown never treats partners as idle. If one is reset while the other is still
    /// open, the other is reset too when it closes, so its peer learns that the stream was cut.
    ///
    /// Fails with `InvalidInput` if `other` has closed or is this channel, or if either has a
    /// partner already.
    pub fn pair(&mut self, other: ChannelId) -> Result<()> {
        let is_free = |host: &dyn AnyTable, index| host.peek(index).state.partner == NIL;
        let (own, far) = (self.index, other.key.index);
        self.connection();
        if own == far
            || self.context().channel(other).is_none()
            || !is_free(self.host, own)
            || !is_free(self.host, far)
        {
            return Err(Error::invalid("only two open channels without partners can be paired"));
        }
        for (one, other) in [(own, far), (far, own)] {
            self.host.borrow(one).state.partner = other;
            self.host.shared().accounts().note_pair(one, other);
        }
        Ok(())
    }

    /// Returns the channel that this one is [paired](Self::pair) with, or `None` if there is none
    /// or it is gone.
    pub fn partner(&mut self) -> Option<Channel<'_>> {
        let partner = self.connection().state.partner;
        (partner != NIL && self.host.touch(self.host.key(partner))).then(|| Channel {
            handlers: self.handlers,
            ..Channel::new(self.host, self.scheduler, partner)
        })
    }

    /// Returns the channel's tag, a number that you can use to say what the channel is for. It
    /// starts as zero.
    pub fn tag(&self) -> u32 {
        self.host.peek(self.index).state.tag
    }

    /// Sets the number that [`Self::tag`] returns.
    pub fn set_tag(&mut self, tag: u32) {
        self.connection().state.tag = tag;
        self.host.shared().accounts().note_known(self.index);
    }

    /// Ends the output once everything queued has been sent, and goes on reading. The channel
    /// closes when its input has ended too.
    ///
    /// Only a stream socket can be half closed. On any other channel this acts as [`Self::close`].
    pub fn shutdown_output(&mut self) {
        self.connection().close_output();
    }

    /// Closes the channel without losing output.
    ///
    /// The loop sends what is queued, however long the peer takes. It then
    /// [lingers](super::ChannelConfig::linger) until the peer closes. Meanwhile it discards input,
    /// and calls only the handler's `error` and `closed`.
    ///
    /// A member of a [group](super::ChannelGroup) first gets what has been written to that so far,
    /// and takes writes until then.
    pub fn close(&mut self) {
        self.connection().close();
    }

    /// Closes the channel once its handler has stopped producing output.
    pub(crate) fn close_when_done(&mut self) {
        let mut connection = self.connection();
        connection.state.flags.insert(Flags::CLOSE_WHEN_DONE);
        connection.note_end_of_input();
    }

    /// Ends the channel after an error that nothing has handled.
    pub(crate) fn give_up(&mut self) {
        self.connection().give_up();
    }

    /// Closes the channel at once. Unsent output is lost, and the peer sees a reset.
    pub fn abort(&mut self) {
        self.connection().abort();
    }

    /// Returns whether the channel has been neither closed nor aborted.
    pub fn is_open(&self) -> bool {
        self.host.peek(self.index).state.life.is_open()
    }

    /// Has the loop call [`Handler::timer`](super::Handler::timer) after `delay`. A channel has one
    /// timer, so this replaces any earlier time.
    ///
    /// A delay of over 5 s in `open` is the channel's timeout, and so is the same delay when you put
    /// that off. Any other timer may write a reply, so the channel does not
    /// [end cleanly](super::Handler::end_of_input) by itself while that is set. A graceful shutdown waits
    /// for a timer of either kind that is due within the shutdown's timeout.
    pub fn set_timer(&mut self, delay: Duration) {
        let (deadline, mut connection) = (self.now() + delay, self.connection());
        if connection.state.life.is_open() {
            connection.note_timer(delay);
            connection.cancel_timer();
            connection.shared.wheel.arm(timer(connection.index), deadline);
        }
    }

    /// Reads the loop's clock.
    pub fn now(&self) -> Instant {
        self.scheduler.handle.now()
    }

    /// Cancels the channel's timer, if it is set.
    ///
    /// ```
    /// /// The peer has logged in in time, and is a client that wants large buffers.
    /// fn admit(channel: &mut bareloop::Channel<'_>) -> bareloop::Result<()> {
    ///     channel.cancel_timer();
    ///     channel.set_options(bareloop::SocketOptions::new().receive_buffer(1 << 20).no_delay(false))
    /// }
    /// ```
    pub fn cancel_timer(&mut self) {
        if self.is_open() {
            self.connection().cancel_timer();
        }
    }

    /// Returns an id with which tasks, timers and other handlers on this loop can reach the
    /// channel.
    pub fn id(&self) -> ChannelId {
        self.host.peek(self.index).shared.accounts().note_known(self.index);
        self.own_id()
    }

    /// Its id, for a use that gives no timer a way to it.
    pub(super) fn own_id(&self) -> ChannelId {
        ChannelId { key: self.host.key(self.index), loop_id: self.scheduler.loop_id() }
    }

    /// Returns the channel's loop, through which you can post tasks, set timers and reach other
    /// channels.
    pub fn context(&mut self) -> Context<'_> {
        // The context can reach this channel again.
        self.connection();
        Context {
            scheduler: self.scheduler,
            service: Lent { handlers: self.handlers, ..self.host.lend() },
        }
    }
}

impl fmt::Debug for Channel<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Channel").field(&&*self.host.peek(self.index).fd).finish()
    }
}
