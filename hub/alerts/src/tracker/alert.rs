//! The rules for one agent, source or finding: what is so, what the receiver knows, and so what to tell next.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenko_schemas::{Change, Health, Time};

use super::{Rules, after};
use crate::notification::{News, Notice, Trouble};

/// This many spells of trouble within the flap window are flapping.
const FLAPS: usize = 3;
/// A failure that is older than this when the hub first hears of it is history.
const OLD_FAILURE_MILLIS: i64 = 3_600_000;
/// News that comes later than this is a replay rather than a slow poll.
const FRESH_MILLIS: i64 = 60_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Alert {
    change: Arc<Change>,
    /// The present incident is an old failure that an import turned up.
    history: bool,
    /// When the present spell of trouble began.
    firing: Option<Time>,
    /// Of the present spell, or the last.
    trouble: Trouble,
    /// When a spell last began or ended.
    turned: Time,
    /// When the latest few spells began.
    onsets: Vec<Time>,
    flapping: Option<Time>,
    /// A spell that was worth telling ended before the receiver could be told.
    missed: bool,
    told: Option<Told>,
}

/// The receiver believes that there is trouble.
#[derive(Clone, Serialize, Deserialize)]
struct Told {
    trouble: Trouble,
    at: Time,
    flapping: bool,
    /// Those that are no longer news.
    healths: Vec<Health>,
}

pub enum Step {
    Tell(News),
    Forget,
}

impl Alert {
    pub fn hear(&mut self, change: Change, at: Time, rules: &Rules, watching_since: Time) {
        let new_incident = change.attention && change.incident != self.change.incident;
        let old_failure = change.backfill && change.time.0 - change.since.0 > OLD_FAILURE_MILLIS;
        self.history = change.health == Health::Failed && (old_failure || self.history && !new_incident);
        let silence_ended = self.change.silenced && !change.silenced;
        if let Some(told) = &mut self.told
            && (silence_ended || new_incident && is_question(change.health))
        {
            told.healths.clear();
        }
        self.change = Arc::new(change);
        self.assess(at, rules, watching_since);
    }

    /// Begins or ends a spell, if the latest change or the filter calls for it.
    pub fn assess(&mut self, at: Time, rules: &Rules, watching_since: Time) {
        let troubled = self.change.attention && !self.history && rules.filter.takes(&self.change);
        if troubled {
            self.trouble = Trouble::of(&self.change);
        }
        match self.firing {
            None if troubled => self.begin_spell(at, rules),
            Some(began) if !troubled => {
                // A failure has happened, however soon the agent is started again. A short hang has cured itself.
                let fresh_failure = self.trouble.health == Health::Failed && self.turned <= after(began, FRESH_MILLIS);
                let grace = if fresh_failure { 0 } else { rules.group_wait };
                let due = after(began, rules.lasted).max(self.turned);
                let worth_telling = at >= after(due, grace) && at >= watching_since;
                self.missed |= worth_telling && self.told.is_none() && !self.is_muted();
                (self.firing, self.turned) = (None, at);
            }
            _ => {}
        }
    }

    fn begin_spell(&mut self, at: Time, rules: &Rules) {
        if self.flapping.is_some() && !self.is_told_flapping() && at >= self.settles(rules) {
            self.stop_flapping();
        }
        let began = after(at, (self.change.since.0 - self.change.time.0).min(0));
        (self.firing, self.turned) = (Some(began), at);
        if !is_question(self.trouble.health) {
            self.onsets.retain(|onset| after(*onset, rules.flap_window) > at);
            self.onsets.push(began);
            if self.onsets.len() >= FLAPS {
                self.flapping.get_or_insert(self.onsets.remove(0));
            }
        }
    }

    /// What to do next if nothing more is heard, and when.
    pub fn next(&self, rules: &Rules, now: Time) -> Option<(Time, Step)> {
        let tell = |at, news| Some((at, Step::Tell(news)));
        if self.change.archived {
            return if self.told.is_some() { tell(now, News::Archived) } else { Some((now, Step::Forget)) };
        }
        if self.firing.is_some() && self.is_muted() {
            return None;
        }
        if self.is_told_flapping() && !self.has_new_question() {
            return tell(self.settles(rules), News::Settled);
        }
        let flaps = self.flapping.is_some_and(|began| self.turned >= after(began, rules.lasted));
        if flaps && now < self.settles(rules) && !self.is_muted() && !is_question(self.trouble.health) {
            return tell(now, News::Flapping);
        }
        match (self.firing, &self.told) {
            (Some(_), Some(told)) if told.healths.contains(&self.trouble.health) => {
                tell(after(told.at, rules.repeat?), News::Reminder)
            }
            (Some(began), _) => tell(after(began, rules.lasted), News::Firing),
            (None, Some(told)) if is_question(told.trouble.health) => tell(now, News::Resolved),
            (None, Some(_)) => tell(after(self.turned, rules.recovered_for), News::Resolved),
            (None, None) if self.missed => tell(now, News::Resolved),
            (None, None) if self.change.attention => None,
            (None, None) if self.onsets.is_empty() => Some((now, Step::Forget)),
            (None, None) => Some((after(self.turned, rules.flap_window), Step::Forget)),
        }
    }

    /// Takes it that the receiver is told `news`.
    pub fn tell(&mut self, news: News, now: Time) -> Notice {
        let before = self.told.take();
        let open = news == News::Flapping || self.firing.is_some();
        self.missed = false;
        if news == News::Settled {
            self.stop_flapping();
        }
        let mut trouble = self.trouble.clone();
        if open {
            let mut healths = before.as_ref().map(|told| told.healths.clone()).unwrap_or_default();
            if !healths.contains(&trouble.health) {
                healths.push(trouble.health);
            }
            // A receiver pairs an alert with its recovery by the incident that it heard of first.
            trouble.incident = before.as_ref().map_or(trouble.incident, |told| told.trouble.incident);
            self.told = Some(Told { trouble: trouble.clone(), at: now, flapping: news == News::Flapping, healths });
        }
        let (trouble, replaces) = match before {
            Some(told) if !open => (told.trouble, None),
            before => (trouble, before.map(|told| told.trouble)),
        };
        Notice { news, trouble, open, replaces, change: self.change.clone() }
    }

    /// What the receiver takes to be open.
    pub fn as_told(&self) -> Option<Notice> {
        let told = self.told.as_ref()?;
        let news = if told.flapping { News::Flapping } else { News::Firing };
        Some(Notice { news, trouble: told.trouble.clone(), open: true, replaces: None, change: self.change.clone() })
    }

    fn is_muted(&self) -> bool {
        self.change.silenced || self.change.acknowledged
    }

    fn is_told_flapping(&self) -> bool {
        self.told.as_ref().is_some_and(|told| told.flapping)
    }

    fn has_new_question(&self) -> bool {
        self.firing.is_some() && is_question(self.trouble.health)
    }

    fn settles(&self, rules: &Rules) -> Time {
        after(self.turned, rules.flap_window / 2)
    }

    fn stop_flapping(&mut self) {
        self.flapping = None;
        self.onsets.clear();
    }
}

/// Each question wants its own answer, so questions are neither damped nor merged.
fn is_question(health: Health) -> bool {
    health == Health::Blocked
}
