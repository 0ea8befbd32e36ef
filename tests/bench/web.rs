//! Each view of the web page, with 100,000 agents and 50 runs.

use serde_json::json;
use tenko_harness::{Backdated, Browser, Hub, http_client};
use tenko_schemas::{Time, runs::ResponsePart};

use crate::{
    fleet::{self, BATCH, Fleet},
    measure::Samples,
};

const AGENTS: usize = 100_000;
const SAMPLES: usize = 30;

pub async fn run() {
    let hub = Hub::start().await;
    Fleet(AGENTS).load_into(&hub).await;
    // What the page shows beyond the generated fleet: a task, a role, labels and a parent each.
    let describe = |report: fleet::Report, to: &mut String| {
        let (agent, state) = (report.agent, if report.is_working() { "working" } else { "idle" });
        let event = json!({
            "source": "fleet", "agent": format!("agent-{agent}"), "state": state, "every": 1200,
            "task": format!("review change {agent} to the parser"), "role": format!("role-{}", agent % 7),
            "parent": format!("agent-{}", agent / 10), "labels": {"host": format!("host-{}", agent % 50)},
        });
        *to += &format!("{event}\n");
    };
    fleet::post(&hub, &fleet::bodies(&Fleet(AGENTS).reports([1]), BATCH, describe)).await;
    let before = Time::now();
    fleet::post(&hub, &runs()).await;
    let fail = |agent, to: &mut String| {
        *to += &format!("{}\n", json!({"source": "fleet", "agent": format!("agent-{agent}"), "state": "failed"}));
    };
    fleet::post(&hub, &fleet::bodies(&Vec::from_iter((7..AGENTS).step_by(100)), 10, fail)).await;

    let views = [
        ("fleet", "/"),
        ("fleet, search", "/?q=Change+4242"),
        ("fleet, the healthy by tokens", "/?health=ok&sort=-tokens"),
        ("fleet, tree", "/?view=tree&state=idle"),
        ("fleet, in the past", &format!("/?at={before}")),
        ("agent", "/agents/fleet/agent-42"),
        ("run of 1,000 operations", "/runs?source=fleet&run=run-49"),
        ("operation with a 1 MB response", "/runs/entry?source=fleet&run=run-49&tab=operations&number=1000"),
        ("sources", "/sources"),
        ("alerts", "/alerts"),
    ];
    for (name, path) in views {
        time_view(&hub, name, path).await;
    }

    // Each event follows the update before it at once, which is the longest wait for the next.
    let (browser, mut waiting) =
        (Browser::open(&hub.url()).await, hub.get("/v1/summary").await["attention"].as_u64().unwrap());
    let fail_one = async || {
        waiting += 1;
        hub.post(json!({"source": "fleet", "agent": format!("new-{waiting}"), "state": "failed"})).await;
        browser.wait_until("Number(document.title.replace(/[^0-9]/g, ''))", waiting).await;
    };
    Samples::take(15, fail_one).await.print("page, from an event to the open page in Chromium");

    let (hub, _data) = a_day_of_changes().start().await;
    time_view(&hub, "chart of a day with 130,000 statuses", "/?range=24h").await;
    time_view(&hub, "agent with 43,000 changes that day", "/agents/source-0/agent-0?range=24h").await;
}

async fn time_view(hub: &Hub, name: &str, path: &str) {
    let http = http_client();
    let ask = async || {
        let response = http.get(hub.url() + path).header("accept-encoding", "gzip").send().await.unwrap();
        assert_eq!(response.status(), 200, "{path}");
        response.bytes().await.unwrap()
    };
    Samples::take(SAMPLES, ask).await.print(&format!("page, {name}"));
}

/// Every 2 s, one agent that flaps and two of 1,000 others change state.
fn a_day_of_changes() -> Backdated {
    let (mut past, mut random, now) = (Backdated::default(), fastrand::Rng::with_seed(1), Time::now().0 / 1000);
    for second in (now - 86_400..now).step_by(2) {
        let status = |agent: usize, state: &str| json!({"source": format!("source-{}", agent % 12), "agent": format!("agent-{agent}"), "state": state});
        let mut other =
            || status(random.usize(1..1000), ["working", "idle", "waiting", "blocked", "done"][random.usize(..5)]);
        let flapping = status(0, if second % 4 < 2 { "working" } else { "idle" });
        past.send(second, format!("{flapping}\n{}\n{}", other(), other()));
    }
    past
}

fn runs() -> Vec<String> {
    let operation = |run: usize, number: usize| {
        json!({
            "source": "fleet", "kind": "operation", "run": format!("run-{run}"), "subject": "agent-42",
            "name": format!("tool-{}", number % 9), "ok": !number.is_multiple_of(20), "key": format!("{run}-{number}"),
            "took": 0.25,
        })
    };
    let mut bodies = fleet::bodies(&Vec::from_iter(0..50_000), BATCH, |index, to| {
        let mut event = operation(index / 1000, index % 1000);
        event["detail"] = json!({"files": ["src/parser.rs", "src/lexer.rs"], "exit": 0, "call": index});
        *to += &format!("{event}\n");
    });
    let lines = (0..25_000).map(|number| json!({"number": number, "text": "let x = y + 1;"}));
    for part in ResponsePart::split(&json!(Vec::from_iter(lines)).to_string()) {
        let mut event = operation(49, 1000);
        event["response_part"] = json!(part);
        bodies.push(event.to_string());
    }
    bodies
}
