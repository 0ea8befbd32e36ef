use std::time::Duration;

use serde_json::{Value, json};
use tenko_harness::{Board, Hub, ago, wait_for};

use super::{adapter, some_polls, source, timeline, wait_for_activities, wait_for_state};

fn builder(name: &str, seen: i64) -> Value {
    let status = json!({ "role": "builder", "state": "working", "text": "parser", "step": "tests", "context": 40,
        "item": format!("P-{name}"), "startedBy": "dispatcher" });
    Board::row(name, seen, status)
}

fn reason(source: &Value) -> &str {
    source["reason"].as_str().unwrap()
}

#[tokio::test]
async fn last_seen_decides_and_a_hung_agent_still_shows_what_it_holds() {
    let (hub, board) = (Hub::start().await, Board::start().await);
    let [mut swept, mut silent] = [builder("swept", 5), builder("silent", 4300)];
    (swept["state"], silent["state"]) = ("gone".into(), "gone".into());
    let asks = json!({ "state": "waiting", "every": 3600, "waitingOn": ["pat"], "chat": "c-1", "text": "**** PLEASE ANSWER: A or B?" });
    let resting = Board::row("resting", 90_000, json!({ "state": "idle", "every": 3600, "startedBy": "app-chat" }));
    let mut rows = vec![swept, silent, resting, Board::row("asks", 90_000, asks)];
    board.list(Board::AGENTS, &rows);
    let _adapter = adapter(&hub, "board", &["--board-url", &board.url]);

    let hung = hub.wait_for_health("board/silent", "hung").await;
    assert_eq!(
        [&hung["holding"], &hung["parent"], &hung["step"]],
        [&json!(["P-silent"]), &json!("dispatcher"), &json!("tests")]
    );
    let asks = hub.wait_for_health("board/asks", "blocked").await;
    assert_eq!((&asks["question"], &asks["link"]), (&json!("A or B?"), &json!("c-1")));
    hub.wait_for("/v1/findings", |all| all["findings"][0]["key"] == "orphaned_item:P-silent").await;
    assert_eq!(hub.get("/v1/summary").await["attention"], 2);
    source(&hub, "board", |source| source["health"] == "ok" && reason(source).contains("not seen")).await;
    assert!(board.calls().iter().all(|call| call.1 == Board::AGENTS), "it read what it was not asked to");

    rows.push(Board::row("silent-2", 0, json!({ "state": "working", "item": "P-silent", "follows": "silent" })));
    board.list(Board::AGENTS, &rows);
    wait_for_state(&hub, "board/silent", "done").await;
    hub.wait_for("/v1/findings", |all| all["findings"] == json!([])).await;
}

#[tokio::test]
async fn a_failed_fetch_changes_no_agent_moves_no_cursor_and_says_why() {
    let (hub, board) = (Hub::start().await, Board::start().await);
    board.list(Board::AGENTS, &[builder("ada", 0)]);
    let _adapter = adapter(&hub, "board", &["--board-url", &board.url, "--messages"]);
    some_polls(&hub, "board").await;
    let mut first_failed = None;
    for (fault, why) in [
        ((200, ""), "empty"),
        ((200, "<p>"), "not JSON"),
        ((401, ""), "401"),
        ((404, ""), "404"),
        ((307, ""), "redirect"),
    ] {
        board.fail(Some(fault));
        source(&hub, "board", |source| source["error"].as_str().is_some_and(|error| error.contains(why))).await;
        first_failed.get_or_insert(board.calls().len());
    }
    let calls = board.calls().split_off(first_failed.unwrap());
    assert!(calls.iter().all(|call| call.1 == calls[0].1 && call.1.contains("since=")), "{calls:?}");
    board.fail(None);
    some_polls(&hub, "board").await;
    assert!(
        hub.changes().await.iter().filter(|change| change["agent"] == "ada").all(|change| change["state"] == "working")
    );
}

#[tokio::test]
async fn it_waits_as_long_as_the_board_says() {
    let (hub, board) = (Hub::start().await, Board::start().await);
    board.fail(Some((429, r#"{"ok":false,"error":{"code":"E_RATE","retryAfter":2}}"#)));
    let _adapter = adapter(&hub, "board", &["--board-url", &board.url]);
    let calls = wait_for("a second call", async || Some(board.calls()).filter(|calls| calls.len() > 1)).await;
    assert!(calls[1].0 - calls[0].0 >= Duration::from_secs(2));
}

#[tokio::test]
async fn on_request_it_reads_messages_and_the_channel_and_a_restart_repeats_nothing() {
    let (hub, board) = (Hub::start().await, Board::start().await);
    board.list(Board::AGENTS, &[builder("ada", 0)]);
    board.list(Board::MESSAGES, &[json!({ "from": "ada", "to": "dispatcher", "text": "done", "at": ago(5) })]);
    let blocked =
        json!({ "at": ago(4), "from": "monitor", "event": { "action": "blocked", "agent": "ada", "why": "no key" } });
    board.list(Board::CHANNEL, std::slice::from_ref(&blocked));
    let start = || adapter(&hub, "board", &["--board-url", &board.url, "--messages", "--private-channel"]);
    let mut adapter = start();
    assert_eq!(hub.wait_for_health("board/ada", "blocked").await["question"], "no key");
    let findings = hub.wait_for("/v1/findings", |all| all["findings"][0]["name"] == "traffic").await;
    assert_eq!(
        findings["findings"][0]["detail"]["traffic"],
        json!([{ "from": "ada", "to": "dispatcher", "count": 1 }])
    );
    wait_for_activities(&hub, "board/ada", &["channel: blocked", "message"]).await;

    let history = timeline(&hub, "board/ada").await;
    adapter.kill();
    let _adapter = start();
    some_polls(&hub, "board").await;
    assert_eq!(timeline(&hub, "board/ada").await, history);
    board.list(Board::CHANNEL, &[blocked, json!({ "at": ago(0), "from": "pat", "text": "here it is" })]);
    hub.wait_for_health("board/ada", "ok").await;
}
