//! The fold and its file, shared by one folding thread, one saving thread and any number of readers.
//!
//! History is committed without a sync whenever it piles up or someone reads it. A crash undoes those commits, back
//! to the last checkpoint: one synced transaction with the agents, the history so far and the log position.

use std::{path::Path, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use redb::{Database, Durability, ReadableDatabase};
use tenko_fold::{Agent, Fold, View};
use tenko_schemas::record;

use crate::{
    Error, History, Position, Result, checkpoint,
    history::HistoryWriter,
    past::{StoredPast, Tables, Unsaved, archive_key},
};

const CACHE_BYTES: usize = 16 << 20;
/// About what an entry takes in memory, apart from its text.
const ENTRY_BYTES: usize = 400;
/// Past these the saving thread has work; past four times as much, the fold waits for it.
const UNWRITTEN_BYTES: usize = 4 << 20;
const UNSAVED_BYTES: usize = 16 << 20;

/// One message of the log.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub position: Position,
    pub subject: &'a str,
    pub payload: &'a [u8],
}

pub(crate) struct Live {
    pub fold: Fold,
    pub past: StoredPast,
    position: Position,
    saved: Position,
    unwritten_bytes: usize,
}

pub struct Projection {
    pub(crate) live: Mutex<Live>,
    /// Taken before `live`. `None` after a failure: what is in memory may no longer follow from the file.
    writer: Mutex<Option<HistoryWriter>>,
    database: Database,
}

impl Projection {
    pub fn open(file: &Path) -> Result<Self> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(file)?;
        let mut transaction = database.begin_write()?;
        let (position, fold) = checkpoint::load(&transaction)?;
        let writer = HistoryWriter::open(&transaction)?;
        Unsaved::default().save(&transaction)?;
        transaction.set_quick_repair(true);
        transaction.commit()?;
        let past = StoredPast::new(Tables::open(&database.begin_read()?)?);
        let live = Live { fold, past, position, saved: position, unwritten_bytes: 0 };
        Ok(Self { live: Mutex::new(live), writer: Mutex::new(Some(writer)), database })
    }

    /// Folds the log's next record. True if enough has piled up that [`Self::relieve`] should be called soon.
    pub fn fold(&self, record: Record<'_>) -> Result<bool> {
        let mut guard = self.live.lock();
        let live = &mut *guard;
        let entries_before = live.past.entries.len();
        let mut step = live.fold.begin(record.position.seq, record.position.time(), &mut live.past);
        record::decode(record.subject, record.payload, |item| step.apply(item));
        step.end();
        if let Some(failure) = &live.past.failure {
            return Err(Error::damaged(failure));
        }
        live.position = record.position;
        if let new_entries @ 1.. = live.past.entries.len() - entries_before {
            live.unwritten_bytes += new_entries * ENTRY_BYTES + record.payload.len();
        }
        let pressure = (live.unwritten_bytes / UNWRITTEN_BYTES).max(live.past.fresh.weight() / UNSAVED_BYTES);
        MutexGuard::unlock_fair(guard);
        if pressure >= 4 {
            self.relieve()?;
        }
        Ok(pressure >= 1)
    }

    /// Moves what has piled up in memory to the file.
    pub fn relieve(&self) -> Result<()> {
        let needs_checkpoint = self.live.lock().past.fresh.weight() >= UNSAVED_BYTES;
        if needs_checkpoint { self.checkpoint() } else { self.write_history() }
    }

    /// Makes all that is folded durable.
    pub fn checkpoint(&self) -> Result<()> {
        self.with_writer(|writer| {
            let mut live = self.live.lock();
            if let Some(failure) = &live.past.failure {
                return Err(Error::damaged(failure));
            }
            if live.position == live.saved {
                return Ok(());
            }
            let (position, (core, pages)) = (live.position, live.fold.checkpoint());
            let (entries, unsaved) = (live.take_entries(), Arc::new(std::mem::take(&mut live.past.fresh)));
            live.past.saving = unsaved.clone();
            drop(live);

            let mut transaction = self.database.begin_write()?;
            checkpoint::save(&transaction, position, core, pages)?;
            writer.write(&transaction, &entries)?;
            unsaved.save(&transaction)?;
            transaction.set_quick_repair(true);
            transaction.commit()?;

            let tables = Tables::open(&self.database.begin_read()?)?;
            let mut live = self.live.lock();
            (live.past.tables, live.past.saving, live.saved) = (tables, Arc::default(), position);
            Ok(())
        })
    }

    fn write_history(&self) -> Result<()> {
        self.with_writer(|writer| {
            let mut live = self.live.lock();
            if let Some(failure) = &live.past.failure {
                return Err(Error::damaged(failure));
            }
            let entries = live.take_entries();
            drop(live);
            if !entries.is_empty() {
                let mut transaction = self.database.begin_write()?;
                transaction.set_durability(Durability::None)?;
                writer.write(&transaction, &entries)?;
                checkpoint::mark_history_ahead(&transaction)?;
                transaction.commit()?;
            }
            Ok(())
        })
    }

    fn with_writer(&self, write: impl FnOnce(&mut HistoryWriter) -> Result<()>) -> Result<()> {
        let mut place = self.writer.lock();
        let mut writer = place.take().ok_or_else(|| Error::damaged("an earlier write failed"))?;
        write(&mut writer)?;
        *place = Some(writer);
        Ok(())
    }

    /// History up to at least the latest record folded.
    pub fn history(&self) -> Result<History> {
        self.write_history()?;
        Ok(History { transaction: self.database.begin_read()? })
    }

    /// As [`Self::history`], with the archive up to date too.
    pub(crate) fn history_with_archive(&self) -> Result<History> {
        if self.live.lock().past.fresh.changes_the_archive() {
            self.checkpoint()?;
        }
        self.history()
    }

    /// The latest record folded.
    pub fn position(&self) -> Position {
        self.live.lock().position
    }

    /// A quick look at the present, during which the fold waits.
    pub fn peek<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        look(self.live.lock().fold.view())
    }

    /// A copy of the present, for a longer look.
    pub fn view(&self) -> View {
        self.peek(View::clone)
    }

    /// A quick look at one agent, live or archived.
    pub fn with_agent<T>(&self, source: &str, name: &str, look: impl FnOnce(&View, &Agent) -> T) -> Result<Option<T>> {
        let live = self.live.lock();
        Ok(match live.fold.agent(source, name) {
            Some(agent) => Some(look(live.fold.view(), agent)),
            None if source.contains('/') => None,
            None => live.past.archived(&archive_key(source, name))?.map(|agent| look(live.fold.view(), &agent)),
        })
    }
}

impl Live {
    fn take_entries(&mut self) -> Vec<tenko_fold::Entry> {
        self.unwritten_bytes = 0;
        std::mem::take(&mut self.past.entries)
    }
}

impl Drop for Projection {
    /// Closing redb makes every commit durable, so the checkpoint has to be the last of them.
    fn drop(&mut self) {
        if !std::thread::panicking()
            && let Err(cause) = self.checkpoint()
        {
            tracing::warn!("the projection was closed with no checkpoint: {cause}");
        }
    }
}
