//! The thread that empties recorders' rings into a file.

use core::sync::atomic::Ordering::Release;
use core::time::Duration;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;
use std::vec::Vec;

use super::attachment::attach;
use super::file::{CircularFile, beside};
use super::format::{BLOCK_SIZE, End, Event, kind};
use super::recorder::Recorder;
use super::ring::Drain;
use super::watchdog::Watchdog;
use crate::memory::Memory;
use crate::opaque::opaque_debug;
use crate::time::nanos;

/// How often the rings are emptied.
const PERIOD: Duration = Duration::from_millis(50);
/// How often the header is written while nothing happens. Its time shows a callback that hangs.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// The least time between two dumps for slow callbacks.
const DUMP_INTERVAL: Duration = Duration::from_secs(10);
/// The watchdog makes at most 100 events a second.
const WATCHDOG_RING_EVENTS: u32 = 1024;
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
    /// Where its last block lies in the file.
    place: Option<u64>,
    stopwatch: Stopwatch,
}

impl Lane {
    fn is_in_callback(&self) -> bool {
        let begins = |kind| (kind::STARTED_JOB..kind::EPOCH).contains(&kind);
        let mut kinds = self.drain.block.events().map(Event::kind);
        kinds.rfind(|kind| begins(*kind) || *kind == kind::FINISHED).is_some_and(begins)
    }
}

struct Writer {
    file: CircularFile,
    config: RecordingConfig,
    slow_path: PathBuf,
    watchdog: Arc<Watchdog>,
    /// The first is the watchdog's.
    lanes: Vec<Lane>,
    ends: Vec<End>,
    header_written: Instant,
    dumped: Option<Instant>,
    is_over: bool,
}

impl Writer {
    fn add_lane(&mut self, events: u32, name: &str) -> Recorder {
        let made = Memory::allocate(Recorder::memory_size(events))
            .and_then(|memory| Recorder::new(memory, events, name));
        let (recorder, drain) = made.expect("memory for a recorder's ring");
        self.ends.push(drain.block.end());
        self.lanes.push(Lane { drain, place: None, stopwatch: Stopwatch::default() });
        recorder
    }

    /// Writes what the rings hold now.
    fn flush(&mut self) -> io::Result<()> {
        // Whatever happened before this time is in a ring by now, a stop of the process included.
        let (complete_until, mut has_written) = (self.watchdog.pulse(), false);
        for (Lane { drain, place, stopwatch }, end) in self.lanes.iter_mut().zip(&mut self.ends) {
            // A ring that fills as fast as it is emptied must not keep the others waiting.
            let most = self.config.ring_events.max(WATCHDOG_RING_EVENTS) as usize;
            for _ in 0..most * 9 / BLOCK_SIZE + 2 {
                if drain.ring.is_empty() {
                    break;
                } else if drain.block.room() == 0 {
                    drain.block.advance();
                    *place = None;
                }
                let known = drain.block.events().len();
                drain.fill();
                if self.config.slow_nanos < u64::MAX {
                    drain.block.events().skip(known).for_each(|event| stopwatch.see(event));
                }
                (*end, has_written) = (drain.block.end(), true);
                self.file.write_block(place, &drain.block)?;
            }
        }
        // A callback that hangs must stay in the file, however busy the other threads are.
        for lane in self.lanes.iter_mut().filter(|_| has_written) {
            if lane.place.is_some_and(|it| self.file.is_overwritten(it)) && lane.is_in_callback() {
                self.file.write_block(&mut lane.place, &lane.drain.block)?;
            }
        }
        if has_written || self.is_over || self.header_written.elapsed() >= HEARTBEAT {
            self.header_written = Instant::now();
            self.file.write_header(complete_until, &self.ends, self.is_over)?;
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

/// Ends the two threads, after a last write.
struct Owner {
    writer: Arc<Mutex<Writer>>,
    watchdog: Arc<Watchdog>,
    writer_thread: Option<JoinHandle<()>>,
    watchdog_thread: Option<JoinHandle<()>>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let join = |thread: JoinHandle<()>| {
            thread.thread().unpark();
            _ = thread.join();
        };
        self.watchdog.is_over.store(true, Release);
        self.watchdog_thread.take().into_iter().for_each(join);
        lock(&self.writer).is_over = true;
        self.writer_thread.take().into_iter().for_each(join);
    }
}

/// A file that keeps the newest events of any number of threads. See [the module](super).
///
/// A thread of its own writes to it every 50 ms, so it survives `kill -9`. A second thread notes when
/// the whole process does not run. Clones are the same recording. Dropping the last writes what is
/// left, and ends those threads.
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
        let file = CircularFile::create(path, config.max_bytes)?;
        let watchdog = Arc::new(Watchdog::new());
        let mut writer = Writer {
            file,
            config,
            slow_path: beside(path, ".slow"),
            watchdog: watchdog.clone(),
            lanes: Vec::new(),
            ends: Vec::new(),
            header_written: Instant::now(),
            dumped: None,
            is_over: false,
        };
        let recorder = writer.add_lane(WATCHDOG_RING_EVENTS, "watchdog");
        writer.file.write_header(watchdog.pulse(), &writer.ends, false)?;
        let writer = Arc::new(Mutex::new(writer));
        let mut owner = Owner {
            writer: writer.clone(),
            watchdog: watchdog.clone(),
            writer_thread: None,
            watchdog_thread: None,
        };
        let named = |name: &str| thread::Builder::new().name(name.into());
        owner.watchdog_thread =
            Some(named("bareloop-watch").spawn(move || watchdog.run(&recorder))?);
        owner.writer_thread = Some(named("bareloop-record").spawn(move || keep_writing(&writer))?);
        Ok(Self(Arc::new(owner)))
    }

    /// A recorder for one more thread, which `name` labels. Its ring lasts as long as the recording.
    ///
    /// # Panics
    /// If there is no memory for the ring.
    pub fn recorder(&self, name: &str) -> Recorder {
        let mut writer = lock(&self.0.writer);
        let events = writer.config.ring_events;
        writer.add_lane(events, name)
    }

    /// What a thread of a port or a pool calls as it starts, to get a lane under its own name.
    pub(crate) fn attacher(&self) -> impl Fn() + Clone + Send + use<> {
        let recording = self.clone();
        move || recording.recorder(thread::current().name().unwrap_or_default()).attach()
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

impl Recorder {
    /// Records the calling thread's sockets and its work for a port or a pool, until the thread ends. This is
    /// for a thread that runs no loop, such as one that calls [`Port::work`](crate::port::Port::work).
    pub fn attach(self) {
        core::mem::forget(attach(&self.ring));
    }
}
