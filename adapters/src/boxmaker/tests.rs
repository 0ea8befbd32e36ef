use super::*;

struct Chat {
    run: Run,
    turn: Turn,
}

impl Chat {
    fn new() -> Self {
        let about = Event { source: "box".into(), every: Some(Seconds(30.0)), ..Event::status("ada", State::Idle) };
        let run = Run::new(about);
        Self { turn: Turn::new(&run), run }
    }

    fn say(&mut self, line: impl ToString) -> (Vec<Value>, bool) {
        let heard = self.turn.hear(&mut self.run, (line.to_string() + "\n").as_bytes());
        (as_json(heard.events), heard.output)
    }

    fn end(&mut self, ending: Ending) -> Vec<Value> {
        as_json(self.turn.end(&mut self.run, &ending))
    }
}

fn as_json(events: Vec<Event>) -> Vec<Value> {
    events.iter().inspect(|event| event.validate().unwrap()).map(|event| json!(event)).collect()
}

fn exit_1() -> Ending {
    Ending::Failure("exit status 1".into())
}

/// What a new turn makes of a variant, which must be the same in each of serde's spellings.
fn in_every_spelling(pascal: &str, snake: &str, fields: Option<Value>) -> (Vec<Value>, bool) {
    let mut spellings = Vec::new();
    for tag in [pascal, snake] {
        let mut internal = fields.clone().unwrap_or(json!({}));
        internal["type"] = tag.into();
        spellings.push(internal);
        spellings.extend(match &fields {
            Some(fields) => {
                [json!({ tag: fields }), json!({ "t": tag, "c": fields }), json!({ "event": tag, "data": fields })]
            }
            None => [json!(tag), json!({ "t": tag }), json!({ "kind": tag })],
        });
    }
    let first = Chat::new().say(&spellings[0]);
    spellings.iter().for_each(|spelling| assert_eq!(Chat::new().say(spelling), first, "{spelling}"));
    first
}

#[test]
fn the_models_text_is_progress_and_is_never_sent() {
    let text = Some(json!({ "text": "Queued" }));
    for (pascal, snake, fields) in
        [("Reasoning", "reasoning", text.clone()), ("Content", "content", text), ("Progress", "progress", None)]
    {
        assert_eq!(in_every_spelling(pascal, snake, fields), (vec![], true));
    }
}

#[test]
fn a_tool_call_is_an_activity_and_the_step() {
    let (events, _) = in_every_spelling("ToolCallStarted", "tool_call_started", Some(json!({ "name": "grep" })));
    assert_eq!((&events[0]["state"], &events[0]["step"]), (&json!("working"), &json!("grep")));
    assert_eq!((&events[1]["name"], &events[1]["detail"]), (&json!("tool call"), &json!({ "tool": "grep" })));
}

#[test]
fn a_tool_result_is_an_activity_and_ends_the_step() {
    let fields = json!({ "name": "grep", "class": "public", "truncated": true });
    let (events, _) = in_every_spelling("ToolResult", "tool_result", Some(fields.clone()));
    assert_eq!(events[0]["detail"], json!({ "tool": "grep", "class": "public", "truncated": true }));
    let mut chat = Chat::new();
    chat.say(json!({ "ToolCallStarted": { "name": "grep" } }));
    assert_eq!(chat.say(json!({ "ToolResult": fields })).0[0].get("step"), None);
}

#[test]
fn capped_thinking_and_a_lost_cache_are_activities() {
    for (pascal, snake, fields) in [
        ("ThinkingCapped", "thinking_capped", json!({ "tokens": 4096 })),
        ("CacheLoss", "cache_loss", json!({ "expected": 900, "got": 0 })),
    ] {
        let (events, _) = in_every_spelling(pascal, snake, Some(fields.clone()));
        assert_eq!((&events[0]["name"], &events[0]["detail"]), (&json!(snake.replace('_', " ")), &fields));
    }
}

#[test]
fn a_retry_is_no_progress_and_its_pause_is_allowed_for_once() {
    let fields = json!({ "attempt": 2, "after_ms": 60_000, "error": "503" });
    let (events, output) = in_every_spelling("Retrying", "retrying", Some(fields.clone()));
    assert_eq!((&events[0]["stall_after"], &events[0]["silent_after"]), (&json!(960), &json!(150)));
    assert_eq!((&events[1]["progress"], &events[1]["detail"], output), (&json!(false), &fields, false));

    let mut chat = Chat::new();
    chat.say(json!({ "Retrying": fields }));
    chat.say(json!({ "Retrying": fields }));
    assert_eq!(chat.run.status.stall_after, Some(Seconds(960.0)));
    assert_eq!(chat.say("\"Progress\"").0[0].get("stall_after"), None);
}

#[test]
fn a_wait_for_a_slot_is_said_once_and_is_no_progress() {
    let queued = in_every_spelling("Queued", "queued", None);
    assert_eq!(queued, in_every_spelling("Waiting", "waiting", Some(json!({ "slot_busy": true }))));
    assert_eq!((&queued.0[0]["state"], &queued.0[0]["waiting_on"]), (&json!("waiting"), &json!("resource")));

    let mut chat = Chat::new();
    chat.say("\"Queued\"");
    assert_eq!(chat.say(json!({ "Waiting": { "slot_busy": true } })), (vec![], false));
    assert_eq!(chat.say("\"Progress\"").0[0]["state"], "working");
}

#[test]
fn the_closing_record_and_exit_0_are_done_with_the_usage() {
    let mut chat = Chat::new();
    chat.say("bxctl: no such session");
    chat.say(json!({ "content": "private", "usage": { "prompt_tokens": 12, "completion_tokens": 3 } }));
    let events = chat.end(Ending::Success);
    assert_eq!(
        events[0],
        json!({ "source": "box", "agent": "ada", "kind": "usage", "tokens_in": 12, "tokens_out": 3 })
    );
    assert_eq!(events[1], json!({ "source": "box", "agent": "ada", "kind": "status", "state": "done" }));
}

#[test]
fn an_error_and_exit_1_are_failed_with_the_error() {
    let mut chat = Chat::new();
    chat.turn.hear(&mut chat.run, b"bxctl: session full\r");
    let events = chat.end(exit_1());
    assert_eq!((&events[0]["state"], &events[0]["error"]), (&json!("failed"), &json!("session full")));

    let mut chat = Chat::new();
    chat.say("bxctl: no such session");
    chat.say("\"Progress\"");
    assert_eq!(chat.end(exit_1())[0]["error"], "exit status 1");
}

#[test]
fn lines_may_be_cut_anywhere_and_odd_ones_cost_no_other() {
    let mut chat = Chat::new();
    for odd in ["", "warning: low disk", "[1]", "{\"Unheard\":{}}", "{\"type\":", &"x".repeat(LINE_BYTES + 1)] {
        assert_eq!(chat.say(odd).0, [(); 0].map(|()| Value::Null));
    }
    let stream = "\u{feff}{\"ToolCallStarted\":{\"name\":\"é\"}}\r\n".bytes();
    let events: Vec<_> = stream.flat_map(|byte| chat.turn.hear(&mut chat.run, &[byte]).events).collect();
    assert_eq!(events[0].step.as_deref(), Some("é"));
}
