use serde_json::{Value, json};
use tenko_schemas::{Event, HubEvent, Kind, Seconds, State, limits};

fn status_with(fields: Value) -> String {
    let mut event = json!({"source": "mesh", "agent": "ada", "state": "working"});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event.to_string()
}

#[track_caller]
fn refusal(json: impl AsRef<[u8]>) -> String {
    Event::parse(json.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_refusal_names_the_field_and_what_to_do() {
    for (fields, field, advice) in [
        (json!({"source": "my mesh"}), "source", "1 to 64 of A-Z a-z 0-9 _ -"),
        (json!({"source": ""}), "source", "1 to 64"),
        (json!({"agent": ""}), "agent", "required for kind status"),
        (json!({"agent": 7}), "agent", "expected a string"),
        (json!({"state": null}), "state", "required for kind status"),
        (json!({"state": "wroking"}), "state", "did you mean \"working\"?"),
        (json!({"kind": "hartbeat"}), "kind", "did you mean \"heartbeat\"?"),
        (json!({"kind": "activity"}), "name", "required for kind activity"),
        (json!({"kind": "source"}), "up", "required for kind source"),
        (json!({"kind": "finding", "name": "clash"}), "key", "required for kind finding"),
        (json!({"kind": "run"}), "run", "required for kind run"),
        (json!({"waiting_on": "godot"}), "waiting_on", "person, agent, resource"),
        (json!({"every": 0}), "every", "at least 0.001"),
        (json!({"every": "soon"}), "every", "such as 90s"),
        (json!({"age": -1}), "age", "out of range"),
        (json!({"every": 30, "silent_after": 30}), "silent_after", "must be above `every` (30)"),
        (json!({"context": 100.5}), "context", "from 0 to 100"),
        (json!({"cost_usd": -0.5}), "cost_usd", "from 0 to"),
        (json!({"tokens_in": -1}), "tokens_in", "whole number of 0 or more"),
        (json!({"tokens_out": 1.5}), "tokens_out", "whole number of 0 or more"),
        (json!({"tokens_in": 1e300}), "tokens_in", "over the limit"),
        (json!({"at": "2027-01-02 10:00"}), "at", "with a zone"),
        (json!({"labels": {"a": []}}), "labels", "text or a number"),
        (json!({"holding": ["a", true]}), "holding[1]", "expected a string"),
        (json!({"cursor": "file"}), "position", "go together"),
    ] {
        let message = refusal(status_with(fields));
        assert!(message.starts_with(&format!("field `{field}`: ")) && message.contains(advice), "{message}");
    }
    assert_eq!(refusal(r#"{"agent":"ada","state":"idle"}"#), "field `source`: required");
}

#[test]
fn what_is_no_event_at_all_is_called_that() {
    assert!(refusal(r#"["mesh","status","ada"]"#).contains("an event is a JSON object"));
    assert!(refusal("source=mesh&agent=ada").contains("an event is a JSON object"));
    assert!(refusal(r#"{"source":"mesh",}"#).starts_with("not valid JSON: trailing comma"));
    assert!(refusal(b"{\"source\":\"caf\xe9\"}").starts_with("not UTF-8"));
}

#[test]
fn producers_cannot_send_the_hubs_own_kinds() {
    for kind in HubEvent::KINDS {
        assert!(refusal(status_with(json!({"kind": kind}))).contains("the hub's own kind"));
    }
}

#[test]
fn each_limit_is_the_last_size_that_passes() {
    let check = |field: &str, limit: usize, of_size: fn(usize) -> Value| {
        Event::parse(status_with(json!({field: of_size(limit)})).as_bytes()).unwrap();
        let message = refusal(status_with(json!({field: of_size(limit + 1)})));
        assert!(message.contains(field) && message.contains(&limit.to_string()), "{message}");
    };
    let text = |size| "a".repeat(size).into();
    check("source", limits::SOURCE_BYTES, text);
    check("agent", limits::NAME_BYTES, text);
    check("task", limits::TEXT_BYTES, text);
    check("holding", limits::HOLDINGS, |size| vec!["id"; size].into());
    check("labels", limits::LABELS, |size| (0..size).map(|n| (n.to_string(), n)).collect());
    check("detail", limits::NESTING, |size| (1..size).fold(json!([]), |inner, _| json!([inner])));
    assert!(refusal(status_with(json!({"detail": text(limits::EVENT_BYTES)}))).contains("over an event's limit"));
}

#[test]
fn very_deep_nesting_overflows_no_stack() {
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    let with = |field| format!(r#"{{"source":"mesh","agent":"ada","state":"idle","{field}":{deep}}}"#);
    assert!(refusal(with("detail")).starts_with("field `detail`"));
    Event::parse(with("unknown").as_bytes()).unwrap();
}

#[test]
fn common_spellings_mean_the_same() {
    let json = status_with(json!({
        "kind": null, "state": " Working", "every": "5m", "tokens_in": 1200.0, "task": null, "colour": "red",
        "labels": {"pid": 41, "root": true, "gone": null, "host": "a\"b"},
    }));
    let event = Event::parse(json.as_bytes()).unwrap();
    assert_eq!((event.kind(), event.state), (Kind::Status, Some(State::Working)));
    assert_eq!((event.every, event.tokens_in, event.task), (Some(Seconds(300.0)), Some(1200), None));
    assert_eq!(event.labels.unwrap().iter().collect::<Vec<_>>(), [("host", "a\"b"), ("pid", "41"), ("root", "true")]);
}

#[test]
fn ids_may_be_numbers_and_a_producers_own_fields_may_be_anything() {
    let json = status_with(json!({
        "id": 7, "instance": 4242, "run": 1, "step": 3, "holding": ["a", 2], "error": {"code": 3}, "detail": [1],
        "message": {"role": "user"}, "open": 3, "key": [], "subject": 1,
    }));
    let expected = status_with(json!({
        "id": "7", "instance": "4242", "run": "1", "step": "3", "holding": ["a", "2"], "error": r#"{"code":3}"#,
        "detail": [1],
    }));
    assert_eq!(json!(Event::parse(json.as_bytes()).unwrap()), serde_json::from_str::<Value>(&expected).unwrap());
    assert!(refusal(status_with(json!({"id": 7, "state": "wroking"}))).starts_with("field `state`"));
    assert!(refusal(status_with(json!({"kind": "finding", "open": 3}))).starts_with("field `open`"));
}

#[test]
fn text_that_was_cut_inside_an_emoji_loses_only_that() {
    for (written, read) in [
        (r"cut \ud83d", "cut \u{fffd}"),
        (r"\udc80\ud83d\ud83d\ude00\n", "\u{fffd}\u{fffd}😀\n"),
        (r"\\ud83d é\ud83dé", "\\ud83d é\u{fffd}é"),
    ] {
        let json = format!(r#"{{"source":"mesh","agent":"ada","state":"idle","task":"{written}"}}"#);
        assert_eq!(Event::parse(json.as_bytes()).unwrap().task.unwrap(), read);
    }
}

#[test]
fn a_refusal_is_short_and_cannot_steer_a_terminal() {
    let message = refusal(status_with(json!({"ok": "\x1b[2J\n".repeat(10_000)})));
    assert!(message.len() < 600 && !message.contains(char::is_control), "{message}");
}
