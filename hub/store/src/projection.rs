//! The fold and its file, shared by one folding thread, one saving thread and any number of readers.
//!
//! History is committed without a sync whenever it piles up or someone reads it. A crash undoes those commits, back
//! to the last checkpoint: one synced transaction with the agents, the history so far and the log position.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use parking_lot::{MappedRwLockReadGuard, Mutex, MutexGuard, RwLock, RwLockReadGuard};
use redb::{Database, Durability, ReadableDatabase};
use tenko_fold::{Agent, Fold, View};
use tenko_schemas::record::Group;

use crate::{
    Error, History, Mark, Position, Result, checkpoint, file,
    history::HistoryWriter,
    lookback::coarsen_spending,
    past::{StoredPast, Tables, Unsaved, archive_key},
    prune::Pruner,
    relay,
};

/// A larger file would hold up the start. It is verified with each snapshot.
const VERIFIED_BYTES: u64 = 1 << 30;
/// About what an entry takes in memory, apart from its text.
const ENTRY_BYTES: usize = 400;
/// Past these the saving thread has work; past four times as much, the fold waits for it.
const UNWRITTEN_BYTES: usize = 2 << 20;
const UNSAVED_BYTES: usize = 16 << 20;
/// In events a second. A fold this busy would copy every page while a checkpoint reads them, so it waits for that.
const FLOOD: f64 = 100_000.0;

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
    mark: Mark,
    saved: Mark,
    unwritten_bytes: usize,
}

struct Writer {
    history: HistoryWriter,
    pruner: Pruner,
    /// When the latest checkpoint began, and the events folded by then.
    latest: (Instant, u64),
}

/// Its locks are taken in the order of its fields.
pub struct Projection {
    pub(crate) path: PathBuf,
    writer: Mutex<Writer>,
    /// `None` if it could not be opened anew.
    database: RwLock<Option<Database>>,
    /// Held to keep the fold from changing pages that a checkpoint is reading.
    folding: Mutex<()>,
    pub(crate) live: Mutex<Live>,
    /// What is in memory may no longer follow from the file, so nothing more is written.
    failure: Mutex<Option<Error>>,
}

fn load(path: &Path) -> Result<(Writer, Database, Live)> {
    file::warily(|| {
        let file = file::for_writing(path)?;
        let verify = file.metadata()?.len() <= VERIFIED_BYTES;
        let database = file::open(file, verify)?;
        let mut transaction = database.begin_write()?;
        let (mark, fold) = checkpoint::load(&transaction)?;
        let history = HistoryWriter::open(&transaction)?;
        Unsaved::default().save(&transaction)?;
        transaction.set_quick_repair(true);
        transaction.commit()?;
        let past = StoredPast::new(Tables::open(&database.begin_read()?)?);
        let latest = (Instant::now(), fold.view().core.events);
        let live = Live { fold, past, mark, saved: mark, unwritten_bytes: 0 };
        Ok((Writer { history, pruner: Pruner::default(), latest }, database, live))
    })
}

fn load_or_start_anew(path: &Path) -> Result<(Writer, Database, Live)> {
    match load(path) {
        Err(cause) if cause.is_damage() => set_aside(path, &cause.to_string()).and_then(|()| load(path)),
        loaded => loaded,
    }
}

fn set_aside(path: &Path, why: &str) -> Result<()> {
    if let Some(place) = file::set_aside(path)? {
        tracing::warn!("the projection is set aside as {}, because {why}", place.display());
    }
    Ok(())
}

impl Projection {
    /// A damaged file is set aside, and an empty one takes its place.
    pub fn open(path: &Path) -> Result<Self> {
        let (writer, database, live) = load_or_start_anew(path)?;
        let (writer, database, live) = (Mutex::new(writer), RwLock::new(Some(database)), Mutex::new(live));
        Ok(Self { path: path.to_owned(), writer, database, folding: Mutex::default(), live, failure: Mutex::default() })
    }

    /// Why nothing is written until [`Self::mend`] is called.
    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().as_ref().map(Error::repeat)
    }

    pub(crate) fn fail(&self, cause: &Error) {
        self.failure.lock().get_or_insert_with(|| cause.repeat());
    }

    /// After a failure, goes back to the last checkpoint, or to nothing if the file is damaged.
    pub fn mend(&self) -> Result<()> {
        let damage = self.failure().filter(Error::is_damage);
        self.reopen(|| damage.map_or(Ok(()), |cause| set_aside(&self.path, &cause.to_string())))
    }

    /// Becomes the projection in the file `other`, which is moved. With a reason, this one is set aside and not lost.
    pub fn replace(&self, other: &Path, set_aside_because: Option<&str>) -> Result<()> {
        self.reopen(|| {
            set_aside_because.map_or(Ok(()), |why| set_aside(&self.path, why))?;
            fs::rename(other, &self.path)?;
            Ok(File::open(file::folder_of(&self.path))?.sync_all()?)
        })
    }

    fn reopen(&self, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut writer = self.writer.lock();
        // It fails only if the file has, and then closing makes nothing durable that would be trusted.
        let _ = self.unless_failed(|| self.save(&mut writer));
        let mut database = self.database.write();
        *database = None;
        let loaded = meanwhile().and_then(|()| load_or_start_anew(&self.path)).inspect_err(|cause| self.fail(cause))?;
        (*writer, *database, *self.live.lock()) = (loaded.0, Some(loaded.1), loaded.2);
        *self.failure.lock() = None;
        Ok(())
    }

    fn database(&self) -> Result<MappedRwLockReadGuard<'_, Database>> {
        RwLockReadGuard::try_map(self.database.read(), Option::as_ref).map_err(|_| Error::Failed("it is closed".into()))
    }

    /// Folds the log's next records. It calls `piled_up` when [`Self::relieve`] should be called soon.
    pub fn fold(&self, records: &[Record<'_>], piled_up: impl Fn() + Sync) -> Result<()> {
        relay::each(records, |record, groups| {
            match self.fold_one(record, groups)? {
                0 => {}
                1..4 => piled_up(),
                4.. => self.relieve()?,
            }
            Ok(())
        })
    }

    /// Returns how many times over its limit what is not yet in the file has grown.
    fn fold_one(&self, record: &Record<'_>, groups: &mut dyn Iterator<Item = Group<'_>>) -> Result<usize> {
        drop(self.folding.lock());
        let mut guard = self.live.lock();
        let live = &mut *guard;
        let entries_before = live.past.entries.len();
        let mut step = live.fold.begin(record.position.seq, record.position.time(), &mut live.past);
        groups.for_each(|group| group.apply(|item| step.apply(item)));
        step.end();
        live.check().inspect_err(|cause| self.fail(cause))?;
        live.mark.position = record.position;
        if let new_entries @ 1.. = live.past.entries.len() - entries_before {
            // One record alone, such as the one that ends a minute's spending, never makes the fold wait.
            live.unwritten_bytes += (new_entries * ENTRY_BYTES + record.payload.len()).min(UNWRITTEN_BYTES);
        }
        let pressure = (live.unwritten_bytes / UNWRITTEN_BYTES).max(live.past.fresh.weight() / UNSAVED_BYTES);
        MutexGuard::unlock_fair(guard);
        Ok(pressure)
    }

    /// Moves what has piled up in memory to the file.
    pub fn relieve(&self) -> Result<()> {
        let needs_checkpoint = self.live.lock().past.fresh.weight() >= UNSAVED_BYTES;
        if needs_checkpoint { self.checkpoint() } else { self.write_history() }
    }

    /// Makes all that is folded durable.
    pub fn checkpoint(&self) -> Result<()> {
        self.at_checkpoint(|| Ok(())).map(drop)
    }

    /// Makes a checkpoint, and leaves the file as it is while `read` runs.
    pub(crate) fn at_checkpoint(&self, read: impl FnOnce() -> Result<()>) -> Result<Mark> {
        let mut writer = self.writer.lock();
        let mark = self.unless_failed(|| self.save(&mut writer))?;
        read().map(|()| mark)
    }

    fn save(&self, writer: &mut Writer) -> Result<Mark> {
        let database = self.database()?;
        let events = self.peek(|view| view.core.events);
        let (since, before) = std::mem::replace(&mut writer.latest, (Instant::now(), events));
        let is_flooded = (events - before) as f64 > FLOOD * since.elapsed().as_secs_f64().max(1.0);
        let fold_waits = is_flooded.then(|| self.folding.lock());
        let mut live = self.live.lock();
        live.check()?;
        if live.mark == live.saved {
            return Ok(live.mark);
        }
        let (mark, horizon, (core, pages)) = (live.mark, live.fold.view().horizon(), live.fold.checkpoint());
        let (entries, unsaved) = (live.take_entries(), Arc::new(std::mem::take(&mut live.past.fresh)));
        live.past.saving = unsaved.clone();
        drop(live);

        let mut transaction = database.begin_write()?;
        checkpoint::save(&transaction, mark, core, pages)?;
        drop(fold_waits);
        writer.history.write(&transaction, &entries)?;
        unsaved.save(&transaction)?;
        coarsen_spending(&transaction, mark.position.time())?;
        writer.pruner.work(&transaction, &History { transaction: database.begin_read()? }, horizon)?;
        transaction.set_quick_repair(true);
        transaction.commit()?;

        let tables = Tables::open(&database.begin_read()?)?;
        let mut live = self.live.lock();
        (live.past.tables, live.past.saving, live.saved) = (tables, Arc::default(), mark);
        Ok(mark)
    }

    fn write_history(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        self.unless_failed(|| {
            let mut live = self.live.lock();
            live.check()?;
            let entries = live.take_entries();
            drop(live);
            if !entries.is_empty() {
                let mut transaction = self.database()?.begin_write()?;
                transaction.set_durability(Durability::None)?;
                writer.history.write(&transaction, &entries)?;
                checkpoint::mark_history_ahead(&transaction)?;
                transaction.commit()?;
            }
            Ok(())
        })
    }

    fn unless_failed<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.failure().map_or_else(|| file::warily(write), Err).inspect_err(|cause| self.fail(cause))
    }

    /// History up to at least the latest record folded.
    pub fn history(&self) -> Result<History> {
        self.write_history()?;
        Ok(History { transaction: self.database()?.begin_read()? })
    }

    /// As [`Self::history`], with the archive up to date too.
    pub(crate) fn history_with_archive(&self) -> Result<History> {
        if self.live.lock().past.fresh.changes_the_archive() {
            self.checkpoint()?;
        }
        self.history()
    }

    /// Its position is the latest record folded.
    pub fn mark(&self) -> Mark {
        self.live.lock().mark
    }

    /// Gives it another place to go on from. Only the thread that folds may call it.
    pub fn set_mark(&self, mark: Mark) {
        self.live.lock().mark = mark;
    }

    /// See [`Fold::next_alarm`].
    pub fn next_alarm(&self, within: std::time::Duration) -> Option<std::time::Duration> {
        self.live.lock().fold.next_alarm(within)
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
    fn check(&self) -> Result<()> {
        self.past.failure.as_ref().map_or(Ok(()), |failure| Err(failure.repeat()))
    }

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
