//! What one event may hold, and how much of it the hub keeps.

use serde_json::{Value, json};
use tenko_schemas::{limits, runs::ResponsePart};

use super::{AT_AND_PAST, json_of_size, status, text_of, under_a_cap};

/// Writes a value of a given size as JSON.
type Spelling<'a> = &'a dyn Fn(usize) -> String;

#[tokio::test]
async fn each_field_is_taken_at_its_limit_and_refused_by_name_past_it() {
    let text = |bytes| json!("x".repeat(bytes)).to_string();
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let labels = |count| Value::from_iter((0..count).map(|number: usize| (number.to_string(), "x"))).to_string();
    let label = |bytes| json!({ "a": "x".repeat(bytes) }).to_string();
    let ids = |count| json!(vec!["x"; count]).to_string();
    let number = |number: usize| number.to_string();
    let mut fields: Vec<(&str, usize, Spelling)> = vec![
        ("labels", limits::LABELS, &labels),
        ("labels", limits::LABEL_BYTES, &label),
        ("holding", limits::HOLDINGS, &ids),
        ("detail", limits::NESTING, &nested),
        ("tokens_in", limits::COUNT as usize, &number),
        ("cost_usd", limits::COST_USD as usize, &number),
        ("context", 100, &number),
        ("age", limits::SECONDS as usize, &number),
    ];
    for (names, limit) in [
        ("source", limits::SOURCE_BYTES),
        ("agent id instance via native run role name model subject fingerprint", limits::NAME_BYTES),
        ("task step question error message", limits::TEXT_BYTES),
        ("link parent key", limits::LABEL_BYTES),
    ] {
        fields.extend(names.split(' ').map(|name| (name, limit, &text as Spelling)));
    }
    under_a_cap(async |hub| {
        let post = async |field: &str, value: String| {
            let mut event = status("ada", "idle");
            event[field] = "VALUE".into();
            let (status, body) = hub.try_post("/v1/events", event.to_string().replace("\"VALUE\"", &value)).await;
            (status, body["error"].as_str().is_some_and(|error| error.contains(field)))
        };
        for (field, limit, value) in fields {
            assert_eq!(post(field, value(limit)).await, (200, false), "{field}");
            assert_eq!(post(field, value(limit + 1)).await, (400, true), "{field}");
        }
        assert_eq!(post("detail", nested(400_000)).await, (400, true));
        assert_eq!(post("tokens_in", "9".repeat(800_000)).await.0, 400);
        let room = limits::EVENT_BYTES - status("ada", "idle").to_string().len() - r#","detail":"""#.len();
        for (past, status) in AT_AND_PAST {
            assert_eq!(post("detail", text(room + past)).await.0, status);
            let cursor = "x".repeat(limits::LABEL_BYTES + past);
            let beat = json!({ "source": "s", "agent": "a", "kind": "heartbeat", "cursor": cursor, "position": 1 });
            assert_eq!(hub.try_post("/v1/events", beat).await.0, status);
        }
    })
    .await;
}

#[tokio::test]
async fn sources_and_findings_past_their_limits_are_counted_as_refused() {
    under_a_cap(async |hub| {
        let finding = |number| json!({ "source": "0", "kind": "finding", "name": "n", "key": format!("{number}") });
        hub.post(Value::from_iter((0..=limits::FINDINGS).map(finding))).await;
        assert_eq!(hub.get("/v1/summary").await["findings"], limits::FINDINGS);
        let beat = |number| json!({ "source": format!("{number}"), "agent": "a", "kind": "heartbeat" });
        hub.post(Value::from_iter((0..=limits::SOURCES).map(beat))).await;
        let sources = hub.get("/v1/sources").await["sources"].take();
        assert_eq!((sources.as_array().unwrap().len(), &sources[0]["refused"]), (limits::SOURCES, &json!(1)));
    })
    .await;
}

#[tokio::test]
async fn a_finding_is_kept_without_a_detail_past_its_limit() {
    under_a_cap(async |hub| {
        for (past, source) in [(0, "at"), (1, "past")] {
            let detail = json_of_size((16 << 10) + past);
            hub.post(json!({ "source": source, "kind": "finding", "name": "n", "key": "k", "detail": detail })).await;
            let finding = hub.get(&format!("/v1/findings?source={source}")).await["findings"][0].take();
            assert_eq!((&finding["name"], finding["detail"] == detail), (&json!("n"), past == 0));
        }
    })
    .await;
}

#[tokio::test]
async fn responses_that_a_page_has_no_room_for_can_be_asked_for_by_number() {
    under_a_cap(async |hub| {
        let operation = |key: usize, part: Value| {
            json!({
                "source": "s", "kind": "operation", "run": "r", "name": "n", "key": key.to_string(), "response_part": part,
            })
        };
        for (past, status) in AT_AND_PAST {
            let part = json!({ "index": 0, "count": limits::RESPONSE_PARTS as usize + past, "bytes": 99, "text": "1" });
            let mut event = operation(0, part);
            event["run"] = "other".into();
            assert_eq!(hub.try_post("/v1/events", event).await.0, status);
        }

        // A page begins with the newest, so the largest fill it to the byte before the oldest is reached.
        let (oldest, fitting) = (json_of_size(5000), limits::PAGE_DETAIL_BYTES / limits::RESPONSE_BYTES);
        hub.post(operation(0, json!(ResponsePart::split(&oldest.to_string())[0]))).await;
        let parts = ResponsePart::split(&json_of_size(limits::RESPONSE_BYTES).to_string());
        let lines: String = parts.iter().map(|part| format!("{}\n", operation(1, json!(part)))).collect();
        for key in 1..=fitting {
            hub.post(lines.replace(r#""key":"1""#, &format!(r#""key":"{key}""#))).await;
        }
        let page = hub.get("/v1/runs/s/r/operations?whole=true").await;
        let (left_out, listed) = page["entries"].as_array().unwrap().split_last().unwrap();
        let sizes: Vec<_> = listed.iter().map(|entry| entry["detail"].as_str().unwrap().len() + 2).collect();
        assert_eq!(sizes, vec![limits::RESPONSE_BYTES; fitting]);
        assert_eq!((&left_out["detail"], &left_out["detail_bytes"]), (&Value::Null, &json!(5000)));
        assert_eq!(hub.get(&format!("/v1/runs/s/r/operations/{}", left_out["number"])).await["detail"], oldest);

        let shown = text_of(hub, &format!("/runs/entry?source=s&run=r&tab=operations&number={}", listed[0]["number"])).await;
        assert!(shown.contains("4,194,304 more bytes are not shown") && shown.contains("Open as JSON"));
    })
    .await;
}
