//! Who an HTTP/2 connection is waiting for, read from the frames that pass (RFC 9113).
//!
//! hyper does not say whether a stream waits for its handler or for its client. So this follows each
//! stream's state and its window. It checks nothing, since hyper ends a connection that breaks the rules.

use std::io::IoSlice;

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const DEFAULT_WINDOW: i64 = 65_535;
/// After its last `GOAWAY` hyper ignores new streams, and so never ends them.
const MAX_STREAMS: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Head {
    len: u32,
    kind: u8,
    flags: u8,
    stream: u32,
}

/// What a [`Splitter`] has found.
enum Piece<'a> {
    /// A whole setting, or a whole increment of a window.
    Field(&'a [u8]),
    /// Some bytes of any other payload.
    Payload,
    End,
}

/// Finds the frames in one direction.
#[derive(Default)]
struct Splitter {
    /// The start of a head or of a field.
    partial: ([u8; 9], usize),
    /// The frame that is passing, and how much of its payload is to come.
    frame: Option<(Head, u32)>,
}

impl Splitter {
    fn take(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Head, Piece<'_>)) {
        while !bytes.is_empty() {
            let (field, filled) = &mut self.partial;
            let (size, left) = match self.frame {
                None => (9, 9),
                Some((Head { kind: SETTINGS, .. }, left)) => (6, left),
                Some((Head { kind: WINDOW_UPDATE, .. }, left)) => (4, left),
                Some((_, left)) => (0, left),
            };
            let room = if size > 0 { size - *filled } else { usize::MAX };
            let len = bytes.len().min(left as usize).min(room);
            if size > 0 {
                field[*filled..][..len].copy_from_slice(&bytes[..len]);
                *filled = (*filled + len) % size;
            }
            match &mut self.frame {
                None if *filled > 0 => {}
                None => {
                    let (len, stream) = (number(&field[..3]), number(&field[5..]) & 0x7fff_ffff);
                    self.frame = Some((Head { len, kind: field[3], flags: field[4], stream }, len));
                }
                Some((head, left)) => {
                    *left -= len as u32;
                    let is_field = size > 0 && *filled == 0;
                    let piece = is_field.then(|| Piece::Field(&field[..size]));
                    visit(*head, piece.unwrap_or(Piece::Payload));
                }
            }
            if let Some((head, _)) = self.frame.take_if(|(_, left)| *left == 0) {
                *filled = 0;
                visit(head, Piece::End);
            }
            bytes = &bytes[len..];
        }
    }
}

fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, byte| number << 8 | u32::from(*byte))
}

/// The two directions, as indices.
const IN: usize = 0;
const OUT: usize = 1;

/// A stream whose reply has yet to end.
#[derive(Default)]
struct Stream {
    id: u32,
    is_request_whole: bool,
    has_reply_begun: bool,
    /// What its windows have beyond their initial sizes.
    credit: [i64; 2],
}

#[derive(Default)]
struct Streams {
    open: Vec<Stream>,
    last_id: u32,
    initial_window: [i64; 2],
    window: [i64; 2],
    has_progressed: bool,
}

impl Streams {
    fn find(&mut self, id: u32) -> Option<&mut Stream> {
        self.open.iter_mut().find(|stream| stream.id == id)
    }

    fn close(&mut self, id: u32) {
        self.open.retain(|stream| stream.id != id);
        if self.open.is_empty() {
            self.open = Vec::new();
        }
    }

    fn is_window_open(&self, stream: &Stream, way: usize) -> bool {
        self.window[way] > 0 && self.initial_window[way] + stream.credit[way] > 0
    }

    /// Follows a frame that passes in this direction.
    fn follow(&mut self, way: usize, head: Head, piece: Piece<'_>) {
        match (head.kind, piece) {
            (DATA, Piece::Payload) => self.has_progressed = true,
            (SETTINGS, Piece::Field(setting)) if setting[..2] == INITIAL_WINDOW_SIZE => {
                self.initial_window[1 - way] = number(&setting[2..]).into();
            }
            (WINDOW_UPDATE, Piece::Field(field)) => {
                let more = i64::from(number(field) & 0x7fff_ffff);
                match self.find(head.stream) {
                    Some(stream) => stream.credit[1 - way] += more,
                    None if head.stream == 0 => self.window[1 - way] += more,
                    None => {}
                }
            }
            (HEADERS | DATA, Piece::End) => self.follow_message(way, head),
            (RST_STREAM, Piece::End) => self.close(head.stream),
            _ => {}
        }
    }

    /// Follows a whole frame of a request or of a reply.
    fn follow_message(&mut self, way: usize, Head { len, kind, flags, stream: id }: Head) {
        let (spent, is_last) = (if kind == DATA { len.into() } else { 0 }, flags & END_STREAM != 0);
        self.window[way] -= spent;
        if (way, kind) == (IN, HEADERS) && id > self.last_id && self.open.len() < MAX_STREAMS {
            self.open.push(Stream { id, ..Stream::default() });
            self.last_id = id;
        }
        if way == OUT && is_last {
            self.has_progressed = true;
            self.close(id);
        } else if let Some(stream) = self.find(id) {
            stream.credit[way] -= spent;
            stream.has_reply_begun |= way == OUT;
            stream.is_request_whole |= is_last;
        }
    }
}

pub(super) struct Traffic {
    input: Splitter,
    output: Splitter,
    streams: Streams,
}

impl Traffic {
    pub(super) fn new() -> Self {
        // The preface passes as the payload of a frame of no known kind.
        let preface = (Head { kind: u8::MAX, ..Head::default() }, PREFACE.len() as u32);
        let (initial_window, window) = ([DEFAULT_WINDOW; 2], [DEFAULT_WINDOW; 2]);
        Self {
            input: Splitter { frame: Some(preface), ..Splitter::default() },
            output: Splitter::default(),
            streams: Streams { initial_window, window, ..Streams::default() },
        }
    }

    pub(super) fn note_input(&mut self, bytes: &[u8]) {
        self.input.take(bytes, |head, piece| self.streams.follow(IN, head, piece));
    }

    /// Notes that the first `len` bytes of `slices` have been sent.
    pub(super) fn note_output(&mut self, slices: &[IoSlice<'_>], mut len: usize) {
        for slice in slices {
            let sent = &slice[..len.min(slice.len())];
            self.output.take(sent, |head, piece| self.streams.follow(OUT, head, piece));
            len -= sent.len();
        }
    }

    /// Whether a body has moved or a reply has ended since this was last called. A `PING` is neither.
    pub(super) fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.streams.has_progressed)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.streams.open.is_empty()
    }

    /// Whether some stream has all that it needs from the client, or all that it has room for.
    pub(super) fn awaits_a_handler(&self, may_requests_pause: bool) -> bool {
        let streams = &self.streams;
        // A client that holds up one reply gains no time by asking for more that it has no room for.
        let is_held = |it: &Stream| it.has_reply_begun && !streams.is_window_open(it, OUT);
        let holds_a_reply = streams.open.iter().any(is_held);
        streams.open.iter().any(|it| {
            (it.is_request_whole || may_requests_pause || !streams.is_window_open(it, IN))
                && (!holds_a_reply || streams.is_window_open(it, OUT))
        })
    }
}
