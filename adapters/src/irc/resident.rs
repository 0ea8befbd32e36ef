//! One resident: which rows are news, and how its connection ended.

use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, Seconds, State, Text, Time, clip, limits};

use super::wire::{Origin, Presence, Row};
use crate::loose::{fit_name, labels};

/// A push that is this many seconds behind the last row is no straggler: its server's clock was set back.
const CLOCK_STEP: f64 = 10.0;

/// What the mesh expects of a busy resident.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub every: Seconds,
    pub silent_after: Seconds,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Resident {
    pub home: String,
    presence: Presence,
    refreshed: f64,
    /// That refresh, on our clock.
    pub seen: Time,
    pub standing: Standing,
    /// It was still connected when its silence passed the limit.
    pub hung: bool,
    /// When its connection was last known to be there. None until that has been asked anew.
    #[serde(skip)]
    pub checked: Option<Time>,
    #[serde(skip)]
    leaving: Option<Leaving>,
    /// When its server said that its connection ended, on that server's clock.
    #[serde(skip)]
    dropped: Option<f64>,
    /// Its row is a new process's first, so its missing counters are 0 and not unknown.
    #[serde(skip)]
    counts_anew: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Standing {
    Connected,
    /// Its server cannot be seen.
    CutOff,
    Ended,
}

/// An `offline` that the resident may have published, or that its server may have put on a dead connection.
struct Leaving {
    row: Row,
    seen: Time,
    /// The first `offline` that was pushed as it happened, and whether another followed.
    pushed: Option<(f64, bool)>,
}

impl Presence {
    fn has_counters(&self) -> bool {
        self.tokens_in.or(self.tokens_out).is_some()
    }
}

impl Row {
    pub fn is_offline(&self) -> bool {
        self.presence.state == "offline"
    }

    /// Pushed as it was published, and not in the repeat of all rows that a new link brings.
    pub fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Pushed { sent } if sent - self.refreshed < 0.1)
    }
}

/// Where a resident's events go.
pub(super) struct Out {
    pub terms: Terms,
    pub now: Time,
    pub events: Vec<Event<'static>>,
    /// What must outlive a restart has changed: at all, or in a way that no later list would show.
    pub changed: bool,
    pub must_save: bool,
}

impl Resident {
    pub fn new(row: Row, seen: Time, out: &mut Out) -> Self {
        let mut resident = Self {
            home: row.home.clone(),
            presence: Presence::default(),
            refreshed: f64::MIN,
            seen,
            standing: Standing::Connected,
            hung: false,
            checked: None,
            leaving: None,
            dropped: None,
            counts_anew: false,
        };
        resident.take(row, seen, out);
        resident
    }

    pub fn is_busy(&self) -> bool {
        self.state().is_busy()
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.is_some()
    }

    fn state(&self) -> State {
        match &*self.presence.state {
            "idle" => State::Idle,
            "draining" => State::Draining,
            "offline" => State::Offline,
            _ => State::Working,
        }
    }

    /// Whether losing its connection now would lose work.
    fn is_at_work(&self) -> bool {
        self.hung || (self.state() == State::Working && self.presence.state != "listening")
    }

    pub fn take(&mut self, row: Row, seen: Time, out: &mut Out) {
        let is_news = self.is_news(&row);
        if row.is_offline() {
            if is_news && self.standing != Standing::Ended {
                self.take_offline(row, seen, out);
            }
            return;
        }
        if is_news {
            if self.leaving.as_ref().is_some_and(|leaving| self.was_dropped(leaving)) {
                self.finish_leaving(&row.nick, true, out);
            }
            if row.is_live() {
                self.checked = Some(out.now);
            } else if self.standing == Standing::Ended {
                self.checked = None;
            }
            out.must_save |= self.standing == Standing::Ended || self.refreshed == f64::MIN;
            // Counters survive a reconnect, so a resident that comes back without them has been restarted.
            self.counts_anew =
                self.standing == Standing::Ended && self.presence.has_counters() && !row.presence.has_counters();
            (self.presence, self.refreshed, self.seen) = (row.presence, row.refreshed, seen);
            (self.hung, self.leaving, self.dropped) = (false, None, None);
        } else if self.standing != Standing::CutOff {
            return;
        }
        (self.standing, out.changed) = (Standing::Connected, true);
        // A listed row may be a ghost, so it is told once its connection has been checked.
        if self.checked.is_some() {
            self.tell(&row.nick, out);
        }
    }

    fn is_news(&self, row: &Row) -> bool {
        let known = self.leaving.as_ref().filter(|_| !row.is_offline());
        let known = known.map_or(self.refreshed, |leaving| leaving.row.refreshed);
        if row.refreshed.floor() != known.floor() {
            return row.refreshed > known || (row.is_live() && known - row.refreshed > CLOCK_STEP);
        }
        match row.origin {
            // No push came while the list did, so a different row is a later one.
            Origin::Listed { .. } => row.presence != self.presence,
            Origin::Pushed { .. } => {
                let fell = |now: Option<u64>, was: Option<u64>| now.zip(was).is_some_and(|(now, was)| now < was);
                let (now, was) = (&row.presence, &self.presence);
                // A push can wait in the server's queue while a list overtakes it.
                let is_overtaken = known.fract() == 0.0
                    && (fell(now.tokens_in, was.tokens_in) || fell(now.tokens_out, was.tokens_out));
                row.refreshed > known && !is_overtaken
            }
        }
    }

    fn take_offline(&mut self, row: Row, seen: Time, out: &mut Out) {
        self.review(out);
        // The server's own `offline` clears the task and leaves `since` as it was.
        let may_be_the_servers = row.presence.since == self.presence.since && row.presence.task.is_none();
        let is_first = self.leaving.is_none();
        if is_first && !(may_be_the_servers && self.is_at_work()) {
            (self.presence, self.refreshed, self.seen) = (row.presence, row.refreshed, seen);
            return self.end(&row.nick, State::Offline, None, out);
        }
        let live = row.is_live().then_some(row.refreshed);
        let leaving = self.leaving.get_or_insert(Leaving { row, seen, pushed: None });
        if let Some(refreshed) = live {
            leaving.pushed = Some(leaving.pushed.map_or((refreshed, false), |(first, _)| (first, true)));
        }
    }

    pub fn take_drop(&mut self, at: f64) {
        self.dropped = self.dropped.into_iter().chain([at]).filter(|at| *at >= self.refreshed).reduce(f64::min);
    }

    /// A list showed it `offline`, as a list shows all residents behind a lost link.
    pub fn doubt_listed_offline(&mut self) {
        self.leaving.take_if(|leaving| leaving.pushed.is_none());
    }

    fn was_dropped(&self, leaving: &Leaving) -> bool {
        self.dropped.zip(leaving.pushed).is_some_and(|(dropped, (offline, _))| dropped <= offline)
    }

    /// `is_near` if its own server gave the answer.
    pub fn take_whois(&mut self, nick: &str, is_present: bool, is_near: bool, out: &mut Out) {
        if let Some(leaving) = &self.leaving {
            // Its own server pushes every end that turns a row. A linked one hears nothing of a QUIT.
            let is_published = is_present || leaving.pushed.is_some_and(|(_, again)| again || is_near);
            return self.finish_leaving(nick, self.was_dropped(leaving) || !is_published, out);
        }
        if self.standing != Standing::Connected {
            return;
        }
        // A linked server does not learn of a new nick, so its "no such nick" fails nobody who may still beat.
        if is_present || (!is_near && self.is_at_work() && !self.hung) {
            if self.checked.replace(out.now).is_none() {
                self.tell(nick, out);
            }
        } else if self.is_at_work() {
            self.fail(nick, out);
        } else {
            self.end(nick, State::Offline, None, out);
        }
    }

    fn finish_leaving(&mut self, nick: &str, has_failed: bool, out: &mut Out) {
        let Some(Leaving { row, seen, .. }) = self.leaving.take() else { return };
        (self.refreshed, self.seen) = (row.refreshed, seen);
        if has_failed {
            (self.presence.tokens_in, self.presence.tokens_out) = (row.presence.tokens_in, row.presence.tokens_out);
            self.fail(nick, out);
        } else {
            self.presence = row.presence;
            self.end(nick, State::Offline, None, out);
        }
    }

    /// Its server has restarted, and it has not published since.
    pub fn vanish(&mut self, nick: &str, out: &mut Out) {
        match self.standing {
            Standing::Ended => {}
            _ if self.hung => self.fail(nick, out),
            _ => self.end(nick, State::Offline, Some("its server no longer lists it".to_owned()), out),
        }
    }

    pub fn cut_off(&mut self, nick: &str, out: &mut Out) {
        (self.standing, self.checked, self.leaving, out.must_save) = (Standing::CutOff, None, None, true);
        // A lost link is no recovery.
        if !self.hung {
            let error = Some(Text::clipped(&format!("its server {} cannot be seen", self.home), limits::TEXT_BYTES));
            let native = Some("unreachable".into());
            out.events.push(Event { native, error, ..self.status(nick, State::Offline, out) });
        }
    }

    pub fn review(&mut self, out: &mut Out) {
        let is_watched = self.standing == Standing::Connected && self.checked.is_some() && !self.is_leaving();
        if is_watched && !self.hung && self.is_busy() && out.now.0 - self.seen.0 >= out.terms.silent_after.millis() {
            (self.hung, out.must_save) = (true, true);
        }
    }

    /// Whether it has been quiet for long enough to be a ghost.
    pub fn is_due_a_check(&self, now: Time, terms: Terms) -> bool {
        let (every, Some(checked)) = (terms.every.millis(), self.checked) else { return false };
        let (quiet, unchecked) = (now.0 - self.seen.0, (now.0 - checked.0).abs());
        if self.is_busy() { quiet > every * 5 / 4 && unchecked > every / 3 } else { unchecked > every * 2 }
    }

    fn fail(&mut self, nick: &str, out: &mut Out) {
        let state = if self.hung { "hung" } else { clip(&self.presence.state, limits::NAME_BYTES) };
        self.end(nick, State::Failed, Some(format!("its connection ended while it was {state}")), out);
    }

    fn end(&mut self, nick: &str, state: State, error: Option<String>, out: &mut Out) {
        (self.standing, self.leaving, out.must_save) = (Standing::Ended, None, true);
        let status = self.status(nick, state, out);
        let native = status.native.filter(|_| state == State::Failed);
        out.events.push(Event { error: error.map(Text::from), native, ..status });
    }

    fn tell(&self, nick: &str, out: &mut Out) {
        let mut status = self.status(nick, self.state(), out);
        status.at = self.presence.since.parse().ok();
        if self.is_busy() {
            (status.every, status.silent_after) = (Some(out.terms.every), Some(out.terms.silent_after));
        }
        out.events.push(status);
    }

    fn status(&self, nick: &str, state: State, out: &Out) -> Event<'static> {
        let Presence { state: word, task, tokens_in, tokens_out, .. } = &self.presence;
        let counter =
            |count: Option<u64>| count.or(self.counts_anew.then_some(0)).filter(|count| *count <= limits::COUNT);
        Event {
            native: Some(Text::clipped(word, limits::NAME_BYTES)),
            task: task.as_deref().map(|task| Text::clipped(task, limits::TEXT_BYTES)),
            tokens_in: counter(*tokens_in),
            tokens_out: counter(*tokens_out),
            labels: Some(labels([("server", Some(&self.home))])),
            age: Some(out.now.0 - self.seen.0).filter(|age| *age > 0).map(Seconds::from_millis),
            ..Event::status(fit_name(nick.to_owned()), state)
        }
    }
}
