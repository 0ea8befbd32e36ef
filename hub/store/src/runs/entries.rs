//! Reading a run's events and operations.

use std::{cmp::Reverse, collections::BTreeMap, ops::RangeInclusive};

use redb::{ReadOnlyTable, ReadableTable};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tenko_schemas::{
    Outcome, Seconds, Time, limits,
    runs::{Entries, Entry, Section},
};

use super::tables::*;
use crate::{Error, History, Limit, List, Result, codec};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EntryQuery {
    /// Needed only for a run with several.
    pub subject: Option<String>,
    /// Types of event, or tools, with commas between them.
    pub name: List<String>,
    /// Roles, with commas between them.
    pub role: List<String>,
    /// Any of `ok`, `partial` and `failed`, with commas between them.
    pub outcome: List<Outcome>,
    /// Only those with the fingerprint of an earlier one, or only the others.
    pub repeated: Option<bool>,
    /// Only those from this time on.
    #[serde(deserialize_with = "crate::When::optional")]
    #[schemars(with = "Option<crate::When>")]
    pub since: Option<Time>,
    /// Only those up to and including this time.
    #[serde(deserialize_with = "crate::When::optional")]
    #[schemars(with = "Option<crate::When>")]
    pub until: Option<Time>,
    /// Include large details too, as far as the page has room.
    pub whole: bool,
    pub limit: Limit,
    pub offset: usize,
}

impl EntryQuery {
    fn takes(&self, facet: &Facet) -> bool {
        self.name.takes(|wanted| *wanted == facet.name)
            && self.role.takes(|wanted| Some(wanted) == facet.role.as_ref())
            && self.outcome.takes(|wanted| *wanted == facet.outcome)
            && self.repeated.is_none_or(|wanted| wanted == facet.repeat)
    }
}

impl History {
    /// The newest first. `None` if there is no such run.
    pub fn run_entries(
        &self,
        source: &str,
        run: &str,
        section: Section,
        query: &EntryQuery,
    ) -> Result<Option<Entries>> {
        let Some((number, run)) = self.numbered_run(source, run, query.subject.as_deref())? else { return Ok(None) };
        let mut reader = Reader::open(self, stream_id(number, section))?;
        let stream: Stream = read_or_default(&self.transaction.open_table(STREAMS)?, reader.id)?;
        let wanted: Vec<bool> = stream.facets.iter().map(|(facet, _)| query.takes(facet)).collect();
        let (mut names, mut roles, mut outcomes, mut total) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new(), 0);
        for ((facet, count), wanted) in stream.facets.into_iter().zip(&wanted).filter(|((_, count), _)| *count > 0) {
            total += if *wanted { count } else { 0 };
            *names.entry(facet.name).or_default() += count;
            *outcomes.entry(facet.outcome).or_default() += count;
            if let Some(role) = facet.role {
                *roles.entry(role).or_default() += count;
            }
        }
        let span = query.since.unwrap_or(Time(i64::MIN))..=query.until.unwrap_or(Time(i64::MAX));
        if query.since.or(query.until).is_some() {
            total = reader.count(&wanted, &span)?;
        }
        let end = query.offset.saturating_add(query.limit.0).min(total as usize);
        let numbers = if query.offset < end { reader.newest(&wanted, &span, end)? } else { Vec::new() };
        let mut room = if query.whole { limits::PAGE_DETAIL_BYTES } else { 0 };
        let page = numbers.into_iter().skip(query.offset);
        let entries = page.map(|(_, number)| reader.entry(number, &mut room)).collect::<Result<_>>()?;
        Ok(Some(Entries { run, entries, total, has_more: (end as u64) < total, names, roles, outcomes }))
    }

    /// One entry with its whole detail.
    pub fn run_entry(
        &self,
        source: &str,
        run: &str,
        subject: Option<&str>,
        section: Section,
        number: u64,
    ) -> Result<Option<Entry>> {
        let Some((run, _)) = self.numbered_run(source, run, subject)? else { return Ok(None) };
        let mut reader = Reader::open(self, stream_id(run, section))?;
        let chunk: Chunk = read_or_default(&reader.index, (reader.id, number / CHUNK_ROWS))?;
        let is_listed = chunk.rows.get((number % CHUNK_ROWS) as usize).is_some_and(|row| row.1 != REPLACED);
        let mut room = usize::MAX;
        is_listed.then(|| reader.entry(number, &mut room)).transpose()
    }
}

/// `wanted` is by facet.
fn fits((time, facet): &(Time, u16), wanted: &[bool], span: &RangeInclusive<Time>) -> bool {
    wanted.get(usize::from(*facet)) == Some(&true) && span.contains(time)
}

struct Reader {
    id: u64,
    index: ReadOnlyTable<(u64, u64), Bytes>,
    blocks: ReadOnlyTable<(u64, u64), Bytes>,
    details: ReadOnlyTable<(u64, u64, u32), Bytes>,
    marks: ReadOnlyTable<(u64, u64), (u64, u64)>,
    /// The block read last, the number of its first row, and where each of its rows begins.
    block: Vec<u8>,
    first: u64,
    starts: Vec<usize>,
}

impl Reader {
    fn open(History { transaction }: &History, id: u64) -> Result<Self> {
        Ok(Self {
            id,
            index: transaction.open_table(INDEX)?,
            blocks: transaction.open_table(BLOCKS)?,
            details: transaction.open_table(DETAILS)?,
            marks: transaction.open_table(MARKS)?,
            block: Vec::new(),
            first: 0,
            starts: Vec::new(),
        })
    }

    fn count(&self, wanted: &[bool], span: &RangeInclusive<Time>) -> Result<u64> {
        let mut count = 0;
        for stored in self.index.range((self.id, 0)..(self.id + 1, 0))?.rev() {
            let chunk: Chunk = codec::decode(stored?.1.value())?;
            count += chunk.rows.iter().filter(|row| fits(row, wanted, span)).count() as u64;
            if chunk.latest_before < Some(*span.start()) {
                break;
            }
        }
        Ok(count)
    }

    /// The times and numbers of the `count` newest rows that fit, in order.
    fn newest(&self, wanted: &[bool], span: &RangeInclusive<Time>, count: usize) -> Result<Vec<(Time, u64)>> {
        let mut found = Vec::new();
        let mut look_at = count;
        for stored in self.index.range((self.id, 0)..(self.id + 1, 0))?.rev() {
            let (key, stored) = stored?;
            let chunk: Chunk = codec::decode(stored.value())?;
            let rows = chunk.rows.iter().enumerate().rev();
            let rows = rows.filter(|(_, row)| fits(row, wanted, span));
            found.extend(rows.map(|(row, (time, _))| (*time, key.value().1 * CHUNK_ROWS + row as u64)));
            if found.len() >= look_at {
                if found.iter().filter(|(time, _)| Some(*time) >= chunk.latest_before).count() >= count {
                    break;
                }
                // Rows that came out of order must not make this quadratic.
                look_at = found.len() * 2;
            }
        }
        found.sort_unstable_by_key(|row| Reverse(*row));
        found.truncate(count);
        Ok(found)
    }

    fn start_of(&self, number: u64) -> Option<usize> {
        self.starts.get(usize::try_from(number.checked_sub(self.first)?).ok()?).copied()
    }

    fn load(&mut self, number: u64) -> Result<()> {
        (self.first, self.block) = read_block(&self.blocks, self.id, number)?;
        self.starts.clear();
        let mut rest = &self.block[..];
        while !rest.is_empty() {
            self.starts.push(self.block.len() - rest.len());
            rest = postcard::take_from_bytes::<Row>(rest).map_err(Error::damaged)?.1;
        }
        Ok(())
    }

    /// A detail that is stored apart is included if `room` holds it.
    fn entry(&mut self, number: u64, room: &mut usize) -> Result<Entry> {
        if self.start_of(number).is_none() {
            self.load(number)?;
        }
        let start = self.start_of(number).ok_or_else(|| Error::damaged("a run's entry is not in its block"))?;
        let row: Row = codec::decode(&self.block[start..])?;
        let text = match row.detail {
            Detail::Here(text) => Some(text.to_owned()),
            Detail::Apart { key, parts } if *room as u64 >= row.detail_bytes.min(limits::RESPONSE_BYTES as u64) => {
                let text = self.detail(key, parts)?;
                *room = room.saturating_sub(text.len());
                Some(text)
            }
            _ => None,
        };
        let is_short = |text: &String| (text.len() as u64) < row.detail_bytes;
        let cut = text.as_ref().map_or(row.detail_bytes > limits::RESPONSE_BYTES as u64, is_short);
        let json = |text: String| {
            let whole = serde_json::from_str::<Box<RawValue>>(&text).ok().filter(|_| !cut);
            whole.or_else(|| to_raw_value(&text).ok())
        };
        let latest = row.fingerprint.map(|it| self.marks.get((self.id, Mark::Fingerprint.of(it)))).transpose()?;
        Ok(Entry {
            number,
            time: row.time,
            name: row.name.to_owned(),
            outcome: row.outcome,
            agent: row.agent.map(str::to_owned),
            role: row.role.map(str::to_owned),
            error: row.error.map(str::to_owned),
            took: row.took_ms.map(Seconds::from_millis),
            key: row.key.map(str::to_owned),
            fingerprint: row.fingerprint.map(str::to_owned),
            attempt: row.attempt,
            attempts: latest.flatten().map_or(0, |latest| latest.value().1).max(row.attempt),
            detail: text.and_then(json),
            detail_bytes: row.detail_bytes,
            cut,
        })
    }

    /// As far as the limit, or the first part that never came.
    fn detail(&self, key: u64, parts: u32) -> Result<String> {
        let mut text = String::new();
        for part in 0..parts {
            let Some(packed) = self.details.get((self.id, key, part))? else { break };
            text += str::from_utf8(&codec::decompress(packed.value())?).map_err(Error::damaged)?;
        }
        text.truncate(text.floor_char_boundary(limits::RESPONSE_BYTES));
        Ok(text)
    }
}
