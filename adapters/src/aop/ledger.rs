//! `runtime/operation-ledger/<run id>.json`.

use std::collections::HashMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use tenko_schemas::{Event, Kind, Text, Time, limits, runs::ResponsePart};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

use super::project::{GLOBAL, Project, dated, name, prose, work_of};
use crate::{
    files::{lenient_time, parse_json},
    json::tidy,
};

#[derive(Deserialize)]
struct Ledger<'a> {
    run_id: Option<String>,
    #[serde(default, deserialize_with = "lenient_time")]
    updated_at: Option<Time>,
    #[serde(borrow)]
    operations: HashMap<String, &'a RawValue>,
}

#[derive(Deserialize)]
struct Operation<'a> {
    operation_id: Option<String>,
    tool_name: Option<String>,
    request_hash: Option<String>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "lenient_time")]
    created_at: Option<Time>,
    #[serde(default, deserialize_with = "lenient_time")]
    updated_at: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Response<'a> {
    ok: Option<bool>,
    data: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Data {
    feature_id: Option<String>,
    warnings: Option<Vec<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
struct Error {
    code: Option<String>,
    message: Option<String>,
}

impl Project {
    /// Adds the operations that are new or changed. `file_run` is the run that the file is named for.
    pub fn take_ledger(
        &mut self,
        file_run: &str,
        text: &str,
        now: Time,
        events: &mut Vec<Event<'static>>,
    ) -> Result<(), String> {
        let ledger: Ledger = parse_json(text)?;
        let run = ledger.run_id.as_deref().filter(|run| !run.is_empty()).unwrap_or(file_run);
        let mut operations: Vec<_> = ledger.operations.into_iter().collect();
        // The file's order is all that orders the operations of an older ledger, which have no times.
        operations.sort_unstable_by_key(|(_, json)| json.get().as_ptr());
        let mut first_problem = Ok(());
        for (key, json) in operations {
            let seed = xxh3_64_with_seed(key.as_bytes(), xxh3_64(run.as_bytes()));
            let hash = xxh3_64_with_seed(json.get().as_bytes(), seed);
            if self.sent_operations.contains(&hash) {
                continue;
            }
            match parse_json::<Operation>(&tidy(json.get())) {
                Ok(operation) => {
                    let at = operation.created_at.or(operation.updated_at).or(ledger.updated_at).unwrap_or(now);
                    let parts = self.translate(run, &key, &operation, at, seed);
                    events.extend(parts.map(|event| dated(event, at, now)));
                    self.sent_operations.insert(hash);
                }
                Err(cause) => first_problem = first_problem.and(Err(format!("operation {key:?} is skipped: {cause}"))),
            }
        }
        first_problem
    }

    fn translate(
        &mut self,
        run: &str,
        key: &str,
        operation: &Operation,
        at: Time,
        seed: u64,
    ) -> impl Iterator<Item = Event<'static>> + use<> {
        let id = operation.operation_id.as_deref().filter(|id| !id.is_empty()).unwrap_or(key);
        let json = operation.response.map_or("null", RawValue::get);
        let response: Response = parse_json(json).unwrap_or_default();
        let (data, error): (Data, Error) = (part(response.data), part(response.error));
        let feature = self.feature_of(id, data.feature_id.as_deref());
        work_of(&mut self.runs, run, feature).note_time(at);
        let ok = response.ok == Some(true);
        let error = [error.code, error.message].into_iter().flatten().collect::<Vec<_>>().join(": ");
        let event = Event {
            run: name(run),
            subject: name(feature),
            name: name(operation.tool_name.as_deref().filter(|tool| !tool.is_empty()).unwrap_or("unnamed")),
            key: Some(Text::clipped(if id.is_empty() { "unnamed" } else { id }, limits::LABEL_BYTES)),
            fingerprint: operation.request_hash.as_deref().and_then(name),
            ok: Some(ok),
            native: data.warnings.filter(|warnings| ok && !warnings.is_empty()).map(|_| "partial".into()),
            error: prose(&error).filter(|error| !ok && !error.is_empty()),
            ..Event::new(Kind::Operation)
        };
        // With its own time, so that a response that changes and later changes back is not taken for a duplicate.
        let version = xxh3_128_with_seed(json.as_bytes(), seed ^ operation.updated_at.unwrap_or_default().0 as u64);
        ResponsePart::split(json).into_iter().map(move |part| Event {
            id: Some(format!("{version:032x}.{}", part.index).into()),
            response_part: Some(Box::new(part)),
            ..event.clone()
        })
    }

    /// An id is usually `<tool>__<feature>__<uuid>`. A feature is only ever matched as a whole part of it.
    fn feature_of<'a>(&self, id: &'a str, answered_for: Option<&'a str>) -> &'a str {
        let is_known = |part: &&str| self.features.contains_key(*part);
        let middle = id.split_once("__").and_then(|(_, rest)| rest.rsplit_once("__")).map(|(middle, _)| middle);
        let answered_for = answered_for.filter(|feature| !feature.is_empty());
        // A feature's own name may hold `__`, and its first operation comes before its state file does.
        (middle.filter(|middle| is_known(middle) || Some(*middle) == answered_for))
            .or_else(|| id.split("__").flat_map(|part| part.split([':', '/'])).skip(1).find(is_known))
            .or(middle.filter(|middle| !middle.is_empty()))
            .or(answered_for)
            .unwrap_or(GLOBAL)
    }
}

/// A response may hold anything, so a part of another shape counts as empty.
fn part<'a, T: Default + Deserialize<'a>>(json: Option<&'a RawValue>) -> T {
    json.and_then(|json| parse_json(json.get()).ok()).unwrap_or_default()
}
