//! boxmaker: the event stream of one turn of `bxctl chat --json`.

mod line;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};
use tenko_schemas::{Event, Kind, Promise, Seconds, State, WaitingOn};

use self::line::{Line, Usage};
use crate::{
    command::{Ending, Run},
    loose,
};

/// A longer line counts as output, and is not read.
const LINE_BYTES: usize = 4 * 1024 * 1024;
const LONGEST_RETRY_MS: u64 = 86_400_000;

/// What some bytes of the stream told.
#[derive(Debug, Default)]
pub struct Heard {
    pub events: Vec<Event<'static>>,
    /// The model wrote something. The caller reports that at a bounded rate.
    pub output: bool,
}

pub struct Turn {
    /// The run's promise when no retry extends it.
    promise: Promise,
    line: Vec<u8>,
    line_is_too_long: bool,
    error: Option<String>,
    usage: Option<Usage>,
}

impl Turn {
    pub fn new(run: &Run) -> Self {
        Self { promise: run.status.promise(), line: Vec::new(), line_is_too_long: false, error: None, usage: None }
    }

    /// Takes the next bytes of standard error, cut anywhere.
    pub fn hear(&mut self, run: &mut Run, bytes: &[u8]) -> Heard {
        let mut heard = Heard::default();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line_is_too_long |= self.line.len() + piece.len() > LINE_BYTES;
            if self.line_is_too_long {
                self.line.clear();
                heard.output = true;
            } else {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line(run, &mut heard);
            }
        }
        heard
    }

    /// The exit status decides. An error that `bxctl` got over, such as `no such session`, is no failure.
    pub fn end(&mut self, run: &mut Run, ending: &Ending) -> Vec<Event<'static>> {
        let mut heard = Heard::default();
        self.end_line(run, &mut heard);
        heard.events.extend(self.usage.map(|Usage { tokens_in, tokens_out, tokens_cached }| Event {
            tokens_in,
            tokens_out,
            tokens_cached,
            ..run.event(Kind::Usage)
        }));
        heard.events.push(match (ending, self.error.take()) {
            (Ending::Failure(_), Some(error)) => run.end(&Ending::Failure(error)),
            _ => run.end(ending),
        });
        heard.events
    }

    fn end_line(&mut self, run: &mut Run, heard: &mut Heard) {
        let line = Line::read(&self.line);
        self.line.clear();
        self.line_is_too_long = false;
        let Some(line) = line else { return };
        if !matches!(line, Line::Error(_)) {
            // The turn went on, so that error was not its end.
            self.error = None;
        }
        let before = present(&run.status);
        let activity = self.follow(line, run, heard);
        if present(&run.status) != before {
            heard.events.push(run.status.clone());
        }
        heard.events.extend(activity);
    }

    /// Brings the run's status up to date, and returns the line's activity.
    fn follow(&mut self, line: Line, run: &mut Run, heard: &mut Heard) -> Option<Event<'static>> {
        let (name, detail, step) = match line {
            Line::Output => {
                heard.output = true;
                self.work(run, run.status.step.as_deref().map(str::to_owned));
                return None;
            }
            Line::WaitingForASlot => {
                let status = &mut run.status;
                (status.state, status.waiting_on) = (Some(State::Waiting), Some(WaitingOn::Resource));
                status.native = Some("waiting for a slot".into());
                return None;
            }
            Line::Record(usage) => {
                self.usage = usage.or(self.usage);
                return None;
            }
            Line::Error(error) => {
                self.error = Some(error).filter(|error| !error.is_empty());
                return None;
            }
            Line::Retrying { attempt, after_ms, error } => {
                self.allow(run, after_ms);
                let detail = json!({ "attempt": attempt, "after_ms": after_ms, "error": error });
                return Some(Event { ok: Some(false), progress: Some(false), ..activity(run, "retrying", detail) });
            }
            Line::ToolCallStarted { name } => ("tool call", json!({ "tool": name }), Some(name)),
            Line::ToolResult { name, class, truncated } => {
                ("tool result", json!({ "tool": name, "class": class, "truncated": truncated }), None)
            }
            Line::ThinkingCapped { tokens } => ("thinking capped", json!({ "tokens": tokens }), None),
            Line::CacheLoss { expected, got } => ("cache loss", json!({ "expected": expected, "got": got }), None),
        };
        self.work(run, step);
        Some(activity(run, name, detail))
    }

    fn work(&self, run: &mut Run, step: Option<String>) {
        let status = &mut run.status;
        (status.state, status.waiting_on, status.native) = (Some(State::Working), None, None);
        status.step = step.map(Into::into);
        Promise {
            every: _,
            late_after: status.late_after,
            silent_after: status.silent_after,
            stall_after: status.stall_after,
        } = self.promise;
    }

    /// Only the latest retry's pause is allowed for, so retries that never end do stall.
    fn allow(&self, run: &mut Run, pause_ms: u64) {
        let pause = pause_ms.min(LONGEST_RETRY_MS) as f64 / 1000.0;
        let silent_after = self.promise.silent_after.or(self.promise.every.map(|every| Seconds(3.0 * every.0)));
        let usual =
            self.promise.stall_after.map_or(Promise::STALL_AFTER.0.max(silent_after.unwrap_or_default().0), |it| it.0);
        run.status.silent_after = silent_after.map(|usual| Seconds(usual.0 + pause));
        run.status.stall_after = Some(Seconds(if usual == 0.0 { 0.0 } else { usual + pause }));
    }
}

fn present(status: &Event<'static>) -> impl PartialEq + use<> {
    (status.state, status.step.clone(), status.promise())
}

fn activity(run: &Run, name: &'static str, detail: Value) -> Event<'static> {
    Event { name: Some(name.into()), detail: loose::detail(detail), ..run.event(Kind::Activity) }
}
