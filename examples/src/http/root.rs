//! The folder that is served.
//!
//! Invariant: the call that opens a file is the one that keeps its path inside the folder, so no
//! symbolic link can be swapped in between a check and the open.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

/// Opening a FIFO would otherwise wait for a writer.
const FLAGS: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);

pub struct Root {
    folder: Dir,
    real_path: PathBuf,
}

/// A regular file inside the root.
pub struct Found {
    pub file: File,
    pub length: u64,
    pub modified: SystemTime,
    pub media_type: &'static str,
}

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let folder = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        folder.entries()?;
        Ok(Self { folder, real_path: path.canonicalize()? })
    }

    /// The file that a request's path names. This may wait for the disk. A folder's path must end in a
    /// slash, or the error is `IsADirectory`.
    pub fn find(&self, path: &str) -> io::Result<Found> {
        find_with(path, |path| {
            // The capability refuses every absolute link, though one may lead back inside.
            self.open_inside(path).or_else(|error| match error.raw_os_error() {
                Some(_) => Err(error),
                None => {
                    let real = self.real_path.join(path).canonicalize().ok();
                    let inside =
                        real.as_ref().and_then(|real| real.strip_prefix(&self.real_path).ok());
                    self.open_inside(&Path::new(".").join(inside.ok_or(ErrorKind::NotFound)?))
                }
            })
        })
    }

    fn open_inside(&self, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(FLAGS.bits() as i32);
        Ok(self.folder.open_with(path, &options)?.into_std())
    }

    /// As [`Self::find`], if the kernel has every step of the path cached. That saves a trip to
    /// another thread, which costs more than the rest of a small file's request.
    #[cfg(target_os = "linux")]
    pub fn find_cached(&self, path: &str) -> Option<Found> {
        use rustix::fs::{Mode, ResolveFlags, openat2};
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS | ResolveFlags::CACHED;
        let flags = FLAGS | OFlags::CLOEXEC;
        find_with(path, |path| {
            Ok(openat2(&self.folder, path, flags, Mode::empty(), resolve)?.into())
        })
        .ok()
    }

    #[cfg(not(target_os = "linux"))]
    pub fn find_cached(&self, _: &str) -> Option<Found> {
        None
    }
}

fn find_with(path: &str, open: impl Fn(&Path) -> io::Result<File>) -> io::Result<Found> {
    let encoded = path.strip_prefix('/').ok_or(ErrorKind::NotFound)?;
    let decoded = std::borrow::Cow::from(percent_encoding::percent_decode_str(encoded));
    let path = Path::new(OsStr::from_bytes(&decoded));
    if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(ErrorKind::NotFound.into());
    }
    let inspect = |path: &Path| -> io::Result<Found> {
        let file = open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(if metadata.is_dir() {
                ErrorKind::IsADirectory
            } else {
                ErrorKind::NotFound
            }
            .into());
        }
        let media_type =
            mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
        Ok(Found { file, length: metadata.len(), modified: metadata.modified()?, media_type })
    };
    match decoded.last() {
        None | Some(b'/') => {
            inspect(&path.join("index.html")).map_err(|error| match error.kind() {
                ErrorKind::IsADirectory => ErrorKind::NotFound.into(),
                _ => error,
            })
        }
        _ => inspect(path),
    }
}
