//! One session and its subagents, from hook to hook.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{json, value::to_raw_value};
use tenko_schemas::{Event, Labels, State, Text, Time, limits};

use super::{Call, Hook, Presence, SOURCE, actor::Actor};

/// The main agent's key among the actors.
const MAIN: &str = "";
/// How far one hook may overtake another.
const OVERTAKING_MS: i64 = 2000;
/// Between two turns the presence file says `idle` for a moment.
const SETTLED_MS: i64 = 500;
const ENDED_SUBAGENTS: usize = 64;

/// Where a hook call comes from.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub host: String,
    /// Claude Code's process.
    pub pid: Option<u32>,
    /// The project's folder.
    pub root: Option<PathBuf>,
    /// The agent that started Claude Code, as `source/agent`.
    pub parent: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    id: String,
    origin: Origin,
    transcript: Option<PathBuf>,
    /// The process of the instance before this one, whose last hooks may still come.
    former_pid: Option<u32>,
    /// When a prompt was last answered.
    answered: Time,
    actors: BTreeMap<String, Actor>,
}

impl Session {
    /// A session that is first heard of in `call`, which may be in the middle of a turn.
    pub fn new(call: &Call, origin: Origin, now: Time) -> Self {
        let mid_turn = matches!(call.hook, Hook::PostToolUse | Hook::PostToolUseFailure | Hook::PostToolBatch);
        let state = if mid_turn && call.agent_id.is_none() { State::Working } else { State::Idle };
        let main = Actor::new(now.0.unsigned_abs(), state, now);
        let actors = [(MAIN.to_owned(), main)].into();
        Self { id: call.session_id.clone(), origin, transcript: None, former_pid: None, answered: Time(0), actors }
    }

    pub fn pid(&self) -> Option<u32> {
        self.origin.pid
    }

    pub fn has_ended(&self) -> bool {
        self.actors.get(MAIN).is_none_or(|main| main.state.is_ended())
    }

    pub fn last_hook(&self) -> Time {
        self.actors.values().map(|actor| actor.heard).max().unwrap_or_default()
    }

    /// True if nothing in it could become a false hang, or be waiting for an answer that it has had.
    pub fn is_at_rest(&self) -> bool {
        self.actors.values().all(|actor| !is_in_a_turn(actor))
    }

    /// The file that [`Presence`] reads. Transcripts are in `projects/<project>/`, beside `sessions/`.
    pub fn presence_file(&self) -> Option<PathBuf> {
        Some(self.transcript.as_ref()?.ancestors().nth(3)?.join(format!("sessions/{}.json", self.origin.pid?)))
    }

    pub fn take_hook(&mut self, call: &Call, origin: Origin, now: Time) -> Vec<Event<'static>> {
        let before = self.clone();
        let key = call.agent_id.as_deref().filter(|_| call.hook != Hook::SessionEnd).unwrap_or(MAIN);
        if call.hook == Hook::Other || !self.admit(call, origin, now) || !self.admit_subagent(call, key, now) {
            return Vec::new();
        }
        self.apply(call, key, now);
        let mut events = self.changes(&before, Some(key), now);
        if matches!(call.hook, Hook::PostToolUse | Hook::PostToolUseFailure) {
            events.push(Event {
                source: SOURCE.into(),
                // The OTLP record of this call has the same id, so the timeline shows it once.
                id: call.tool_use_id.clone().map(Into::into),
                ok: Some(call.hook == Hook::PostToolUse),
                detail: call.duration_ms.and_then(|millis| to_raw_value(&json!({ "duration_ms": millis as u64 })).ok()),
                ..Event::activity(self.name_of(key), call.tool().to_owned())
            });
        }
        events
    }

    /// Takes what fires no hook: an interrupt, or the answer to a prompt.
    pub fn take_evidence(
        &mut self,
        presence: Option<Presence>,
        mut interrupted_at: impl FnMut(&Path) -> Option<Time>,
        now: Time,
    ) -> Vec<Event<'static>> {
        let before = self.clone();
        let presence = presence.filter(|it| it.session_id == self.id && it.status_updated_at <= now.0 - SETTLED_MS);
        let since = |status: &str| presence.as_ref().filter(|it| it.status == status).map(|it| it.status_updated_at);
        for (key, actor) in self.actors.iter_mut().filter(|(_, actor)| is_in_a_turn(actor)) {
            let interrupted = before.transcript_of(key).and_then(|file| interrupted_at(&file)).map(|time| time.0);
            let rests = since("idle").or(since("shell").filter(|_| key == MAIN));
            if interrupted.max(rests) > Some(actor.heard.0) {
                actor.enter(if key == MAIN { State::Idle } else { State::Done }, "interrupted");
            } else if since("busy") > Some(actor.heard.0) {
                actor.take_answers();
            }
        }
        self.changes(&before, None, now)
    }

    /// Claude Code's process is gone, and it sent no `SessionEnd`.
    pub fn take_death(&mut self, now: Time) -> Vec<Event<'static>> {
        let before = self.clone();
        let was_working = !self.is_at_rest();
        self.actors.values_mut().filter(|it| !it.state.is_ended()).for_each(|it| it.enter(State::Offline, "killed"));
        if let Some(main) = self.actors.get_mut(MAIN).filter(|_| was_working) {
            main.state = State::Failed;
            main.error = Some("Claude Code's process ended in the middle of a turn".into());
        }
        self.changes(&before, None, now)
    }

    /// False for a late hook of an instance that has ended. A resumed session becomes a new instance.
    fn admit(&mut self, call: &Call, origin: Origin, now: Time) -> bool {
        let resumes = call.hook == Hook::SessionStart && call.source.as_deref() == Some("resume");
        let moved = origin.pid.is_some() && origin.pid != self.origin.pid;
        if moved && origin.pid == self.former_pid && !resumes {
            return false;
        }
        if self.has_ended() && !resumes && !moved {
            return false;
        }
        if self.has_ended() || (resumes && (moved || origin.pid.is_none())) {
            self.former_pid = self.origin.pid.filter(|_| self.has_ended());
            self.end_subagents();
            let instance = self.next_instance(MAIN, now);
            self.actors.insert(MAIN.into(), Actor::new(instance, State::Idle, now));
        }
        // Where only the working folder is known, it wanders, and the first is the project's.
        let root = self.origin.root.take().filter(|_| !resumes).or(origin.root);
        self.origin = Origin { root, pid: origin.pid.or(self.origin.pid), ..origin };
        if call.agent_id.is_none() || self.transcript.is_none() {
            self.transcript = call.transcript_path.clone().or(self.transcript.take());
        }
        true
    }

    /// False for a late hook of a subagent that has ended, and for Claude Code's inner helpers, which have no type.
    fn admit_subagent(&mut self, call: &Call, key: &str, now: Time) -> bool {
        let begins = match self.actors.get(key) {
            Some(known) if !known.state.is_ended() => return true,
            Some(ended) if call.hook == Hook::PreToolUse => !ended.has_finished(call),
            Some(ended) => call.hook == Hook::SubagentStart && now.0 - ended.heard.0 > OVERTAKING_MS,
            None => call.agent_type.is_some() || call.hook == Hook::SubagentStart,
        };
        if begins {
            self.actors.insert(key.to_owned(), Actor::new(self.next_instance(key, now), State::Working, now));
        }
        begins
    }

    fn next_instance(&self, key: &str, now: Time) -> u64 {
        self.actors.get(key).map_or(0, |former| former.instance + 1).max(now.0.unsigned_abs())
    }

    fn apply(&mut self, call: &Call, key: &str, now: Time) {
        let nothing_runs = call.background_tasks.as_ref().is_some_and(Vec::is_empty);
        if call.hook == Hook::SessionEnd || (call.hook == Hook::Stop && key == MAIN && nothing_runs) {
            // A subagent that was stopped sends no `SubagentStop`.
            self.end_subagents();
        }
        // A notification does not say whose prompt it is about, and can come just after the answer.
        let prompt_is_known = self.actors.values().any(Actor::is_asking) || now.0 - self.answered.0 < OVERTAKING_MS;
        let Some(actor) = self.actors.get_mut(key) else { return };
        actor.heard = now;
        actor.role = call.agent_type.clone().or(actor.role.take());
        match (call.hook, call.notification_type.as_deref().unwrap_or_default()) {
            (Hook::UserPromptSubmit, _) => actor.enter(State::Working, "thinking"),
            (Hook::Stop, _) => actor.enter(State::Idle, "stopped"),
            (Hook::StopFailure, _) => {
                actor.enter(State::Blocked, "api_error");
                actor.error = Some(format!("an API error ended the turn: {}", call.error_type()));
            }
            (Hook::SubagentStop, _) if key != MAIN => actor.enter(State::Done, "stopped"),
            (Hook::SessionEnd, _) => actor.enter(State::Done, "ended"),
            (Hook::Notification, "idle_prompt") if is_in_a_turn(actor) => actor.enter(State::Idle, "stopped"),
            (Hook::Notification, _) if prompt_is_known => {}
            (Hook::Notification, "permission_prompt") => actor.ask("It asks for permission"),
            (Hook::Notification, "elicitation_dialog" | "elicitation_url_dialog" | "agent_needs_input") => {
                actor.ask("It asks for input");
            }
            _ => actor.take(call),
        }
    }

    fn end_subagents(&mut self) {
        let running = self.actors.iter_mut().filter(|(key, actor)| *key != MAIN && !actor.state.is_ended());
        running.for_each(|(_, actor)| actor.enter(State::Done, "stopped"));
    }

    /// The status of the actor that `spoke`, and of each that differs from `before`.
    fn changes(&mut self, before: &Self, spoke: Option<&str>, now: Time) -> Vec<Event<'static>> {
        if before.actors.values().any(Actor::is_asking) && !self.actors.values().any(Actor::is_asking) {
            self.answered = now;
        }
        let differs = |key: &&String| {
            let gist = |session: &Self| session.status(key).map(|it| (it.state, it.native, it.question, it.instance));
            // A parent is shown with its first subagent, even if it has said nothing itself.
            let introduced = *key == MAIN && spoke.is_some_and(|key| !before.actors.contains_key(key));
            spoke == Some(key) || introduced || gist(self) != gist(before)
        };
        let events = self.actors.keys().filter(differs).filter_map(|key| self.status(key)).collect();
        let mut ended: Vec<_> = self.actors.iter().filter(|(key, it)| *key != MAIN && it.state.is_ended()).collect();
        ended.sort_by_key(|(_, actor)| std::cmp::Reverse(actor.heard));
        let forgotten: Vec<String> = ended.into_iter().skip(ENDED_SUBAGENTS).map(|(key, _)| key.clone()).collect();
        self.actors.retain(|key, _| !forgotten.contains(key));
        events
    }

    fn status(&self, key: &str) -> Option<Event<'static>> {
        let actor = self.actors.get(key)?;
        let parent = if key == MAIN { self.origin.parent.as_ref() } else { Some(&self.id) };
        let others_work = self.actors.iter().any(|(other, it)| other != key && other != MAIN && !it.state.is_ended());
        Some(Event {
            source: SOURCE.into(),
            agent: Some(self.name_of(key).into()),
            instance: Some(actor.instance.to_string().into()),
            parent: parent.map(|parent| Text::clipped(parent, limits::LABEL_BYTES)),
            role: actor.role.as_ref().map(|role| Text::clipped(role, limits::NAME_BYTES)),
            labels: Some(self.labels(actor.role.as_deref().or(Some("subagent")).filter(|_| key != MAIN))),
            ..actor.status(others_work)
        })
    }

    fn labels(&self, subagent: Option<&str>) -> Labels<'static> {
        let Origin { host, pid, root, .. } = &self.origin;
        let project = root.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
        let name = project.map(|project| subagent.map_or(project.to_string(), |role| format!("{project} ({role})")));
        let root = root.as_ref().map(|root| root.display().to_string());
        crate::labels([
            ("host", Some(host.clone())),
            ("name", name),
            ("pid", pid.map(|it| it.to_string())),
            ("root", root),
        ])
    }

    fn name_of(&self, key: &str) -> String {
        if key == MAIN { self.id.clone() } else { format!("{}.{key}", self.id) }
    }

    fn transcript_of(&self, key: &str) -> Option<PathBuf> {
        let main = self.transcript.as_ref()?;
        Some(if key == MAIN {
            main.clone()
        } else {
            main.with_extension("").join(format!("subagents/agent-{key}.jsonl"))
        })
    }
}

fn is_in_a_turn(actor: &Actor) -> bool {
    actor.state == State::Working || actor.is_asking()
}
