//! A recording's file: a header, and a circle of blocks in which the newest overwrite the oldest.
//!
//! Invariant: the file is a recording after every write, so the process can be killed at any time.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::vec::Vec;

use super::clock::read_clock;
use super::format::{BLOCK_SIZE, Block, EVENTS_AT, End, Event, Header, MAGIC};
use crate::time::nanos;

/// How many neighbouring blocks are written with one call.
const BATCH_BLOCKS: usize = 32;

pub(super) struct CircularFile {
    file: File,
    capacity: u64,
    /// How many places have been given out.
    placed: u64,
    /// Blocks that have yet to be written, and the offset of the first.
    batch: Vec<u8>,
    batch_offset: u64,
    /// For each block of the file, the time of its newest event.
    times: Vec<u64>,
    overwritten_until: u64,
}

/// `path` with a suffix.
pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_os_string();
    name.push(suffix);
    name.into()
}

/// Whether `path` holds a recording. Fails if it holds anything else.
fn is_recording(path: &Path) -> io::Result<bool> {
    let mut start = [0; 16];
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
        Ok(found) if found.is_file() && found.len() == 0 => Ok(false),
        Ok(found)
            if found.is_file() && File::open(path)?.read(&mut start)? > 0 && start == *MAGIC =>
        {
            Ok(true)
        }
        Ok(_) => Err(io::Error::new(
            ErrorKind::AlreadyExists,
            std::format!("{} exists, and is not a recording", path.display()),
        )),
    }
}

impl Block {
    pub(super) fn events(&self) -> impl DoubleEndedIterator<Item = Event> + ExactSizeIterator {
        let words = self.bytes[EVENTS_AT..].as_chunks().0[..self.count].iter();
        words.map(|word| u64::from_le_bytes(*word)).map(|it| Event(it as u32, (it >> 32) as u32))
    }

    /// A time that none of its events is after, if any of them has a time.
    fn last_time(&self) -> Option<u64> {
        let last = self.events().rfind(|event| event.is_timed())?;
        Some(u64::from(self.epoch) << 32 | u64::from(last.1))
    }
}

impl CircularFile {
    /// A server that is restarted after a crash must not destroy the recording of that crash.
    pub(super) fn create(path: &Path, max_bytes: u64) -> io::Result<Self> {
        if is_recording(path)? {
            let old = beside(path, ".old");
            is_recording(&old).and_then(|_| fs::rename(path, &old))?;
        }
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        let capacity = max_bytes / BLOCK_SIZE as u64 - 1;
        let mut created = Self {
            file,
            capacity,
            placed: 0,
            batch: Vec::with_capacity(BATCH_BLOCKS * BLOCK_SIZE),
            batch_offset: 0,
            times: std::vec![0; capacity as usize],
            overwritten_until: 0,
        };
        created.write_header(read_clock(), &[], false).map(|()| created)
    }

    /// Blocks that cannot be written are lost, which a reader sees by their numbers.
    fn write_batch(&mut self) -> io::Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let sought = self.file.seek(SeekFrom::Start(self.batch_offset));
        let outcome = sought.and_then(|_| self.file.write_all(&self.batch));
        self.batch.clear();
        outcome
    }

    pub(super) fn is_overwritten(&self, place: u64) -> bool {
        self.placed - place > self.capacity
    }

    /// Writes a block to `place`, by the time of the next header at the latest. It gets a new place
    /// unless it has one in the newest quarter of the file, or a quiet thread's new events would be
    /// the next to be overwritten.
    pub(super) fn write_block(&mut self, place: &mut Option<u64>, block: &Block) -> io::Result<()> {
        let is_recent = |own: &u64| self.placed - own <= self.capacity.div_ceil(4);
        let own = place.filter(is_recent).unwrap_or(self.placed);
        let (index, len) = (own % self.capacity, self.batch.len());
        let offset = (1 + index) * BLOCK_SIZE as u64;
        if offset != self.batch_offset + len as u64 || len == BATCH_BLOCKS * BLOCK_SIZE {
            self.write_batch()?;
            self.batch_offset = offset;
        }
        self.batch.extend(&block.bytes);
        let time = &mut self.times[index as usize];
        if own == self.placed {
            (self.placed, self.overwritten_until) = (own + 1, self.overwritten_until.max(*time));
        }
        (*place, *time) = (Some(own), block.last_time().unwrap_or_else(read_clock));
        Ok(())
    }

    /// Notes that the blocks up to `ends` have every event up to the time `complete_until`.
    pub(super) fn write_header(
        &mut self,
        complete_until: u64,
        ends: &[End],
        is_closed: bool,
    ) -> io::Result<()> {
        self.write_batch()?;
        let (blocks, unix) = (self.placed.min(self.capacity), SystemTime::UNIX_EPOCH.elapsed());
        let unix_then = unix.map_or(0, nanos).saturating_sub(read_clock() - complete_until);
        let header = Header {
            is_simulated: false,
            has_watchdog: !ends.is_empty(),
            is_closed,
            blocks: blocks as u32,
            overwritten: (self.placed - blocks).try_into().unwrap_or(u32::MAX),
            overwritten_until: self.overwritten_until,
            complete_until: (complete_until, unix_then),
            ends,
        };
        self.file.rewind()?;
        self.file.write_all(&header.to_bytes(""))
    }

    pub(super) fn copy_to(&mut self, path: &Path) -> io::Result<()> {
        // The copy gets its name only when it is whole.
        let partial = beside(path, ".part");
        is_recording(path).and(is_recording(&partial))?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut File::create(&partial)?)?;
        fs::rename(partial, path)
    }
}
