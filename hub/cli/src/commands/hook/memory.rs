//! A session between two hook calls: one small file, changed under a lock.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use tenko_adapters::{claude_code::Session, machine};

use crate::flags;

/// Another format gets another folder.
const FOLDER: &str = "claude-code/v1";
/// A holder needs a fraction of a millisecond. One that was frozen must not hold up the agent.
const LOCK_LIMIT: Duration = Duration::from_millis(250);
const KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);

pub struct Memory(PathBuf);

/// The session's file, locked until this is dropped.
pub struct Page(File);

impl Memory {
    pub fn of(hub: &str, session: &str) -> anyhow::Result<Self> {
        let folder = flags::default_data_folder()?.join(FOLDER);
        machine::make_private_folder(&folder)?;
        let name = xxhash_rust::xxh3::xxh3_128(format!("{hub} {session}").as_bytes());
        Ok(Self(folder.join(format!("{name:032x}.json"))))
    }

    pub fn open(&self) -> io::Result<Page> {
        let (file, start) = (open_private(&self.0)?, Instant::now());
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LOCK_LIMIT {
            thread::sleep(Duration::from_micros(200));
        }
        Ok(Page(file))
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// The right to be the session's watcher, unless another process has it.
    pub fn claim(&self) -> io::Result<Option<File>> {
        machine::try_lock(open_private(&self.0.with_extension("watcher"))?)
    }

    /// Removes the files of every session that has long been silent.
    pub fn forget_old_sessions(&self) {
        let files = self.0.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        for path in files.map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "json")) {
            let unchanged_for = fs::metadata(&path).and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
            if unchanged_for > Some(KEPT_FOR) {
                // Another watcher may be tidying too.
                let _ = fs::remove_file(path.with_extension("watcher"));
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Page {
    /// `None` if the file is new or damaged.
    pub fn read(&mut self) -> Option<Session> {
        let mut json = Vec::new();
        self.0.read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub fn write(&mut self, session: &Session) -> io::Result<()> {
        let json = serde_json::to_vec(session)?;
        self.0.write_all_at(&json, 0)?;
        self.0.set_len(json.len() as u64)
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}
