//! What a folder holds, and whether a file has changed.

use std::{
    fs::{self, File, Metadata, OpenOptions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tenko_schemas::Time;

/// File systems keep time coarsely, so a file this young may change again and keep its stamp.
const SETTLES_MS: i64 = 2000;

/// Differs whenever a file's content may differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub(super) inode: u64,
    pub bytes: u64,
    changed_ns: i64,
    modified_ms: i64,
}

impl Stamp {
    /// `None` if no regular file is there.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        Ok(unless_missing(fs::metadata(path))?.filter(Metadata::is_file).as_ref().map(Self::from))
    }

    pub fn modified(self) -> Time {
        Time(self.modified_ms)
    }

    /// The stamp, once it is old enough that any further write would change it.
    pub(super) fn settled(self) -> Option<Self> {
        ((Time::now().0 - self.changed_ns / 1_000_000).abs() > SETTLES_MS).then_some(self)
    }
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            bytes: file.len(),
            changed_ns: file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec()),
            modified_ms: file.mtime().saturating_mul(1000).saturating_add(file.mtime_nsec() / 1_000_000),
        }
    }
}

/// Whether this is a dot file or a lock: a writer's work in progress.
pub fn is_scratch(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b".") || name.ends_with(b".lock")
}

/// The entries of a folder in order, without scratch files. A folder that is not there is empty.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !is_scratch(path));
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// Does not wait for a writer, should a pipe have taken the file's place.
pub(crate) fn open(path: &Path) -> io::Result<Option<File>> {
    unless_missing(OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}
