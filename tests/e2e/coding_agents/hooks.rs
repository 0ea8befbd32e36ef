use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenko_harness::{Hub, Process, Signal, command, free_port, run_with_input, tenko, wait_for};
use tenko_schemas::Time;

use super::at_home;

const AGENT: &str = "/v1/agents/claude-code/s1";

/// A stand-in for Claude Code: a process that lives, a home, and hook calls.
struct Claude {
    home: TempDir,
    process: Process,
    url: String,
}

impl Claude {
    fn start(url: String) -> Self {
        Self { home: tempfile::tempdir().unwrap(), process: Self::process(), url }
    }

    fn process() -> Process {
        let mut sleep = command("sleep");
        sleep.arg("600");
        Process::spawn(sleep)
    }

    fn file(&self, name: &str) -> PathBuf {
        let path = self.home.path().join(".claude").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut hook = at_home(tenko(&[&["hook", "claude-code"], args].concat()), self.home.path());
        hook.env("TENKO_URL", &self.url).env("CLAUDE_PID", self.process.id().to_string());
        hook
    }

    async fn silently(command: Command, input: impl AsRef<[u8]>) {
        let output = run_with_input(command, input).await;
        assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(), "{output:?}");
    }

    fn call(&self, name: &str, mut fields: Value) -> String {
        (fields["session_id"], fields["hook_event_name"], fields["cwd"]) =
            ("s1".into(), name.into(), "/src/shop".into());
        fields["transcript_path"] = json!(self.file("projects/shop/s1.jsonl"));
        fields.to_string()
    }

    async fn hook(&self, name: &str, fields: Value) {
        Self::silently(self.command(&[]), self.call(name, fields)).await;
    }

    fn set_presence(&self, status: &str) {
        let presence = json!({"sessionId": "s1", "status": status, "statusUpdatedAt": Time::now().0 + 1});
        fs::write(self.file(&format!("sessions/{}.json", self.process.id())), presence.to_string()).unwrap();
    }

    fn has_watcher(&self) -> bool {
        let files = fs::read_dir(self.home.path().join(".local/share/tenko/claude-code/v1")).unwrap().flatten();
        let mut claims = files.map(|file| file.path()).filter(|path| path.extension().unwrap() == "watcher");
        claims.any(|path| fs::File::open(path).unwrap().try_lock().is_err())
    }
}

fn bash(id: &str) -> Value {
    json!({"tool_name": "Bash", "tool_use_id": id, "tool_input": {"command": "SECRET", "timeout": 3_600_000}})
}

async fn state(hub: &Hub, path: &str, state: &str) -> Value {
    hub.wait_for(path, |agent| agent["state"] == state).await
}

#[tokio::test]
async fn a_session_from_its_start_to_its_resumption() {
    let hub = Hub::start().await;
    let mut claude = Claude::start(hub.url());
    claude.hook("SessionStart", json!({"source": "startup"})).await;
    assert_eq!(state(&hub, AGENT, "idle").await["labels"]["name"], "shop");
    claude.hook("UserPromptSubmit", json!({"prompt": "SECRET"})).await;
    assert_eq!(state(&hub, AGENT, "working").await["silent_after"], 900);

    claude.hook("PreToolUse", bash("t1")).await;
    claude.hook("PermissionRequest", json!({"tool_name": "Bash", "tool_input": bash("")["tool_input"]})).await;
    let helper = json!({"agent_id": "a1", "agent_type": "Explore", "tool_name": "Read", "tool_use_id": "t2"});
    for hook in ["SubagentStart", "PreToolUse", "PostToolUse", "SubagentStop"] {
        claude.hook(hook, helper.clone()).await;
    }
    assert_eq!(state(&hub, &format!("{AGENT}.a1"), "done").await["parent"], "s1");
    let agent = hub.get(AGENT).await;
    assert_eq!(
        json!([agent["health"], agent["attention"], agent["question"]]),
        json!(["blocked", true, "Allow Bash?"])
    );

    claude.set_presence("busy");
    assert_eq!(state(&hub, AGENT, "working").await["silent_after"], 4500);
    claude.hook("SessionEnd", json!({"reason": "other"})).await;
    claude.hook("PostToolUse", bash("t1")).await;
    state(&hub, AGENT, "done").await;
    wait_for("the watcher to end", async || !claude.has_watcher()).await;

    claude.process = Claude::process();
    claude.hook("SessionStart", json!({"source": "resume"})).await;
    state(&hub, AGENT, "idle").await;
    let changes = hub.changes().await;
    let states: Value = changes.iter().filter(|it| it["agent"] == "s1").map(|it| it["state"].clone()).collect();
    assert_eq!(states, json!(["idle", "working", "waiting", "working", "done", "idle"]));
    let log = hub.run(&["export"]).await.success();
    assert!(log.contains("Allow Bash?") && !log.contains("SECRET"));
}

#[tokio::test]
async fn an_interrupt_leaves_no_deadline_and_a_kill_is_a_failure() {
    let hub = Hub::start().await;
    let claude = Claude::start(hub.url());
    claude.hook("UserPromptSubmit", json!({})).await;
    assert!(state(&hub, AGENT, "working").await["deadline"].is_string());
    claude.set_presence("idle");
    assert!(state(&hub, AGENT, "idle").await["deadline"].is_null());

    fs::remove_dir_all(claude.file("sessions")).unwrap();
    claude.hook("UserPromptSubmit", json!({})).await;
    state(&hub, AGENT, "working").await;
    let content = json!([{"type": "text", "text": "[Request interrupted by user]"}]);
    let marker = json!({"type": "user", "timestamp": Time(Time::now().0 + 1), "message": {"content": content}});
    fs::write(claude.file("projects/shop/s1.jsonl"), format!("{marker}\n")).unwrap();
    assert_eq!(state(&hub, AGENT, "idle").await["native"], "interrupted");

    claude.hook("PreToolUse", bash("t1")).await;
    // Not collected, so that it stays in the table of processes.
    claude.process.signal(Signal::SIGKILL);
    hub.wait_for_health("claude-code/s1", "failed").await;
    wait_for("the watcher to end", async || !claude.has_watcher()).await;
}

#[tokio::test]
async fn a_stop_that_missed_the_hub_arrives_with_no_further_call() {
    let mut hub = Hub::start().await;
    let claude = Claude::start(hub.url());
    claude.hook("UserPromptSubmit", json!({})).await;
    state(&hub, AGENT, "working").await;
    hub.stop().await;
    claude.hook("Stop", json!({})).await;
    let stopped = Time::now();
    hub.restart().await;
    let last_seen: Time = state(&hub, AGENT, "idle").await["last_seen"].as_str().unwrap().parse().unwrap();
    assert!(last_seen.0 < stopped.0 + 30_000);
}

#[tokio::test]
async fn a_hub_takes_what_waits_for_it_on_its_own_machine() {
    let home = tempfile::tempdir().unwrap();
    let data = home.path().join(".local/share");
    let mut hub = Hub::builder().env("XDG_DATA_HOME", data.to_str().unwrap()).start().await;
    hub.stop().await;
    let folder = data.join(format!("tenko/outbox/v1/http%3A%2F%2F127.0.0.1%3A{}", hub.port()));
    let an_hour_ago = Time::now().0 - 3_600_000;
    let line = format!("{an_hour_ago} {}\n", json!({"source": "claude-code", "agent": "s1", "state": "done"}));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(format!("0-a-{}", line.len())), line).unwrap();
    hub.restart().await;
    let last_seen: Time = state(&hub, AGENT, "done").await["last_seen"].as_str().unwrap().parse().unwrap();
    assert!((last_seen.0 - an_hour_ago).abs() < 60_000);
    wait_for("an empty outbox", async || fs::read_dir(&folder).unwrap().next().is_none()).await;
}

#[tokio::test]
async fn calls_at_the_same_time_all_arrive() {
    let hub = Hub::start().await;
    let claude = Claude::start(hub.url());
    futures_util::future::join_all((0..12).map(|id| claude.hook("PostToolUse", bash(&id.to_string())))).await;
    let activities =
        |page: &Value| page["entries"].as_array().unwrap().iter().filter(|it| it["name"] == "Bash").count();
    hub.wait_for(&format!("{AGENT}/timeline"), |page| activities(page) == 12).await;
}

#[tokio::test]
async fn nothing_makes_the_hook_speak_or_fail() {
    let frozen = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    let claude = Claude::start(format!("http://{}", frozen.local_addr().unwrap()));
    let stop = claude.call("Stop", json!({}));
    for input in [&b""[..], b"[1]", b"\xff{", stop.as_bytes()] {
        Claude::silently(claude.command(&[]), input).await;
    }
    for args in [&["--no-such-flag"][..], &["--url", "nats://["], &["--token-file", "missing"]] {
        Claude::silently(claude.command(args), &stop).await;
    }
    let mut with_no_disk = claude.command(&[]);
    with_no_disk.env("XDG_DATA_HOME", "/dev/null/data");
    Claude::silently(with_no_disk, &stop).await;
    let explained = run_with_input(claude.command(&["--explain"]), &stop).await;
    assert!(explained.status.success() && explained.stderr.contains("did not answer"), "{explained:?}");
}
