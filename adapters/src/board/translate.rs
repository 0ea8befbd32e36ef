//! Turns one poll of a board into events. It has no socket and no clock.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenko_schemas::{Event, Kind, Seconds, State, Time};

use super::{
    channel::Channel,
    checks,
    messages::Messages,
    row::Row,
    status::{own_word, state_of, status},
};
use crate::{
    findings::{Findings, digest},
    loose,
};

/// A board that had live agents and now lists none is believed after this many milliseconds.
const BELIEVE_EMPTY_AFTER: i64 = 600_000;
/// The most renames that are followed from one name.
const RENAMES: usize = 64;

/// All that one poll fetched.
#[derive(Default)]
pub struct Poll {
    /// By the board's clock.
    pub now: Time,
    pub rows: Vec<Row>,
    pub messages: Option<Vec<Value>>,
    pub channel: Option<Vec<Value>>,
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub dead_after: Seconds,
    pub message_text: bool,
}

/// What is remembered between polls. The part that the board cannot tell again is the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Board {
    agents: BTreeMap<String, Known>,
    /// By the earlier name.
    renames: BTreeMap<String, Rename>,
    pub channel: Channel,
    findings: Findings,
    #[serde(skip)]
    pub messages: Messages,
    #[serde(skip)]
    empty_since: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
struct Known {
    word: String,
    #[serde(skip)]
    last_seen: Option<Time>,
    /// What shows that it works, beside the fields of our status: see [`Board::progress`].
    #[serde(skip)]
    effort: Option<(Option<f64>, Option<Time>)>,
    /// A digest of its last status.
    #[serde(skip)]
    sent: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Rename {
    to: String,
    at: Time,
}

/// A row and what it was taken to mean.
pub struct Seat<'a> {
    pub row: &'a Row,
    pub word: String,
    /// It goes on under a new name.
    pub renamed: bool,
}

/// The agents of one poll, by name.
pub struct Seats<'a> {
    pub by_name: HashMap<&'a str, Seat<'a>>,
    pub now: Time,
}

impl Seats<'_> {
    /// An entry in the timeline of a listed agent. It is neither progress nor a later sign of life than `lastSeen`.
    pub fn entry(&self, agent: &str, name: &str, id: String, at: Time, detail: Value) -> Option<Event<'static>> {
        let last_seen = self.by_name.get(agent)?.row.last_seen.unwrap_or(at);
        Some(Event {
            id: Some(loose::fit_name(id).into()),
            at: Some(at),
            age: Some(loose::age(at.min(last_seen), self.now)),
            detail: loose::detail(detail),
            progress: Some(false),
            ..Event::activity(agent.to_owned(), name.to_owned())
        })
    }
}

impl Board {
    /// An error changes no agent and moves no cursor.
    pub fn translate(&mut self, poll: &Poll, rules: Rules) -> Result<Vec<Event<'static>>, String> {
        self.refuse_sudden_emptiness(poll)?;
        let mut rows: Vec<&Row> = poll.rows.iter().collect();
        rows.sort_by(|a, b| a.agent.cmp(&b.agent).then(b.last_seen.cmp(&a.last_seen)));
        rows.dedup_by(|a, b| a.agent == b.agent);
        let newly_renamed = self.learn_renames(&rows, poll.now);
        let seats = self.seats(&rows, poll.now);

        let mut entries: Vec<_> = (newly_renamed.iter())
            .filter_map(|(old, new, at)| {
                seats.entry(new, "renamed", format!("follows:{old}"), *at, json!({ "follows": old }))
            })
            .collect();
        let mut found = checks::run(&seats, rules.dead_after);
        match &poll.channel {
            Some(posts) => self.channel.read(posts, &seats, &mut entries),
            None => self.channel = Channel::default(),
        }
        found.extend(self.channel.unplaced(&seats));
        if let Some(messages) = &poll.messages {
            self.messages.read(messages, &seats, rules.message_text, &mut entries);
            found.extend(self.messages.traffic());
        }

        let mut events = Vec::new();
        for row in rows {
            events.extend(self.report(&seats.by_name[row.agent.as_str()], poll.now, rules));
            events.extend(self.progress(row, poll.now));
        }
        self.forget_unlisted(&seats, &mut events);
        // Statuses go first, or a new agent would first appear as idle.
        events.append(&mut entries);
        self.findings.update(found, &mut events);
        Ok(events)
    }

    fn refuse_sudden_emptiness(&mut self, poll: &Poll) -> Result<(), String> {
        if !poll.rows.is_empty() {
            self.empty_since = None;
            return Ok(());
        }
        let live = self.agents.values().filter(|known| !state_of(&known.word).is_ended()).count();
        if live > 0 && poll.now.0 - self.empty_since.get_or_insert(poll.now).0 < BELIEVE_EMPTY_AFTER {
            return Err(format!("the board's list of agents is empty, though it had {live} that had not ended"));
        }
        Ok(())
    }

    /// Only an agent's first status may say whom it follows, so it is remembered.
    fn learn_renames<'a>(&mut self, rows: &[&'a Row], now: Time) -> Vec<(&'a str, &'a str, Time)> {
        let mut learned = Vec::new();
        for row in rows {
            let Some(old) = row.follows.as_deref().filter(|old| *old != row.agent) else { continue };
            if !self.renames.contains_key(old) {
                let at = row.last_seen.unwrap_or(now);
                self.renames.insert(old.to_owned(), Rename { to: row.agent.clone(), at });
                learned.push((old, row.agent.as_str(), at));
            }
        }
        learned
    }

    fn seats<'a>(&self, rows: &[&'a Row], now: Time) -> Seats<'a> {
        let seat = |row: &'a Row| {
            let remembered = self.agents.get(&row.agent).map(|known| known.word.as_str());
            // A name that still makes calls long after it was succeeded is an agent in its own right.
            let outlived =
                |rename: &Rename| row.last_seen.is_some_and(|seen| loose::age(rename.at, seen).0 > row.window());
            let renamed = self.renames.get(&row.agent).is_some_and(|rename| !outlived(rename));
            Seat { row, word: own_word(row, remembered, now).to_owned(), renamed }
        };
        Seats { by_name: rows.iter().map(|row| (row.agent.as_str(), seat(row))).collect(), now }
    }

    fn latest_name<'a>(&'a self, name: &'a str) -> &'a str {
        let names = std::iter::successors(Some(name), |name| Some(self.renames.get(*name)?.to.as_str()));
        names.take(RENAMES).last().unwrap_or(name)
    }

    /// A status if it says something new, a heartbeat if only `lastSeen` moved, and else nothing.
    fn report(&mut self, seat: &Seat, now: Time, rules: Rules) -> Option<Event<'static>> {
        let row = seat.row;
        let mut event = match seat.renamed {
            true => Event { role: loose::owned(row.role.as_deref()), ..self.retirement(&row.agent) },
            false => status(row, &seat.word, self.channel.question_about(&row.agent), rules.dead_after),
        };
        let parent = row.starter().map(|starter| self.latest_name(starter)).filter(|parent| *parent != row.agent);
        event.parent = loose::owned(parent);
        let labels = [("item", &row.item), ("follows", &row.follows), ("started_by", &row.started_by)];
        event.labels = Some(labels.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect());

        let known = self.agents.entry(row.agent.clone()).or_default();
        known.word.clone_from(&seat.word);
        let was_seen_again = row.last_seen > std::mem::replace(&mut known.last_seen, row.last_seen);
        let digest = digest(&event);
        if known.sent.replace(digest) != Some(digest) {
            event.at = row.posted_at;
        } else if was_seen_again {
            event = Event::about(Kind::Heartbeat, row.agent.clone());
        } else {
            return None;
        }
        event.age = row.last_seen.map(|seen| loose::age(seen, now));
        Some(event)
    }

    /// A context that moves is the board's token counter. A post that we cannot read may well name a new step.
    fn progress(&mut self, row: &Row, now: Time) -> Option<Event<'static>> {
        let effort = (row.context, row.posted_at.filter(|_| row.posted.is_none()));
        let before = self.agents.get_mut(&row.agent)?.effort.replace(effort)?;
        (before != effort).then(|| Event {
            progress: Some(true),
            age: row.last_seen.map(|seen| loose::age(seen, now)),
            ..Event::about(Kind::Heartbeat, row.agent.clone())
        })
    }

    fn retirement(&self, old: &str) -> Event<'static> {
        Event {
            native: Some("renamed".into()),
            task: self.renames.get(old).map(|rename| format!("goes on as {}", rename.to).into()),
            ..Event::status(old.to_owned(), State::Done)
        }
    }

    /// An agent that left the list keeps its state, and silence decides, unless it goes on under a new name.
    fn forget_unlisted(&mut self, seats: &Seats, events: &mut Vec<Event<'static>>) {
        let is_listed = |name: &str| seats.by_name.contains_key(name);
        let unlisted: Vec<_> = self.agents.extract_if(.., |name, _| !is_listed(name)).collect();
        for (name, known) in unlisted {
            if self.renames.contains_key(&name) {
                events.push(self.retirement(&name));
            } else if known.last_seen.is_some_and(|seen| seats.now.0 - seen.0 < 86_400_000) {
                // Its successor may come later.
                self.agents.insert(name, known);
            }
        }
        let unused: Vec<_> =
            (self.renames.keys()).filter(|old| !is_listed(old) && !is_listed(self.latest_name(old))).cloned().collect();
        unused.iter().for_each(|old| drop(self.renames.remove(old)));
    }
}
