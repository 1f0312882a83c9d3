//! TCP between two hosts, as far as a server can feel it.
//!
//! A real stream probes a silent peer for ever. This one probes only while the answer is in doubt,
//! so an idle connection costs nothing, and a run in which nothing can happen still ends.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use super::ids::Id;
use super::kernel::Kernel;
use super::link::Mishap;
use super::objects::{Arrival, Object, Output, Phase, Segment, Stream};
use super::poll::Cause;
use super::tcp_state::{Content, Frame, SYN_RETRIES, Sent, Tcp};
use crate::error::ErrorKind;
use crate::time::{Instant, nanos};

// These are Linux's.
const SEGMENT: usize = 1448;
/// What a segment takes of a send buffer, which grows with the congestion window.
const SEGMENT_COST: usize = 2304;
const LARGEST_BUFFERS: (usize, usize) = (4 << 20, 6 << 20);
const RETRIES: u32 = 15;
const ORPHAN_RETRIES: u32 = 8;
const KEEP_ALIVE_PROBES: u32 = 9;
/// The time between probes is this share of the time before the first.
const KEEP_ALIVE_SHARE: u64 = 6;
/// How long a closed stream waits for its peer to close too.
const ORPHAN_LIFE: Duration = Duration::from_secs(60);

impl Stream {
    /// Whether its peer has everything that it has to send.
    fn is_idle(&self) -> bool {
        self.outbox.is_empty() && self.output != Output::Ending && self.peer.is_some()
    }

    fn window_end(&self) -> u64 {
        let expected = self.tcp.as_ref().map_or(0, |tcp| tcp.expected);
        expected + self.socket.receive_buffer.saturating_sub(self.inbox.len()) as u64
    }

    /// The next span that the windows let it send.
    fn next_span(&mut self) -> Option<(u64, u64)> {
        let tcp = self.tcp.as_mut().filter(|tcp| tcp.flight.len() < tcp.window)?;
        while let Some(span) = tcp.lost.pop_first() {
            if span.1 > tcp.acked {
                return Some(span);
            }
        }
        let unsent = (tcp.acked + self.outbox.len() as u64).saturating_sub(tcp.next);
        let (whole, room) = (unsent.min(SEGMENT as u64), tcp.window_end.saturating_sub(tcp.next));
        // A sliver of a window is not used while an acknowledgement may widen it.
        let len = if whole <= room || tcp.flight.is_empty() { whole.min(room) } else { 0 };
        let ends = len == unsent && self.output == Output::Ending && !tcp.has_sent_end;
        let span = (tcp.next, tcp.next + len + u64::from(ends));
        (tcp.next, tcp.has_sent_end) = (span.1, tcp.has_sent_end || ends);
        (span.0 < span.1).then_some(span)
    }
}

impl Kernel {
    fn tcp(&mut self, id: Id) -> Option<&mut Tcp> {
        self.stream(id).ok()?.tcp.as_deref_mut()
    }

    /// Sends to a stream's peer.
    fn emit(&mut self, from: Id, content: Content) -> Option<Mishap> {
        let stream = self.stream(from).ok()?;
        let (to, Some(wire)) = (stream.peer, stream.tcp.as_ref()?.wire) else {
            return Some(Mishap::Loss);
        };
        self.launch(Frame { wire, to, from, content })
    }

    fn launch(&mut self, frame: Frame) -> Option<Mishap> {
        let len = if let Content::Data { bytes, .. } = &frame.content { bytes.len() } else { 0 };
        let is_news = matches!(frame.content, Content::Reset | Content::Ack { .. });
        let carried = self.carry(frame.wire, len);
        self.log_packet(&frame, carried);
        let mishap = match carried {
            Ok(at) => {
                self.schedule(at, frame.from, Arrival::Frame(Box::new(frame)));
                return None;
            }
            Err(mishap) => mishap,
        };
        if let Some(to) = frame.to.filter(|_| is_news) {
            self.tcp(to).into_iter().for_each(|tcp| tcp.has_missed_news = true);
            self.arm_tcp(to);
        }
        Some(mishap)
    }

    pub(super) fn send_syn(&mut self, id: Id) {
        self.emit(id, Content::Syn);
        self.arm_tcp(id);
    }

    pub(super) fn send_reset(&mut self, id: Id) {
        self.emit(id, Content::Reset);
        self.arm_tcp(id);
    }

    /// Sends a span of the outbox. An empty one is a probe.
    fn send_span(&mut self, id: Id, span: (u64, u64)) {
        let now = self.now();
        let Ok(stream) = self.stream(id) else { return };
        let window_end = stream.window_end();
        let Stream { tcp: Some(tcp), outbox, .. } = stream else { return };
        let [from, to] = [span.0, span.1].map(|at| at.saturating_sub(tcp.acked) as usize);
        let (is_end, mut bytes) = (to > outbox.len() && from < to, Vec::new());
        super::pipe::copy_range(outbox, from.min(outbox.len())..to.min(outbox.len()), &mut bytes);
        if tcp.flight.is_empty() {
            tcp.waiting_since = now;
        }
        tcp.serial += 1;
        let (start, serial, wanted_window) = (span.0, tcp.serial, 2 * tcp.window * SEGMENT);
        let mishap = self
            .emit(id, Content::Data { start, bytes, is_end, serial, wanted_window, window_end });
        self.tcp(id)
            .into_iter()
            .for_each(|tcp| tcp.flight.push_back(Sent { serial, span, at: now, mishap }));
    }

    fn probe(&mut self, id: Id) {
        self.send_span(id, (0, 0));
    }

    /// Sends what the windows allow.
    pub(super) fn pump_tcp(&mut self, id: Id) {
        let open = |stream: &&mut Stream| stream.phase == Phase::Open;
        while let Some(span) = self.stream(id).ok().filter(open).and_then(Stream::next_span) {
            self.send_span(id, span);
        }
        if let Ok(stream) = self.stream(id) {
            stream.awaits_room |= !stream.has_room();
        }
        self.arm_tcp(id);
    }

    fn acknowledge(&mut self, id: Id, serial: u64) {
        let Ok(stream) = self.stream(id) else { return };
        let window_end = stream.window_end();
        let Some(tcp) = &mut stream.tcp else { return };
        tcp.advertised = window_end;
        let next = tcp.expected;
        self.emit(id, Content::Ack { next, window_end, serial });
    }

    /// Tells the peer of room that a read has made, if that at least doubles what it knows of.
    pub(super) fn update_window(&mut self, id: Id) {
        let Ok(stream @ Stream { phase: Phase::Open, got_fin: false, .. }) = self.stream(id) else {
            return;
        };
        let Some(tcp) = &stream.tcp else { return };
        let [known, room] =
            [tcp.advertised, stream.window_end()].map(|end| end.saturating_sub(tcp.expected));
        if room >= 2 * known && room >= SEGMENT.min(stream.socket.receive_buffer.div_ceil(2)) as u64
        {
            self.acknowledge(id, 0);
        }
    }

    pub(super) fn deliver_frame(&mut self, Frame { wire, to, from, content }: Frame) {
        let (host, now) = (self.wires[wire].ends.1, self.now());
        if self.machine(host).is_off {
            return;
        }
        let answer = |content| Frame { wire: wire ^ 1, to: Some(from), from, content };
        let Some(id) = to.or_else(|| self.stream(from).ok()?.peer) else {
            // A listener keeps nothing until the handshake's third step, which may carry data.
            let Some(listener) = self.listener_on(host, from) else {
                if !matches!(content, Content::Reset) {
                    self.launch(answer(Content::Reset));
                }
                return;
            };
            match content {
                _ if self.is_backlog_full(listener) => {}
                Content::Syn => {
                    let window_end = self.socket(listener).map_or(0, |it| it.receive_buffer as u64);
                    self.launch(answer(Content::SynAck { window_end }));
                }
                Content::Data { .. } => {
                    let mut tcp = Tcp::new(Some(wire ^ 1), now);
                    tcp.round_trip = self.tcp(from).and_then(|client| client.round_trip);
                    let accepted = self.admit(from, listener);
                    _ = self.stream(accepted).map(|stream| stream.tcp = Some(tcp));
                    self.deliver_frame(Frame { wire, to: Some(accepted), from, content });
                }
                _ => {}
            }
            return;
        };
        match content {
            Content::Data { .. } if !self.remembers(id) => _ = self.launch(answer(Content::Reset)),
            content => self.hear(id, content),
        }
    }

    /// Whether a stream would acknowledge its peer. One that has ended cleanly still does.
    fn remembers(&self, id: Id) -> bool {
        let Object::Stream(stream @ Stream { tcp: Some(tcp), .. }) = self.peek(id) else {
            return false;
        };
        let has_ended = tcp.has_sent_end && tcp.acked == tcp.next;
        let is_stale = stream.orphan && has_ended && self.now() - tcp.last_heard >= ORPHAN_LIFE;
        !is_stale && (stream.phase != Phase::Over || has_ended && stream.got_fin)
    }

    fn hear(&mut self, id: Id, content: Content) {
        let now = self.now();
        let Ok(stream) = self.stream(id) else { return };
        let (is_connecting, is_idle) = (stream.phase == Phase::Connecting, stream.is_idle());
        let Some(tcp) = &mut stream.tcp else { return };
        match content {
            Content::Syn => return,
            Content::SynAck { .. } if !is_connecting => return,
            Content::Data { .. } if !is_idle => tcp.last_heard = now,
            _ => (tcp.last_heard, tcp.retries) = (now, 0),
        }
        match content {
            Content::Syn => {}
            Content::SynAck { window_end } => {
                tcp.window_end = window_end;
                tcp.measure(now - tcp.waiting_since);
                self.deliver_segment(id, Segment::Established);
                self.probe(id);
            }
            Content::Reset if is_connecting => {
                self.deliver_segment(id, Segment::Refused(ErrorKind::ConnectionRefused))
            }
            Content::Reset => self.deliver_segment(id, Segment::Reset),
            Content::Data { start, bytes, is_end, serial, wanted_window, window_end } => {
                tcp.window_end = tcp.window_end.max(window_end);
                self.take_data(id, start, (bytes, is_end), wanted_window);
                if self.remembers(id) {
                    self.acknowledge(id, serial);
                }
            }
            Content::Ack { next, window_end, serial } => {
                (tcp.window_end, tcp.has_missed_news) = (tcp.window_end.max(window_end), false);
                self.take_ack(id, next, serial);
            }
        }
        self.pump_tcp(id);
    }

    fn take_data(&mut self, id: Id, start: u64, segment: (Vec<u8>, bool), wanted_window: usize) {
        let Ok(Stream { tcp: Some(tcp), socket, inbox, .. }) = self.stream(id) else { return };
        // Only a reader that keeps up gets a larger buffer.
        if socket.tunes_receive_buffer && inbox.is_empty() && start > socket.receive_buffer as u64 {
            socket.receive_buffer = wanted_window.min(LARGEST_BUFFERS.1).max(socket.receive_buffer);
        }
        let mut next =
            Some(segment).filter(|it| start >= tcp.expected && (it.1 || !it.0.is_empty()));
        if start > tcp.expected {
            return tcp.early.extend(next.map(|segment| (start, segment)));
        }
        while let Some((bytes, is_end)) = next {
            let Some(tcp) = self.tcp(id) else { return };
            tcp.expected += bytes.len() as u64 + u64::from(is_end);
            next = tcp.early.remove(&tcp.expected);
            if !bytes.is_empty() {
                self.deliver_segment(id, Segment::Data(bytes.into()));
            }
            if is_end {
                self.deliver_segment(id, Segment::Fin);
            }
        }
    }

    fn take_ack(&mut self, id: Id, next: u64, serial: u64) {
        let (now, congestion) = (self.now(), self.config.congestion);
        let Ok(stream @ Stream { phase: Phase::Open, .. }) = self.stream(id) else { return };
        let Stream { tcp: Some(tcp), outbox, socket, .. } = stream else { return };
        let freed = (next.saturating_sub(tcp.acked) as usize).min(outbox.len());
        outbox.drain(..freed);
        tcp.acked = tcp.acked.max(next);
        if serial > 0 {
            (tcp.waiting_since, tcp.has_probed_tail) = (now, false);
            tcp.settle(serial, now, congestion);
        }
        if socket.tunes_send_buffer && stream.awaits_room {
            let wanted = tcp.window * SEGMENT_COST * congestion.windows_buffered();
            socket.send_buffer = wanted.min(LARGEST_BUFFERS.0).max(socket.send_buffer);
        }
        if tcp.has_sent_end && tcp.acked == tcp.next {
            stream.output = Output::Ended;
            stream.note_both_ends();
        }
        let awaited = stream.awaits_room && stream.has_room();
        stream.awaits_room = !stream.has_room();
        if freed > 0 || awaited {
            self.notify(id, Cause::Room { awaited });
        }
    }

    /// Whether a probe might get anything but the answer that the stream has had already.
    fn is_in_doubt(&self, stream: &Stream, tcp: &Tcp) -> bool {
        let is_cut = |wire: usize| self.wires[wire].cuts + self.wires[wire ^ 1].cuts > 0;
        let is_there = |peer| matches!(self.peek(peer), Object::Stream(it) if it.phase == Phase::Open && !(it.orphan && it.output == Output::Ended));
        // An older acknowledgement may have arrived since the news of a wider window was lost.
        let has_room = |peer| matches!(self.peek(peer), Object::Stream(Stream { tcp: Some(it), .. }) if it.advertised > tcp.window_end);
        tcp.has_missed_news
            || !stream.is_idle() && stream.peer.is_some_and(has_room)
            || tcp.wire.is_none_or(is_cut)
            || !stream.peer.is_some_and(is_there)
    }

    /// When a stream has to act if it hears nothing, and whether it is waiting for something that it sent.
    fn tcp_deadline(&self, id: Id) -> Option<(Instant, bool)> {
        let Object::Stream(stream @ Stream { tcp: Some(tcp), .. }) = self.peek(id) else {
            return None;
        };
        let idle = u64::from(stream.socket.keep_alive);
        let wait = match (stream.phase, tcp.round_trip) {
            (Phase::Over, _) => return None,
            (Phase::Connecting, _) => tcp.timeout(),
            _ if stream.is_idle() && idle > 0 && tcp.retries > 0 => {
                Duration::from_secs(idle.div_ceil(KEEP_ALIVE_SHARE))
            }
            (_, Some((mean, _)))
                if tcp.flight.len() > 1 && tcp.retries == 0 && !tcp.has_probed_tail =>
            {
                (2 * mean + Duration::from_millis(2)).min(tcp.timeout())
            }
            _ if !tcp.flight.is_empty() => tcp.timeout(),
            _ if !self.is_in_doubt(stream, tcp) => return None,
            _ if !stream.is_idle() => return Some((tcp.last_heard + tcp.timeout(), false)),
            _ if idle == 0 || stream.orphan => return None,
            // The probes that were left out would have been answered.
            _ => {
                let periods =
                    nanos(self.now() - tcp.last_heard).div_ceil(idle * 1_000_000_000).max(1);
                return Some((tcp.last_heard + Duration::from_secs(idle * periods), false));
            }
        };
        Some((tcp.waiting_since + wait, !stream.is_idle()))
    }

    /// A timer that is too early is left as it is, since most waits end before it.
    pub(super) fn arm_tcp(&mut self, id: Id) {
        let (deadline, now) = (self.tcp_deadline(id), self.now());
        let Some(tcp) = self.tcp(id) else { return };
        if tcp.timer.zip(deadline).is_some_and(|(timer, deadline)| timer.0 <= deadline.0) {
            return;
        }
        tcp.timer.take().into_iter().for_each(|due| _ = self.agenda.remove(due));
        let timer = deadline.map(|(at, is_traffic)| {
            self.schedule(at.max(now), id, Arrival::Timeout { is_traffic })
        });
        self.tcp(id).into_iter().for_each(|tcp| tcp.timer = timer);
    }

    /// To be called when a link or a host has changed.
    pub(super) fn review_connections(&mut self) {
        self.ids().for_each(|id| self.arm_tcp(id));
    }

    pub(super) fn expire_tcp(&mut self, id: Id) {
        let (now, least_window) = (self.now(), self.config.congestion.least_window());
        let is_due = self.tcp_deadline(id).is_some_and(|deadline| deadline.0 <= now);
        let Ok(stream) = self.stream(id) else { return };
        let is_idle = stream.is_idle() && stream.socket.keep_alive > 0;
        let is_connecting = stream.phase == Phase::Connecting;
        let most = match stream.orphan {
            _ if is_connecting => SYN_RETRIES,
            _ if is_idle => KEEP_ALIVE_PROBES,
            true => ORPHAN_RETRIES,
            false => RETRIES,
        };
        let Some(tcp) = &mut stream.tcp else { return };
        tcp.timer = None;
        if !is_due {
            return self.arm_tcp(id);
        }
        tcp.waiting_since = now;
        if tcp.flight.len() > 1
            && tcp.retries == 0
            && !core::mem::replace(&mut tcp.has_probed_tail, true)
        {
            self.probe(id);
        } else if tcp.retries >= most {
            self.deliver_segment(id, Segment::Refused(ErrorKind::TimedOut));
            is_idle.then(|| self.send_reset(id));
        } else if is_connecting {
            tcp.retries += 1;
            self.emit(id, Content::Syn);
        } else {
            tcp.retries += 1;
            core::mem::take(&mut tcp.flight).iter().for_each(|sent| tcp.note_lost(sent));
            tcp.lost.retain(|_, end| *end > tcp.acked);
            if tcp.lost.is_empty() {
                self.probe(id);
            } else {
                if tcp.retries == 1 {
                    tcp.threshold = (tcp.window / 2).max(least_window);
                }
                (tcp.window, tcp.recovery) = (1, tcp.serial);
            }
        }
        self.pump_tcp(id);
    }
}
