//! A pipeline as a handler: how each callback enters at the head.
//!
//! With one decoder that gets the channel's own bytes, the channel keeps what is left of them. Any
//! other pipeline with a decoder is *stacked*, and borrows the channel's buffer for each callback.
//! Each of its stages sees each byte once.

use super::builder::{Pipeline, State};
use super::chain::{Chain, Deadlines, Order, Signal};
use super::holding::{NO_ROOM, Segments, is_leaving};
use super::layout::Layout;
use super::stage::Notice;
use super::way::Head;
use crate::channel::{Channel, Handler, Store};
use crate::error::{Error, Result};

/// A stage that makes up to so many bytes of each one is stopped by a pause without overflowing.
const MAX_GROWTH: usize = 8;

/// One callback of a stacked pipeline.
struct Pass<'a, 'c, Stages> {
    stages: &'a mut Stages,
    state: &'a mut State,
    head: Head<'a, 'c, true>,
    store: Store<'c>,
}

impl<Stages: Chain<[u8], [u8]>> Pass<'_, '_, Stages> {
    fn order(&mut self, order: Order) -> Result<()> {
        self.stages.order(order, &mut Segments::new(self.store.parts()), &mut self.head)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        let result =
            self.stages.signal(signal, &mut Segments::new(self.store.parts()), &mut self.head);
        if self.head.notes.arrived > 0 {
            *self.state = State::Growing;
        }
        result
    }

    /// Passes one message to the first stage, and returns how much of it that has kept.
    #[inline]
    fn give(&mut self, bytes: &[u8]) -> Result<usize> {
        let outer = self.head.channel.begin_offer(bytes.len());
        let result =
            self.stages.read(bytes, &mut Segments::new(self.store.parts()), &mut self.head);
        let kept = self.head.channel.end_offer(outer);
        result.map(|()| kept)
    }

    /// How much to give the first stage at once, with `unseen` bytes of input to go.
    ///
    /// A stage cannot be stopped inside a message, so all that it makes of one may have to be held.
    #[inline]
    fn piece_size(&mut self, unseen: usize, is_trusted: bool) -> usize {
        let free = Segments::new(self.store.parts()).split().0.free();
        let size = if !const { Pipeline::<Stages>::LAYOUT.has_filter } {
            free
        } else if self.head.channel.may_switch {
            // The next handler is to get its bytes as they came, and any frame may be the last.
            1
        } else if is_trusted && *self.state != State::Growing {
            free
        } else {
            free.min(self.store.spare().saturating_sub(unseen)) / MAX_GROWTH
        };
        size.clamp(1, unseen)
    }

    /// Passes a stream's input on while the channel is reading, and leaves in `bytes` what is not.
    #[inline]
    fn read_stream(&mut self, bytes: &mut &[u8]) -> Result<()> {
        if self.store.is_replay {
            self.order(Order::Resume)?;
        }
        let is_trusted = *self.state != State::Fresh;
        while !bytes.is_empty() {
            if !self.head.channel.is_reading()
                && (bytes.len() <= self.store.spare() || is_leaving(self.head.channel))
            {
                break;
            }
            let size = self.piece_size(bytes.len(), is_trusted);
            self.head.notes.arrived = 0;
            let kept = self.give(&bytes[..size])?;
            *bytes = &bytes[size - kept..];
            if kept > 0 && (self.head.channel.is_reading() || bytes.len() > self.store.spare()) {
                return Err(Error::invalid("a stage that keeps input needs MAX_KEPT"));
            }
            *self.state = match (*self.state, self.head.notes.arrived) {
                (_, arrived) if arrived > size => State::Growing,
                (State::Fresh | State::Even, arrived) if arrived < size => State::Shrinking,
                (State::Fresh, _) => State::Even,
                (state, _) => state,
            };
        }
        let is_lost = bytes.len() > self.store.spare() && self.head.channel.is_open();
        if is_lost { Err(NO_ROOM) } else { Ok(()) }
    }

    /// Nothing is held from one datagram to the next, whatever becomes of this one.
    fn read_datagram(&mut self, bytes: &[u8]) -> Result<()> {
        self.head.notes.datagram = Some((bytes.as_ptr().addr(), bytes.len()));
        let result = self.give(bytes);
        self.head.notes.is_spoiled |= result.is_err();
        result.and(self.order(Order::Flush))
    }

    fn end_of_input(&mut self) -> Result<()> {
        if let Some(depth) = self.head.notes.ending.take() {
            return self.order(Order::End(depth));
        }
        self.signal(Signal::Notice(Notice::EndOfInput))?;
        // A stage may have taken the notice. If that owes no bytes, the last frame is due anyway.
        let is_due = *self.state == State::Even && self.head.notes.ending.is_none();
        if is_due { self.order(Order::Flush) } else { Ok(()) }
    }
}

impl<Stages: Chain<[u8], [u8]>> Pipeline<Stages> {
    const LAYOUT: Layout = Stages::LAYOUT.behind_head();
    const IS_STACKED: bool = Self::LAYOUT.is_stacked();

    /// Runs a callback of a stacked pipeline, and keeps what that leaves of `input`.
    #[inline]
    fn enter_stacked<'b>(
        &mut self,
        channel: &mut Channel<'_>,
        mut input: &'b [u8],
        travel: impl FnOnce(&mut Pass<'_, '_, Stages>, &mut &'b [u8]) -> Result<()>,
    ) -> Result<()> {
        let store = channel.borrow_store(&const { &Self::LAYOUT }.division());
        let mut head = Head::new(channel);
        head.notes.holders = Self::LAYOUT.holders;
        if let State::Ending(depth) = self.state {
            head.notes.ending = Some(depth);
        }
        let mut pass = Pass { stages: &mut self.stages, state: &mut self.state, head, store };
        let result = travel(&mut pass, &mut input);
        let Pass { head, store, state, .. } = &mut pass;
        if let Some(depth) = head.notes.ending {
            **state = State::Ending(depth);
        } else if let State::Ending(_) = state {
            **state = State::Growing;
        }
        let is_wanted = result.is_ok() && (input.is_empty() || head.channel.is_open());
        head.channel.return_store(store, if is_wanted { input } else { &[] });
        result
    }

    /// What comes before every callback. Any may be the first, if a wrapper does not forward `open`.
    #[inline]
    fn enter(&self, channel: &mut Channel<'_>) {
        if Self::LAYOUT.has_encoder && self.state == State::Fresh {
            channel.note_encoder();
        }
    }

    /// What follows every callback.
    #[inline]
    fn leave(&mut self, channel: &mut Channel<'_>, result: Result<()>) -> Result<()> {
        if result.is_err() {
            self.state = State::Failed;
        } else if !Self::IS_STACKED || self.state == State::Failed {
            self.state = State::Growing;
        }
        let Deadlines { any, for_reply } = self.stages.deadlines(0, channel);
        channel.note_deadline(for_reply.is_some());
        if let Some(deadline) = any {
            channel.set_timer_by(deadline);
        }
        result
    }

    fn signal(&mut self, channel: &mut Channel<'_>, signal: Signal) -> Result<()> {
        self.enter(channel);
        let result = if Self::IS_STACKED {
            self.enter_stacked(channel, &[], |pass, _| match signal {
                Signal::Notice(Notice::EndOfInput) => pass.end_of_input(),
                _ => pass.signal(signal),
            })
        } else {
            self.stages.signal(signal, &mut Segments::default(), &mut Head::<false>::new(channel))
        };
        self.leave(channel, result)
    }
}

impl<Stages: Chain<[u8], [u8]>> Handler for Pipeline<Stages> {
    const MAX_KEPT: usize = Self::LAYOUT.max_kept();

    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.signal(channel, Signal::Notice(Notice::Open))
    }

    #[inline]
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        self.enter(channel);
        let result = if !Self::IS_STACKED {
            self.stages.read(bytes, &mut Segments::default(), &mut Head::<false>::new(channel))
        } else if channel.carries_datagrams() {
            self.enter_stacked(channel, &[], |pass, _| pass.read_datagram(bytes))
        } else if channel.ask_for_store(Self::LAYOUT.holders, bytes.len()) {
            Ok(())
        } else {
            self.enter_stacked(channel, bytes, |pass, input| pass.read_stream(input))
        };
        self.leave(channel, result)
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.signal(channel, Signal::Notice(Notice::EndOfInput))
    }

    fn writability(&mut self, channel: &mut Channel<'_>, writable: bool) -> Result<()> {
        self.signal(channel, Signal::Notice(Notice::Writability(writable)))
    }

    /// The message passes every outbound stage. If the last of those take a type other than `[u8]`
    /// or `str`, it enters where they write one of the two.
    fn write_message(&mut self, channel: &mut Channel<'_>, message: &[u8]) -> Result<()> {
        self.stages.write_message(message, &mut Head::<false>::new(channel))
    }

    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        if channel.hear_timer() {
            self.signal(channel, Signal::Notice(Notice::Timer))?;
        }
        let now = channel.now();
        if self.stages.deadlines(0, channel).for_reply.is_some_and(|due| due <= now) {
            channel.note_deadline_has_come();
        }
        self.signal(channel, Signal::Time(now))
    }

    fn shutdown(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.signal(channel, Signal::Notice(Notice::Shutdown))
    }

    fn error(&mut self, channel: &mut Channel<'_>, error: Error) -> Result<()> {
        let result = match self.state {
            State::Failed => Err(error),
            _ => self.signal(channel, Signal::Error(error)),
        };
        if self.state == State::Failed {
            self.state = State::Growing;
        }
        result
    }

    fn closed(&mut self, channel: &mut Channel<'_>) {
        // There is nothing left for an error to close.
        let _ = self.signal(channel, Signal::Notice(Notice::Closed));
    }
}
