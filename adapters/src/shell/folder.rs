//! A source's data folder: its lock and its checkpoint.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::machine;

const CHECKPOINT: &str = "checkpoint.json";
/// How the name of a file begins until it is whole.
const UNFINISHED: &str = ".unfinished";

pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let unusable = || format!("cannot use the folder {}; name another with --data", path.display());
        machine::make_private_folder(&path.join("spool")).with_context(unusable)?;
        let lock = File::create(path.join("lock")).and_then(machine::try_lock).with_context(unusable)?;
        let in_use = || format!("another adapter is using {}; stop it, or give this one another name", path.display());
        let folder = Self { path: path.to_owned(), _lock: lock.with_context(in_use)? };
        for entry in fs::read_dir(path)?.chain(fs::read_dir(folder.spool())?).flatten() {
            if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
                fs::remove_file(entry.path()).with_context(unusable)?;
            }
        }
        Ok(folder)
    }

    pub fn spool(&self) -> PathBuf {
        self.path.join("spool")
    }

    pub fn read_checkpoint(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let path = self.path.join(CHECKPOINT);
        match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub async fn write_checkpoint(&self, encoded: Vec<u8>) -> anyhow::Result<()> {
        replace(&self.path, CHECKPOINT, encoded).await
    }
}

/// Writes a file whole or not at all.
pub(super) async fn replace(folder: &Path, name: &str, bytes: Vec<u8>) -> anyhow::Result<()> {
    let (parent, path) = (folder.to_owned(), folder.join(name));
    let write = move || {
        let mut file = tempfile::NamedTempFile::with_prefix_in(UNFINISHED, &parent)?;
        file.as_file_mut().write_all(&bytes)?;
        machine::put_in_place(file, &path)
    };
    tokio::task::spawn_blocking(write).await?.with_context(|| format!("cannot write in {}", folder.display()))
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    state: T,
}

pub(super) fn encode_checkpoint(version: u32, state: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { version, state })
}

pub(super) fn decode_checkpoint<T: DeserializeOwned>(encoded: &[u8], version: u32) -> anyhow::Result<T> {
    let found: Versioned<&RawValue> = serde_json::from_slice(encoded).context("its checkpoint is damaged")?;
    ensure!(found.version == version, "its checkpoint has version {}, and this build reads {version}", found.version);
    serde_json::from_str(found.state.get()).context("its checkpoint is damaged")
}
