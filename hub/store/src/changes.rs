//! Reading changes in order.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tenko_fold::{ChangeRecord, View};
use tenko_schemas::{ChangeId, ChangeKind, Time, api};

use crate::{Filter, Limit, List, Projection, Result, Subject};

/// A filter that finds little gives a short page with a `next`, and does not hold a request for minutes.
const SCANNED_FOR_A_PAGE: usize = 2_000_000;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChangePaging {
    /// Only changes after the one with this id.
    pub after: Option<ChangeId>,
    /// Only changes at this time or later.
    #[serde(deserialize_with = "crate::When::optional")]
    #[schemars(with = "Option<crate::When>")]
    pub since: Option<Time>,
    /// Only changes at this time or earlier.
    #[serde(deserialize_with = "crate::When::optional")]
    #[schemars(with = "Option<crate::When>")]
    pub until: Option<Time>,
    /// Of `change` (the default), `update` and `finding`, with commas between them.
    pub kind: List<ChangeKind>,
    pub limit: Limit,
}

impl ChangePaging {
    pub fn takes(&self, change: &ChangeRecord) -> bool {
        let kinds = if self.kind.0.is_empty() { &[ChangeKind::Change][..] } else { &self.kind.0 };
        let time = change.id.time;
        kinds.contains(&change.kind)
            && self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time <= until)
    }
}

impl Projection {
    /// Up to `limit` changes of every kind, from the number `first` or else the oldest that is kept.
    pub fn changes_from(&self, first: u64, limit: usize) -> Result<Vec<Arc<ChangeRecord>>> {
        let live = self.live.lock();
        let (recent, end) = (&live.past.recent, live.fold.view().core.last_change.number + 1);
        if let Some(index) = first.checked_sub(end - recent.len() as u64) {
            return Ok(recent.iter().skip(index as usize).take(limit).cloned().collect());
        }
        drop(live);
        let mut journal = self.history()?.changes()?;
        let kept = journal.numbers()?;
        let numbers = (first.max(kept.start)..kept.end).take(limit);
        numbers.filter_map(|number| journal.get(number).transpose()).map(|change| change.map(Arc::new)).collect()
    }

    /// The number of the first change after `id`. `None` while the fold may not have reached `id`.
    ///
    /// If the log lost the records behind that change, its number means nothing here, and its time decides.
    pub fn number_after(&self, id: ChangeId) -> Result<Option<u64>> {
        let (last, now) = self.peek(|view| (view.core.last_change.number, view.now()));
        if id.number > last && now <= id.time {
            return Ok(None);
        }
        if self.changes_from(id.number, 1)?.first().is_some_and(|change| change.id == id) {
            return Ok(Some(id.number + 1));
        }
        self.first_change_since(Time(id.time.0.saturating_add(1))).map(Some)
    }

    /// The number of the first change at `time` or later, which may be the one to come.
    pub fn first_change_since(&self, time: Time) -> Result<u64> {
        let end = self.peek(|view| view.core.last_change.number) + 1;
        let mut journal = self.history()?.changes()?;
        if journal.numbers()?.is_empty() { Ok(end) } else { journal.partition_point(|change| change.id.time < time) }
    }

    pub fn changes(&self, filter: &Filter, paging: &ChangePaging) -> Result<api::Changes> {
        let (sieve, mut page) = (filter.compile()?, api::Changes { changes: Vec::new(), next: None });
        let Some(after) = paging.after.map_or(Ok(Some(1)), |id| self.number_after(id))? else { return Ok(page) };
        // The file keeps whole blocks, which end elsewhere on each hub.
        let since = self.first_change_since(paging.since.unwrap_or_default().max(self.peek(View::horizon)))?;
        let end = paging.until.map_or(Ok(u64::MAX), |until| self.first_change_since(Time(until.0 + 1)))?;
        let mut journal = self.history()?.changes()?;
        let kept = journal.numbers()?;
        for (scanned, number) in (after.max(since).max(kept.start)..end.min(kept.end)).enumerate() {
            let Some(change) = journal.get(number)? else { break };
            if paging.takes(&change) && sieve.passes(Subject::of_change(&change)) {
                if page.changes.len() == paging.limit.0 {
                    page.next = page.changes.last().map(|last| last.id);
                    break;
                }
                page.changes.push(change.to_change());
            }
            if scanned == SCANNED_FOR_A_PAGE {
                page.next = Some(change.id);
                break;
            }
        }
        Ok(page)
    }
}
