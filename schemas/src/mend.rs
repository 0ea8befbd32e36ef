//! A second reading of an event that was refused for its spelling alone. A report that is lost can pass for a hang.

use serde_json::{Map, Value};

/// Producers give these as numbers too, such as a process id for `instance`.
const IDS: [&str; 5] = ["id", "instance", "run", "step", "holding"];
/// Only findings, runs and operations have these, so on another kind they are the producer's own.
const OF_OTHER_KINDS: [&str; 9] =
    ["key", "open", "message", "attention", "run_started", "inferred", "fingerprint", "response_part", "subject"];

/// The event in the spelling that the reader takes, if that differs from `json`.
pub fn mend(json: &str) -> Option<Value> {
    let whole = without_lone_surrogates(json);
    let given: Map<String, Value> = serde_json::from_str(&whole).ok()?;
    let mut fields = given.clone();
    for (_, value) in fields.iter_mut().filter(|(name, _)| IDS.contains(&name.as_str())) {
        let ids = if let Value::Array(ids) = value { ids } else { std::slice::from_mut(value) };
        ids.iter_mut().filter(|id| id.is_number()).for_each(|id| *id = id.to_string().into());
    }
    if let Some(error) = fields.get_mut("error").filter(|error| error.is_object()) {
        *error = error.to_string().into();
    }
    if !matches!(given.get("kind").and_then(Value::as_str), Some("finding" | "run" | "operation")) {
        fields
            .retain(|name, value| !OF_OTHER_KINDS.contains(&name.as_str()) || (name == "subject" && value.is_string()));
    }
    (whole != json || fields != given).then_some(Value::Object(fields))
}

/// JSON with U+FFFD for each half of a surrogate pair, which many readers refuse.
///
/// JavaScript writes one for text that was cut inside an emoji, and Python for a byte that was not UTF-8.
pub fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut whole, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        let (length, replacement) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, None),
            (Some(0xd800..=0xdfff), _) => (6, Some("\\ufffd")),
            _ => (if escape.starts_with("\\\\") { 2 } else { 1 }, None),
        };
        whole.extend([before, replacement.unwrap_or(&escape[..length])]);
        rest = &escape[length..];
    }
    whole + rest
}
