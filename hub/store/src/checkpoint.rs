//! The fold's state in redb, with the place in the log that it stands for.

use redb::{ReadableTable, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};
use tenko_fold::{CopyOnWrite, Core, Fold, Page, Shared};
use tenko_schemas::Time;

use crate::{Error, Result, codec};

/// The version of everything in the file. Any change to a stored type needs a new one, and a migration.
pub const FORMAT: u32 = 1;

const META: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
const PAGES: TableDefinition<u32, &[u8]> = TableDefinition::new("agents");
/// Set while history is ahead of the checkpoint. Only commits that a crash undoes may set it.
const AHEAD: &str = "ahead";

/// A record of the log. The timestamp tells it from another that was given the same number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub seq: u64,
    /// Since 1970.
    pub nanos: i64,
}

impl Position {
    pub fn time(self) -> Time {
        Time(self.nanos.div_euclid(1_000_000))
    }
}

/// Where a projection stands in a log, and how it came there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub position: Position,
    /// The identity of the log; 0 until it has met one.
    pub log: u64,
    /// 0 while it is the plain fold of that log. It rises when the projection goes on over a break in the log, and
    /// of projections that differ, the one with the highest seam stands.
    pub seam: i64,
    /// An operator wants it to go on, even on a log that is not its own.
    pub is_chosen: bool,
}

/// Reads the checkpoint, or starts a new file.
pub fn load(transaction: &WriteTransaction) -> Result<(Mark, Fold)> {
    let mut meta = transaction.open_table(META)?;
    let format = meta.get("format")?.map(|stored| codec::decode(stored.value())).transpose()?.unwrap_or(FORMAT);
    if format != FORMAT {
        return Err(Error::Format(format));
    }
    meta.insert("format", &*codec::encode(&FORMAT)?)?;
    if meta.get(AHEAD)?.is_some() {
        return Err(Error::damaged("its history is ahead of its agents"));
    }
    let Some(stored) = meta.get("core")? else { return Ok(Default::default()) };
    let (mark, core) = codec::unpack(stored.value())?;
    let pages = transaction.open_table(PAGES)?;
    let mut shared = Shared::default();
    let pages = pages.iter()?.map(|row| Ok(codec::unpack::<Page>(row?.1.value())?.share(&mut shared)));
    let pages = pages.collect::<Result<_>>()?;
    Ok((mark, Fold::restore(core, pages).map_err(Error::damaged)?))
}

pub fn save(
    transaction: &WriteTransaction,
    mark: Mark,
    core: Core,
    pages: Vec<(u32, CopyOnWrite<Page>)>,
) -> Result<()> {
    let mut meta = transaction.open_table(META)?;
    meta.insert("core", &*codec::pack(&(mark, core))?)?;
    meta.remove(AHEAD)?;
    let mut table = transaction.open_table(PAGES)?;
    // Each page is let go as soon as it is written, so that the fold need not copy it.
    for (number, page) in pages {
        table.insert(number, &*codec::pack(&page)?)?;
    }
    Ok(())
}

pub fn mark_history_ahead(transaction: &WriteTransaction) -> Result<()> {
    transaction.open_table(META)?.insert(AHEAD, &[][..])?;
    Ok(())
}
