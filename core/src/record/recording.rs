//! The thread that empties recorders' rings into a file.

use core::time::Duration;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;
use std::vec::Vec;

use super::file::{CircularFile, beside};
use super::format::{BLOCK_SIZE, Event, kind};
use super::recorder::Recorder;
use super::ring::Drain;
use crate::memory::Memory;
use crate::opaque::opaque_debug;
use crate::time::nanos;

/// How often the rings are emptied.
const PERIOD: Duration = Duration::from_millis(50);
/// How often the header is written while nothing happens. Its time shows a callback that hangs.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// The least time between two dumps for slow callbacks.
const DUMP_INTERVAL: Duration = Duration::from_secs(10);
/// The most that the playground reads.
const MAX_BYTES: u64 = 128 << 20;

/// The settings of a [`Recording`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RecordingConfig {
    max_bytes: u64,
    ring_events: u32,
    slow_nanos: u64,
}

impl RecordingConfig {
    /// The default settings. Each setter's documentation states its default.
    pub const fn new() -> Self {
        Self { max_bytes: 32 << 20, ring_events: 1 << 18, slow_nanos: u64::MAX }
    }

    /// The size at which the file stops growing, from 16 KiB to 128 MiB. The default is 32 MiB,
    /// which is four million events.
    pub const fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: bytes, ..self }
    }

    /// How many events each thread's ring holds, as a power of two from 4 to 2²⁴. It is emptied every
    /// 50 ms. The default is 262,144, which takes 2 MiB.
    ///
    /// ```
    /// // A busy loop needs a larger ring, or it drops events between two writes of the file.
    /// let config = bareloop::record::RecordingConfig::new().ring_events(1 << 20);
    /// ```
    pub const fn ring_events(self, events: u32) -> Self {
        Self { ring_events: events, ..self }
    }

    /// After a callback that took longer than `threshold`, copies the file to its own name with
    /// `.slow` added, at most once in 10 s. By default there is no such copy.
    pub const fn dump_when_slower_than(self, threshold: Duration) -> Self {
        Self { slow_nanos: nanos(threshold), ..self }
    }
}

impl Default for RecordingConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// Times one thread's callbacks from its events.
#[derive(Default)]
struct Stopwatch {
    epoch: u64,
    started: Option<u64>,
    longest: u64,
}

impl Stopwatch {
    #[inline]
    fn see(&mut self, event: Event) {
        let now = self.epoch | u64::from(event.1);
        match event.kind() {
            kind::EPOCH => self.epoch = u64::from(event.1) << 32,
            kind::DROPPED => self.started = None,
            kind::STARTED_COMPLETION..kind::EPOCH => self.started = Some(now),
            kind::FINISHED => {
                let took = self.started.take().map_or(0, |started| now.saturating_sub(started));
                self.longest = self.longest.max(took);
            }
            _ => {}
        }
    }
}

struct Lane {
    drain: Drain,
    /// Where its unfinished block lies in the file.
    place: Option<u64>,
    stopwatch: Stopwatch,
}

struct Writer {
    file: CircularFile,
    config: RecordingConfig,
    slow_path: PathBuf,
    lanes: Vec<Lane>,
    header_written: Instant,
    dumped: Option<Instant>,
    is_over: bool,
}

impl Writer {
    /// Writes what the rings hold now.
    fn flush(&mut self) -> io::Result<()> {
        let mut has_written = false;
        for Lane { drain, place, stopwatch } in &mut self.lanes {
            // A ring that fills as fast as it is emptied must not keep the others waiting.
            for _ in 0..self.config.ring_events as usize * 9 / BLOCK_SIZE + 2 {
                if drain.block.is_full() {
                    drain.block.advance();
                    *place = None;
                }
                if !drain.fill(|event| stopwatch.see(event)) {
                    break;
                }
                self.file.write_block(place, &drain.block.bytes)?;
                has_written = true;
            }
        }
        if has_written || self.header_written.elapsed() >= HEARTBEAT {
            self.header_written = Instant::now();
            self.file.write_header()?;
        }
        Ok(())
    }

    fn tick(&mut self) -> io::Result<()> {
        self.flush()?;
        let is_slow = self.lanes.iter().any(|lane| lane.stopwatch.longest > self.config.slow_nanos);
        if is_slow
            && (self.is_over || self.dumped.is_none_or(|last| last.elapsed() >= DUMP_INTERVAL))
        {
            self.lanes.iter_mut().for_each(|lane| lane.stopwatch.longest = 0);
            self.dumped = Some(Instant::now());
            self.file.copy_to(&self.slow_path)?;
        }
        Ok(())
    }
}

fn lock(writer: &Mutex<Writer>) -> MutexGuard<'_, Writer> {
    writer.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_writing(writer: &Mutex<Writer>) {
    let mut has_failed = false;
    loop {
        thread::park_timeout(PERIOD);
        let mut writer = lock(writer);
        let outcome = writer.tick();
        if let (Err(error), false) = (&outcome, has_failed) {
            std::eprintln!("bareloop: cannot write the recording: {error}");
        }
        has_failed = outcome.is_err();
        if writer.is_over {
            return;
        }
    }
}

/// Ends the thread, after a last write.
struct Owner {
    writer: Arc<Mutex<Writer>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        lock(&self.writer).is_over = true;
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            _ = thread.join();
        }
    }
}

/// A file that keeps the newest events of any number of threads. See [the module](super).
///
/// A thread of its own writes to it every 50 ms, so it survives `kill -9`. Clones are the same
/// recording. Dropping the last writes what is left, and ends that thread.
#[derive(Clone)]
pub struct Recording(Arc<Owner>);

impl Recording {
    /// Starts a recording at `path`. One that is there already is renamed, with `.old` added.
    ///
    /// Fails if a setting is out of range, the file cannot be written, or it holds something else.
    pub fn create(path: impl AsRef<Path>, config: RecordingConfig) -> io::Result<Self> {
        let (path, events) = (path.as_ref(), config.ring_events);
        if !(4 * BLOCK_SIZE as u64..=MAX_BYTES).contains(&config.max_bytes) {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "max_bytes must be from 16 KiB to 128 MiB",
            ));
        } else if !(4..=1 << 24).contains(&events) || !events.is_power_of_two() {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "ring_events must be a power of two from 4 to 2^24",
            ));
        }
        let writer = Arc::new(Mutex::new(Writer {
            file: CircularFile::create(path, config.max_bytes)?,
            config,
            slow_path: beside(path, ".slow"),
            lanes: Vec::new(),
            header_written: Instant::now(),
            dumped: None,
            is_over: false,
        }));
        let (own, builder) =
            (writer.clone(), thread::Builder::new().name("bareloop-record".into()));
        let thread = Some(builder.spawn(move || keep_writing(&own))?);
        Ok(Self(Arc::new(Owner { writer, thread })))
    }

    /// A recorder for one more thread, which `name` labels. Its ring lasts as long as the recording.
    ///
    /// # Panics
    /// If there is no memory for the ring.
    pub fn recorder(&self, name: &str) -> Recorder {
        let mut writer = lock(&self.0.writer);
        let events = writer.config.ring_events;
        let made = Memory::allocate(Recorder::memory_size(events))
            .and_then(|memory| Recorder::new(memory, events, name));
        let (recorder, drain) = made.expect("memory for a recorder's ring");
        writer.lanes.push(Lane { drain, place: None, stopwatch: Stopwatch::default() });
        recorder
    }

    /// Copies the recording, with every event so far, to `path`. This waits for the disk.
    ///
    /// Fails if that cannot be written, or holds something other than a recording.
    pub fn dump(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mut writer = lock(&self.0.writer);
        writer.flush().and_then(|()| writer.file.copy_to(path.as_ref()))
    }
}

opaque_debug!([] Recording);
