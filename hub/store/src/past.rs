//! The fold's [`Past`] in redb. What is newer than the last checkpoint waits in memory.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;
use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use tenko_fold::{Agent, ChangeRecord, Entry, Past};
use tenko_schemas::Time;

use crate::{Error, Result, codec};

/// When each id was first seen.
pub const IDS: TableDefinition<u128, i64> = TableDefinition::new("ids");
pub const CURSORS: TableDefinition<u128, u64> = TableDefinition::new("cursors");
/// By `source/agent`.
pub const ARCHIVE: TableDefinition<&str, &[u8]> = TableDefinition::new("archive");

/// Those who follow changes as they happen read them from memory.
const RECENT_CHANGES: usize = 16 * 1024;

/// What the tables do not have yet.
#[derive(Default)]
pub struct Unsaved {
    ids: HashMap<u128, i64>,
    cursors: HashMap<u128, u64>,
    /// `None` for an agent that has left the archive.
    archive: BTreeMap<String, Option<Box<Agent>>>,
}

impl Unsaved {
    pub fn weight(&self) -> usize {
        32 * (self.ids.len() + self.cursors.len()) + 1024 * self.archive.len()
    }

    pub fn changes_the_archive(&self) -> bool {
        !self.archive.is_empty()
    }

    pub fn save(&self, transaction: &WriteTransaction) -> Result<()> {
        let mut sorted: Vec<_> = self.ids.iter().collect();
        sorted.sort_unstable();
        let mut ids = transaction.open_table(IDS)?;
        for (id, time) in sorted {
            ids.insert(id, time)?;
        }
        let mut cursors = transaction.open_table(CURSORS)?;
        for (cursor, position) in &self.cursors {
            cursors.insert(cursor, position)?;
        }
        let mut archive = transaction.open_table(ARCHIVE)?;
        for (name, agent) in &self.archive {
            match agent {
                Some(agent) => archive.insert(name.as_str(), &*codec::encode(agent)?)?,
                None => archive.remove(name.as_str())?,
            };
        }
        Ok(())
    }
}

pub struct Tables {
    ids: ReadOnlyTable<u128, i64>,
    cursors: ReadOnlyTable<u128, u64>,
    archive: ReadOnlyTable<&'static str, &'static [u8]>,
}

impl Tables {
    pub fn open(transaction: &ReadTransaction) -> Result<Self> {
        let (ids, cursors) = (transaction.open_table(IDS)?, transaction.open_table(CURSORS)?);
        Ok(Self { ids, cursors, archive: transaction.open_table(ARCHIVE)? })
    }
}

pub struct StoredPast {
    pub fresh: Unsaved,
    /// What the checkpoint under way is writing.
    pub saving: Arc<Unsaved>,
    pub tables: Tables,
    /// For history.
    pub entries: Vec<Entry>,
    pub recent: VecDeque<Arc<ChangeRecord>>,
    /// A lookup failed, so the fold may have gone wrong.
    pub failure: Option<Error>,
}

impl StoredPast {
    pub fn new(tables: Tables) -> Self {
        let (fresh, saving) = Default::default();
        Self { fresh, saving, tables, entries: Vec::new(), recent: VecDeque::new(), failure: None }
    }

    pub fn archived(&self, key: &str) -> Result<Option<Agent>> {
        match self.fresh.archive.get(key).or_else(|| self.saving.archive.get(key)) {
            Some(unsaved) => Ok(unsaved.as_deref().cloned()),
            None => self.tables.archive.get(key)?.map(|stored| codec::decode(stored.value())).transpose(),
        }
    }

    fn unless_failed<T>(&mut self, lookup: Result<Option<T>, impl Into<Error>>) -> Option<T> {
        lookup.map_err(|cause| self.failure = Some(cause.into())).ok().flatten()
    }
}

pub fn archive_key(source: &str, agent: &str) -> String {
    [source, "/", agent].concat()
}

impl Past for StoredPast {
    fn has_id(&mut self, key: u128, horizon: Time) -> bool {
        let seen = self.fresh.ids.get(&key).or_else(|| self.saving.ids.get(&key)).copied().or_else(|| {
            let stored = self.tables.ids.get(key).map(|found| found.map(|seen| seen.value()));
            self.unless_failed(stored)
        });
        seen.is_some_and(|seen| seen >= horizon.0)
    }

    fn note_id(&mut self, key: u128, now: Time, horizon: Time) -> bool {
        let is_new = !self.has_id(key, horizon);
        if is_new {
            self.fresh.ids.insert(key, now.0);
        }
        is_new
    }

    fn advance_cursor(&mut self, key: u128, position: u64) -> bool {
        let mark = self.fresh.cursors.get(&key).or_else(|| self.saving.cursors.get(&key)).copied().or_else(|| {
            let stored = self.tables.cursors.get(key).map(|found| found.map(|mark| mark.value()));
            self.unless_failed(stored)
        });
        let is_new = mark.is_none_or(|mark| position > mark);
        if is_new {
            self.fresh.cursors.insert(key, position);
        }
        is_new
    }

    fn archive(&mut self, source: &str, agent: Agent) {
        self.fresh.archive.insert(archive_key(source, &agent.name), Some(Box::new(agent)));
    }

    fn unarchive(&mut self, source: &str, agent: &str) -> Option<Agent> {
        let key = archive_key(source, agent);
        let agent = self.unless_failed(self.archived(&key))?;
        self.fresh.archive.insert(key, None);
        Some(agent)
    }

    fn record(&mut self, entry: Entry) {
        if let Entry::Change(change) = &entry {
            if self.recent.len() == RECENT_CHANGES {
                self.recent.pop_front();
            }
            self.recent.push_back(change.clone());
        }
        self.entries.push(entry);
    }
}
