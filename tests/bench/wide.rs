//! Every interface that `scale` leaves out, on a fleet of a given size, and questions about 90 days of history.

use std::{
    fmt::Write,
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};
use tenko_harness::{Backdated, Hub, repository};

use crate::{
    fleet::{self, Fleet},
    measure::{Samples, figure, peak_memory_mib, print_time, time_command, timed},
    scale,
};

const DAY: i64 = 86_400;
const QUARTER_AGENTS: i64 = 10_000;
/// A call is repeated until it has had this many turns, or this much time.
const ENOUGH: (usize, Duration) = (11, Duration::from_millis(300));

// In each table, a call and a text that its answer must hold.

/// `FIRST` is the id of the first change.
const ROUTES: &[(&str, &str)] = &[
    ("/healthz", "alive"),
    ("/readyz", "ready"),
    ("/openapi.json", "/v1/agents"),
    ("/v1/findings", "disk is full"),
    ("/v1/silences", "elsewhere"),
    ("/v1/receivers", "receivers"),
    ("/v1/runs", "run-1"),
    ("/v1/runs/fleet/run-1", "agent-1"),
    ("/v1/runs/fleet/run-1/events", "tool-1"),
    ("/v1/runs/fleet/run-1/operations/1", "parser.rs"),
    ("/api/runtime/runs?feature_id=agent-1", "run-1"),
    ("/api/runtime/events?feature_id=agent-1", "tool-1"),
    ("/api/runtime/operations?feature_id=agent-1", "parser.rs"),
    ("/v1/stream?after=FIRST&health=hung", "agent-"),
    ("/v1/export", "agent-99"),
    ("/v1/backup", "tenko"),
    ("/metrics", "tenko_agents{"),
    ("/metrics?agents=true", "agent-99"),
    ("/api/v1/query?query=tenko_agent_health{health='hung'}", "agent-0"),
    ("/api/v1/series?match[]=tenko_agent_attention", "agent-0"),
    ("/api/v1/labels", "health"),
    ("/api/v1/label/source/values?match[]=tenko_agents", "fleet"),
    ("/api/v1/label/agent/values?limit=1000", "agent-0"),
    ("/api/v1/metadata", "tenko_agents"),
    ("/api/v1/rules", "groups"),
    ("/api/v1/query_exemplars", "success"),
    ("/api/v1/status/buildinfo", "tenko-"),
    ("/", "agent-"),
    ("/?q=agent-77", "fleet/agent-77"),
    ("/?health=ok&sort=-tokens", "agent-"),
    ("/?view=tree", "agent-"),
    ("/agents/fleet/agent-1", "tool-1"),
    ("/runs", "run-1"),
    ("/runs?source=fleet&run=run-1", "tool-1"),
    ("/runs/entry?source=fleet&run=run-1&tab=operations&number=1", "parser.rs"),
    ("/sources", "fleet"),
    ("/alerts", "elsewhere"),
];

/// The period is from `START` to `END`, by `STEP`. `THEN` is a past moment.
const PAST: &[(&str, &str)] = &[
    ("/v1/summary?at=THEN", "idle"),
    ("/v1/agents?at=THEN", "agent-"),
    ("/v1/agents?at=THEN&attention=true", "agent-"),
    ("/v1/agents?at=THEN&sort=-tokens", "agent-"),
    ("/v1/changes?since=START&attention=true", "agent-"),
    ("/v1/report?since=START&limit=100", "agent-"),
    ("/v1/report?since=START&by=source", "fleet"),
    ("/v1/report?since=START&format=csv", "agent-99"),
    ("/api/v1/query_range?query=tenko_tokens_total{agent='agent-70'}&start=START&end=END&step=STEP", "agent-70"),
    ("/?at=THEN", "agent-"),
    ("/?at=THEN&range=7d", "agent-"),
    ("/agents/fleet/agent-1?at=THEN&range=7d", "idle"),
];

const PAST_COMMANDS: &[(&str, &str)] = &[("agents --at THEN", "agent-"), ("report --since START", "agent-")];

const COMMANDS: &[(&str, &str)] = &[
    ("agents --tree --limit 100", "agent-"),
    ("agents --all --json", "agent-99"),
    ("show agent-1", "tool-1"),
    ("sources", "fleet"),
    ("findings", "disk is full"),
    ("silence", "elsewhere"),
    ("notify status --json", "receivers"),
    ("runs", "run-1"),
    ("runs events run-1", "tool-1"),
    ("runs operations run-1", "tool-1"),
    ("doctor --data DATA --listen HTTP --nats-listen NATS", "fleet"),
];

/// These have a series for each agent, and so meet PromQL's limit.
const REFUSED_AT_A_MILLION: &[&str] = &[
    "/metrics?agents=true",
    "/api/v1/label/agent/values?limit=1000",
    r#"panel "States""#,
    r#"panel "Most tokens in this range""#,
];

/// Times calls and checks their answers. A wrong one fails the section at its end, so that the rest are still timed.
struct Stopwatch<'a> {
    hub: &'a Hub,
    /// Words in a call, and what takes their place.
    values: Vec<(&'static str, String)>,
    refused: &'static [&'static str],
    wrong: Vec<String>,
}

impl<'a> Stopwatch<'a> {
    fn new(hub: &'a Hub) -> Self {
        Self { hub, values: Vec::new(), refused: &[], wrong: Vec::new() }
    }

    fn fill(&self, call: &str) -> String {
        self.values.iter().rev().fold(call.to_owned(), |call, (word, value)| call.replace(word, value))
    }

    async fn time(&mut self, name: &str, expected: &str, call: impl AsyncFn() -> (bool, Vec<u8>)) {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < ENOUGH.0 && start.elapsed() < ENOUGH.1 {
            let ((is_success, answer), time) = timed(call()).await;
            let answer = String::from_utf8_lossy(&answer);
            if self.refused.contains(&name) && answer.contains("more than 1000000 series") {
                return print_time(&format!("{name}, refused after"), time);
            }
            if !is_success || !answer.contains(expected) {
                println!("{name}: wrong after {time:?}, wanted {expected:?}: {answer:.300}");
                return self.wrong.push(name.to_owned());
            }
            times.push(time);
        }
        Samples::from_iter(times).print(name);
    }

    async fn get(&mut self, name: &str, path: &str, expected: &str) {
        let hub = self.hub;
        self.time(name, expected, async || {
            let (mut response, mut body) = (hub.request(Method::GET, path).send().await.unwrap(), Vec::new());
            while let Some(chunk) = response.chunk().await.unwrap() {
                body.extend(chunk);
                // It has no end, so it is timed to its first change.
                if path.starts_with("/v1/stream") && body.ends_with(b"}\n\n") {
                    break;
                }
            }
            (response.status().is_success(), body)
        })
        .await;
    }

    async fn routes(&mut self, table: &[(&str, &str)]) {
        for (path, expected) in table {
            self.get(path, &self.fill(path), expected).await;
        }
    }

    async fn commands(&mut self, table: &[(&str, &str)]) {
        for (line, expected) in table {
            let (hub, args) = (self.hub, line.split(' ').map(|arg| self.fill(arg)).collect::<Vec<_>>());
            self.time(&format!("tenko {line}"), expected, async || {
                let output = hub.command(&[]).args(&args).output().unwrap();
                (output.status.success(), [output.stderr, output.stdout].concat())
            })
            .await;
        }
    }

    async fn past(&mut self, start: i64, end: i64, then: String) {
        // Grafana asks for about a point a pixel.
        let step = ((end - start) / 1000).max(1);
        self.values.extend([
            ("START", spelled(start)),
            ("END", spelled(end)),
            ("STEP", step.to_string()),
            ("THEN", then),
        ]);
        self.routes(PAST).await;
        self.commands(PAST_COMMANDS).await;
        for (name, path) in panels(start, end, step) {
            self.get(&name, &path, r#""value"#).await;
        }
    }

    fn finish(self) {
        figure("the hub's peak memory", peak_memory_mib(self.hub.process.id()), "MiB");
        assert!(self.wrong.is_empty(), "wrong answers: {:#?}", self.wrong);
    }
}

fn spelled(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().to_string()
}

/// The name and path of each query of the shipped dashboard.
pub fn panels(start: i64, end: i64, step: i64) -> Vec<(String, String)> {
    let dashboard = fs::read(repository().join("deploy/grafana/dashboard.json")).unwrap();
    let (range, interval) = (format!("{}s", end - start), format!("{}s", (step + 60).max(240)));
    let values = [("$source", ".*"), ("$agent", ".*"), ("$__range", &range), ("$__rate_interval", &interval)];
    let path = |target: &Value| {
        let expr = target["expr"].as_str().unwrap().to_owned();
        let query = values.iter().fold(expr, |query, (name, value)| query.replace(name, value));
        let query = serde_urlencoded::to_string([("query", query)]).unwrap();
        match target["instant"] == true {
            true => format!("/api/v1/query?{query}&time={end}"),
            false => format!("/api/v1/query_range?{query}&start={start}&end={end}&step={step}"),
        }
    };
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    panels.map(|panel| (format!("panel {}", panel["title"]), path(&panel["targets"][0]))).collect()
}

async fn assert_every_route_is_timed(hub: &Hub) {
    let timed = || ROUTES.iter().chain(PAST).map(|(path, _)| path).chain(scale::ROUTES);
    for (route, methods) in hub.get("/openapi.json").await["paths"].as_object().unwrap() {
        let fits = |path: &&str| {
            let (parts, wanted) = (path.split('?').next().unwrap().split('/'), route.split('/'));
            parts.clone().count() == wanted.clone().count()
                && parts.zip(wanted).all(|(part, wanted)| part == wanted || wanted.starts_with('{'))
        };
        assert!(methods["get"].is_null() || timed().any(fits), "no benchmark times GET {route}");
    }
}

/// A run, a finding and a silence, so that no list is empty.
async fn furnish(hub: &Hub) {
    let entries = (0..1000).map(|number| {
        let kind = ["operation", "activity"][number % 2];
        json!({
            "source": "fleet", "kind": kind, "agent": "agent-1", "run": "run-1", "subject": "agent-1",
            "name": format!("tool-{}", number % 9), "key": number.to_string(), "detail": {"file": "parser.rs"},
        })
    });
    hub.post(Value::from_iter(entries)).await;
    hub.post(json!({"source": "fleet", "kind": "finding", "key": "k", "name": "disk", "message": "disk is full"}))
        .await;
    assert_eq!(hub.try_post("/v1/silences", json!({"source": "elsewhere", "for": 3600})).await.0, 200);
}

pub async fn run(size: usize) {
    let (hub, fleet) = (Hub::start().await, Fleet(size));
    assert_every_route_is_timed(&hub).await;
    fleet.load_into(&hub).await;
    let loaded = jiff::Timestamp::now();
    furnish(&hub).await;
    let first = hub.get("/v1/changes?limit=1").await["changes"][0]["id"].as_str().unwrap().to_owned();
    // One more is hung, as the stream begins after the first.
    hub.post(json!({"source": "fleet", "agent": "agent-late", "state": "working", "every": 1200, "age": 4000})).await;

    let mut watch = Stopwatch::new(&hub);
    if size >= 1_000_000 {
        watch.refused = REFUSED_AT_A_MILLION;
    }
    watch.values.extend([
        ("FIRST", first.clone()),
        ("DATA", hub.data().display().to_string()),
        ("HTTP", hub.url().replace("http://", "")),
        ("NATS", hub.nats_url().replace("nats://", "")),
    ]);
    watch.routes(ROUTES).await;
    watch.commands(COMMANDS).await;
    let end = jiff::Timestamp::now().as_second() + 4;
    watch.past(end - 3600, end, loaded.to_string()).await;
    let follow = async || {
        let mut command = hub.command(&["watch", "--after", &first]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut line = Vec::new();
        let is_read = BufReader::new(child.stdout.as_mut().unwrap()).read_until(b'\n', &mut line).is_ok();
        child.kill().and_then(|()| child.wait()).unwrap();
        (is_read, line)
    };
    watch.time("tenko watch, to its first line", "agent-", follow).await;
    time_writes(&hub, fleet).await;
    watch.finish();
}

/// Each is timed once, as it changes what the next would find.
async fn time_writes(hub: &Hub, fleet: Fleet) {
    let send = async |method: Method, path: &str, body: Value| {
        let request = hub.request(method.clone(), path).json(&body);
        let ((status, answer), time) = timed(hub.answer(request)).await;
        assert_eq!(status, 200, "{method} {path}: {answer}");
        print_time(&format!("{method} {path}"), time);
        answer
    };
    let (call, backup) = (hub.scratch().join("call"), hub.scratch().join("backup"));
    let hook = json!({"session_id": "hooked", "hook_event_name": "PreToolUse", "cwd": "/src", "tool_name": "Bash"});
    fs::write(&call, hook.to_string()).unwrap();
    let command = |args: &[&str]| {
        let mut command = hub.command(args);
        command.env("XDG_DATA_HOME", hub.scratch()).stdin(fs::File::open(&call).unwrap());
        print_time(&format!("tenko {}", args[0]), time_command(command));
    };

    command(&["backup", backup.to_str().unwrap()]);
    figure("  its size", fs::metadata(&backup).unwrap().len() as f64 / 1024.0, "KiB");
    command(&["hook", "claude-code"]);
    hub.wait_for_health("claude-code/hooked", "ok").await;
    let attributes = [("event.name", "api_request"), ("session.id", "hooked"), ("output_tokens", "20")]
        .map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}));
    let record = json!({"body": {"stringValue": "claude_code.api_request"}, "attributes": attributes});
    send(Method::POST, "/v1/logs", json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})).await;
    hub.wait_for("/v1/agents/claude-code/hooked", |agent| agent["tokens_out"] == 20).await;

    let incident = hub.get("/v1/agents/fleet/agent-0").await["incident"].take();
    send(Method::POST, "/v1/acks", json!({"incidents": [incident]})).await;
    assert_eq!(hub.get("/v1/agents/fleet/agent-0").await["acknowledged"], true);
    command(&["ack", "--all"]);
    assert_eq!(hub.get("/v1/agents/fleet/agent-late").await["acknowledged"], true);
    let silence = send(Method::POST, "/v1/silences", json!({"agent": "agent-*", "for": 3600})).await;
    send(Method::DELETE, &format!("/v1/silences/{}", silence["id"].as_str().unwrap()), json!({})).await;
    send(Method::DELETE, "/v1/agents/fleet/agent-late", json!({})).await;
    assert_eq!(hub.get("/v1/agents?source=fleet").await["total"], fleet.0);
    send(Method::DELETE, "/v1/sources/fleet", json!({})).await;
    assert_eq!(fleet::folded(hub).await["agents"], 1);
}

/// Once a day each agent works for ten minutes and spends. Then one in twenty is blocked until its next turn.
fn a_quarter(end: i64) -> Backdated {
    const TURNS: i64 = 144;
    let mut past = Backdated::default();
    for turn in 0..90 * TURNS {
        let (mut events, day) = (String::new(), turn / TURNS);
        let mut write = |agent: i64, rest: std::fmt::Arguments| {
            writeln!(events, r#"{{"source":"fleet","agent":"agent-{agent}",{rest}}}"#).unwrap();
        };
        let whose = |turn: i64| (turn % TURNS..QUARTER_AGENTS).step_by(TURNS as usize);
        for agent in whose(turn) {
            write(
                agent,
                format_args!(r#""state":"working","every":600,"role":"role-{}","task":"ticket {day}""#, agent % 7),
            );
        }
        for agent in whose(turn + TURNS - 1) {
            let state = if (agent + day) % 20 == 0 { "blocked" } else { "idle" };
            write(agent, format_args!(r#""kind":"usage","tokens_in":{},"tokens_out":300,"cost_usd":0.02"#, agent + 1));
            write(agent, format_args!(r#""state":"{state}""#));
        }
        past.send(end - 90 * DAY + (turn + 1) * DAY / TURNS, events);
        if turn % TURNS == 0 {
            past.projection.checkpoint().unwrap();
        }
    }
    past
}

pub async fn quarter() {
    let end = jiff::Timestamp::now().as_second();
    let (past, time) = timed(async { a_quarter(end) }).await;
    print_time("folding 90 days of 10,000 agents", time);
    figure("changes", past.projection.view().core.last_change.number as f64, "");
    let (hub, _data) = past.start().await;
    let mut watch = Stopwatch::new(&hub);
    watch.routes(&[("/v1/agents/fleet/agent-1/timeline?limit=1000", "ticket 1")]).await;
    for days in [1, 30, 90] {
        println!("## {days} d");
        // An hour short, since the oldest history leaves as the benchmark runs.
        let start = end - days * DAY + 3600;
        watch.past(start, end, spelled(start)).await;
    }
    watch.finish();
}
