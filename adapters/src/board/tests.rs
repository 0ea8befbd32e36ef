use serde_json::{Value, json};
use tenko_schemas::{Event, Seconds, Time};

use super::{
    row::Row,
    translate::{Board, Poll, Rules},
};

const NOON: i64 = 1_789_387_200_000;
pub const RULES: Rules = Rules { dead_after: Seconds(1800.0), message_text: false };

pub fn at(seconds: i64) -> Time {
    Time(NOON + seconds * 1000)
}

/// A row last seen at `seen`, whose whole last status is `status`.
pub fn row(agent: &str, seen: i64, status: Value) -> Value {
    json!({ "agent": agent, "state": status["state"], "lastSeen": at(seen), "lastStatus": status })
}

pub fn with(mut row: Value, field: &str, value: impl Into<Value>) -> Value {
    row[field] = value.into();
    row
}

pub fn poll_of(now: i64, rows: &[Value]) -> Poll {
    Poll { now: at(now), rows: rows.iter().filter_map(Row::read).collect(), ..Poll::default() }
}

fn translate(board: &mut Board, poll: &Poll, rules: Rules) -> Vec<Value> {
    let events = board.translate(poll, rules).unwrap().into_iter().map(|event| Event { source: "d2".into(), ..event });
    events.inspect(|event| event.validate().unwrap()).map(|event| json!(event)).collect()
}

fn poll(board: &mut Board, now: i64, rows: &[Value]) -> Vec<Value> {
    translate(board, &poll_of(now, rows), RULES)
}

fn status_of(row: Value) -> Value {
    poll(&mut Board::default(), 0, &[row]).remove(0)
}

fn restarted(board: &Board) -> Board {
    serde_json::from_value(json!(board)).unwrap()
}

fn findings(rows: &[Value]) -> Vec<String> {
    let mut board = Board::default();
    poll(&mut board, 0, rows);
    poll(&mut board, 0, rows).iter().map(|finding| finding["key"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_word_of_the_board_has_its_state() {
    for (words, state) in [
        (&["up"][..], "starting"),
        (&["working", "merging", "dispatching", "chatting", "warning"], "working"),
        (&["idle", "paused"], "idle"),
        (&["waiting"], "waiting"),
        (&["stuck"], "blocked"),
        (&["done", "handing-over"], "done"),
        (&["stopped", "gone"], "offline"),
        (&["dead", "declared-dead"], "failed"),
        (&["pondering"], "working"),
    ] {
        for word in words {
            let status = status_of(row("a", 0, json!({ "state": word.to_uppercase() })));
            assert_eq!((&status["state"], &status["native"]), (&json!(state), &json!(word)));
        }
    }
}

#[test]
fn a_status_carries_its_step_context_holdings_and_starter_but_not_its_detail() {
    let status = json!({ "state": "working", "text": "parser", "step": 3, "item": "P-2", "every": 120, "detail": "x" });
    let row = json!({ "agent": "b-1", "role": "builder", "state": "working", "lastSeen": at(-40), "lastStatus": status,
        "context": 61, "startedBy": "dispatcher", "holding": [{ "id": "P-2", "status": "in-progress" }, "P-1"] });
    let expected = json!({ "source": "d2", "agent": "b-1", "age": 40, "state": "working", "native": "working",
        "task": "parser", "step": "3", "context": 61.0, "holding": ["P-1", "P-2"], "every": 120, "late_after": 240,
        "silent_after": 1800, "role": "builder", "parent": "dispatcher",
        "labels": { "item": "P-2", "started_by": "dispatcher" } });
    assert_eq!(status_of(row), expected);
}

#[test]
fn odd_fields_are_left_out_and_cost_no_other() {
    let odd = json!({ "state": "working", "context": "unknown", "every": -1, "text": "é".repeat(20_000), "step": {} });
    let status = status_of(with(row("a", 5000, odd), "holding", json!({ "P-1": "in progress", "P-0": "done" })));
    assert_eq!((status.get("context"), status.get("step")), (None, None));
    assert_eq!((&status["every"], &status["holding"], &status["age"]), (&json!(300), &json!(["P-1"]), &json!(0)));
}

#[test]
fn last_seen_is_the_sign_of_life_and_a_poll_with_nothing_new_says_nothing() {
    let (mut board, working) = (Board::default(), json!({ "state": "merging" }));
    poll(&mut board, 0, &[row("a", 0, working.clone())]);
    assert_eq!(poll(&mut board, 15, &[row("a", 0, working.clone())]), [(); 0].map(|()| Value::Null));
    let beat = json!({ "source": "d2", "kind": "heartbeat", "agent": "a", "age": 10 });
    assert_eq!(poll(&mut board, 30, &[row("a", 20, working)]), [beat]);
}

#[test]
fn a_post_that_cannot_be_read_and_a_context_that_moves_are_progress_and_a_repeated_status_is_not() {
    let progresses = |row_at: &dyn Fn(i64) -> Value| {
        let mut board = Board::default();
        poll(&mut board, 0, &[row_at(0)]);
        poll(&mut board, 60, &[row_at(50)]).iter().any(|event| event["progress"] == true)
    };
    let whole = |seen| row("a", seen, json!({ "state": "merging", "at": at(seen) }));
    assert!(progresses(&|seen| with(whole(seen), "lastStatus", json!(at(seen)))));
    assert!(progresses(&|seen| with(whole(seen), "context", seen)));
    assert!(!progresses(&|seen| with(whole(seen), "lastStatus", json!(at(0)))));
    assert!(!progresses(&whole));
}

#[test]
fn our_own_polls_keep_no_agent_alive_and_make_none() {
    let seen = |posted: Value, ours: &str| {
        let row = json!({ "agent": "monitor", "lastSeen": at(0), "lastStatus": posted });
        Row::read(&row).unwrap().without_calls_of(ours).map(|row| row.last_seen.unwrap())
    };
    assert_eq!(seen(json!(at(-5000)), "monitor"), Some(at(-5000)));
    assert_eq!(seen(json!(at(-5000)), "tenko"), Some(at(0)));
    assert_eq!(seen(Value::Null, "monitor"), None);
}

#[test]
fn a_name_that_was_minted_and_never_posted_promises_nothing() {
    let status = status_of(json!({ "agent": "a", "role": "builder", "state": null, "lastStatus": null }));
    assert_eq!((&status["state"], status.get("silent_after")), (&json!("idle"), None));
}

#[test]
fn quiet_and_a_concluded_gone_keep_the_last_state_even_across_a_restart() {
    let bare = |label: &str| json!({ "agent": "a", "state": label, "lastSeen": at(0), "lastStatus": at(0) });
    let mut board = Board::default();
    poll(&mut board, 0, &[bare("stuck")]);
    assert!(poll(&mut board, 700, &[bare("quiet")]).is_empty());
    assert!(poll(&mut board, 5000, &[bare("gone")]).is_empty());
    assert_eq!(poll(&mut restarted(&board), 5000, &[bare("gone")])[0]["state"], "blocked");
    assert_eq!(status_of(with(row("a", -9000, json!({ "state": "idle" })), "state", "gone"))["state"], "idle");
}

#[test]
fn an_agent_that_the_board_swept_away_while_it_ran_is_still_working() {
    let swept =
        json!({ "agent": "a", "state": "gone", "lastSeen": at(-5), "lastStatus": at(-5000), "holding": ["P-1"] });
    let status = status_of(swept.clone());
    assert_eq!((&status["state"], &status["age"]), (&json!("working"), &json!(5)));
    assert_eq!(findings(&[swept]), [""; 0]);
}

#[test]
fn a_gone_too_early_to_be_the_boards_is_the_agents_own() {
    let left = json!({ "agent": "a", "state": "gone", "lastSeen": at(0), "lastStatus": at(0) });
    let mut board = Board::default();
    assert_eq!(poll(&mut board, 10, std::slice::from_ref(&left))[0]["state"], "offline");
    assert!(poll(&mut board, 9000, &[left]).is_empty());
}

#[test]
fn the_deadlines_follow_the_boards_rules() {
    let deadlines = |status: Value, holding: Value| {
        let status = status_of(with(row("a", 0, status), "holding", holding));
        ["late_after", "silent_after", "stall_after"].map(|name| status[name].as_u64())
    };
    let (chat, nothing) = (json!({ "state": "idle", "every": 3600, "startedBy": "app-chat" }), json!([]));
    let hourly = [Some(7200), Some(10_800), None];
    assert_eq!(deadlines(json!({ "state": "working" }), json!([])), [Some(600), Some(1800), None]);
    assert_eq!(deadlines(chat.clone(), nothing.clone()), [None; 3]);
    assert_eq!(deadlines(with(chat.clone(), "state", "waiting"), nothing.clone()), [None; 3]);
    assert_eq!(deadlines(chat.clone(), json!(["P-1"])), hourly);
    assert_eq!(deadlines(with(chat.clone(), "waitingFor", "item"), nothing.clone()), hourly);
    assert_eq!(deadlines(with(chat, "startedBy", "monitor"), nothing.clone()), hourly);
    for role in ["monitor", "Dispatcher"] {
        assert_eq!(
            deadlines(json!({ "state": "idle", "role": role }), nothing.clone()),
            [Some(600), Some(1800), Some(0)]
        );
    }
    let patient = Rules { dead_after: Seconds(3600.0), ..RULES };
    let rows = [row("a", 0, json!({ "state": "up" }))];
    assert_eq!(translate(&mut Board::default(), &poll_of(0, &rows), patient)[0]["silent_after"], 3600);
}

#[test]
fn the_flag_lights_only_for_an_agent_that_no_agent_started() {
    let asks = json!({ "state": "waiting", "waitingOn": ["pat"], "chat": "c-9", "text": "Two ways. **** PLEASE ANSWER: A or B?" });
    for starter in [Value::Null, json!("app-chat"), json!("prompt")] {
        let status = status_of(row("a", 0, with(asks.clone(), "startedBy", starter)));
        let shown = ["waiting_on", "task", "question", "link", "parent"].map(|name| status[name].as_str());
        assert_eq!(shown, [Some("person"), Some("Two ways."), Some("A or B?"), Some("c-9"), None]);
    }
    assert_eq!(status_of(row("a", 0, with(asks.clone(), "startedBy", "dispatcher")))["waiting_on"], "agent");
    assert_eq!(status_of(row("a", 0, with(asks, "waitingOn", json!([])))).get("waiting_on"), None);
}

#[test]
fn a_rename_ends_the_old_name_and_moves_its_children() {
    let old = row("d-1", 0, json!({ "state": "dispatching" }));
    let child = row("b", 0, json!({ "state": "merging", "startedBy": "d-1" }));
    let new = row("d-2", 10, json!({ "state": "up", "follows": "d-1" }));
    for listed in [vec![child.clone(), new.clone(), old.clone()], vec![child.clone(), new.clone()]] {
        let mut board = Board::default();
        poll(&mut board, 0, &[old.clone(), child.clone()]);
        let events = poll(&mut board, 20, &listed);
        let about = |agent: &str| events.iter().find(|event| event["agent"] == agent).unwrap();
        assert_eq!((&about("d-1")["state"], &about("d-1")["task"]), (&json!("done"), &json!("goes on as d-2")));
        assert_eq!((&about("b")["parent"], &about("d-2")["labels"]["follows"]), (&json!("d-2"), &json!("d-1")));
        assert_eq!(events.last().unwrap()["name"], "renamed");
    }

    let mut board = Board::default();
    poll(&mut board, 20, &[old.clone(), new]);
    let later = row("d-2", 900, json!({ "state": "dispatching" }));
    assert_eq!(poll(&mut restarted(&board), 900, &[old.clone(), later.clone()])[0]["state"], "done");
    assert_eq!(poll(&mut board, 900, &[with(old, "lastSeen", json!(at(900))), later])[0]["state"], "working");
}

#[test]
fn a_list_that_is_suddenly_empty_is_a_failure_until_it_has_lasted() {
    let mut board = Board::default();
    assert!(poll(&mut board, 0, &[]).is_empty());
    poll(&mut board, 0, &[row("a", 0, json!({ "state": "merging" }))]);
    assert!(board.translate(&poll_of(10, &[]), RULES).unwrap_err().contains("empty"));
    assert!(poll(&mut board, 610, &[]).is_empty());
}

#[test]
fn each_of_the_guardians_checks_finds_its_case_and_not_its_neighbour() {
    let agent = |seen, state: &str| row("a", seen, json!({ "state": state, "item": "P-1" }));
    let holds = |row| with(row, "holding", json!([{ "id": "P-1", "status": "in-progress" }]));
    let other = row("b", 0, json!({ "state": "merging" }));
    for (rows, expected) in [
        (vec![agent(0, "working")], Some("working_with_nothing:a")),
        (vec![holds(agent(0, "working"))], None),
        (vec![with(agent(0, "working"), "role", "monitor")], None),
        (vec![holds(agent(0, "done"))], Some("orphaned_item:P-1")),
        (vec![with(holds(agent(-5000, "working")), "state", "gone")], Some("orphaned_item:P-1")),
        (vec![holds(agent(0, "done")), holds(other.clone())], None),
        (vec![with(agent(0, "done"), "holding", json!({ "P-1": "review" }))], None),
        (vec![agent(-601, "up")], Some("up_but_silent:a")),
        (vec![agent(-599, "up")], None),
        (vec![holds(agent(-1801, "handing-over"))], Some("open_handover:a")),
        (vec![holds(agent(-1799, "handing-over"))], None),
        (vec![agent(-1801, "handing-over"), with(other.clone(), "follows", "a")], None),
        (vec![agent(-1801, "handing-over"), holds(other)], None),
        (vec![agent(0, "warning")], Some("warning:a")),
        (vec![with(agent(0, "stopped"), "role", "dispatcher")], Some("dispatcher_stopped:a")),
        (vec![with(agent(0, "paused"), "role", "dispatcher")], Some("dispatcher_stopped:a")),
        (vec![agent(0, "paused")], None),
    ] {
        assert_eq!(findings(&rows), Vec::from_iter(expected), "{rows:?}");
    }
}

#[test]
fn messages_come_once_without_their_text_and_make_the_days_table() {
    let message = |id: u8, from: &str, seconds| json!({ "id": id, "from": from, "to": "b", "text": "private", "at": at(seconds) });
    let messages = vec![message(1, "a", -90_000), message(2, "a", -9), message(3, "pat", -8), message(4, "pat", -7)];
    let rows = [row("a", -20, json!({ "state": "merging" }))];
    let (mut board, mut poll) = (Board::default(), Poll { messages: Some(messages.clone()), ..poll_of(0, &rows) });
    let events = translate(&mut board, &poll, RULES);
    assert_eq!(events.iter().map(|event| event["agent"].as_str()).collect::<Vec<_>>(), [Some("a"); 3]);
    assert_eq!((&events[2]["detail"], &events[2]["age"]), (&json!({ "to": "b" }), &json!(20)));

    poll.messages = Some(messages[1..].to_vec());
    let [traffic] = &translate(&mut board, &poll, RULES)[..] else { panic!("expected the table alone") };
    let table = json!([{ "from": "pat", "to": "b", "count": 2 }, { "from": "a", "to": "b", "count": 1 }]);
    assert_eq!((&traffic["detail"]["traffic"], &traffic["attention"]), (&table, &json!(false)));
    assert!(translate(&mut board, &poll, RULES).is_empty());

    let asked = Rules { message_text: true, ..RULES };
    assert_eq!(translate(&mut Board::default(), &poll, asked)[1]["detail"]["text"], "private");
}

#[test]
fn blocked_on_the_channel_lights_the_flag_until_the_person_writes() {
    let rows = [row("b", 0, json!({ "state": "merging", "startedBy": "m" })), row("m", 0, json!({ "state": "idle" }))];
    let blocked = |agent: &str| json!({ "at": at(1), "from": "m", "event": { "action": "blocked", "agent": agent, "why": "no key" } });
    let read = |board: &mut Board, posts| translate(board, &Poll { channel: Some(posts), ..poll_of(9, &rows) }, RULES);
    let (mut board, mut posts) = (Board::default(), vec![blocked("b"), blocked("unlisted")]);
    let status = read(&mut board, posts.clone()).remove(0);
    assert_eq!((&status["waiting_on"], &status["question"]), (&json!("person"), &json!("no key")));

    posts.push(json!({ "at": at(2), "from": "m", "text": "still so" }));
    assert_eq!(
        read(&mut board, posts.clone()).iter().map(|it| &it["key"]).collect::<Vec<_>>(),
        ["escalation:unlisted"]
    );
    let mut board = restarted(&board);
    assert_eq!(read(&mut board, vec![])[0]["waiting_on"], "person");

    posts.insert(0, json!({ "at": at(3), "from": "pat", "text": "done" }));
    let events = read(&mut board, posts);
    assert_eq!((&events[0]["state"], &events.last().unwrap()["open"]), (&json!("working"), &json!(false)));
}
