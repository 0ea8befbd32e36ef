//! Writing the fold's entries to redb, and reading them back.

use redb::{ReadTransaction, WriteTransaction};
use tenko_fold::{ChangeRecord, Entry, Note};
use tenko_schemas::Time;

use crate::{
    Result,
    journal::{self, Appender, Blocks, Journal},
    lookback::{Indexes, prune_lookback},
    runs,
};

const CHANGES: Blocks = Blocks::new("changes");
const NOTES: Blocks = Blocks::new("notes");

pub struct HistoryWriter {
    changes: Appender,
    notes: Appender,
    indexes: Indexes,
}

impl HistoryWriter {
    /// Makes the tables that are missing.
    pub fn open(transaction: &WriteTransaction) -> Result<Self> {
        let indexes = Indexes::open(transaction)?;
        let mut writer = Self { indexes, changes: Appender::new(CHANGES), notes: Appender::new(NOTES) };
        writer.write(transaction, &[])?;
        Ok(writer)
    }

    pub fn write(&mut self, transaction: &WriteTransaction, entries: &[Entry]) -> Result<()> {
        let changes = entries.iter().filter_map(|entry| match entry {
            Entry::Change(change) => Some((change.id.number, &**change)),
            _ => None,
        });
        self.changes.append(transaction, changes)?;
        let notes = entries.iter().filter_map(|entry| match entry {
            Entry::Note(note) => Some((note.number, note)),
            _ => None,
        });
        self.notes.append(transaction, notes)?;
        self.indexes.write(transaction, entries)?;
        let run_events = entries.iter().filter_map(|entry| match entry {
            Entry::Run(event) => Some(event),
            _ => None,
        });
        runs::write(transaction, run_events)?;
        Ok(())
    }
}

/// History as it stood at one moment.
pub struct History {
    pub(crate) transaction: ReadTransaction,
}

impl History {
    /// Removes what is older than `before`, in a transaction that follows this history.
    pub(crate) fn prune(&self, transaction: &WriteTransaction, before: Time) -> Result<()> {
        prune_lookback(transaction, self, before)?;
        journal::cut(transaction, CHANGES, self.changes()?.partition_point(|change| change.id.time < before)?)?;
        journal::cut(transaction, NOTES, self.notes()?.partition_point(|note| note.logged < before)?)?;
        runs::prune_runs(transaction, before)
    }

    pub(crate) fn changes(&self) -> Result<Journal<ChangeRecord>> {
        Journal::open(&self.transaction, CHANGES)
    }

    pub(crate) fn notes(&self) -> Result<Journal<Note>> {
        Journal::open(&self.transaction, NOTES)
    }
}
