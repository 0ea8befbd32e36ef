//! The fleet as it was: who was in what state, how many, and what they had spent.
//!
//! Queries start from the present and work back, so the recent past is the cheapest and no table holds snapshots.
//! Times are those of the log. Something that changed at a moment has its new value at that moment.

mod curves;
mod cut;
mod links;
mod moment;
mod report;
mod roster;
mod spend;
mod tally;
mod turns;

use std::cell::{Cell, OnceCell};

pub use curves::{Curve, Rise};
pub(crate) use cut::prune_lookback;
pub use moment::When;
use redb::WriteTransaction;
pub use report::ReportQuery;
pub(crate) use spend::coarsen_spending;
pub use tally::Tallied;
use tenko_fold::{Entry, View};
use tenko_schemas::Time;
pub use turns::{Stretch, Turn};

use crate::{History, Projection, Result};

const WORK_BETWEEN_CHECKS: usize = 1024;

/// Writes the tables that a [`Lookback`] needs beside the journal of changes.
pub(crate) struct Indexes {
    links: links::Writer,
    tally: tally::Writer,
}

impl Indexes {
    pub fn open(transaction: &WriteTransaction) -> Result<Self> {
        cut::create_tables(transaction)?;
        Ok(Self { links: links::Writer::default(), tally: tally::Writer::open(transaction)? })
    }

    pub fn write(&mut self, transaction: &WriteTransaction, entries: &[Entry]) -> Result<()> {
        let changes = entries.iter().filter_map(|entry| match entry {
            Entry::Change(change) => Some(&**change),
            _ => None,
        });
        self.links.write(transaction, changes.clone())?;
        self.tally.write(transaction, changes)?;
        let spends = entries.iter().filter_map(|entry| match entry {
            Entry::Spend(spend) => Some(spend),
            _ => None,
        });
        spend::write(transaction, spends.collect())
    }
}

/// One present, and the history that led to it.
pub struct Lookback<'a> {
    pub view: View,
    projection: &'a Projection,
    /// Opened late, because the present needs none and opening it waits for a checkpoint under way.
    history: OnceCell<History>,
    check: &'a dyn Fn() -> Result<()>,
    work: Cell<usize>,
}

impl Projection {
    pub fn lookback(&self) -> Lookback<'_> {
        let (history, work) = Default::default();
        Lookback { view: self.view(), projection: self, history, check: &|| Ok(()), work }
    }
}

impl<'a> Lookback<'a> {
    /// Has long reads call `check` now and then, and end with its error.
    pub fn checked_by(self, check: &'a dyn Fn() -> Result<()>) -> Self {
        Self { check, ..self }
    }

    fn history(&self) -> Result<&History> {
        if let Some(history) = self.history.get() {
            return Ok(history);
        }
        self.projection.history().map(|history| self.history.get_or_init(|| history))
    }

    #[inline]
    fn work(&self, units: usize) -> Result<()> {
        self.work.set(self.work.get() + units);
        if self.work.get() < WORK_BETWEEN_CHECKS {
            return Ok(());
        }
        self.work.set(0);
        (self.check)()
    }

    /// Nothing that is known happened after `time`.
    fn is_present(&self, time: Time) -> bool {
        time >= self.view.now()
    }
}
