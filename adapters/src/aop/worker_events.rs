//! The lines of `runtime/worker-events/<run id>.jsonl`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tenko_schemas::{Event, Kind, Text, Time, clip, limits};

use super::{
    agents::worker_status,
    project::{Failure, GLOBAL, Options, Project, Turn, Worker, dated, entry, name, prose, work_of},
};
use crate::{
    files::{self, parse_json, read_time},
    json::tidy,
    loose,
};

const STDERR_BYTES: usize = 4 * 1024;
/// A longer field of a line is kept as the start of its text.
const FIELD_BYTES: usize = 64 * 1024;

/// What only some types of event define is left raw, so that another type may use the name as it likes.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    ts: &'a RawValue,
    event_type: Text<'a>,
    run_id: Option<Text<'a>>,
    feature_id: Option<Text<'a>>,
    role: Option<Text<'a>>,
    phase: Option<&'a RawValue>,
    valid: Option<bool>,
    error_code: Option<&'a RawValue>,
    reason: Option<&'a RawValue>,
    policy_action: Option<&'a RawValue>,
    model: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    stderr: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
    estimated_cost_usd: Option<f64>,
}

/// What a line did to its worker.
#[derive(PartialEq)]
enum Effect {
    None,
    Began,
    Ended,
    /// AOP's second line for a failure.
    Echo,
}

impl Project {
    /// `file_run` is the run that the file is named for.
    pub fn take_line(
        &mut self,
        file_run: &str,
        mut read: files::Line<'_>,
        now: Time,
        events: &mut Vec<Event<'static>>,
    ) -> Result<(), String> {
        let tidied = ["\\ud", "\\uD"].iter().any(|escape| read.text.contains(escape)).then(|| tidy(read.text));
        let text = tidied.as_deref().unwrap_or(read.text);
        let line: Line = parse_json(text)?;
        let at = read_time(line.ts.get().trim_matches('"')).map_err(|cause| format!("`ts`: {cause}"))?;
        let detail = Some(line.detail(text, at, &self.options)?);
        let Some(position) = read.position(at) else { return Ok(()) };
        let placed = |event, place| Event {
            cursor: Some(read.cursor.to_owned().into()),
            position: Some(position + place),
            ..dated(event, at, now)
        };

        let (run, feature) = (given(&line.run_id).unwrap_or(file_run), given(&line.feature_id).unwrap_or(GLOBAL));
        let work = work_of(&mut self.runs, run, feature);
        work.note_time(at);
        let is_valid = line.valid.unwrap_or(!line.is_failure());
        let mut event = Event {
            run: name(run),
            subject: name(feature),
            name: name(given(&Some(line.event_type.clone())).unwrap_or("unnamed")),
            ok: Some(is_valid),
            error: if is_valid { None } else { prose(&line.error()) },
            detail,
            ..Event::new(Kind::Run)
        };
        let Some(role) = given(&line.role) else {
            events.push(placed(event, 0));
            return Ok(());
        };

        let worker = entry(&mut work.roles, role);
        let (turn_before, began) = (worker.turn, worker.turn_since);
        let effect = worker.take(&line, at, position);
        let agent = name(&format!("{feature}/{role}"));
        let has_failed = effect == Effect::Ended && worker.turn == Turn::Failed;
        if has_failed || effect == Effect::Echo {
            event.fingerprint = worker.failure.as_ref().map(|failure| format!("{role}@{}", failure.position).into());
        }
        if effect == Effect::Ended && turn_before == Turn::Open {
            event.took = Some(loose::age(began, at));
        }
        // An echo is listed with its run, and stays out of the worker's timeline.
        let kind = Some(if effect == Effect::Echo { Kind::Run } else { Kind::Activity });
        let progress = (effect == Effect::None).then_some(false);
        events.push(placed(Event { kind, agent: agent.clone(), role: name(role), progress, ..event }, 0));
        if let Some(usage) = line.usage() {
            events.push(placed(Event { agent, ..usage }, 1));
        }

        // A report gives only the present, and would miss a failure that the next turn follows at once.
        let is_worth_telling = has_failed || (effect == Effect::Began && turn_before == Turn::Failed);
        if is_worth_telling && self.imported && self.leases.values().any(|lease| lease.run_id == run) {
            let known = &self.runs[run];
            let worker = &known.features[feature].roles[role];
            let status = worker_status(&self.options, (run, known), feature, (role, worker));
            self.told.remove(status.agent.as_deref().unwrap_or_default());
            events.push(placed(status, 2));
        }
        Ok(())
    }
}

impl Worker {
    fn take(&mut self, line: &Line, at: Time, position: u64) -> Effect {
        self.seen = self.seen.max(at);
        let (turn, effect) = match &*line.event_type {
            "worker_started" => (Turn::Open, Effect::Began),
            "worker_completed" if line.valid != Some(false) => {
                (self.succeeded, self.failure) = (Some(at), None);
                self.circles.clear();
                (Turn::Between, Effect::Ended)
            }
            _ if line.is_failure() && line.is_policy() && self.failure.is_some() => return Effect::Echo,
            kind @ ("worker_completed" | "worker_failed" | "worker_timeout") => {
                self.failure = Some(Failure { error: line.error(), timed_out: kind == "worker_timeout", position });
                (Turn::Failed, Effect::Ended)
            }
            kind @ ("worker_output_loop" | "worker_plan_conformance_stall") => {
                self.circles.insert(kind.to_owned(), (at, text_of(line.policy_action).unwrap_or_default()));
                return Effect::None;
            }
            _ => return Effect::None,
        };
        (self.turn, self.turn_since) = (turn, at);
        effect
    }
}

impl Line<'_> {
    fn is_failure(&self) -> bool {
        matches!(&*self.event_type, "worker_failed" | "worker_timeout")
    }

    fn is_policy(&self) -> bool {
        self.policy_action.is_some() && text_of(self.phase).is_some_and(|phase| phase != "execution")
    }

    fn error(&self) -> String {
        let error = match (text_of(self.error_code), text_of(self.reason)) {
            (Some(code), Some(reason)) => format!("{code}: {reason}"),
            (Some(one), None) | (None, Some(one)) => one,
            (None, None) if self.event_type == "worker_completed" => "its output was not valid".to_owned(),
            (None, None) => self.event_type.to_string(),
        };
        clip(&error, 1000).to_owned()
    }

    fn usage(&self) -> Option<Event<'static>> {
        let usage: Usage = parse_json(self.usage.filter(|_| self.event_type == "worker_completed")?.get()).ok()?;
        let count =
            |count: Option<f64>| count.filter(|it| (0.0..=limits::COUNT as f64).contains(it)).map(|it| it as u64);
        let (tokens_in, tokens_out) = (count(usage.input_tokens), count(usage.output_tokens));
        let cost_usd = usage.estimated_cost_usd.filter(|cost| (0.0..=limits::COST_USD).contains(cost));
        (tokens_in.or(tokens_out).is_some() || cost_usd.is_some()).then(|| {
            let model = text_of(self.model).and_then(|model| name(&model));
            Event { tokens_in, tokens_out, cost_usd, model, ..Event::new(Kind::Usage) }
        })
    }

    /// The line's own fields, with `ts` in one spelling, `stderr` only on request, and none too large for an event.
    fn detail(&self, text: &str, at: Time, options: &Options) -> Result<Box<RawValue>, String> {
        let is_plain = |json: &str| {
            let mut brackets = memchr::memchr2_iter(b'{', b'[', json.as_bytes());
            json.len() <= FIELD_BYTES && brackets.nth(limits::NESTING - 1).is_none()
        };
        let is_usual_time =
            matches!(self.ts.get().as_bytes(), [_, _, _, _, _, b'-', _, _, _, _, _, b'T', .., b'.', _, _, _, b'Z', _]);
        if self.stderr.is_none() && is_usual_time && is_plain(text) {
            return RawValue::from_string(text.to_owned()).map_err(|cause| cause.to_string());
        }
        let string = |text: &str| to_raw_value(text).expect("a string is JSON");
        let mut fields: BTreeMap<String, Box<RawValue>> = parse_json(text)?;
        fields.remove("stderr");
        for value in fields.values_mut().filter(|value| !is_plain(value.get())) {
            let whole = text_of(Some(value)).unwrap_or_else(|| value.get().to_owned());
            let start = clip(&whole, FIELD_BYTES);
            *value = string(&if start.len() < whole.len() { format!("{start} [cut]") } else { whole.clone() });
        }
        if let Some(stderr) = text_of(self.stderr).filter(|_| options.keep_stderr) {
            let tail = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES))..];
            fields.insert("stderr".to_owned(), string(tail));
        }
        fields.insert("ts".to_owned(), string(&at.to_string()));
        let detail = to_raw_value(&fields).map_err(|cause| cause.to_string())?;
        let most = limits::EVENT_BYTES - FIELD_BYTES;
        if detail.get().len() <= most { Ok(detail) } else { Err(format!("its fields hold over {most} bytes")) }
    }
}

fn given<'a>(text: &'a Option<Text>) -> Option<&'a str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn text_of(value: Option<&RawValue>) -> Option<String> {
    serde_json::from_str(value?.get()).ok()
}
