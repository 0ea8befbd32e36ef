//! Which change each change replaced. It tells what stood at a past moment, with no read of the changes since.

use std::ops::Range;

use redb::{ReadableTable, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};
use tenko_fold::ChangeRecord;
use tenko_schemas::Health;

use super::Lookback;
use crate::{Result, codec};

/// By the number of its first link: the oldest change that a row's links replaced, and the links.
const LINKS: TableDefinition<u64, (u64, &[u8])> = TableDefinition::new("links");
const ROW_LINKS: usize = 480;

#[derive(Serialize, Deserialize)]
struct Link {
    number: u64,
    /// How far back the change is that it replaced, and the health in that change.
    back: u64,
    health: Health,
}

/// Keeps the last row, and stores it anew until it is full.
#[derive(Default)]
pub struct Writer {
    tail: Vec<Link>,
}

impl Writer {
    pub fn write<'a>(
        &mut self,
        transaction: &WriteTransaction,
        changes: impl Iterator<Item = &'a ChangeRecord>,
    ) -> Result<()> {
        let mut table = transaction.open_table(LINKS)?;
        let replacing = changes.filter(|change| change.previous != 0 && !change.was_archived);
        let mut links = replacing
            .filter_map(|ChangeRecord { id, previous, was, .. }| {
                Some(Link { number: id.number, back: id.number - previous, health: (*was)?.health })
            })
            .peekable();
        while links.peek().is_some() {
            self.tail.extend(links.by_ref().take(ROW_LINKS - self.tail.len()));
            let oldest = self.tail.iter().map(|link| link.number - link.back).min().unwrap_or_default();
            table.insert(self.tail[0].number, (oldest, &*codec::encode(&self.tail)?))?;
            if self.tail.len() == ROW_LINKS {
                self.tail.clear();
            }
        }
        Ok(())
    }
}

/// The key of the row that would hold the link of the change `number`.
fn row_of(table: &impl ReadableTable<u64, (u64, &'static [u8])>, number: u64) -> Result<u64> {
    Ok(table.range(..=number)?.next_back().transpose()?.map_or(0, |(key, _)| key.value()))
}

pub fn prune(transaction: &WriteTransaction, first_kept: u64) -> Result<()> {
    let mut table = transaction.open_table(LINKS)?;
    Ok(table.retain_in(..row_of(&table, first_kept)?, |_, _| false)?)
}

impl Lookback<'_> {
    /// The changes before `later` that one of `later` replaced, if they told of a live agent with one of `healths`.
    pub(super) fn replaced_by(&self, later: Range<u64>, healths: &[Health]) -> Result<Vec<u64>> {
        let table = self.history()?.transaction.open_table(LINKS)?;
        let mut replaced = Vec::new();
        for row in table.range(row_of(&table, later.start)?..later.end)? {
            self.work(1)?;
            let row = row?.1;
            let (oldest, links) = row.value();
            if oldest < later.start {
                let links = codec::decode::<Vec<Link>>(links)?.into_iter();
                let wanted = links.filter(|link| later.contains(&link.number) && healths.contains(&link.health));
                replaced.extend(wanted.map(|link| link.number - link.back).filter(|number| *number < later.start));
            }
        }
        replaced.sort_unstable();
        Ok(replaced)
    }
}
