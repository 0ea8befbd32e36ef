//! The rule for each health, and for archiving.

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};
use tenko_schemas::{Health, State, WaitingOn, clip, spoken_duration};

use crate::{
    Agent,
    clock::{Clock, Gap},
    source::Feed,
};

pub const NEVER: i64 = i64::MAX;
pub const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;
pub const WEEK: i64 = 7 * DAY;

/// The verdict on an agent's silence. Time only raises it, and evidence only lowers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Quiet {
    #[default]
    No,
    Late,
    Silent,
}

/// On the elapsed clock; [`NEVER`] where none applies.
#[derive(Clone, Copy)]
pub struct Deadlines {
    pub silence_from: i64,
    pub late: i64,
    pub silent: i64,
    pub stall: i64,
    pub archive: i64,
}

fn after(start: i64, threshold: i64) -> i64 {
    if threshold == 0 { NEVER } else { start + threshold }
}

impl Agent {
    pub(crate) fn health(&self, source_is_down: bool) -> Health {
        let waits_on_person = self.state == State::Waiting && self.status.waiting_on == Some(WaitingOn::Person);
        match self.quiet {
            _ if self.state == State::Failed => Health::Failed,
            Quiet::Silent if self.state.is_busy() => Health::Hung,
            Quiet::Silent => Health::Lost,
            _ if self.stalled => Health::Stalled,
            _ if self.state == State::Blocked || waits_on_person => Health::Blocked,
            _ if source_is_down && !self.state.is_ended() => Health::Unknown,
            Quiet::Late => Health::Late,
            Quiet::No => Health::Ok,
        }
    }

    #[inline]
    pub(crate) fn deadlines(&self, clock: &Clock, feed: Option<&Feed>) -> Deadlines {
        let after_outage = Gap::restart(feed.and_then(|feed| feed.outage), self.first_seen, self.seen);
        let silence_from = clock.silence_from(self.first_seen, self.seen).max(after_outage);
        let archive = match (self.state, feed) {
            (state, _) if state.is_ended() => self.state_since + DAY,
            (State::Sleeping | State::Blocked, _) => NEVER,
            (state, Some(feed)) if state.is_resting() => self.seen.max(feed.heard) + WEEK,
            _ if silence_from == self.seen => self.seen + WEEK,
            // After a week with the hub off, it still gets time to report, or to be found hung.
            _ => (self.seen + WEEK).max(silence_from + HOUR),
        };
        Deadlines {
            silence_from,
            late: after(silence_from, self.thresholds.late_after),
            silent: after(silence_from, self.thresholds.silent_after),
            stall: after(self.progress + (clock.elapsed - clock.watched), self.thresholds.stall_after),
            archive,
        }
    }

    /// Takes the verdicts whose deadlines have passed.
    pub(crate) fn raise_verdicts(&mut self, deadlines: &Deadlines, now: i64) {
        self.quiet = self.quiet.max(quiet(now, deadlines.late, deadlines.silent));
        self.stalled |= now >= deadlines.stall;
    }

    /// Drops the verdicts that new evidence disproves. A blind spell or an outage disproves none.
    pub(crate) fn lift_verdicts(&mut self, clock: &Clock) {
        let limits = &self.thresholds;
        let by_evidence =
            quiet(clock.elapsed, after(self.seen, limits.late_after), after(self.seen, limits.silent_after));
        self.quiet = self.quiet.min(by_evidence);
        self.stalled &= clock.watched >= after(self.progress, limits.stall_after);
    }

    /// The verdicts that time alone can still bring, and when.
    #[inline]
    pub(crate) fn coming_verdicts(&self, deadlines: &Deadlines) -> impl Iterator<Item = (i64, Health)> + use<> {
        let silent = if self.state.is_busy() { Health::Hung } else { Health::Lost };
        let verdicts = [
            (if self.quiet < Quiet::Late { deadlines.late } else { NEVER }, Health::Late),
            (if self.quiet < Quiet::Silent { deadlines.silent } else { NEVER }, silent),
            (if self.stalled { NEVER } else { deadlines.stall }, Health::Stalled),
        ];
        verdicts.into_iter().filter(|(due, _)| *due != NEVER)
    }

    #[inline]
    pub(crate) fn next_verdict(&self, deadlines: &Deadlines) -> i64 {
        self.coming_verdicts(deadlines).fold(NEVER, |first, (due, _)| first.min(due))
    }

    pub(crate) fn reason(&self, health: Health, deadlines: &Deadlines, clock: &Clock) -> CompactString {
        let state = match self.status.waiting_on.filter(|_| self.state == State::Waiting) {
            Some(WaitingOn::Person) => "waiting for a person",
            Some(WaitingOn::Agent) => "waiting for an agent",
            Some(WaitingOn::Resource) => "waiting for a resource",
            None => self.state.as_str(),
        };
        let limits = &self.thresholds;
        match (health, self.status.error.as_deref().filter(|error| !error.trim().is_empty())) {
            (Health::Hung | Health::Lost | Health::Late, _) => {
                let silence = spoken_duration(clock.elapsed - deadlines.silence_from);
                let promise = match limits.every {
                    0 => format!("allowed {}", spoken_duration(limits.silent_after)),
                    every => format!("expected every {}", spoken_duration(every)),
                };
                format_compact!("{state}, and silent for {silence} ({promise})")
            }
            (Health::Stalled, _) => {
                let [lack, limit] = [clock.watched - self.progress, limits.stall_after].map(spoken_duration);
                format_compact!("{state}, with no progress for {lack} (allowed {limit})")
            }
            (Health::Unknown, _) if self.quiet == Quiet::Silent => {
                format_compact!("{state} when last heard; its source is intermittent")
            }
            (Health::Unknown, _) => format_compact!("{state} when last heard; its source is down"),
            (Health::Failed | Health::Blocked, Some(error)) => format_compact!("{state}: {}", clip(error, 300)),
            (Health::Failed, None) => "reported that it failed".into(),
            (Health::Blocked, None) if self.state == State::Blocked => "reported that it is blocked".into(),
            (Health::Ok, _) if self.state.is_busy() => format_compact!("{state}, and on time"),
            _ => state.into(),
        }
    }
}

fn quiet(now: i64, late: i64, silent: i64) -> Quiet {
    match now {
        _ if now >= silent => Quiet::Silent,
        _ if now >= late => Quiet::Late,
        _ => Quiet::No,
    }
}
