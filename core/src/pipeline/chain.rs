//! The list of stages, as a type, and how things travel along it.
//!
//! A stage is borrowed for as long as those after it run.

use core::marker::PhantomData;

use super::holding::{Holder, Segments, Terms};
use super::layout::{Depth, Layout};
use super::stage::{
    Form, Inbound, Message, Next, Notes, Notice, Outbound, Sealed, Writer, is_stacked,
};
use super::way::{Through, write_whole};
use crate::channel::Channel;
use crate::error::{Error, ErrorKind, Result};
use crate::time::Instant;

pub struct Tail;
pub struct InboundLink<S, Rest>(pub(super) S, pub(super) Rest);
pub struct OutboundLink<S, Rest>(pub(super) S, pub(super) Rest);

/// What travels through the stages besides messages.
#[derive(Clone, Copy)]
pub enum Signal {
    Notice(Notice),
    Error(Error),
    Time(Instant),
}

/// What the holders of a stacked pipeline are to do with their bytes. No stage can stop it.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// The channel is reading again. The last holder has the oldest bytes, so it goes first.
    Resume,
    /// No more bytes will come, and none can wait.
    Flush,
    /// The end of input goes on from the holder at which it has waited.
    End(Depth),
}

/// The stages from some point to the tail. An error from them is one that none handled.
pub trait Chain<In: Message + ?Sized, W: Message + ?Sized> {
    const LAYOUT: Layout;
    /// Whether there is a place in them where stages write bytes or text.
    const TAKES_MESSAGES: bool;

    fn read<'c>(
        &mut self,
        message: In::Of<'_>,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()>;

    fn signal<'c>(
        &mut self,
        signal: Signal,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()>;

    fn order<'c>(
        &mut self,
        order: Order,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()>;

    /// Writes a message from the last place where stages write bytes or text.
    fn write_message<'c>(&mut self, message: &[u8], way: &mut impl Writer<'c, W>) -> Result<()>;

    /// `place` counts the stages before these that are no timeouts.
    fn deadlines(&mut self, place: u32, channel: &mut Channel<'_>) -> Deadlines;
}

/// The earliest deadline of some stages, and the earliest that may be for a reply.
pub struct Deadlines {
    pub(super) any: Option<Instant>,
    pub(super) for_reply: Option<Instant>,
}

fn write_here<'c, W: Message + ?Sized>(message: &[u8], way: &mut impl Writer<'c, W>) -> Result<()> {
    const NOT_TEXT: Error = Error::new(
        ErrorKind::InvalidInput,
        "the pipeline writes text, and the message is not UTF-8",
    );
    write_whole(way, W::message_of_bytes(message).ok_or(NOT_TEXT)?)
}

impl<In: Message + ?Sized, W: Message + ?Sized> Chain<In, W> for Tail {
    const LAYOUT: Layout = Layout::TAIL;
    const TAKES_MESSAGES: bool = !matches!(W::MESSAGE_FORM, Form::Other);

    fn read<'c>(
        &mut self,
        _: In::Of<'_>,
        _: &mut Segments<'_>,
        _: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        Ok(())
    }

    fn signal<'c>(
        &mut self,
        signal: Signal,
        _: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        match signal {
            Signal::Error(error) if !error.is_disconnect() => {
                way.notes().is_unhandled = true;
                return Err(error);
            }
            Signal::Error(_) => way.channel().give_up(),
            Signal::Notice(Notice::EndOfInput) => way.channel().close_when_done(),
            Signal::Notice(Notice::Idle) => way.channel().close_as_idle(),
            Signal::Notice(_) | Signal::Time(_) => {}
        }
        Ok(())
    }

    fn order<'c>(
        &mut self,
        _: Order,
        _: &mut Segments<'_>,
        _: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        Ok(())
    }

    fn write_message<'c>(&mut self, message: &[u8], way: &mut impl Writer<'c, W>) -> Result<()> {
        write_here(message, way)
    }

    fn deadlines(&mut self, _: u32, _: &mut Channel<'_>) -> Deadlines {
        Deadlines { any: None, for_reply: None }
    }
}

/// An inbound stage, with all that a call to it needs. The segments are those of later holders.
struct Visit<'a, 's, S, Rest, Y, In: ?Sized, W: ?Sized> {
    stage: &'a mut S,
    next: Surroundings<'a, 's, Rest, Y>,
    takes: PhantomData<(&'a In, &'a W)>,
}

impl<S, Rest> InboundLink<S, Rest> {
    #[inline]
    fn visit<'a, 's, Y, In: ?Sized, W: ?Sized>(
        &'a mut self,
        segments: &'a mut Segments<'s>,
        way: &'a mut Y,
    ) -> Visit<'a, 's, S, Rest, Y, In, W> {
        let next = Surroundings { rest: &mut self.1, segments, way };
        Visit { stage: &mut self.0, next, takes: PhantomData }
    }
}

impl<'c, S, Rest, Y, In, W> Visit<'_, '_, S, Rest, Y, In, W>
where
    In: Message + ?Sized,
    W: Message + ?Sized,
    S: Inbound<In, W>,
    Rest: Chain<S::Out, W>,
    Y: Writer<'c, W>,
{
    #[inline]
    fn read(&mut self, message: In::Of<'_>) -> Result<()> {
        self.stage.read(message, &mut self.next).or_else(|error| self.recover(error))
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        let result = match signal {
            Signal::Error(error) => return self.error(error),
            Signal::Notice(notice) => self.stage.notice(notice, &mut self.next),
            Signal::Time(now)
                if self.stage.deadline(self.next.way.channel()).is_some_and(|due| due <= now) =>
            {
                self.stage.timer(&mut self.next)
            }
            Signal::Time(_) => Ok(()),
        };
        result.or_else(|error| self.recover(error))?;
        let Surroundings { rest, segments, way } = &mut self.next;
        if let Signal::Time(_) = signal { rest.signal(signal, segments, *way) } else { Ok(()) }
    }

    fn error(&mut self, error: Error) -> Result<()> {
        self.stage
            .error(error, &mut self.next)
            .inspect_err(|_| self.next.notes().is_unhandled = true)
    }

    /// Sends a stage's own error on its way. One that is coming back unhandled is just passed up.
    #[cold]
    fn recover(&mut self, error: Error) -> Result<()> {
        if self.next.notes().is_unhandled {
            return Err(error);
        }
        self.next.way.channel().note_error();
        self.error(error)
    }

    fn pass_on(&mut self, order: Order) -> Result<()> {
        self.next.rest.order(order, self.next.segments, self.next.way)
    }
}

impl<'c, S, Rest, Y, In, W> Holder<'c> for Visit<'_, '_, S, Rest, Y, In, W>
where
    In: Message + ?Sized,
    W: Message + ?Sized,
    S: Inbound<In, W>,
    Rest: Chain<S::Out, W>,
    Y: Writer<'c, W>,
{
    fn offer(&mut self, bytes: &[u8], terms: Terms) -> Result<usize> {
        let message = In::message_of_bytes(bytes).expect("a holder takes bytes");
        self.next.notes().must_decode = terms.is_forced;
        let channel = self.channel();
        let (outer, was_last) =
            (channel.begin_offer(bytes.len()), channel.set_input_ending(terms.is_last));
        let result = self.read(message);
        self.next.notes().must_decode = false;
        if was_last != terms.is_last {
            self.channel().set_input_ending(was_last);
        }
        let kept = self.channel().end_offer(outer);
        result.map(|()| kept)
    }

    fn spoil(&mut self, error: Error) -> Result<()> {
        self.next.notes().is_spoiled = true;
        self.error(error)?;
        self.channel().close_unless_datagram();
        Ok(())
    }

    #[inline]
    fn channel(&mut self) -> &mut Channel<'c> {
        self.next.way.channel()
    }
}

const fn is_holder<In: Message + ?Sized>(max_kept: usize) -> bool {
    max_kept > 0 && matches!(In::MESSAGE_FORM, Form::Bytes)
}

impl<In, W, S, Rest> Chain<In, W> for InboundLink<S, Rest>
where
    In: Message + ?Sized,
    W: Message + ?Sized,
    S: Inbound<In, W>,
    Rest: Chain<S::Out, W>,
{
    const LAYOUT: Layout = match is_holder::<In>(S::MAX_KEPT) {
        true => Rest::LAYOUT.behind_holder(S::MAX_KEPT),
        false => Rest::LAYOUT.behind_stage(S::MAX_KEPT, S::IS_TRANSPARENT),
    };
    const TAKES_MESSAGES: bool = Rest::TAKES_MESSAGES;

    #[inline]
    fn read<'c>(
        &mut self,
        message: In::Of<'_>,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        if !(is_stacked(way) && const { is_holder::<In>(S::MAX_KEPT) }) {
            return self.visit::<_, In, W>(segments, way).read(message);
        } else if way.notes().is_spoiled {
            return Ok(());
        }
        let (bytes, notes) = (In::bytes_of_message(message), way.notes());
        let is_first = segments.count() == notes.holders;
        notes.arrived += if is_first { bytes.len() } else { 0 };
        let is_datagram = notes.datagram == Some((bytes.as_ptr().addr(), bytes.len()));
        let (mut held, mut later) = segments.split();
        let holder = &mut self.visit::<_, In, W>(&mut later, way);
        if is_first && is_datagram && held.len() == 0 {
            return holder.offer(bytes, Terms { is_last: true, is_forced: false }).map(drop);
        }
        held.take_in(holder, bytes)
    }

    fn signal<'c>(
        &mut self,
        signal: Signal,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        if !(is_stacked(way) && const { is_holder::<In>(S::MAX_KEPT) }) {
            return self.visit::<_, In, W>(segments, way).signal(signal);
        }
        let (mut held, mut later) = segments.split();
        let holder = &mut self.visit::<_, In, W>(&mut later, way);
        if matches!(signal, Signal::Notice(Notice::EndOfInput)) && !held.end(holder)? {
            holder.next.notes().ending = Some(Depth::ALL[Rest::LAYOUT.holders]);
            return Ok(());
        }
        holder.signal(signal)
    }

    fn order<'c>(
        &mut self,
        order: Order,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        if !const { is_holder::<In>(S::MAX_KEPT) } {
            let is_replay = order == Order::Resume && !segments.hold_nothing();
            self.1.order(order, segments, way)?;
            if is_replay {
                self.0.replayed(way.channel());
            }
            return Ok(());
        }
        let depth = Depth::ALL[Rest::LAYOUT.holders];
        if order == Order::End(depth) {
            return self.signal(Signal::Notice(Notice::EndOfInput), segments, way);
        }
        let is_last = way.notes().ending == Some(depth);
        let (mut held, mut later) = segments.split();
        let holder = &mut self.visit::<_, In, W>(&mut later, way);
        let flushed = if order == Order::Flush { held.flush(holder) } else { Ok(()) };
        // Later holders have to be emptied even after an error.
        holder.next.notes().is_spoiled |= flushed.is_err();
        flushed.and(holder.pass_on(order))?;
        if order == Order::Resume && held.len() > 0 && holder.channel().is_open() {
            held.offer(holder, Terms { is_last, is_forced: false })?;
        }
        Ok(())
    }

    fn write_message<'c>(&mut self, message: &[u8], way: &mut impl Writer<'c, W>) -> Result<()> {
        self.1.write_message(message, way)
    }

    #[inline]
    fn deadlines(&mut self, place: u32, channel: &mut Channel<'_>) -> Deadlines {
        let own = self.0.deadline(channel);
        let for_reply =
            own.filter(|due| !S::IS_TIMEOUT && !channel.is_timeout_of_stage(place, *due));
        let rest = self.1.deadlines(place + u32::from(!S::IS_TIMEOUT), channel);
        Deadlines {
            any: Instant::earliest(own, rest.any),
            for_reply: Instant::earliest(for_reply, rest.for_reply),
        }
    }
}

impl<In, W, S, Rest> Chain<In, W> for OutboundLink<S, Rest>
where
    In: Message + ?Sized,
    W: Message + ?Sized,
    S: Outbound<W>,
    Rest: Chain<In, S::In>,
{
    const LAYOUT: Layout = Rest::LAYOUT.behind_encoder();
    const TAKES_MESSAGES: bool = Rest::TAKES_MESSAGES || !matches!(W::MESSAGE_FORM, Form::Other);

    #[inline]
    fn read<'c>(
        &mut self,
        message: In::Of<'_>,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        self.1.read(message, segments, &mut Through::new(&mut self.0, way))
    }

    fn signal<'c>(
        &mut self,
        signal: Signal,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        self.1.signal(signal, segments, &mut Through::new(&mut self.0, way))
    }

    fn order<'c>(
        &mut self,
        order: Order,
        segments: &mut Segments<'_>,
        way: &mut impl Writer<'c, W>,
    ) -> Result<()> {
        self.1.order(order, segments, &mut Through::new(&mut self.0, way))
    }

    fn write_message<'c>(&mut self, message: &[u8], way: &mut impl Writer<'c, W>) -> Result<()> {
        match Rest::TAKES_MESSAGES {
            true => self.1.write_message(message, &mut Through::new(&mut self.0, way)),
            false => write_here(message, way),
        }
    }

    #[inline]
    fn deadlines(&mut self, place: u32, channel: &mut Channel<'_>) -> Deadlines {
        self.1.deadlines(place, channel)
    }
}

struct Surroundings<'a, 's, Rest, Y> {
    rest: &'a mut Rest,
    segments: &'a mut Segments<'s>,
    way: &'a mut Y,
}

impl<Rest, Y: Sealed> Sealed for Surroundings<'_, '_, Rest, Y> {
    const IS_STACKED: bool = Y::IS_STACKED;

    #[inline]
    fn notes(&mut self) -> &mut Notes {
        self.way.notes()
    }
}

impl<'c, Out, W, Rest, Y> Next<'c, Out, W> for Surroundings<'_, '_, Rest, Y>
where
    Out: Message + ?Sized,
    W: Message + ?Sized,
    Rest: Chain<Out, W>,
    Y: Writer<'c, W>,
{
    #[inline]
    fn read(&mut self, message: Out::Of<'_>) -> Result<()> {
        self.rest.read(message, self.segments, self.way)
    }

    fn notice(&mut self, notice: Notice) -> Result<()> {
        self.rest.signal(Signal::Notice(notice), self.segments, self.way)
    }

    fn error(&mut self, error: Error) -> Result<()> {
        self.rest.signal(Signal::Error(error), self.segments, self.way)
    }

    #[inline]
    fn write(&mut self, message: W::Of<'_>) -> Result<()> {
        write_whole(self.way, message)
    }

    #[inline]
    fn channel(&mut self) -> &mut Channel<'c> {
        self.way.channel()
    }
}
