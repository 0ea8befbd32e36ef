//! Letting go of old history, with no harm to what is said of the time after it.

use std::collections::BTreeSet;

use redb::{ReadOnlyTable, ReadableTable, TableDefinition, WriteTransaction};
use tenko_fold::{ChangeRecord, MINUTE};
use tenko_schemas::Time;

use super::{Lookback, links, spend, tally};
use crate::{Error, History, Result, codec, journal::Journal};

/// By number: the changes from before the horizon that still stood at it.
const CARRIED: TableDefinition<u64, &[u8]> = TableDefinition::new("carried_changes");
/// The earliest moment of which all is known. Absent until the first cut.
const HORIZON: TableDefinition<(), i64> = TableDefinition::new("horizon");

pub fn create_tables(transaction: &WriteTransaction) -> Result<()> {
    transaction.open_table(CARRIED)?;
    transaction.open_table(HORIZON)?;
    transaction.open_table(spend::HOURS)?;
    Ok(())
}

/// The journal of changes, with those that were carried over its cut.
pub struct KeptChanges {
    journal: Journal<ChangeRecord>,
    carried: ReadOnlyTable<u64, &'static [u8]>,
}

impl KeptChanges {
    pub fn open(history: &History) -> Result<Self> {
        Ok(Self { journal: history.changes()?, carried: history.transaction.open_table(CARRIED)? })
    }

    pub fn get(&mut self, number: u64) -> Result<Option<ChangeRecord>> {
        match self.journal.get(number)? {
            None => self.carried.get(number)?.map(|stored| codec::decode(stored.value())).transpose(),
            found => Ok(found),
        }
    }

    pub fn require(&mut self, number: u64) -> Result<ChangeRecord> {
        self.get(number)?.ok_or_else(|| Error::damaged(format_args!("change {number} is missing")))
    }
}

impl Lookback<'_> {
    /// `time`, or the start of the history that is kept if that is later.
    pub fn kept_from(&self, time: Time) -> Result<Time> {
        // The view alone tells of this minute since its last change.
        if time >= self.view.core.last_change.time && time.0 >= self.view.now().0.div_euclid(MINUTE) * MINUTE {
            return Ok(time);
        }
        let table = self.history()?.transaction.open_table(HORIZON)?;
        Ok(table.get(())?.map_or(time, |horizon| time.max(Time(horizon.value()))))
    }
}

/// Drops what is older than `before`. The journal's changes from before then may go in the same transaction.
/// `history` is what the file held before it, and must have all of those changes.
pub fn prune_lookback(transaction: &WriteTransaction, history: &History, before: Time) -> Result<()> {
    let (mut journal, mut carried) = (history.changes()?, transaction.open_table(CARRIED)?);
    let dropped = journal.numbers()?.start..journal.partition_point(|change| change.id.time < before)?;
    let last_carried = carried.last()?.map_or(0, |(number, _)| number.value());
    let mut standing = BTreeSet::new();
    for number in dropped.clone() {
        let Some(change) = journal.get(number)?.filter(|change| change.agent.is_some()) else { continue };
        if !standing.remove(&change.previous) || change.previous <= last_carried {
            carried.remove(change.previous)?;
        }
        standing.extend((!change.told.archived).then_some(number));
    }
    for number in standing {
        if let Some(change) = journal.get(number)? {
            carried.insert(number, &*codec::encode(&change)?)?;
        }
    }
    let mut horizon = transaction.open_table(HORIZON)?;
    let earlier = horizon.get(())?.map_or(i64::MIN, |horizon| horizon.value());
    horizon.insert((), earlier.max(before.0))?;
    links::prune(transaction, dropped.end)?;
    tally::prune(transaction, before)?;
    spend::prune(transaction, before)
}
