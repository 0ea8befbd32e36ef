//! Appending to one of a run's lists.

use redb::{ReadableTable, Table, WriteTransaction};
use tenko_schemas::{Event, Kind, Outcome, Seconds, Time, limits};

use super::tables::*;
use crate::{Error, Result, codec};

/// Before compression. Reading one row unpacks its whole block.
const BLOCK_BYTES: usize = 16 * 1024;
/// A larger detail is stored apart, and left out of lists.
const LISTED_DETAIL_BYTES: usize = 4 * 1024;
/// What the filters call the names and roles past a list's limit of facets.
const OTHER: &str = "(other)";

pub struct StreamTables<'t> {
    streams: Table<'t, u64, Bytes>,
    index: Table<'t, (u64, u64), Bytes>,
    blocks: Table<'t, (u64, u64), Bytes>,
    details: Table<'t, (u64, u64, u32), Bytes>,
    marks: Table<'t, (u64, u64), (u64, u64)>,
}

impl<'t> StreamTables<'t> {
    pub fn open(transaction: &'t WriteTransaction) -> Result<Self> {
        Ok(Self {
            streams: transaction.open_table(STREAMS)?,
            index: transaction.open_table(INDEX)?,
            blocks: transaction.open_table(BLOCKS)?,
            details: transaction.open_table(DETAILS)?,
            marks: transaction.open_table(MARKS)?,
        })
    }

    pub fn remove(&mut self, id: u64) -> Result<()> {
        self.streams.remove(id)?;
        self.index.retain_in((id, 0)..(id + 1, 0), |_, _| false)?;
        self.blocks.retain_in((id, 0)..(id + 1, 0), |_, _| false)?;
        self.details.retain_in((id, 0, 0)..(id + 1, 0, 0), |_, _| false)?;
        Ok(self.marks.retain_in((id, 0)..(id + 1, 0), |_, _| false)?)
    }
}

/// A stream with its last chunk and block in memory, until it is closed.
pub struct Appender {
    id: u64,
    stream: Stream,
    chunk: Chunk,
    block_start: u64,
    block: Vec<u8>,
}

impl Appender {
    pub fn open(tables: &StreamTables, id: u64) -> Result<Self> {
        let stream: Stream = read_or_default(&tables.streams, id)?;
        let chunk = read_or_default(&tables.index, (id, stream.rows / CHUNK_ROWS))?;
        let last = (stream.rows > 0).then(|| read_block(&tables.blocks, id, stream.rows)).transpose()?;
        let (block_start, block) = last.filter(|last| last.1.len() < BLOCK_BYTES).unwrap_or((stream.rows, Vec::new()));
        Ok(Self { id, stream, chunk, block_start, block })
    }

    pub fn append(&mut self, tables: &mut StreamTables, event: &Event, time: Time) -> Result<()> {
        let is_operation = event.kind() == Kind::Operation;
        let key = event.key.as_deref().filter(|key| is_operation && !key.is_empty());
        let Some((detail, detail_bytes)) = self.keep_detail(tables, event, key)? else { return Ok(()) };
        let fingerprint = event.fingerprint.as_deref().filter(|fingerprint| !fingerprint.is_empty());
        let outcome = match (event.ok, event.native.as_deref()) {
            (Some(false), _) => Outcome::Failed,
            (_, Some(word)) if word.eq_ignore_ascii_case("partial") => Outcome::Partial,
            _ => Outcome::Ok,
        };
        let row = Row {
            time,
            name: event.name.as_deref().unwrap_or_default(),
            outcome,
            agent: event.agent.as_deref(),
            role: event.role.as_deref(),
            error: event.error.as_deref(),
            took_ms: event.took.map(Seconds::millis),
            key,
            fingerprint,
            attempt: self.mark(tables, key, fingerprint)?,
            detail,
            detail_bytes,
        };
        let facet = self.count(&row);
        if self.chunk.rows.is_empty() {
            self.chunk.latest_before = self.stream.latest;
        }
        self.chunk.rows.push((time, facet));
        self.block = postcard::to_extend(&row, std::mem::take(&mut self.block)).map_err(Error::damaged)?;
        self.stream.latest = self.stream.latest.max(Some(time));
        self.stream.rows += 1;
        if self.stream.rows.is_multiple_of(CHUNK_ROWS) {
            self.store_chunk(tables)?;
        }
        if self.block.len() >= BLOCK_BYTES {
            self.store_block(tables)?;
        }
        Ok(())
    }

    /// The detail and its size. `None` while more parts are to come.
    fn keep_detail<'a>(
        &self,
        tables: &mut StreamTables,
        event: &'a Event,
        key: Option<&str>,
    ) -> Result<Option<(Detail<'a>, u64)>> {
        let (text, index, parts, bytes) = match (event.response_part.as_ref().filter(|_| key.is_some()), &event.detail)
        {
            (Some(part), _) => (&*part.text, part.index, part.count, part.bytes),
            (None, Some(detail)) => (detail.get(), 0, 1, detail.get().len() as u64),
            (None, None) => return Ok(Some((Detail::None, 0))),
        };
        if parts == 1 && text.len() <= LISTED_DETAIL_BYTES {
            return Ok(Some((Detail::Here(text), bytes)));
        }
        let key = key.map_or(self.stream.rows, |key| Mark::Key.of(key));
        tables.details.insert((self.id, key, index), &*codec::compress(text.as_bytes()))?;
        Ok((index + 1 == parts).then_some((Detail::Apart { key, parts }, bytes)))
    }

    /// Which attempt the next row is. One with a known key takes the place of the earlier row.
    fn mark(&mut self, tables: &mut StreamTables, key: Option<&str>, fingerprint: Option<&str>) -> Result<u64> {
        let (id, number) = (self.id, self.stream.rows);
        let key = key.map(|key| (id, Mark::Key.of(key)));
        let fingerprint = fingerprint.map(|fingerprint| (id, Mark::Fingerprint.of(fingerprint)));
        let earlier = |mark: Option<(u64, u64)>| -> Result<_> {
            Ok(mark.map(|mark| tables.marks.get(mark)).transpose()?.flatten().map(|row| row.value()))
        };
        let (same_key, same_fingerprint) = (earlier(key)?, earlier(fingerprint)?);
        let attempt = same_key.map_or(same_fingerprint.map_or(1, |(_, attempt)| attempt + 1), |(_, attempt)| attempt);
        for mark in key.into_iter().chain(fingerprint.filter(|_| same_key.is_none())) {
            tables.marks.insert(mark, (number, attempt))?;
        }
        if let Some((replaced, _)) = same_key {
            self.strike(tables, replaced)?;
        }
        Ok(attempt)
    }

    fn strike(&mut self, tables: &mut StreamTables, number: u64) -> Result<()> {
        let strike = |chunk: &mut Chunk| {
            chunk.rows.get_mut((number % CHUNK_ROWS) as usize).map(|row| std::mem::replace(&mut row.1, REPLACED))
        };
        let place = (self.id, number / CHUNK_ROWS);
        let facet = if place.1 == self.stream.rows / CHUNK_ROWS {
            strike(&mut self.chunk)
        } else {
            let mut chunk = read_or_default(&tables.index, place)?;
            let facet = strike(&mut chunk);
            tables.index.insert(place, &*codec::encode(&chunk)?)?;
            facet
        };
        if let Some((_, count)) = facet.and_then(|facet| self.stream.facets.get_mut(usize::from(facet))) {
            *count -= 1;
        }
        Ok(())
    }

    fn count(&mut self, row: &Row) -> u16 {
        let (facets, outcome, repeat) = (&mut self.stream.facets, row.outcome, row.attempt > 1);
        let find = |facets: &[(Facet, u64)], name: &str, role: Option<&str>| {
            facets.iter().position(|(it, _)| {
                it.outcome == outcome && it.repeat == repeat && it.name == name && it.role.as_deref() == role
            })
        };
        let number = find(facets, row.name, row.role).unwrap_or_else(|| {
            let is_full = facets.len() >= limits::RUN_FACETS;
            let (name, role) = if is_full { (OTHER, None) } else { (row.name, row.role) };
            find(facets, name, role).unwrap_or_else(|| {
                facets.push((Facet { name: name.to_owned(), role: role.map(str::to_owned), outcome, repeat }, 0));
                facets.len() - 1
            })
        });
        facets[number].1 += 1;
        number as u16
    }

    fn store_chunk(&mut self, tables: &mut StreamTables) -> Result<()> {
        if !self.chunk.rows.is_empty() {
            let chunk = codec::encode(&std::mem::take(&mut self.chunk))?;
            tables.index.insert((self.id, (self.stream.rows - 1) / CHUNK_ROWS), &*chunk)?;
        }
        Ok(())
    }

    fn store_block(&mut self, tables: &mut StreamTables) -> Result<()> {
        if !self.block.is_empty() {
            tables.blocks.insert((self.id, self.block_start), &*codec::compress(&self.block))?;
            self.block.clear();
            self.block_start = self.stream.rows;
        }
        Ok(())
    }

    pub fn close(mut self, tables: &mut StreamTables) -> Result<Stream> {
        self.store_chunk(tables)?;
        self.store_block(tables)?;
        tables.streams.insert(self.id, &*codec::encode(&self.stream)?)?;
        Ok(self.stream)
    }
}
