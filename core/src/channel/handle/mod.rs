//! Channels, as other threads see them.
//!
//! Every call is one task on the channel's loop, and that queue alone gives them their order.

pub(super) mod ledger;
mod patience;
pub(super) mod refusal;
mod room;

use core::fmt;

use super::api::Channel;
use super::completions::Milestone;
use super::connection::AnyTable;
use super::id::ChannelId;
use super::output::write::too_far_behind;
use super::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{ChannelFuture, Context, Duty, Fingerprint, Notice, Promise, TaskResult};
use crate::guard::{guard, is_unwinding};
use crate::memory::{Inline, MAX_CAPTURE};
use crate::queue::Key;
use crate::sync::{Rejected, polling};
use ledger::SharedLedger;
use refusal::{DroppedHandle, Refusal};

/// The handle is a [`Duty::Writer`] of its channel.
const IS_OWED: u32 = 1;

const GONE: Error = Error::new(ErrorKind::Closed, "the channel has closed");

/// Writes to a channel, or closes it, from any thread. Get one from [`Channel::handle`]. Calls take
/// effect in the order in which they were made.
///
/// Each call is posted to the loop as a task, so it fails with `Full` if the task queue is full,
/// and with `Closed` if the loop has stopped. A call for a channel that has closed does nothing.
///
/// A handle that the channel gives out for a request counts as an unfinished reply until it is dropped, or the
/// channel is [resumed](Channel::resume_reading) through it. The peer is reset if a thread panics while it owns a
/// handle, or if an async task that owns such a handle fails or is cancelled.
///
/// ```
/// use std::io::{Read, Write};
///
/// use bareloop::{Channel, Handler, Result, Server};
///
/// /// Answers from another thread.
/// struct Delegate;
///
/// impl Handler for Delegate {
///     fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
///         channel.pause_reading();
///         let handle = channel.handle();
///         std::thread::spawn(move || -> Result<()> {
///             handle.write(b"done")?;
///             handle.close()
///         });
///         Ok(())
///     }
/// }
///
/// let server = Server::bind("127.0.0.1:0")?.serve(|| Delegate)?;
/// let mut client = std::net::TcpStream::connect(server.handle().local_address().to_string())?;
/// client.write_all(b"?")?;
/// let mut reply = String::new();
/// client.read_to_string(&mut reply)?;
/// assert_eq!(reply, "done");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ChannelHandle {
    pub(super) ledger: SharedLedger,
    id: ChannelId,
    /// The generation of the channel's account, and [`IS_OWED`].
    account: u32,
}

impl Channel<'_> {
    /// Returns a handle with which other threads can write to this channel or close it.
    pub fn handle(&self) -> ChannelHandle {
        let shared = self.host.peek(self.index).shared;
        let account = shared.accounts().key(self.index).generation;
        let is_own = shared.accounts().worker() == self.index;
        ChannelHandle { ledger: shared.ledger.clone(), id: self.id(), account }.owed_if(is_own)
    }
}

impl ChannelHandle {
    /// Returns the channel's id.
    pub fn id(&self) -> ChannelId {
        self.id
    }

    /// Returns whether the channel has closed. Writes to it then succeed and do nothing, so a thread that
    /// streams without end should ask this.
    pub fn is_closed(&self) -> bool {
        self.ledger.handle.accounts().key(self.id.key.index) != self.account()
    }

    fn account(&self) -> Key {
        Key { generation: self.account & !IS_OWED, ..self.id.key }
    }

    fn give_notice(&self, notice: Notice) {
        self.ledger.handle.accounts().give_notice(self.account(), notice);
        self.ledger.handle.tell_news();
    }

    /// A handle that the channel's own work has made may be for its reply. One from `open` is kept for
    /// the channel's whole life, so its drop cannot be waited for.
    fn owed_if(mut self, is_own: bool) -> Self {
        let handle = &self.ledger.handle;
        if is_own && handle.accounts().is_opening() {
            handle.accounts().note_subscribed(self.id.key.index);
        } else if is_own {
            handle.accounts().owe_writer(self.account(), handle.now(), true);
            self.account |= IS_OWED;
        }
        self
    }

    fn refuse<T>(&self, rejected: Rejected<T>, write: Fingerprint) -> Rejected<T> {
        rejected.leaving(Refusal::new(&self.ledger.handle, self.account(), Some(write)))
    }

    fn refuse_write<B: AsRef<[u8]>>(&self, buffer: B, error: Error) -> Rejected<B> {
        let write = Fingerprint::of(buffer.as_ref());
        self.refuse(Rejected::new(buffer, error), write)
    }

    /// Runs `action` with the channel, on the channel's loop. The closure may capture up to 48
    /// bytes. It is handed back if the task queue is full or the loop has stopped, which counts
    /// as a refused [write](Self::write).
    ///
    /// If `action` panics or returns an error, the error hook is told and the peer is reset, as for
    /// an error that a [handler](crate::Handler::error) does not deal with.
    pub fn post<F, R>(&self, action: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce(&mut Channel<'_>) -> R + Send + 'static,
        R: TaskResult,
    {
        const {
            let fits = size_of::<(ChannelId, F)>() <= MAX_CAPTURE;
            assert!(fits, "a closure that is posted to a channel may capture 48 bytes at most");
        }
        let run = |(id, action): (ChannelId, F), context: &mut Context<'_>| {
            let Some(mut channel) = context.channel(id) else { return Ok(()) };
            channel.connection().break_silence();
            action(&mut channel).into_result()
        };
        let fingerprint = || Fingerprint::of(&size_of::<F>().to_ne_bytes());
        self.ledger.handle.accounts().go_on(self.account(), fingerprint);
        let posted = self.ledger.handle.post_with(self.account(), (self.id, action), run);
        posted.map_err(|rejected| self.refuse(rejected.map(|(_, action)| action), fingerprint()))
    }

    /// Writes a buffer: a `&'static [u8]`, a `Vec`, an `Arc<[u8]>`, or an array of up to 48 bytes.
    ///
    /// The bytes do not go through a pipeline's stages. For that, use [`Self::write_message`].
    ///
    /// The buffer is handed back with `Full` if the channel has `max_output` bytes waiting,
    /// counting the writes that are still on their way to it. Wait for [`Self::room`], and write it
    /// again. If you neither write the same bytes again nor [take the buffer back](Rejected::into_inner), the
    /// peer is reset.
    ///
    /// If this call succeeds but the loop later has no room for the bytes, it aborts the channel
    /// and tells the error hook. So a write never goes missing from the middle of a stream.
    ///
    /// ```
    /// use bareloop::{ChannelHandle, Result};
    ///
    /// fn send(channel: &ChannelHandle, messages: impl Iterator<Item = Vec<u8>>) -> Result<()> {
    ///     for mut message in messages.take_while(|_| !channel.is_closed()) {
    ///         while let Err(rejected) = channel.write(message) {
    ///             message = rejected.into_inner();
    ///             channel.room()?.wait(None)?;
    ///         }
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn write<B: AsRef<[u8]> + Send + 'static>(&self, buffer: B) -> Result<(), Rejected<B>> {
        self.post_write(buffer, take_write)
    }

    /// Writes a message through the channel's handler, and so through a pipeline's outbound stages.
    /// See [`Channel::write_message`].
    ///
    /// Fails as [`Self::write`] does. A message has to be copied, so one of more than half of
    /// `max_output` is handed back with `InvalidInput`.
    pub fn write_message<B>(&self, message: B) -> Result<(), Rejected<B>>
    where
        B: AsRef<[u8]> + Send + 'static,
    {
        if message.as_ref().len() > self.ledger.max_output as usize / 2 {
            let error = Error::invalid("a message from a handle can be half of max_output at most");
            return Err(self.refuse_write(message, error));
        }
        self.post_write(message, |channel, message| channel.write_message(message.as_ref()))
    }

    /// Has `take` called with `buffer` on the loop, unless the channel is too far behind.
    fn post_write<B: AsRef<[u8]> + Send + 'static>(
        &self,
        buffer: B,
        take: impl Fn(&mut Channel<'_>, B) -> Result<()> + Copy + Send + 'static,
    ) -> Result<(), Rejected<B>> {
        let (ledger, key) = (&self.ledger, self.id.key);
        ledger.handle.accounts().go_on(self.account(), || Fingerprint::of(buffer.as_ref()));
        // Once the channel has closed, it is the slot's next one that may be behind.
        let charge = ledger.charge(key.index, buffer.as_ref().len());
        let Some(charge) = charge.or_else(|| self.is_closed().then_some(0)) else {
            return Err(self.refuse_write(buffer, too_far_behind(ledger.max_output)));
        };
        let run = move |(key, charge, buffer): (Key, u32, B), context: &mut Context<'_>| {
            let outcome = guard(|| {
                let Some(mut channel) = context.channel_by_key(key) else { return Ok(()) };
                channel.host.shared().pressure.is_metered = true;
                let taken = take(&mut channel, buffer);
                account_for_write(&mut channel, taken)
            });
            context.scheduler.has_written = true;
            if let Some(host) = context.service.get::<dyn AnyTable>() {
                host.shared().pressure.is_metered = false;
                host.shared().ledger.refund(key.index, charge);
            }
            outcome?
        };
        ledger.handle.post_with(Key::NONE, (key, charge, buffer), run).map_err(|rejected| {
            ledger.refund(key.index, charge);
            let error = rejected.error();
            self.refuse_write(rejected.into_inner().2, error)
        })
    }

    /// Returns a future that completes when a [write](Self::write) is worth trying again: the
    /// channel has caught up or closed, and its loop's queue has had room. You can block on it,
    /// await it, or give it a callback. In a handler, use [`Channel::wait_for_room`] instead.
    ///
    /// While you wait, a peer that takes nothing for its [stall
    /// timeout](super::ChannelConfig::stall_timeout) is cut, because it is holding up your work. To
    /// wait for a peer however long it takes, use [`Milestone::Written`].
    ///
    /// Fails as [`Handle::room`](crate::Handle::room) does. After `Full`, write or ask again within 1 s, or the
    /// peer is reset.
    pub fn room(&self) -> Result<ChannelFuture> {
        let handle = &self.ledger.handle;
        self.join_line().inspect_err(|error| {
            // A writer that gives up here leaves its reply unfinished.
            if error.kind() == ErrorKind::Full {
                handle.accounts().await_next_write(self.account(), handle.now());
                handle.tell_news();
            }
        })
    }

    fn join_line(&self) -> Result<ChannelFuture> {
        self.ledger.handle.accounts().excuse(self.account());
        self.ledger.handle.room_on(self.id.key)
    }

    /// Closes the channel as [`Channel::close`] does, after the calls made so far. Fails if the
    /// task queue is full or the loop has stopped.
    pub fn close(&self) -> Result<()> {
        let close = |id, context: &mut Context<'_>| {
            context.channel(id).iter_mut().for_each(Channel::close);
            Ok(())
        };
        Ok(self.ledger.handle.post_with(self.account(), self.id, close)?)
    }

    /// Returns a future that completes when the channel reaches `milestone`, after the calls made
    /// so far. Fails if `max_futures` are in use, the task queue is full or the loop has stopped.
    ///
    /// If the channel is gone by the time that the loop gets this call, `Closed` succeeds and the
    /// other milestones fail. So to learn how a close went, ask for the future before you close.
    pub fn future(&self, milestone: Milestone) -> Result<ChannelFuture> {
        let ((mut promise, future), id) = (Promise::of_milestone(&self.ledger.handle)?, self.id);
        self.ledger.handle.post(move |context| match context.channel(id) {
            Some(mut channel) => channel.promise(milestone, promise),
            None => promise
                .complete(context, if milestone == Milestone::Closed { Ok(()) } else { Err(GONE) }),
        })?;
        Ok(future)
    }
}

/// The loop's side of [`ChannelHandle::write`].
fn take_write<B: AsRef<[u8]> + 'static>(channel: &mut Channel<'_>, buffer: B) -> Result<()> {
    let (room, len) = (channel.room(), buffer.as_ref().len());
    let mut connection = channel.connection();
    // A small write is cheaper to copy than to keep track of.
    match len <= room.min(connection.shared.chunks.chunk_size()) {
        true => connection.write(buffer.as_ref(), true),
        false => {
            connection.write_for_other(false, |it, _| it.lend(buffer, true)).map_err(Error::from)
        }
    }
}

/// Tells other threads how far behind a channel is, and deals with a write that it did not take.
fn account_for_write(channel: &mut Channel<'_>, outcome: Result<()>) -> Result<()> {
    let connection = channel.connection();
    connection.break_silence();
    connection.shared.ledger.publish(connection.index, connection.backlog());
    // Any other error fails the task, which resets the channel.
    match outcome {
        Err(error) if error.kind() != ErrorKind::Closed => return Err(error),
        Err(_) => connection.state.flags.insert(Flags::DROPPED_WRITE),
        Ok(()) => {}
    }
    Ok(())
}

impl Clone for ChannelHandle {
    fn clone(&self) -> Self {
        let (handle, account) = (&self.ledger.handle, self.account());
        let mut clone =
            Self { ledger: self.ledger.clone(), id: self.id, account: account.generation };
        if self.account & IS_OWED != 0 && handle.accounts().copy_writer(account) {
            clone.account |= IS_OWED;
            return clone;
        }
        clone.owed_if(handle.is_here() == Some(true) && handle.accounts().worker() == account.index)
    }
}

impl Drop for ChannelHandle {
    fn drop(&mut self) {
        // The thread may have been about to finish a reply.
        if is_unwinding() {
            drop(Refusal::new(&self.ledger.handle, self.account(), None));
        }
        if self.account & IS_OWED != 0 {
            let (handle, account) = (&self.ledger.handle, self.account());
            polling::entrust(|| DroppedHandle::new(handle, account).map(Inline::new));
            handle.pay(account, Duty::Writer);
        }
    }
}

impl fmt::Debug for ChannelHandle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("ChannelHandle").field(&self.id).finish()
    }
}

static_assertions::assert_impl_all!(ChannelHandle: Send, Sync);
