//! What a watched system leaves or says is read up to an adapter's limit. Past it, it is not held in memory.

use std::fs::{self, File};

use serde_json::{Value, json};
use tenko_harness::{Aop, Board, Hub, Instar, PATIENCE, Process, capped, memory_mib, run_with_input, tenko};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    time::timeout,
};

use super::{script, source, wait_for_state};

const MEMORY_MIB: u64 = 512;

/// It polls at its usual pace, since each poll is costly here.
fn adapter(hub: &Hub, kind: &str, args: &[&str]) -> Process {
    let mut command = tenko(&["adapter", kind, "--name", kind, "--nats", &hub.nats_url()]);
    command.arg("--data").arg(hub.scratch().join("adapter")).args(args).env("TENKO_BOARD_TOKEN", Board::TOKEN);
    Process::spawn(capped(command, MEMORY_MIB))
}

/// JSON of exactly this size, with a field that nothing reads.
fn padded(object: &Value, bytes: usize) -> String {
    let rest = format!("\",{}", &object.to_string()[1..]);
    ["{\"_\":\"", &"x".repeat(bytes - rest.len() - "{\"_\":\"".len()), &rest].concat()
}

#[tokio::test]
async fn files_and_answers_past_their_limits_cost_nothing_else() {
    let (hub, board) = (Hub::start().await, Board::start().await);
    let aop = Aop::new(hub.scratch().join("repository"));
    aop.feature("search", "building", "");
    let ledger = File::create(aop.path("runtime/operation-ledger/r.json")).unwrap();
    ledger.set_len((1 << 30) + 1).and_then(|()| ledger.set_modified(std::time::UNIX_EPOCH)).unwrap();
    File::create(aop.path("runtime/worker-events/r.jsonl")).unwrap().set_len(40 << 20).unwrap();
    aop.append("r", [json!(""), Aop::line("r", "search", "qa", "worker_started", 0)]);
    let instar = Instar::new(hub.scratch().join("quill"), "quill");
    File::create(instar.path("config.json")).unwrap().set_len(1 << 30).unwrap();
    board.fail(Some((200, &" ".repeat((128 << 20) + 1))));

    let adapters = [
        adapter(&hub, "aop", &["--root", aop.root.to_str().unwrap()]),
        adapter(&hub, "instar", &["--root", instar.root.to_str().unwrap()]),
        adapter(&hub, "board", &["--board-url", &board.url]),
    ];
    source(&hub, "board", |source| source.to_string().contains("over 128 MiB")).await;
    source(&hub, "instar", |source| source.to_string().contains("over 16 MiB")).await;
    let named = ["over the limit of 1073741824", "over the limit of 16777216"];
    hub.wait_for("/v1/findings", |all: &Value| named.iter().all(|words| all.to_string().contains(words))).await;
    assert_eq!(hub.get("/v1/runs/aop/r").await["events"]["total"], 1);
    for adapter in &adapters {
        // The cap is looser, since it also counts the unused part of a buffer that has doubled.
        let peak = memory_mib(adapter.id(), "VmHWM:");
        assert!(peak < 256.0, "{peak} MiB");
    }
}

#[tokio::test]
async fn files_and_answers_at_their_limits_are_read() {
    let (hub, board) = (Hub::start().await, Board::start().await);
    let aop = Aop::new(hub.scratch().join("repository"));
    aop.feature("search", "building", "");
    let mut line = Aop::line("r", "search", "qa", "worker_started", 0);
    (line["at_limit"], line["past_limit"]) = ("x".repeat(64 << 10).into(), "x".repeat((64 << 10) + 1).into());
    aop.append("r", [padded(&line, 16 << 20), padded(&line, (16 << 20) + 1)]);
    let instar = Instar::new(hub.scratch().join("quill"), "quill");
    let config = json!({ "projectName": "large", "port": instar.port });
    fs::write(instar.path("config.json"), padded(&config, 16 << 20)).unwrap();
    let rows = json!({ "ok": true, "items": [Board::row("ada", 0, json!({ "state": "working" }))] });
    board.answer(Board::AGENTS, padded(&rows, 128 << 20));

    let _adapters = [
        adapter(&hub, "aop", &["--root", aop.root.to_str().unwrap()]),
        adapter(&hub, "instar", &["--root", instar.root.to_str().unwrap()]),
        adapter(&hub, "board", &["--board-url", &board.url]),
    ];
    wait_for_state(&hub, "board/ada", "working").await;
    hub.wait_for("/v1/agents/instar/large", |_| true).await;
    hub.wait_for("/v1/findings", |all| all.to_string().contains("line 2: over the limit")).await;
    let events = hub.wait_for("/v1/runs/aop/r/events?whole=true", |page| page["total"] == 1).await;
    let (detail, whole) = (&events["entries"][0]["detail"], line["at_limit"].as_str().unwrap());
    assert!(detail["at_limit"] == whole && detail["past_limit"] == format!("{whole} [cut]"));
}

#[tokio::test]
async fn a_line_from_agentirc_past_its_limit_is_skipped_and_the_next_is_read() {
    // A stand-in, because agentirc cannot be made to say so much. A PING shows that a line was read, by its PONG.
    let (hub, server) = (Hub::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let adapter = adapter(&hub, "irc", &["--server", &server.local_addr().unwrap().to_string()]);
    let ping = |word: &str, bytes: usize| format!("PING :{word} {}\r\n", "x".repeat(bytes - word.len() - 9));
    let talk = async {
        let (reader, mut writer) = server.accept().await.unwrap().0.into_split();
        let say = async {
            let first = [":alpha 001 tenko :Welcome\r\n".into(), ping("at", 256 << 10), ping("past", (256 << 10) + 1)];
            writer.write_all(first.concat().as_bytes()).await.unwrap();
            // One line that is larger than the cap.
            let mebibyte = "x".repeat(1 << 20);
            for _ in 0..MEMORY_MIB {
                writer.write_all(mebibyte.as_bytes()).await.unwrap();
            }
            writer.write_all(b"PING :within\r\nPING :after\r\n").await.unwrap();
        };
        let listen = async {
            let (mut lines, mut answered) = (BufReader::new(reader).lines(), Vec::new());
            while answered.len() < 2 {
                let line = lines.next_line().await.unwrap().unwrap();
                answered.extend(line.strip_prefix("PONG :").and_then(|rest| rest.split(' ').next()).map(str::to_owned));
            }
            answered
        };
        tokio::join!(say, listen).1
    };
    assert_eq!(timeout(PATIENCE, talk).await.unwrap(), ["at", "after"]);
    adapter.wait_for_log("skipped a line of over 262144 bytes (2 so far)").await;
}

#[tokio::test]
async fn a_line_of_boxmakers_past_its_limit_is_passed_on_and_not_read() {
    let hub = Hub::start().await;
    let usage = |tokens, bytes: usize| {
        padded(&json!({ "usage": { "prompt_tokens": tokens, "completion_tokens": 1 } }), bytes - 1) + "\n"
    };
    let said = usage(7, 4 << 20) + &usage(100, (4 << 20) + 1);
    let command = script(&hub, &["--agent", "ada", "--format", "boxmaker"], "cat >&2");
    assert!(run_with_input(capped(command, MEMORY_MIB), &said).await.stderr == said);
    assert_eq!(wait_for_state(&hub, "run/ada", "done").await["tokens_in"], 7);
}

#[tokio::test]
async fn a_hook_call_past_its_limit_is_not_reported_and_does_not_fail() {
    let hub = Hub::start().await;
    for (session, past) in [("past", 1), ("at", 0)] {
        let call =
            json!({ "session_id": session, "hook_event_name": "PostToolUse", "cwd": "/src", "tool_name": "Bash" });
        let mut hook = hub.command(&["hook", "claude-code"]);
        hook.env("XDG_DATA_HOME", hub.scratch()).env("CLAUDE_PID", std::process::id().to_string());
        assert_eq!(run_with_input(capped(hook, 4 * 256), padded(&call, (256 << 20) + past)).await.success(), "");
    }
    wait_for_state(&hub, "claude-code/at", "working").await;
    assert_eq!(hub.get("/v1/summary").await["agents"], 1);
}
