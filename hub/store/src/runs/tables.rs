//! What is stored of runs.

use redb::{ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};
use tenko_schemas::{
    Outcome, Time,
    runs::{Run, Section, Tally},
};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Result, codec};

pub type Bytes = &'static [u8];
/// Source, run and subject.
pub type Name = (&'static str, &'static str, &'static str);
/// Subject, start and number.
pub type SubjectKey = (&'static str, i64, u64);

/// [`Record`]s by number.
pub const RECORDS: TableDefinition<u64, Bytes> = TableDefinition::new("runs");
pub const BY_NAME: TableDefinition<Name, u64> = TableDefinition::new("runs_by_name");
pub const BY_START: TableDefinition<(i64, u64), ()> = TableDefinition::new("runs_by_start");
pub const BY_SUBJECT: TableDefinition<SubjectKey, ()> = TableDefinition::new("runs_by_subject");
/// [`Stream`]s. The keys of this table and of those below begin with a [`stream_id`].
pub const STREAMS: TableDefinition<u64, Bytes> = TableDefinition::new("run_streams");
/// [`Chunk`]s by their number.
pub const INDEX: TableDefinition<(u64, u64), Bytes> = TableDefinition::new("run_index");
/// Compressed [`Row`]s, one after the other, by the number of the first.
pub const BLOCKS: TableDefinition<(u64, u64), Bytes> = TableDefinition::new("run_blocks");
/// The compressed parts of large details.
pub const DETAILS: TableDefinition<(u64, u64, u32), Bytes> = TableDefinition::new("run_details");
/// By [`Mark`]: the number and the attempt of the latest row that has it.
pub const MARKS: TableDefinition<(u64, u64), (u64, u64)> = TableDefinition::new("run_marks");

pub const CHUNK_ROWS: u64 = 1024;
/// The facet of a row that a later one has replaced.
pub const REPLACED: u16 = u16::MAX;

pub fn stream_id(run: u64, section: Section) -> u64 {
    run * 2 + section as u64
}

#[derive(Clone, Copy)]
pub enum Mark {
    Key,
    Fingerprint,
}

impl Mark {
    /// The kind takes a bit of its own: as a seed, it would make short texts of the two kinds collide.
    pub fn of(self, text: &str) -> u64 {
        xxh3_64(text.as_bytes()) << 1 | self as u64
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub source: String,
    pub run: String,
    pub subject: String,
    /// False while the subject is only that of the first agent that spoke.
    pub subject_given: bool,
    pub status: Option<String>,
    pub started: Time,
    pub start_given: bool,
    pub ended: Option<Time>,
    pub end_inferred: bool,
    pub error: Option<String>,
    /// By [`Section`]: total, failed, repeated and latest.
    pub tallies: [(u64, u64, u64, Option<Time>); 2],
    /// When the log last had word of it.
    pub heard: Time,
}

impl Record {
    pub fn read(records: &impl ReadableTable<u64, Bytes>, number: u64) -> Result<Self> {
        codec::decode(records.get(number)?.ok_or_else(|| Error::damaged("a run has no record"))?.value())
    }
}

impl From<Record> for Run {
    fn from(record: Record) -> Self {
        let [events, operations] =
            record.tallies.map(|(total, failed, repeated, latest)| Tally { total, failed, repeated, latest });
        Self {
            source: record.source,
            run: record.run,
            subject: record.subject,
            open: record.status.is_some() && record.ended.is_none(),
            status: record.status.unwrap_or_else(|| "unknown".to_owned()),
            started_at: record.started,
            ended_at: record.ended,
            error: record.error,
            events,
            operations,
        }
    }
}

/// The subjects of a run, with the numbers of their records.
pub fn subjects_of(by_name: &impl ReadableTable<Name, u64>, source: &str, run: &str) -> Result<Vec<(String, u64)>> {
    let after = format!("{run}\0");
    let rows = by_name.range((source, run, "")..(source, &*after, ""))?;
    rows.map(|row| Ok(row.map(|(name, number)| (name.value().2.to_owned(), number.value()))?)).collect()
}

#[derive(Default, Serialize, Deserialize)]
pub struct Stream {
    pub rows: u64,
    pub latest: Option<Time>,
    pub facets: Vec<(Facet, u64)>,
}

/// All that a filter can ask of a row.
#[derive(Serialize, Deserialize)]
pub struct Facet {
    pub name: String,
    pub role: Option<String>,
    pub outcome: Outcome,
    pub repeat: bool,
}

/// The index of [`CHUNK_ROWS`] rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Chunk {
    /// The latest time in the chunks before it, which tells a search from the end when to stop.
    pub latest_before: Option<Time>,
    pub rows: Vec<(Time, u16)>,
}

#[derive(Serialize, Deserialize)]
pub struct Row<'a> {
    pub time: Time,
    pub name: &'a str,
    pub outcome: Outcome,
    pub agent: Option<&'a str>,
    pub role: Option<&'a str>,
    pub error: Option<&'a str>,
    pub took_ms: Option<i64>,
    pub key: Option<&'a str>,
    pub fingerprint: Option<&'a str>,
    pub attempt: u64,
    pub detail: Detail<'a>,
    pub detail_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Detail<'a> {
    None,
    Here(&'a str),
    Apart { key: u64, parts: u32 },
}

pub fn read_or_default<K: redb::Key + 'static, T: Default + serde::de::DeserializeOwned>(
    table: &impl ReadableTable<K, Bytes>,
    key: K::SelfType<'_>,
) -> Result<T> {
    Ok(table.get(key)?.map(|stored| codec::decode(stored.value())).transpose()?.unwrap_or_default())
}

/// The block that holds a row, unpacked, with the number of its first row.
pub fn read_block(blocks: &impl ReadableTable<(u64, u64), Bytes>, stream: u64, row: u64) -> Result<(u64, Vec<u8>)> {
    let found = blocks.range((stream, 0)..=(stream, row))?.next_back().transpose()?;
    let (key, packed) = found.ok_or_else(|| Error::damaged("a run's entry has no block"))?;
    Ok((key.value().1, codec::decompress(packed.value())?))
}
