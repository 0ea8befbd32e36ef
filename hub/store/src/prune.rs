//! Clearing the file of what lies behind the fold's horizon. Each checkpoint does a bounded share of that.

use std::ops::Bound;

use redb::{ReadableTable, WriteTransaction};
use tenko_fold::Agent;
use tenko_schemas::Time;

use crate::{
    History, Result, codec,
    past::{ARCHIVE, IDS},
};

/// Rows that one checkpoint looks at.
const IDS_AT_ONCE: usize = 500_000;
const AGENTS_AT_ONCE: usize = 50_000;

/// Neither table is in order of time, so each move of the horizon starts a pass through both.
#[derive(Default)]
pub struct Pruner {
    /// The horizon of the last checkpoint, so the file has all that lies behind it.
    reached: Time,
    before: Time,
    /// Where the pass goes on; `None` once it is through.
    next_id: Option<u128>,
    next_agent: Option<String>,
}

impl Pruner {
    /// `history` is what the file held before `transaction`.
    pub fn work(&mut self, transaction: &WriteTransaction, history: &History, horizon: Time) -> Result<()> {
        let before = std::mem::replace(&mut self.reached, horizon);
        if before > self.before && self.next_id.is_none() && self.next_agent.is_none() {
            (self.before, self.next_id, self.next_agent) = (before, Some(0), Some(String::new()));
            history.prune(transaction, before)?;
        }
        if let Some(first) = self.next_id {
            let mut ids = transaction.open_table(IDS)?;
            self.next_id = ids.range(first..)?.nth(IDS_AT_ONCE).transpose()?.map(|(id, _)| id.value());
            let end = self.next_id.map_or(Bound::Unbounded, Bound::Excluded);
            ids.retain_in((Bound::Included(first), end), |_, seen| seen >= self.before.0)?;
        }
        if let Some(first) = self.next_agent.take() {
            let mut archive = transaction.open_table(ARCHIVE)?;
            let next = archive.range(&*first..)?.nth(AGENTS_AT_ONCE).transpose()?;
            self.next_agent = next.map(|(name, _)| name.value().to_owned());
            let end = self.next_agent.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
            let is_old = |stored: &[u8]| codec::decode(stored).is_ok_and(|it: Agent| it.archived_at < self.before);
            archive.retain_in((Bound::Included(&*first), end), |_, stored| !is_old(stored))?;
        }
        Ok(())
    }
}
