//! Snapshots in NATS. One is written in parts, and counts once the catalogue lists it. The catalogue is written only
//! on top of the one that was read, so of two hubs that try at once, one succeeds.

use std::io::{Seek, Write};

use anyhow::{Context, ensure};
use async_nats::jetstream::{
    message::PublishMessage,
    stream::{LastRawMessageErrorKind, RawMessageErrorKind, Stream},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tenko_schemas::subjects;
use tenko_store::{Mark, Snapshot};
use tokio::io::AsyncReadExt;
use xxhash_rust::xxh3::Xxh3;

use super::{Log, first_record, identity};

const FORMAT: u32 = 1;
const PARTS_IN_FLIGHT: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub mark: Mark,
    /// Their sequences in the stream.
    pub parts: Vec<u64>,
    checksum: u64,
}

#[derive(Serialize, Deserialize)]
struct Catalogue {
    format: u32,
    snapshots: Vec<Kept>,
}

#[derive(Clone)]
pub struct Shelf {
    log: Log,
    stream: Stream,
    /// The sequence of the catalogue, or 0 with none.
    revision: u64,
    /// Oldest first. All have one seam.
    pub snapshots: Vec<Kept>,
}

fn subject(last_token: &str) -> String {
    [subjects::SNAPSHOTS_PREFIX, last_token].concat()
}

impl Shelf {
    pub async fn open(log: &Log) -> anyhow::Result<Self> {
        let shelf = Self { log: log.clone(), stream: log.snapshots().await?, revision: 0, snapshots: Vec::new() };
        let message = match shelf.stream.get_last_raw_message_by_subject(&subject("catalogue")).await {
            Err(cause) if cause.kind() == LastRawMessageErrorKind::NoMessageFound => return Ok(shelf),
            message => message?,
        };
        let Catalogue { format, snapshots } =
            serde_json::from_slice(&message.payload).context("the catalogue of snapshots cannot be read")?;
        ensure!(format == FORMAT, "the catalogue of snapshots has format {format}; upgrade Tenko");
        Ok(Self { revision: message.sequence, snapshots, ..shelf })
    }

    /// The highest seam that any hub has shelved for `log`.
    pub fn seam(&self, log: &Stream) -> i64 {
        self.snapshots.last().filter(|kept| kept.mark.log == identity(log)).map_or(0, |kept| kept.mark.seam)
    }

    /// Those with `seam` that `log` goes on from, oldest first.
    pub fn covering(&self, log: &Stream, seam: i64) -> Vec<Kept> {
        let covers = |Mark { position, log: of, seam: has, .. }: Mark| {
            of == identity(log) && has == seam && position.seq + 1 >= first_record(log)
        };
        self.snapshots.iter().filter(|kept| covers(kept.mark)).cloned().collect()
    }

    /// Adds a snapshot, and removes all others but `staying`.
    pub async fn add(&self, Snapshot { mark, file, .. }: Snapshot, mut staying: Vec<Kept>) -> anyhow::Result<()> {
        let mut parts = Vec::new();
        match self.upload(file.into(), &mut parts).await {
            Ok(checksum) => staying.push(Kept { mark, parts, checksum }),
            Err(cause) => {
                let _ = self.log.delete(&self.stream, parts).await;
                return Err(cause);
            }
        }
        let oldest_part = staying[0].parts[0];
        let json = serde_json::to_vec(&Catalogue { format: FORMAT, snapshots: staying })?;
        let message = PublishMessage::build().payload(json.into()).expected_last_subject_sequence(self.revision);
        self.log.jetstream.send_publish(subject("catalogue"), message).await?.await?;
        self.log.trim(&self.stream, oldest_part).await
    }

    /// Returns the checksum.
    async fn upload(&self, mut file: tokio::fs::File, parts: &mut Vec<u64>) -> anyhow::Result<u64> {
        // A part is read back as base64, which has to fit in a message too.
        let (most, mut checksum) = (self.log.message_bytes() / 2, Box::new(Xxh3::new()));
        loop {
            let mut part = Vec::with_capacity(most);
            if (&mut file).take(most as u64).read_to_end(&mut part).await? == 0 {
                return Ok(checksum.digest());
            }
            checksum.update(&part);
            parts.push(self.log.jetstream.publish(subject("part"), part.into()).await?.await?.sequence);
        }
    }

    /// `None` if NATS has lost it.
    pub async fn part(&self, sequence: u64) -> anyhow::Result<Option<Bytes>> {
        match self.stream.get_raw_message(sequence).await {
            Err(cause) if cause.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            message => Ok(Some(message?.payload)),
        }
    }

    /// Writes a snapshot to `to`, and rewinds that. False if NATS does not have it whole.
    pub async fn download(&self, kept: &Kept, mut to: impl Write + Seek) -> anyhow::Result<bool> {
        let mut parts = stream::iter(kept.parts.clone()).map(|part| self.part(part)).buffered(PARTS_IN_FLIGHT);
        let mut checksum = Box::new(Xxh3::new());
        while let Some(part) = parts.next().await {
            let Some(part) = part? else { return Ok(false) };
            checksum.update(&part);
            to.write_all(&part)?;
        }
        to.rewind()?;
        Ok(checksum.digest() == kept.checksum)
    }
}
