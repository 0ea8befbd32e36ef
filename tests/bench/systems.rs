//! What the board and instar adapters and `tenko run` cost, against stand-ins.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tenko_harness::{Board, Hub, Instar, Process, ago, tenko, wait_for};
use tokio::time::sleep;

use crate::measure::{Samples, allow_many_files, cpu_time, figure, peak_memory_mib, print_time, time_command};

/// A whole number of either adapter's default polls.
const WATCHED: Duration = Duration::from_secs(30);
const GIGABYTE: &str = "1000000000";

/// A million rows would be over the limit on an answer.
pub async fn board() {
    for rows in [100, 10_000, 100_000] {
        board_of(rows).await;
    }
}

async fn board_of(rows: usize) {
    let (hub, board) = (Hub::start().await, Board::start().await);
    let row = |number| {
        let status = json!({ "role": "builder", "state": "working", "every": 300, "context": 40, "step": "tests",
            "text": "moving the parser's errors into one type", "item": format!("P-{number}"), "startedBy": "dispatcher" });
        Board::row(&format!("builder-{number}"), 0, status)
    };
    let everyone_calls = || board.list(Board::AGENTS, &(0..rows).map(row).collect::<Vec<_>>());
    everyone_calls();
    let name = format!("board of {rows} rows, all seen again at each poll");
    watch(&hub, &name, rows, &["board", "--board-url", &board.url], everyone_calls).await;
}

/// Each agent has a port of its own.
pub async fn instar() {
    for folders in [100, 2000] {
        instar_of(folders).await;
    }
}

async fn instar_of(folders: usize) {
    allow_many_files();
    let (hub, mut projects) = (Hub::start().await, Vec::new());
    for number in 0..folders {
        let mut project = Instar::new(hub.scratch().join(format!("agents/{number}")), &format!("agent-{number}"));
        project.write("logs/agent-sleep-events.jsonl", json!({ "ts": ago(60), "decision": "awake", "dryRun": true }));
        project.start(5400).await;
        projects.push(project);
    }
    let pattern = hub.scratch().join("agents/*");
    let name = format!("{folders} instar folders, all awake");
    watch(&hub, &name, folders, &["instar", "--root", pattern.to_str().unwrap()], || ()).await;
}

/// Runs an adapter at its default poll, and calls `meanwhile` every few seconds.
async fn watch(hub: &Hub, name: &str, agents: usize, args: &[&str], meanwhile: impl Fn()) {
    let mut command = tenko(&["adapter"]);
    command
        .args(args)
        .args(["--name", "bench", "--nats", &hub.nats_url(), "--data"])
        .arg(hub.scratch().join("adapter"));
    command.env("TENKO_BOARD_TOKEN", Board::TOKEN);
    let (start, adapter) = (Instant::now(), Process::spawn(command));
    hub.wait_for("/v1/sources", |all| {
        all["sources"][0]["agents"] == agents && all["sources"][0]["last_vouch"].is_string()
    })
    .await;
    print_time(&format!("{name}, first poll"), start.elapsed());

    let history = async || {
        let agent = hub.get("/v1/agents?limit=1").await["agents"][0]["agent"].take();
        let timeline = hub.get(&format!("/v1/agents/bench/{}/timeline", agent.as_str().unwrap())).await;
        hub.changes().await.len() + timeline["entries"].as_array().map_or(0, Vec::len)
    };
    let (before, processes) = (history().await, [("adapter", adapter.id()), ("hub", hub.process.id())]);
    let (start, used) = (Instant::now(), processes.map(|(_, id)| cpu_time(id)));
    while start.elapsed() < WATCHED {
        meanwhile();
        sleep(WATCHED.saturating_sub(start.elapsed()).min(Duration::from_secs(5))).await;
    }
    for ((process, id), used) in processes.into_iter().zip(used) {
        figure(
            &format!("{name}, {process}"),
            100.0 * (cpu_time(id) - used).div_duration_f64(start.elapsed()),
            "% of a core",
        );
    }
    figure(&format!("{name}, adapter's peak memory"), peak_memory_mib(adapter.id()), "MiB");
    figure(&format!("{name}, history added"), (history().await - before) as f64, "entries");
}

pub async fn command() {
    let hub = Hub::start().await;
    let shell = |line: &str| {
        let mut shell = tenko_harness::command("sh");
        shell.args(["-c", line]).arg(tenko(&[]).get_program());
        shell.env("TENKO_URL", hub.url()).env("XDG_DATA_HOME", hub.scratch());
        shell
    };
    let median = |line: &str, count| (0..count).map(|_| time_command(shell(line))).collect::<Samples>().percentile(50);
    let plain = median(&format!("head -c {GIGABYTE} /dev/zero | cat"), 5);
    let watched = median(&format!("\"$0\" run --agent bench -- head -c {GIGABYTE} /dev/zero | cat"), 5);
    figure("1 GB through a plain pipe", 1000.0 / plain.as_secs_f64(), "MB/s");
    figure("1 GB through tenko run and the same pipe", 1000.0 / watched.as_secs_f64(), "MB/s");
    print_time("tenko run -- true, median", median("\"$0\" run --agent bench -- true", 50));

    let token = Value::from_iter([("Content", json!({ "text": "word " }))]);
    let turn =
        format!("\"$0\" run --agent bench --format boxmaker -- sh -c 'yes \"$0\" | head -1000000 >&2' '{token}' 2>&1");
    figure("boxmaker events through tenko run", 1e6 / median(&turn, 3).as_secs_f64(), "events/s");

    for (size, bytes) in [("1 MB", "1000000"), ("1 GB", GIGABYTE)] {
        let writes = format!("head -c {bytes} /dev/zero; echo written >&2; read x");
        let run = shell(&format!("exec \"$0\" run --agent bench -- sh -c '{writes}'"));
        figure(&format!("tenko run's peak memory after {size}"), peak_when_written(run).await, "MiB");
    }
}

async fn peak_when_written(mut command: Command) -> f64 {
    command.stdin(Stdio::piped());
    let process = Process::spawn_into(command, Stdio::null());
    wait_for("the output", async || process.stderr().contains("written")).await;
    peak_memory_mib(process.id())
}
