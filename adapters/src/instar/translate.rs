//! Turns looks at one instar project into events. It has no socket and no clock.
//!
//! A status is sent when it changes. Only a server that answers gets heartbeats, so a wake or a restart that
//! does not finish falls silent, and the hub calls it hung.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenko_schemas::{Event, Kind, Labels, Seconds, State, Time, limits};

use super::sight::{Files, Probe, is_pending, stamp};
use crate::{findings::digest, loose};

/// How long instar gives a server to start.
const START_TIMEOUT: Seconds = Seconds(600.0);
/// How long `lastRestartAt` explains a shut port.
const RESTART_COUNTS_FOR: Seconds = Seconds(300.0);
/// How far apart two estimates of one start can be, in milliseconds.
const SAME_START: i64 = 10_000;
/// The least silence after which an awake agent is lost. instar's server can be busy for a while.
const LEAST_SILENCE: f64 = 60.0;
/// The hub archives what has been silent for a week, and a wake that is still owed must be in its lists.
const MOST_OVERDUE: f64 = 86_400.0;

#[derive(Clone, Copy)]
pub struct Rules {
    pub poll: Seconds,
    pub wake_timeout: Seconds,
}

/// What the files cannot tell again. It is kept in the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Project {
    pub agent: String,
    phase: Phase,
    /// When the server that last answered had started.
    started: Option<Time>,
    /// When the pending restart request was made, in case the supervisor consumes it between two looks.
    restart_requested: Option<Time>,
    /// When the controller decided, in a dry run, that it would sleep, if that is its last decision.
    would_sleep: Option<Time>,
    #[serde(skip)]
    uptime: Option<i64>,
    #[serde(skip)]
    held_messages: usize,
    #[serde(skip)]
    was_shut: bool,
    /// A digest of its last status.
    #[serde(skip)]
    sent: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    #[default]
    Unseen,
    /// Its server is, or should be, running.
    Running,
    /// The marker is there.
    Asleep,
    /// The marker is there, and since this time it should not be.
    WakeRequested(Time),
    /// The marker went at this time.
    Waking(Time),
    Restarting(Time),
    Crashed,
}

impl Project {
    pub fn new(agent: String) -> Self {
        Self { agent, ..Self::default() }
    }

    /// One line of `agent-sleep-events.jsonl`. Call it before `look`, and publish it after.
    pub fn decision(&mut self, line: &str, now: Time) -> Option<Event<'static>> {
        let line: Value = serde_json::from_str(line).ok()?;
        let decision = loose::word(&line["decision"])?;
        let (at, is_dry_run) = (loose::time(&line["ts"]).unwrap_or(now), line["dryRun"] == true);
        self.would_sleep = (decision == "would-sleep" && is_dry_run).then_some(at);
        let name = format!("decision: {decision}{}", if is_dry_run { " (dry run)" } else { "" });
        Some(self.entry(name, at, now, json!({ "reason": reason(&line) })))
    }

    pub fn look(
        &mut self,
        probe: Probe,
        files: &Files,
        labels: Labels<'static>,
        now: Time,
        rules: Rules,
    ) -> Vec<Event<'static>> {
        let (before, was_shut) = (self.phase, std::mem::replace(&mut self.was_shut, probe == Probe::Shut));
        self.held_messages = files.held_messages.unwrap_or(self.held_messages);
        let mut entries = Vec::new();
        let status = match probe {
            Probe::Booting => Some(self.booting(now, rules)),
            Probe::Up { degraded, uptime, at } => {
                entries.extend(self.notice_start(uptime, at, now));
                Some(self.awake(degraded, files, now, rules))
            }
            Probe::Shut | Probe::Mute if files.slept_marker.is_some() => {
                let slept_at = stamp(&files.slept_marker, "sleptAt");
                if !matches!(before, Phase::Asleep | Phase::WakeRequested(_)) || self.sent.is_none() {
                    entries.extend(slept_at.map(|at| self.sleep_entry(at, files, now)));
                }
                Some(self.asleep(files, slept_at, now, rules))
            }
            Probe::Shut | Probe::Mute => self.on_its_way(files, now).or_else(|| self.unexplained(was_shut, rules)),
        };
        let has_answered = matches!(probe, Probe::Booting | Probe::Up { .. });
        let report = status.and_then(|status| self.report(Event { labels: Some(labels), ..status }, has_answered));
        report.into_iter().chain(entries).collect()
    }

    /// Whether the hub has been told of it since the adapter started.
    pub fn is_reported(&self) -> bool {
        self.sent.is_some()
    }

    fn report(&mut self, mut status: Event<'static>, has_answered: bool) -> Option<Event<'static>> {
        let age = status.age.take();
        let digest = digest(&status);
        if self.sent.replace(digest) != Some(digest) {
            return Some(Event { age, ..status });
        }
        has_answered.then(|| Event::about(Kind::Heartbeat, self.agent.clone()))
    }

    fn booting(&mut self, now: Time, rules: Rules) -> Event<'static> {
        // Each boot is a sign of life, so a server that keeps dying as it boots must not stay excused.
        self.phase = match self.phase {
            Phase::Asleep | Phase::WakeRequested(_) => Phase::Waking(now),
            Phase::Waking(since) | Phase::Restarting(since) if loose::age(since, now) < START_TIMEOUT => self.phase,
            _ => Phase::Running,
        };
        Event { stall_after: Some(START_TIMEOUT), ..self.answering(State::Starting, "booting", rules) }
    }

    fn awake(&mut self, degraded: bool, files: &Files, now: Time, rules: Rules) -> Event<'static> {
        self.phase = if files.slept_marker.is_some() { Phase::Asleep } else { Phase::Running };
        self.restart_requested = is_pending(&files.restart_request, now)
            .then(|| stamp(&files.restart_request, "requestedAt").or(self.restart_requested).unwrap_or(now));
        let is_this_servers = |decided: Time| self.started.is_none_or(|started| decided.0 + SAME_START >= started.0);
        let native = match () {
            () if degraded => "degraded",
            () if is_pending(&files.sleep_request, now) => "sleep requested",
            () if self.would_sleep.is_some_and(is_this_servers) => "would sleep (dry run)",
            () => "awake",
        };
        self.answering(State::Idle, native, rules)
    }

    /// The entry for a server that is not the one that answered last.
    fn notice_start(&mut self, uptime: Option<i64>, answered: Time, now: Time) -> Option<Event<'static>> {
        let uptime = uptime?;
        let (last_uptime, started) = (self.uptime.replace(uptime), Time(answered.0 - uptime));
        let has_dropped = last_uptime.is_some_and(|last| uptime < last);
        // After a long gap between two looks, a new server can have the greater uptime.
        let is_younger = last_uptime.is_none() && self.started.is_some_and(|last| started.0 > last.0 + SAME_START);
        let was_down = matches!(self.phase, Phase::Waking(_) | Phase::Restarting(_) | Phase::Crashed)
            && self.started.is_none_or(|last| started.0 > last.0 + SAME_START);
        if !(has_dropped || is_younger || was_down) {
            self.started.get_or_insert(started);
            return None;
        }
        self.started = Some(started);
        let has_woken = matches!(self.phase, Phase::Asleep | Phase::WakeRequested(_) | Phase::Waking(_));
        Some(self.entry(if has_woken { "wake" } else { "restart" }.to_owned(), started, now, Value::Null))
    }

    fn asleep(&mut self, files: &Files, slept_at: Option<Time>, now: Time, rules: Rules) -> Event<'static> {
        if files.wake_request.is_some() || self.held_messages > 0 {
            let since = match self.phase {
                Phase::WakeRequested(since) if slept_at.is_none_or(|slept| slept <= since || slept > now) => since,
                // A stray request from before the sleep is due from the sleep on.
                _ => {
                    stamp(&files.wake_request, "requestedAt").map_or(now, |at| at.max(slept_at.unwrap_or(at)).min(now))
                }
            };
            self.phase = Phase::WakeRequested(since);
            // It says nothing of how many messages wait, because a status that changed would be a sign of life.
            return self.due(State::Waking, "wake requested", since, rules.wake_timeout, now);
        }
        self.phase = Phase::Asleep;
        match files.dead_lifeline {
            Some(pid) => Event {
                error: Some(format!("asleep with nobody to wake it: its lifeline, process {pid}, is dead").into()),
                ..self.status(State::Blocked, "asleep, lifeline dead")
            },
            None => Event {
                at: slept_at,
                age: slept_at.map(|at| loose::age(at, now)),
                ..self.status(State::Sleeping, "asleep")
            },
        }
    }

    /// The status of a server that is down because it is being woken or restarted.
    fn on_its_way(&mut self, files: &Files, now: Time) -> Option<Event<'static>> {
        self.phase = match self.phase {
            Phase::Asleep | Phase::WakeRequested(_) => Phase::Waking(now),
            Phase::Waking(_) | Phase::Restarting(_) => self.phase,
            _ => Phase::Restarting(self.restart_began(files, now)?.min(now)),
        };
        match self.phase {
            Phase::Waking(since) => Some(self.due(State::Waking, "waking", since, START_TIMEOUT, now)),
            Phase::Restarting(since) => Some(self.due(State::Starting, "restarting", since, START_TIMEOUT, now)),
            _ => None,
        }
    }

    fn restart_began(&mut self, files: &Files, now: Time) -> Option<Time> {
        // These files linger. One from before the last server started does not explain that server's end.
        let explains =
            |at: &Time, limit| loose::age(*at, now) < limit && self.started.is_none_or(|started| *at > started);
        let planned_exit = stamp(&files.planned_exit, "exitedAt").filter(|at| explains(at, START_TIMEOUT));
        let counted = stamp(&files.restart_count, "lastRestartAt").filter(|at| explains(at, RESTART_COUNTS_FOR));
        let requested = is_pending(&files.restart_request, now)
            .then(|| stamp(&files.restart_request, "requestedAt").unwrap_or(now));
        [planned_exit, counted, requested, self.restart_requested.take()].into_iter().flatten().max()
    }

    fn unexplained(&mut self, was_shut: bool, rules: Rules) -> Option<Event<'static>> {
        if self.was_shut && was_shut {
            self.phase = Phase::Crashed;
            let error = "its port is shut, and no file shows a sleep or a restart";
            return Some(Event { error: Some(error.into()), ..self.status(State::Failed, "crashed") });
        }
        // An open port that never answers is lost, by the promise of its last status or else by this one.
        (!self.was_shut && self.phase == Phase::Unseen).then(|| {
            self.phase = Phase::Running;
            self.answering(State::Idle, "not answering", rules)
        })
    }

    fn status(&self, state: State, native: &'static str) -> Event<'static> {
        Event { native: Some(native.into()), ..Event::status(self.agent.clone(), state) }
    }

    fn answering(&self, state: State, native: &'static str, rules: Rules) -> Event<'static> {
        let silent_after = Seconds(LEAST_SILENCE.max(3.0 * rules.poll.0));
        Event { every: Some(rules.poll), silent_after: Some(silent_after), ..self.status(state, native) }
    }

    /// A status that must be over `within` of `since`.
    fn due(&self, state: State, native: &'static str, since: Time, within: Seconds, now: Time) -> Event<'static> {
        Event {
            at: Some(since),
            age: Some(Seconds(loose::age(since, now).0.min(within.0 + MOST_OVERDUE))),
            every: Some(Seconds((within.0 / 3.0).max(0.001))),
            silent_after: Some(within),
            ..self.status(state, native)
        }
    }

    fn sleep_entry(&self, at: Time, files: &Files, now: Time) -> Event<'static> {
        let detail = json!({ "reason": files.slept_marker.as_ref().and_then(reason) });
        Event { id: Some(format!("sleep:{}", at.0).into()), ..self.entry("sleep".to_owned(), at, now, detail) }
    }

    fn entry(&self, name: String, at: Time, now: Time, detail: Value) -> Event<'static> {
        Event {
            at: Some(at),
            age: Some(loose::age(at, now)),
            detail: loose::detail(detail),
            progress: Some(false),
            ..Event::activity(self.agent.clone(), name)
        }
    }
}

fn reason(record: &Value) -> Option<String> {
    loose::text(&record["reason"], limits::NAME_BYTES)
}
