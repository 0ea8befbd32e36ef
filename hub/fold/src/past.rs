//! What is too much for the fold's memory.

use foldhash::HashMap;
use tenko_schemas::Time;

use crate::{Agent, Entry};

/// Keys are 128-bit hashes of the source and the names within it.
pub trait Past {
    /// Whether an id was noted at `horizon` or later.
    fn has_id(&mut self, key: u128, horizon: Time) -> bool;

    /// Notes an event's id. False if it has it already.
    fn note_id(&mut self, key: u128, now: Time, horizon: Time) -> bool;

    /// Moves a cursor on. False if it is already at `position` or beyond.
    fn advance_cursor(&mut self, key: u128, position: u64) -> bool;

    fn archive(&mut self, source: &str, agent: Agent);

    /// Takes an agent out of the archive.
    fn unarchive(&mut self, source: &str, agent: &str) -> Option<Agent>;

    fn record(&mut self, entry: Entry);
}

/// A past that lasts as long as the process, for replays.
#[derive(Default)]
pub struct MemoryPast {
    ids: HashMap<u128, Time>,
    cursors: HashMap<u128, u64>,
    archived: HashMap<(String, String), Agent>,
    /// For the caller to take.
    pub entries: Vec<Entry>,
}

impl Past for MemoryPast {
    fn has_id(&mut self, key: u128, horizon: Time) -> bool {
        self.ids.get(&key).is_some_and(|seen| *seen >= horizon)
    }

    fn note_id(&mut self, key: u128, now: Time, horizon: Time) -> bool {
        let is_new = !self.has_id(key, horizon);
        if is_new {
            self.ids.insert(key, now);
        }
        is_new
    }

    fn advance_cursor(&mut self, key: u128, position: u64) -> bool {
        let is_new = self.cursors.get(&key).is_none_or(|mark| position > *mark);
        if is_new {
            self.cursors.insert(key, position);
        }
        is_new
    }

    fn archive(&mut self, source: &str, agent: Agent) {
        self.archived.insert((source.to_owned(), agent.name.to_string()), agent);
    }

    fn unarchive(&mut self, source: &str, agent: &str) -> Option<Agent> {
        self.archived.remove(&(source.to_owned(), agent.to_owned()))
    }

    fn record(&mut self, entry: Entry) {
        self.entries.push(entry);
    }
}
