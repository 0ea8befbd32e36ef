//! Messages that wait on disk for NATS, one to a numbered file: a line of JSON, then the events.

use std::{collections::VecDeque, fs, io, path::PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use tenko_schemas::Time;
use xxhash_rust::xxh3::xxh3_64;

use super::{folder::replace, message::Message};

pub(super) const BYTES: u64 = 256 << 20;
const VERSION: u32 = 1;
/// A file takes whole blocks of the disk, so this bounds the number of files too.
const BLOCK_BYTES: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    id: String,
    made: Time,
    checksum: u64,
}

pub(super) struct Spool {
    folder: PathBuf,
    /// Each file's number and size, oldest first.
    files: VecDeque<(u64, u64)>,
    next: u64,
    bytes: u64,
    limit: u64,
}

impl Spool {
    pub fn open(folder: PathBuf, limit: u64) -> anyhow::Result<Self> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let entry = entry?;
            if let Some(number) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".jsonl")?.parse().ok())
            {
                files.push((number, entry.metadata()?.len().next_multiple_of(BLOCK_BYTES)));
            }
        }
        files.sort_unstable();
        let next = files.last().map_or(0, |(number, _): &(u64, u64)| number + 1);
        Ok(Self { folder, bytes: files.iter().map(|file| file.1).sum(), files: files.into(), next, limit })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub async fn add(&mut self, message: &Message) -> anyhow::Result<()> {
        let Message { id, made, lines } = message;
        let header = Header { version: VERSION, id: id.clone(), made: *made, checksum: xxh3_64(lines) };
        let contents = [&serde_json::to_vec(&header)?, &b"\n"[..], lines].concat();
        let size = (contents.len() as u64).next_multiple_of(BLOCK_BYTES);
        ensure!(self.bytes + size <= self.limit, "the spool {} is full", self.folder.display());
        replace(&self.folder, &name(self.next), contents).await?;
        self.files.push_back((self.next, size));
        (self.next, self.bytes) = (self.next + 1, self.bytes + size);
        Ok(())
    }

    /// A file that cannot be understood is set aside, so that it does not hold up the others.
    pub async fn oldest(&mut self) -> anyhow::Result<Option<Message>> {
        while let Some(path) = self.oldest_path() {
            let contents = match tokio::fs::read(&path).await {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                    self.forget_oldest();
                    continue;
                }
                read => read.with_context(|| format!("cannot read {}", path.display()))?,
            };
            match decode(&contents) {
                Ok(message) => return Ok(Some(message)),
                Err(cause) => {
                    let aside = path.with_extension(format!("{}.unread", Time::now().0));
                    fs::rename(&path, &aside).with_context(|| format!("cannot move {}", path.display()))?;
                    tracing::error!("the events in {} were not sent: {cause:#}", aside.display());
                    self.forget_oldest();
                }
            }
        }
        Ok(None)
    }

    pub fn remove_oldest(&mut self) -> anyhow::Result<()> {
        if let Some(path) = self.oldest_path() {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        self.forget_oldest();
        Ok(())
    }

    fn oldest_path(&self) -> Option<PathBuf> {
        self.files.front().map(|(number, _)| self.folder.join(name(*number)))
    }

    fn forget_oldest(&mut self) {
        self.bytes -= self.files.pop_front().map_or(0, |(_, size)| size);
    }
}

fn name(number: u64) -> String {
    format!("{number:012}.jsonl")
}

fn decode(contents: &[u8]) -> anyhow::Result<Message> {
    let end = memchr::memchr(b'\n', contents).context("the file is damaged")?;
    let Header { version, id, made, checksum } =
        serde_json::from_slice(&contents[..end]).context("the file is damaged")?;
    ensure!(version == VERSION, "the file has version {version}, and this build reads {VERSION}");
    let lines = contents[end + 1..].to_vec();
    ensure!(xxh3_64(&lines) == checksum, "the file is damaged");
    Ok(Message { id, made, lines })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(id: &str) -> Message {
        Message { id: id.to_owned(), made: Time(7), lines: b"{}\n".to_vec() }
    }

    #[tokio::test]
    async fn it_keeps_its_order_and_its_limit_across_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Spool::open(folder.path().into(), 2 * BLOCK_BYTES).unwrap();
        open().add(&message("a")).await.unwrap();
        open().add(&message("b")).await.unwrap();
        let mut spool = open();
        assert!(spool.add(&message("c")).await.unwrap_err().to_string().contains("is full"));
        assert_eq!(spool.oldest().await.unwrap().unwrap().id, "a");
        spool.remove_oldest().unwrap();
        spool.add(&message("c")).await.unwrap();
        assert_eq!(open().oldest().await.unwrap().unwrap().id, "b");
    }

    #[tokio::test]
    async fn damaged_missing_and_newer_files_do_not_hold_up_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path().into(), BYTES).unwrap();
        for id in ["cut", "newer", "deleted", "good"] {
            spool.add(&message(id)).await.unwrap();
        }
        let path = |number| folder.path().join(name(number));
        let edit = |number, from, to| fs::write(path(number), fs::read_to_string(path(number))?.replace(from, to));
        edit(0, "{}\n", "{").unwrap();
        edit(1, "\"version\":1", "\"version\":2").unwrap();
        fs::remove_file(path(2)).unwrap();
        assert_eq!(spool.oldest().await.unwrap().unwrap().id, "good");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3, "what was not understood is kept");
    }
}
