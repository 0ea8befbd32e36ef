//! What a session's main agent, or one of its subagents, is doing.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, Seconds, State, Time, WaitingOn};

use super::{Call, Hook};

/// There is no heartbeat, and a model can think for minutes.
const LATE_AFTER: f64 = 600.0;
const SILENT_AFTER: f64 = 900.0;
const LONGEST_TIMEOUT: f64 = 86_400.0;
const REMEMBERED_CALLS: usize = 64;
const TOOLS_THAT_ASK: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];
const TOOLS_THAT_DELEGATE: [&str; 3] = ["Agent", "Task", "TaskOutput"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ToolCall {
    /// `None` while only its `PermissionRequest` has come.
    id: Option<String>,
    tool: String,
    input_hash: u64,
    timeout: f64,
    asking: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Actor {
    pub instance: u64,
    pub role: Option<String>,
    /// Its latest hook.
    pub heard: Time,
    /// Never `waiting`, which follows from the open calls and the question.
    pub state: State,
    pub native: String,
    pub error: Option<String>,
    calls: Vec<ToolCall>,
    finished: VecDeque<String>,
    /// A prompt that belongs to no known tool call.
    question: Option<String>,
}

impl Actor {
    pub fn new(instance: u64, state: State, now: Time) -> Self {
        let (native, calls, finished) = ("started".into(), Vec::new(), VecDeque::new());
        Self { instance, role: None, heard: now, state, native, error: None, calls, finished, question: None }
    }

    /// Leaves whatever it was doing.
    pub fn enter(&mut self, state: State, native: &str) {
        (self.state, self.native, self.error, self.question) = (state, native.to_owned(), None, None);
        self.calls.clear();
    }

    /// True for a hook about a tool call whose end has already come.
    pub fn has_finished(&self, call: &Call) -> bool {
        call.tool_use_id.as_ref().is_some_and(|id| self.finished.contains(id))
    }

    pub fn is_asking(&self) -> bool {
        self.question.is_some() || self.calls.iter().any(|call| call.asking)
    }

    pub fn ask(&mut self, question: &str) {
        self.question = Some(question.to_owned());
    }

    pub fn take_answers(&mut self) {
        self.question = None;
        self.calls.iter_mut().for_each(|call| call.asking = false);
    }

    /// Takes the hooks of a turn's middle. The end of a call never makes it busy, for that hook can come late.
    pub fn take(&mut self, call: &Call) {
        match call.hook {
            Hook::PreToolUse if !self.has_finished(call) => {
                let index = self.find(call, |open| open.id.is_none()).unwrap_or_else(|| self.open(call));
                self.calls[index].id = Some(call.tool_use_id.clone().unwrap_or_default());
                self.calls[index].asking |= TOOLS_THAT_ASK.contains(&call.tool());
            }
            Hook::PermissionRequest => {
                let index = self.find(call, |_| true).unwrap_or_else(|| self.open(call));
                self.calls[index].asking = true;
            }
            Hook::PostToolUse | Hook::PostToolUseFailure => self.close(call),
            // A call that was denied has no end but this one.
            Hook::PostToolBatch if self.state == State::Working => self.enter(State::Working, "thinking"),
            Hook::Elicitation => self.ask("An MCP server asks for input"),
            Hook::ElicitationResult => self.question = None,
            _ => {}
        }
    }

    /// Another hook may have rewritten the input, so the tool's name alone will do.
    fn find(&self, call: &Call, fits: impl Fn(&ToolCall) -> bool) -> Option<usize> {
        let hash = call.input_hash();
        let candidates = self.calls.iter().enumerate().filter(|(_, open)| open.tool == call.tool() && fits(open));
        candidates.max_by_key(|(_, open)| (open.input_hash == hash, !open.asking)).map(|(index, _)| index)
    }

    fn open(&mut self, call: &Call) -> usize {
        if self.state != State::Working {
            self.enter(State::Working, "thinking");
        }
        if self.calls.len() == REMEMBERED_CALLS {
            self.calls.remove(0);
        }
        self.calls.push(ToolCall {
            id: None,
            tool: call.tool().to_owned(),
            input_hash: call.input_hash(),
            timeout: call.timeout_ms().map_or(0.0, |millis| (millis / 1000.0).ceil().min(LONGEST_TIMEOUT)),
            asking: false,
        });
        self.calls.len() - 1
    }

    fn close(&mut self, call: &Call) {
        let by_id = self.calls.iter().position(|open| open.id.is_some() && open.id == call.tool_use_id);
        if let Some(index) = by_id.or_else(|| self.find(call, |open| open.id.as_ref().is_none_or(String::is_empty))) {
            self.calls.remove(index);
        }
        if self.calls.is_empty() {
            self.question = None;
        }
        self.finished.extend(call.tool_use_id.clone());
        if self.finished.len() > REMEMBERED_CALLS {
            self.finished.pop_front();
        }
    }

    /// `others_work` says that a subagent other than this one runs, and has deadlines of its own.
    pub fn status(&self, others_work: bool) -> Event<'static> {
        let asking = self.calls.iter().find(|call| call.asking);
        let step = asking.or(self.calls.last()).map(|call| call.tool.clone().into());
        let base = Event { step, error: self.error.clone().map(Into::into), ..Event::default() };
        let question = asking.map(|call| match &*call.tool {
            "AskUserQuestion" => "It has a question".to_owned(),
            "ExitPlanMode" => "Approve its plan?".to_owned(),
            tool => format!("Allow {tool}?"),
        });
        let (state, native, event) = if let Some(question) = question.or_else(|| self.question.clone()) {
            let waiting = Event { waiting_on: Some(WaitingOn::Person), question: Some(question.into()), ..base };
            (State::Waiting, "prompt", waiting)
        } else if others_work && self.calls.iter().any(|call| TOOLS_THAT_DELEGATE.contains(&&*call.tool)) {
            (State::Waiting, "subagent", Event { waiting_on: Some(WaitingOn::Agent), ..base })
        } else if self.state == State::Working {
            let timeout = self.calls.iter().map(|call| call.timeout).fold(0.0, f64::max);
            let after = |silence: f64| Some(Seconds(silence + timeout));
            let working = Event { late_after: after(LATE_AFTER), silent_after: after(SILENT_AFTER), ..base };
            (State::Working, if self.calls.is_empty() { "thinking" } else { "tool" }, working)
        } else {
            (self.state, &*self.native, base)
        };
        Event { state: Some(state), native: Some(native.to_owned().into()), ..event }
    }
}
