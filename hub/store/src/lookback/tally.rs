//! Counts by source over time. Each block begins with all counts, so any moment costs one small block.

use std::collections::{BTreeMap, hash_map::Entry};

use compact_str::CompactString;
use foldhash::HashMap;
use redb::{ReadableTable, Table, TableDefinition, WriteTransaction};
use tenko_fold::{ChangeRecord, Source, Told};
use tenko_schemas::{Health, State, Time};

use super::Lookback;
use crate::{Error, Result, codec};

/// By time. A block holds until the next one begins.
const BLOCKS: TableDefinition<i64, &[u8]> = TableDefinition::new("tally");
const SOURCES: TableDefinition<u32, &str> = TableDefinition::new("tally_sources");
/// A block is full when it has this many moves, and four for each count that is not 0.
const BLOCK_MOVES: usize = 128;

/// What is counted of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tallied {
    /// Its live agents.
    Agents(State, Health),
    /// Its open findings.
    Findings,
    /// Each of these is 1 or 0.
    Down,
    NeedsAttention,
    Forgotten,
}

/// A source's number in [`SOURCES`] times 256, plus what is counted.
type Cell = u32;
/// Milliseconds since the block began, a cell, and its new value.
type Move = (u64, Cell, u32);

impl Tallied {
    const OTHERS: [Self; 4] = [Self::Findings, Self::Down, Self::NeedsAttention, Self::Forgotten];

    fn flags(source: &Told) -> [(Self, bool); 3] {
        let is_down = source.health == Health::Down && !source.archived;
        [(Self::Down, is_down), (Self::NeedsAttention, source.attention), (Self::Forgotten, source.archived)]
    }

    fn cell(self, source: u32) -> Cell {
        let code = match self {
            Self::Agents(state, health) => (state as usize + 1) << 4 | health as usize,
            _ => Self::OTHERS.iter().take_while(|other| **other != self).count(),
        };
        source << 8 | code as u32
    }

    fn of(cell: Cell) -> Option<Self> {
        match ((cell >> 4 & 15) as usize, (cell & 15) as usize) {
            (0, other) => Self::OTHERS.get(other).copied(),
            (state, health) => Some(Self::Agents(*State::ALL.get(state - 1)?, *Health::ALL.get(health)?)),
        }
    }
}

#[derive(Default)]
pub struct Writer {
    sources: HashMap<CompactString, u32>,
    values: HashMap<Cell, u32>,
    /// The last block, which is stored anew until it is full.
    began: i64,
    moves: Vec<Move>,
    /// The cells that changed at `time`. However many agents change in one record, each makes one move.
    touched: Vec<Cell>,
    time: i64,
}

impl Writer {
    pub fn open(transaction: &WriteTransaction) -> Result<Self> {
        let mut writer = Self::default();
        for row in transaction.open_table(SOURCES)?.iter()? {
            let (number, name) = row?;
            writer.sources.insert(name.value().into(), number.value());
        }
        if let Some((began, moves)) = transaction.open_table(BLOCKS)?.last()? {
            (writer.began, writer.moves) = (began.value(), codec::decode(moves.value())?);
            writer.values.extend(writer.moves.iter().map(|(_, cell, value)| (*cell, *value)));
            writer.values.retain(|_, value| *value != 0);
        }
        Ok(writer)
    }

    pub fn write<'a>(
        &mut self,
        transaction: &WriteTransaction,
        changes: impl Iterator<Item = &'a ChangeRecord>,
    ) -> Result<()> {
        let (mut blocks, mut sources) = (transaction.open_table(BLOCKS)?, transaction.open_table(SOURCES)?);
        let mut changes = changes.peekable();
        while let Some(change) = changes.next() {
            let unused = self.sources.len() as u32;
            let source = *self.sources.entry(change.source.clone()).or_insert(unused);
            if source == unused {
                sources.insert(source, change.source.as_str())?;
            }
            self.time = change.id.time.0;
            self.count(source, change);
            if changes.peek().is_none_or(|next| next.id.time != change.id.time) {
                self.note_moves(&mut blocks)?;
            }
            if changes.peek().is_none() {
                blocks.insert(self.began, &*codec::encode(&self.moves)?)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, source: u32, change: &ChangeRecord) {
        let ChangeRecord { told, was, .. } = change;
        let mut update = |what: Tallied, new: &dyn Fn(u32) -> u32| {
            let cell = what.cell(source);
            let old = self.values.get(&cell).copied().unwrap_or(0);
            match new(old) {
                same if same == old => return,
                0 => self.values.remove(&cell),
                value => self.values.insert(cell, value),
            };
            self.touched.push(cell);
        };
        if let Some(state) = told.state {
            if let Some((state, health)) = was.and_then(|was| Some((was.state?, was.health))) {
                update(Tallied::Agents(state, health), &|count| count.saturating_sub((!change.was_archived).into()));
            }
            update(Tallied::Agents(state, told.health), &|count| count + u32::from(!told.archived));
            if !told.archived {
                update(Tallied::Forgotten, &|_| 0);
            }
        } else if change.finding.is_some() {
            let is_open = u32::from(told.health == Health::Finding);
            update(Tallied::Findings, &|count| (count + is_open).saturating_sub(was.is_some().into()));
        } else {
            Tallied::flags(told).into_iter().for_each(|(what, flag)| update(what, &|_| flag.into()));
        }
    }

    fn note_moves(&mut self, blocks: &mut Table<i64, &[u8]>) -> Result<()> {
        let latest = self.began + self.moves.last().map_or(0, |(after, ..)| *after as i64);
        let is_full = self.moves.len() >= BLOCK_MOVES.max(4 * self.values.len());
        if self.moves.is_empty() || is_full || self.time < latest {
            // An empty block is stored too: it says that every count was 0.
            blocks.insert(self.began, &*codec::encode(&self.moves)?)?;
            // If the log's clock has stepped back, what it stamped later counts as having happened by now.
            blocks.retain_in(self.time.., |_, _| false)?;
            (self.began, self.touched) = (self.time, self.values.keys().copied().collect());
            self.moves.clear();
        }
        self.touched.sort_unstable();
        self.touched.dedup();
        let after = self.time.abs_diff(self.began);
        self.moves
            .extend(self.touched.drain(..).map(|cell| (after, cell, self.values.get(&cell).copied().unwrap_or(0))));
        Ok(())
    }
}

pub fn prune(transaction: &WriteTransaction, before: Time) -> Result<()> {
    let mut blocks = transaction.open_table(BLOCKS)?;
    let first_kept = blocks.range(..=before.0)?.next_back().transpose()?.map(|(began, _)| began.value());
    Ok(blocks.retain_in(..first_kept.unwrap_or(i64::MIN), |_, _| false)?)
}

type Sums<K> = BTreeMap<K, Vec<(Time, u64)>>;

/// The counts that make up one sum.
#[derive(Default)]
struct Sum {
    /// The block in which `value` was last set. In any other it is 0.
    block: Option<i64>,
    value: u64,
    points: Vec<(Time, u64)>,
}

impl Lookback<'_> {
    /// Sums of counts over time, each as the moments at which it takes a new value. Before the first it is 0.
    ///
    /// `group` names the sum, if any, that a source's count belongs to. `wanted` gives the first moment of
    /// interest at or after a time: the sums are right at those moments, and the time between them costs nothing.
    pub fn tally<K: Ord>(
        &self,
        mut group: impl FnMut(&str, Tallied) -> Option<K>,
        wanted: impl Fn(Time) -> Option<Time>,
    ) -> Result<Sums<K>> {
        let Some(first) = wanted(Time(i64::MIN)) else { return Ok(BTreeMap::new()) };
        if self.is_present(first) {
            return Ok(self.tally_now(first, group));
        }
        let transaction = &self.history()?.transaction;
        let (blocks, sources) = (transaction.open_table(BLOCKS)?, transaction.open_table(SOURCES)?);
        let (mut places, mut sums) = (BTreeMap::new(), Vec::<Sum>::new());
        // For each cell: its sum's place, and its value with the block that set it.
        let mut cells = HashMap::<Cell, (Option<usize>, i64, u32)>::default();
        let (mut moment, mut touched, mut in_use) = (wanted(self.kept_from(first)?), Vec::new(), Vec::new());
        while let Some(first) = moment {
            let block = blocks.range(..=first.0)?.next_back().transpose()?;
            let next_block = blocks.range(first.0.saturating_add(1)..)?.next().transpose()?;
            let ends = next_block.map_or(i64::MAX, |(began, _)| began.value());
            let (began, moves) = match block {
                Some((began, moves)) => (began.value(), codec::decode::<Vec<Move>>(moves.value())?),
                None => (i64::MIN, Vec::new()),
            };
            self.work(moves.len())?;
            touched.append(&mut in_use);
            let mut moves = moves.iter().map(|(after, cell, value)| (began + *after as i64, *cell, *value)).peekable();
            while let Some(time) = moment.filter(|time| time.0 < ends) {
                while let Some((_, cell, value)) = moves.next_if(|(at, ..)| *at <= time.0) {
                    let (place, block, held) = match cells.entry(cell) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => {
                            let (source, what) = (sources.get(cell >> 8)?.zip(Tallied::of(cell)))
                                .ok_or_else(|| Error::damaged("a count belongs to nothing"))?;
                            let place = group(source.value(), what).map(|key| *places.entry(key).or_insert(sums.len()));
                            sums.resize_with(places.len(), Sum::default);
                            new.insert((place, began, 0))
                        }
                    };
                    let Some(place) = *place else { continue };
                    let sum = &mut sums[place];
                    if sum.block.replace(began) != Some(began) {
                        sum.value = 0;
                        in_use.push(place);
                    }
                    let old = if *block == began { *held } else { 0 };
                    sum.value = sum.value + u64::from(value) - u64::from(old);
                    (*block, *held) = (began, value);
                    touched.push(place);
                }
                for place in touched.drain(..) {
                    let Sum { block, value, points } = &mut sums[place];
                    let value = if *block == Some(began) { *value } else { 0 };
                    if points.last().map_or(0, |(_, last)| *last) != value {
                        points.push((time, value));
                    }
                }
                let next_move = moves.peek().map_or(ends, |(at, ..)| ends.min(*at));
                moment = wanted(Time(next_move)).filter(|_| next_move < i64::MAX);
            }
        }
        Ok(places.into_iter().map(|(key, place)| (key, std::mem::take(&mut sums[place].points))).collect())
    }

    fn tally_now<K: Ord>(&self, time: Time, mut group: impl FnMut(&str, Tallied) -> Option<K>) -> Sums<K> {
        let mut sums = Sums::<K>::new();
        let mut add = |source: &str, what, count: u64| {
            if let Some(key) = (count > 0).then(|| group(source, what)).flatten() {
                sums.entry(key).or_insert_with(|| vec![(time, 0)])[0].1 += count;
            }
        };
        for (_, Source { name, told, counts, .. }) in self.view.sources() {
            counts.iter().for_each(|(state, health, count)| add(name, Tallied::Agents(state, health), count));
            Tallied::flags(told).into_iter().for_each(|(what, flag)| add(name, what, flag.into()));
        }
        self.view.describe_findings().findings.iter().for_each(|open| add(&open.source, Tallied::Findings, 1));
        sums
    }
}
