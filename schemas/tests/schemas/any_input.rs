//! Seeded property tests.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};
use tenko_schemas::{
    ChangeId, Event, Seconds, Time, printable,
    record::{Item, decode},
    split_events, subjects,
};

const FRAGMENTS: &[&str] = &[
    r#"{"source":"s","agent":"a","state":"idle""#,
    "{",
    "}",
    "}\n",
    "[",
    "]",
    ",",
    ":",
    "\"",
    "\\",
    "\n",
    "\r\n",
    " ",
    "\u{feff}",
    "é",
    "null",
    "1e999",
    "-0",
    r#""\ud800""#,
    r#","labels":"#,
    r#","detail":"#,
    r#","every":"#,
    r#","at":"#,
    r#","tokens_in":"#,
    r#"{"kind":"tick""#,
    r#"{"kind":"policy","policy":"#,
];
const FIELDS: &[&str] = &[
    "kind",
    "agent",
    "id",
    "at",
    "age",
    "task",
    "context",
    "holding",
    "every",
    "silent_after",
    "stall_after",
    "tokens_in",
    "labels",
    "detail",
    "cost_usd",
    "ok",
];

fn fragments() -> impl Strategy<Value = Vec<u8>> {
    let fragment = prop_oneof![20 => select(FRAGMENTS).prop_map(Vec::from), 1 => vec(any::<u8>(), 1)];
    vec(fragment, 0..16).prop_map(|parts| parts.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let words = select(&["5m", "usage", "9999-12-30T00:00:00Z", "0000-01-01T00:00:00+23:00"][..]);
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (0..400).prop_map(|quarters| Value::from(f64::from(quarters) / 4.0)),
        words.prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), vec((".?", inner), 0..3).prop_map(Value::from_iter)]
    })
}

fn event() -> impl Strategy<Value = Value> {
    vec((select(FIELDS), value()), 0..3).prop_map(|fields| {
        let mut event = json!({"source": "s", "agent": "a", "state": "working"});
        fields.into_iter().for_each(|(field, value)| event[field] = value);
        event
    })
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_message_yields_only_valid_events(payload in fragments()) {
        for subject in ["tenko.events.s", "tenko.events.a.b", subjects::POSTED, subjects::CONTROL] {
            decode(subject, &payload, |item| if let Item::Event(event, _) = item { event.validate().unwrap() });
        }
    }

    #[test]
    fn an_event_is_refused_by_field_or_reads_back_the_same(event in event()) {
        match Event::parse(event.to_string().as_bytes()) {
            Ok(event) => {
                let written = serde_json::to_string(&event).unwrap();
                prop_assert_eq!(&serde_json::to_string(&Event::parse(written.as_bytes()).unwrap()).unwrap(), &written);
            }
            Err(invalid) => prop_assert!(invalid.field.is_some(), "{invalid}"),
        }
    }

    #[test]
    fn every_layout_gives_the_same_events(events in vec(event(), 0..4), end in select(&["\n", "\r\n"][..])) {
        let array = Value::from(events.clone());
        let lines = events.iter().map(|event| format!("{event}\n")).collect();
        let spread = events.iter().map(|event| format!("{event:#}\n")).collect();
        for body in [lines, spread, array.to_string(), format!("\u{feff}{array:#}")] {
            let body = body.replace('\n', end);
            let found = split_events(body.as_bytes()).map(|piece| serde_json::from_slice(piece.json).unwrap());
            prop_assert_eq!(&found.collect::<Vec<Value>>(), &events);
        }
    }

    #[test]
    fn any_typed_time_or_duration_is_refused_or_in_range(typed in "[-+]?[0-9.e]{0,20} ?(ms|s|m|h|d|w|y|-|:|T|é){0,2}( ago)?") {
        if let Ok(seconds) = typed.parse::<Seconds>() {
            prop_assert!((0..i64::MAX / 1000).contains(&seconds.millis()));
        }
        if let Ok(time) = Time::parse_typed(&typed, Time(0), &jiff::tz::TimeZone::UTC) {
            prop_assert_eq!(time.to_string().parse(), Ok(time));
        }
        if let Ok(id) = typed.parse::<ChangeId>() {
            prop_assert_eq!(id.to_string().parse(), Ok(id));
        }
    }

    #[test]
    fn any_name_is_safe_in_a_subject_and_on_a_terminal(name in "(?s).{0,20}") {
        let token = subjects::token(&name).to_string();
        prop_assert!(token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-%".contains(&byte)));
        prop_assert_eq!(percent_encoding::percent_decode_str(&token).decode_utf8().unwrap(), &*name);
        prop_assert!(!printable(&name).contains(char::is_control));
    }
}
