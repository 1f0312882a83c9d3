//! Regular files. A call that reaches the disk blocks its thread for the modelled time.

use alloc::vec::Vec;
use core::ops::Range;

use super::ids::{Host, Id};
use super::kernel::{INVALID, Kernel, WOULD_BLOCK};
use super::objects::{File, Object};
use crate::error::ErrorKind;
use crate::sys::{Access, Errno, Outcome};

/// Files live in memory, so a stray offset must not be able to exhaust it.
const MAX_LEN: u64 = 1 << 30;

impl Kernel {
    pub(super) fn create_file(&mut self, host: Host, path: &[u8], file: File) -> Id {
        let id = self.create(Object::File(file));
        self.machine(host).paths.insert(path.into(), id);
        id
    }

    pub(super) fn open_path(&mut self, host: Host, path: &[u8], access: Access) -> Outcome<Id> {
        self.block(self.config.disk_time);
        let id = match (self.machine(host).paths.get(path), access) {
            (Some(id), _) => *id,
            (None, Access::Read) => return Err(Errno::new(ErrorKind::NotFound)),
            (None, _) => self.create_file(
                host,
                path,
                File { synced_len: None, ..File::new(Vec::new(), Some(0)) },
            ),
        };
        if access == Access::Replace {
            self.file(id)?.resize(0)?;
        }
        Ok(id)
    }

    /// Puts each of a host's files back as it was at its last sync. One that never had any is gone.
    pub(super) fn lose_unsynced(&mut self, host: Host) {
        let mut paths = core::mem::take(&mut self.machine(host).paths);
        paths.retain(|_, id| self.file(*id).is_ok_and(File::revert));
        self.machine(host).paths = paths;
    }

    pub(super) fn file(&mut self, id: Id) -> Outcome<&mut File> {
        match self.object(id) {
            Object::File(file) => Ok(file),
            _ => Err(INVALID),
        }
    }

    /// The file, after a trip to the disk.
    pub(super) fn disk(&mut self, id: Id) -> Outcome<&mut File> {
        self.block(self.config.disk_time);
        self.file(id)
    }

    /// The file, after a trip to the disk unless all that it has of a range is cached.
    pub(super) fn disk_unless_cached(
        &mut self,
        id: Id,
        offset: u64,
        len: usize,
    ) -> Outcome<&mut File> {
        let file = self.file(id)?;
        let range = file.clamp(offset, len);
        if file.cached_end(range.start) < range.end { self.disk(id) } else { self.file(id) }
    }
}

impl File {
    pub(super) fn new(contents: Vec<u8>, cached: Option<usize>) -> Self {
        let (synced_len, replaced) = (Some(contents.len()), Vec::new());
        Self { contents, cached, loaded: Vec::new(), position: 0, synced_len, replaced }
    }

    pub(super) fn sync(&mut self) {
        (self.synced_len, self.replaced) = (Some(self.contents.len()), Vec::new());
    }

    /// Keeps the synced part of a range that is about to change.
    fn preserve(&mut self, Range { start, end }: Range<usize>) {
        let old = self
            .contents
            .get(start..end.min(self.synced_len.unwrap_or(0)).min(self.contents.len()));
        self.replaced.extend(old.filter(|old| !old.is_empty()).map(|old| (start, old.to_vec())));
    }

    /// Returns whether it still exists.
    fn revert(&mut self) -> bool {
        self.contents.resize(self.synced_len.unwrap_or(0), 0);
        while let Some((start, old)) = self.replaced.pop() {
            self.contents[start..][..old.len()].copy_from_slice(&old);
        }
        (self.cached, self.loaded) = (self.cached.map(|_| 0), Vec::new());
        self.synced_len.is_some()
    }

    pub(super) fn read_on(&mut self, buffer: &mut [u8]) -> usize {
        let len = self.read(buffer, self.position as u64, usize::MAX);
        self.position += len;
        len
    }

    /// What it has of a range.
    pub(super) fn clamp(&self, offset: u64, len: usize) -> Range<usize> {
        let start = offset.min(self.contents.len() as u64) as usize;
        start..start.saturating_add(len).min(self.contents.len())
    }

    /// Where the first byte from `start` on lies that is not cached.
    fn cached_end(&self, start: usize) -> usize {
        let reach =
            |end: usize, range: &Range<usize>| if range.contains(&end) { range.end } else { end };
        self.loaded.iter().fold(start.max(self.cached.unwrap_or(0)), reach)
    }

    /// Whether a range lies within one that has been [loaded](Self::load).
    pub(super) fn is_loaded(&self, offset: u64, len: usize) -> bool {
        let Range { start, end } = self.clamp(offset, len);
        self.loaded.iter().any(|range| range.start <= start && end <= range.end)
    }

    pub(super) fn load(&mut self, offset: u64, len: usize) -> usize {
        let range = self.clamp(offset, len);
        let place = self.loaded.partition_point(|other| other.start < range.start);
        self.loaded.insert(place, range.clone());
        range.len()
    }

    /// Reads from `offset`, and not beyond `end`.
    pub(super) fn read(&self, buffer: &mut [u8], offset: u64, end: usize) -> usize {
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|offset| self.contents.get(offset..end.min(self.contents.len())));
        let rest = rest.unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        len
    }

    pub(super) fn read_cached(&self, buffer: &mut [u8], offset: u64) -> Outcome<usize> {
        self.cached.ok_or(Errno::new(ErrorKind::Unsupported))?;
        match self.read(buffer, offset, self.cached_end(self.clamp(offset, 0).start)) {
            0 if offset < self.contents.len() as u64 => Err(WOULD_BLOCK),
            len => Ok(len),
        }
    }

    pub(super) fn resize(&mut self, len: u64) -> Outcome<()> {
        let len = (len <= MAX_LEN).then_some(len as usize).ok_or(INVALID)?;
        self.preserve(len..usize::MAX);
        self.contents.resize(len, 0);
        Ok(())
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: u64) -> Outcome<usize> {
        self.resize(offset.saturating_add(bytes.len() as u64).max(self.contents.len() as u64))?;
        self.preserve(self.clamp(offset, bytes.len()));
        self.contents[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    }
}
