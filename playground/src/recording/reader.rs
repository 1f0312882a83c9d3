//! From a file's bytes to each thread's events.
//!
//! Invariant: whatever the bytes, the events take at most twice their room, and a lane's times
//! never go back.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use super::event::{Event, Kind};
use super::stops::Stops;
use super::stretches::Stretches;

/// The largest recording that is read.
pub const MAX_FILE_BYTES: usize = 128 << 20;
const MAX_LANES: usize = 4096;
const MAGIC: &[u8] = b"\x89bareloop-rec\r\n\x1a";
const BLOCK_SIZE: usize = 4096;
/// Where the events start in a block, and the note in a header of version 1.
const BODY_AT: usize = 48;
const BLOCK_EVENTS: usize = (BLOCK_SIZE - BODY_AT) / 8;
/// Where a header of version 2 lists how far each thread had come, and how many it has room for.
const ENDS_AT: usize = 60;
const MAX_ENDS: usize = 320;
/// Version 1 noted the time after it had written the events, so it may lack those of so long before.
const VERSION_1_LAG_NANOS: u64 = 100_000_000;
/// Three years. Sums and roundings of times then have room to spare.
const MAX_NANOS: u64 = 100_000_000_000_000_000;

/// Why a file cannot be read as a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// It has no bytes.
    Empty,
    /// It does not start as a recording does.
    OtherKind,
    /// It ends before its version and its times.
    CutInHeader,
    /// It has this version.
    Version(u32),
    /// It is longer than [`MAX_FILE_BYTES`].
    TooLarge,
    /// It names more threads than a server has.
    TooManyThreads,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(out, "the file is empty"),
            Self::OtherKind => write!(out, "this is not a bareloop recording"),
            Self::CutInHeader => write!(out, "the recording is cut short inside its header"),
            Self::Version(version) => write!(
                out,
                "the recording has version {version}, and this playground reads versions 1 and 2"
            ),
            Self::TooLarge => write!(
                out,
                "the file is too large: a recording can be {} MiB",
                MAX_FILE_BYTES >> 20
            ),
            Self::TooManyThreads => {
                write!(out, "the recording is damaged: it has over {MAX_LANES} threads")
            }
        }
    }
}

impl std::error::Error for Refusal {}

/// One thread's events, in order.
#[derive(Debug)]
pub struct Lane {
    /// The thread's name. It has no control characters.
    pub name: String,
    /// What it did.
    pub events: Vec<Event>,
    /// The time up to which it is known, if the file shows that none of its last events are missing.
    pub end: Option<u64>,
    /// Where some of its events may be missing.
    pub(super) missing: Stretches,
}

/// A recording that has been read.
#[derive(Debug)]
pub struct Recording {
    /// The threads that have events.
    pub lanes: Vec<Lane>,
    /// The nanoseconds from the first event to the last moment that is known to be recorded.
    pub length: u64,
    /// The Unix time of the first event in nanoseconds, if that is known.
    pub unix_start: Option<u64>,
    /// Whether it comes from the simulator.
    pub is_simulated: bool,
    /// What its writer had to say, such as why a simulation failed.
    pub note: String,
    /// The file ends too soon or lacks blocks, and has been read as far as it goes.
    pub is_cut_short: bool,
    /// The file was full, so that older events were overwritten.
    pub has_wrapped: bool,
    /// The time of the newest event that was overwritten, if that is known.
    pub overwritten_until: Option<u64>,
    /// The time up to which its writer had written every event, if the file says.
    pub complete_until: Option<u64>,
    /// Whether its writer had finished, if the file says.
    pub is_closed: Option<bool>,
    /// Whether a thread of its own noted when the whole process did not run.
    pub has_watchdog: bool,
    pub(super) stops: Stops,
    /// Where events of any thread may be missing.
    pub(super) missing: Stretches,
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap())
}

fn long(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap())
}

/// Text that is safe to print on a terminal.
fn text(bytes: &[u8], keeps_lines: bool) -> String {
    let text = String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default());
    text.replace(|it: char| it.is_control() && !(keeps_lines && it == '\n'), "\u{fffd}")
}

/// A block's number, and how many events it has.
type Place = (u32, usize);

/// The first block of a file. What is cut off reads as zeros.
struct Header {
    bytes: [u8; BLOCK_SIZE],
    version: u32,
    /// Threads' numbers, each with where its events ended when the header was written.
    ends: Vec<(u32, Place)>,
    /// How many threads it would have listed, given room.
    threads: usize,
}

impl Header {
    fn read(file: &[u8]) -> Result<Self, Refusal> {
        match file.len() {
            0 => return Err(Refusal::Empty),
            len if !MAGIC.starts_with(&file[..len.min(MAGIC.len())]) => {
                return Err(Refusal::OtherKind);
            }
            1..BODY_AT => return Err(Refusal::CutInHeader),
            _ if !matches!(word(file, 16), 1 | 2) => return Err(Refusal::Version(word(file, 16))),
            len if len > MAX_FILE_BYTES => return Err(Refusal::TooLarge),
            _ => {}
        }
        let (mut bytes, len, version) =
            ([0; BLOCK_SIZE], file.len().min(BLOCK_SIZE), word(file, 16));
        bytes[..len].copy_from_slice(&file[..len]);
        let threads = if version == 1 { 0 } else { word(&bytes, 56) as usize };
        let ends = bytes[ENDS_AT..].chunks_exact(12).take(threads.min(MAX_ENDS));
        let ends = ends.map(|end| (word(end, 0), (word(end, 4), word(end, 8) as usize))).collect();
        Ok(Self { bytes, version, ends, threads })
    }

    fn flag(&self, bit: u32) -> bool {
        word(&self.bytes, 20) >> bit & 1 == 1
    }

    fn note(&self) -> String {
        let at = if self.version == 1 { BODY_AT } else { ENDS_AT + 12 * self.ends.len() };
        text(&self.bytes[at..], true)
    }

    fn end_of(&self, thread: u32) -> Option<Place> {
        self.ends.iter().find(|end| end.0 == thread).map(|end| end.1)
    }
}

/// A block, which may be cut short.
struct Block<'a> {
    bytes: &'a [u8],
    number: u32,
    /// How many events it should have, and those that it has.
    count: usize,
    events: &'a [[u8; 8]],
}

impl<'a> Block<'a> {
    /// `None` if it is empty, or fails its check.
    fn read(bytes: &'a [u8], version: u32) -> Option<Self> {
        let (events, counted) = (bytes.get(BODY_AT..)?.as_chunks().0, word(bytes, 12));
        let count = if version == 1 { counted } else { counted & 0xffff } as usize;
        let (number, events) = (word(bytes, 4), &events[..count.min(events.len())]);
        let is_sound = || {
            let add =
                |sum: u32, it: &[u8; 8]| sum.wrapping_add(word(it, 0)).wrapping_add(word(it, 4));
            let sum = events.iter().fold(word(bytes, 0).wrapping_add(number), add);
            (sum ^ sum >> 16) & 0xffff == counted >> 16
        };
        let is_cut = events.len() < count && count <= BLOCK_EVENTS;
        (count > 0 && (version == 1 || is_cut || is_sound())).then_some(Self {
            bytes,
            number,
            count,
            events,
        })
    }
}

/// What the file has of one thread, with the clock's own times.
#[derive(Default)]
struct Thread {
    name: String,
    events: Vec<Event>,
    lacks_start: bool,
    /// A block is cut short or missing, before its last one.
    has_hole: bool,
    last: Place,
}

impl Thread {
    /// With `fills_blocks`, its writer began a block only when the one before was full.
    fn read(mut blocks: Vec<Block<'_>>, fills_blocks: bool, progress: &mut impl FnMut()) -> Self {
        // Numbers wrap around, and those in a file are all close to each other.
        let base = blocks[0].number;
        blocks.sort_by_key(|it| (it.number.wrapping_sub(base) as i32, Reverse(it.events.len())));
        // A block that was moved leaves an older copy behind.
        blocks.dedup_by_key(|block| block.number);
        let mut events = Vec::with_capacity(blocks.iter().map(|it| it.events.len() + 1).sum());
        let (mut at, mut expected, mut has_hole) = (0, None, false);
        for block in &blocks {
            if expected.is_some_and(|expected| expected != Some(block.number)) {
                events.push(Event { at, head: Event::DROPPED.into(), value: 0 });
                has_hole = true;
            }
            let whole = if fills_blocks { BLOCK_EVENTS } else { block.count };
            expected = Some((block.events.len() == whole).then_some(block.number.wrapping_add(1)));
            let mut epoch = word(block.bytes, 8);
            for bytes in block.events {
                let event = Event { at, head: word(bytes, 0), value: word(bytes, 4) };
                if event.code() == Event::EPOCH {
                    epoch = event.value;
                    continue;
                } else if event.is_timed() {
                    at = at.max(u64::from(epoch) << 32 | u64::from(event.value));
                }
                events.push(Event { at, ..event });
            }
            progress();
        }
        // What comes first, or first after a gap, gets the next time. A lane that has none stays at zero.
        let mut undated = Some(0);
        for place in 0..events.len() {
            let event = events[place];
            if event.code() == Event::DROPPED {
                undated.get_or_insert(place + 1);
            } else if let Some(first) = undated.take_if(|_| event.is_timed()) {
                events[first..place].iter_mut().for_each(|earlier| earlier.at = event.at);
            }
        }
        let (first, last) = (&blocks[0], &blocks[blocks.len() - 1]);
        Self {
            name: text(&first.bytes[16..BODY_AT], false),
            events,
            lacks_start: first.number != 0,
            has_hole,
            last: (last.number, last.events.len()),
        }
    }

    fn reaches(&self, (number, count): Place) -> bool {
        (self.last.0.wrapping_sub(number) as i32, self.last.1) >= (0, count)
    }

    /// If `complete_until` is given, none of its last events up to that time are missing.
    fn into_lane(self, complete_until: Option<u64>) -> Lane {
        let Self { name, events, lacks_start, .. } = self;
        let (mut missing, mut gap) = (Vec::new(), lacks_start.then_some(0));
        for event in &events {
            if event.code() == Event::DROPPED {
                gap.get_or_insert(event.at);
            } else if event.is_timed() {
                missing.extend(gap.take().map(|start| (start, event.at)));
            }
        }
        let last = events.last().map(|event| event.at);
        let end = complete_until.map(|until| until.max(last.unwrap_or(0)));
        missing.push((gap.unwrap_or(end.or(last).map_or(0, |end| end + 1)), u64::MAX));
        Lane { name, events, end, missing: Stretches::of(missing) }
    }
}

/// Each thread by its number, and whether a block that the header counts is unusable.
fn read_threads(
    header: &Header,
    body: &[u8],
    mut progress: impl FnMut(f64),
) -> Result<(BTreeMap<u32, Thread>, bool), Refusal> {
    let (mut blocks, total) =
        (BTreeMap::<u32, Vec<Block<'_>>>::new(), body.len().div_ceil(BLOCK_SIZE));
    let (mut usable, mut is_cut) = (0, false);
    for block in body.chunks(BLOCK_SIZE).filter_map(|bytes| Block::read(bytes, header.version)) {
        (usable, is_cut) = (usable + 1, is_cut || block.events.len() < block.count);
        blocks.entry(word(block.bytes, 0)).or_default().push(block);
    }
    if blocks.len() > MAX_LANES {
        return Err(Refusal::TooManyThreads);
    }
    let mut done = 0usize;
    let mut count_block = || {
        done += 1;
        if done.is_multiple_of(256) {
            progress(done as f64 / total as f64);
        }
    };
    let read = |(number, own)| (number, Thread::read(own, header.threads > 0, &mut count_block));
    Ok((blocks.into_iter().map(read).collect(), is_cut || usable < word(&header.bytes, 24)))
}

impl Recording {
    /// Reads a file, and now and then tells `progress` how far it has come, from 0 to 1.
    pub fn read(file: &[u8], progress: impl FnMut(f64)) -> Result<Self, Refusal> {
        let (header, body) = (Header::read(file)?, file.get(BLOCK_SIZE..).unwrap_or_default());
        let (mut threads, lacks_blocks) = read_threads(&header, body, progress)?;
        let (is_simulated, has_wrapped) = (header.flag(0), word(&header.bytes, 28) > 0);
        let (written_at, unix) = (long(&header.bytes, 32), long(&header.bytes, 40));
        let watchdog = header.ends.first().filter(|_| header.flag(1)).map(|end| end.0);
        // A thread of which nothing is left in a full file may only have been quiet.
        let is_behind = |&(number, end): &(u32, Place)| {
            threads.get(&number).map_or(end.1 > 0 && !has_wrapped, |thread| !thread.reaches(end))
        };
        let is_cut_short = lacks_blocks
            || !file.len().is_multiple_of(BLOCK_SIZE)
            || header.ends.iter().any(is_behind)
            || threads.values().any(|thread| thread.has_hole);

        let own = threads.iter().filter(|it| Some(*it.0) != watchdog);
        let first =
            own.filter_map(|it| it.1.events.iter().find(|it| it.is_timed())).map(|it| it.at);
        // A simulation's own clock starts at zero, and its messages give times by that.
        let start = if is_simulated { 0 } else { first.min().unwrap_or(written_at) };
        let since_start = |at: u64| at.saturating_sub(start).min(MAX_NANOS);
        let events = threads.values_mut().flat_map(|thread| &mut thread.events);
        events.for_each(|event| event.at = since_start(event.at));
        let last = threads.values().filter_map(|it| Some(it.events.last()?.at)).max().unwrap_or(0);
        let complete_until = match written_at {
            0 => is_simulated.then_some(last),
            _ => Some(since_start(written_at)),
        };
        let overwritten_until =
            (has_wrapped && header.version > 1).then(|| since_start(long(&header.bytes, 48)));

        // What may have happened on the threads of which the file has nothing.
        let firsts = threads.values().filter_map(|it| Some(it.events.first()?.at));
        let unknown_until = match (is_cut_short, has_wrapped) {
            (true, _) => Some(u64::MAX),
            (_, true) => overwritten_until.or(firsts.max()),
            _ => None,
        };
        let is_absent = |&(number, end): &(u32, Place)| end.1 > 0 && !threads.contains_key(&number);
        let lacks_threads = header.threads == 0
            || header.threads > header.ends.len()
            || header.ends.iter().skip(watchdog.is_some().into()).any(is_absent);
        let lacks_watchdog = watchdog.is_some() && is_absent(&header.ends[0]);
        let mut missing = Vec::from_iter(unknown_until.filter(|_| lacks_threads).map(|it| (0, it)));

        let lane = |number: u32, thread: Thread| {
            let is_whole = match header.end_of(number) {
                Some(end) => thread.reaches(end),
                None if header.version > 1 || is_cut_short => false,
                None => !thread.events.iter().rfind(|it| it.is_timed()).is_some_and(|last| {
                    matches!(last.kind(), Kind::Started(_))
                        && Some(last.at + VERSION_1_LAG_NANOS) > complete_until
                }),
            };
            thread.into_lane(complete_until.filter(|_| is_whole))
        };
        let watchdog = watchdog.map(|number| {
            let mut own = lane(number, threads.remove(&number).unwrap_or_default());
            if let (true, Some(until)) = (lacks_watchdog, unknown_until) {
                let after = complete_until.unwrap_or(0);
                own.missing = Stretches::of(vec![(0, until), (after, u64::MAX)]);
            }
            own
        });
        let mut lanes: Vec<_> = threads.into_iter().map(|(number, it)| lane(number, it)).collect();
        lanes.retain(|lane| !lane.events.is_empty());
        missing.extend(lanes.iter().flat_map(|lane| lane.missing.iter()));
        let ends = lanes.iter().filter_map(|lane| lane.end);
        let mut recording = Self {
            length: ends.chain(complete_until.filter(|_| !is_cut_short)).fold(last, u64::max),
            unix_start: (unix.checked_add(start).and_then(|sum| sum.checked_sub(written_at)))
                .filter(|_| unix > 0),
            note: header.note(),
            is_closed: (header.version > 1 && written_at > 0).then(|| header.flag(2)),
            has_watchdog: watchdog.is_some(),
            stops: Stops::default(),
            missing: Stretches::of(missing),
            lanes,
            is_simulated,
            is_cut_short,
            has_wrapped,
            overwritten_until,
            complete_until,
        };
        recording.stops = watchdog.map(|own| Stops::of(&recording, &own)).unwrap_or_default();
        Ok(recording)
    }
}
