//! The scripts in docs/examples, run as they stand.

use serde_json::{Value, json};
use tenko_harness::{Hub, Process, command, json_lines, repository, tools, wait_for};

use super::{hang, status};

fn example(hub: &Hub, script: &str, args: &[&str]) -> Process {
    let mut python = command(tools().join("python/nats/bin/python"));
    python.arg("-B").arg(repository().join("docs/examples").join(script)).args(args);
    python.env("TENKO_URL", hub.url()).env("TENKO_NATS", hub.nats_url());
    Process::spawn(python)
}

async fn lines(process: &Process, count: usize) -> Vec<Value> {
    let whole = |printed: &String| printed.ends_with('\n') && printed.lines().count() >= count;
    json_lines(&wait_for("its output", async || Some(process.stdout()).filter(whole)).await)
}

#[tokio::test]
async fn a_plain_subscriber_hears_hangs() {
    let hub = Hub::start().await;
    let listener = example(&hub, "listen.py", &[]);
    listener.wait_for_log("listening").await;
    hub.post(json!([status("bob", "failed"), hang("ada.1")])).await;
    assert_eq!(lines(&listener, 1).await[0]["agent"], "ada.1");
}

#[tokio::test]
async fn a_follower_that_starts_amid_changes_sees_each_agent_once() {
    let hub = Hub::start().await;
    hub.post(status("0", "working")).await;
    let (follower, mut agents) = (example(&hub, "follow.py", &[]), 1);
    wait_for("the follower to follow", async || {
        for _ in 0..20 {
            hub.post(status(&agents.to_string(), "working")).await;
            agents += 1;
        }
        follower.stdout().contains("change")
    })
    .await;
    let seen = lines(&follower, agents).await;
    let mut names: Vec<usize> = seen.iter().map(|line| line["agent"].as_str().unwrap().parse().unwrap()).collect();
    names.sort_unstable();
    assert_eq!((names, &seen[0]["when"]), ((0..agents).collect(), &json!("present")));
}

#[tokio::test]
async fn a_durable_subscriber_acts_once_on_each_agent_that_is_still_stuck() {
    let hub = Hub::start().await;
    let print = r#"printf '["%s", %s]\n' "$STUCK_AGENT" "$(date +%s%3N)""#;
    let start = || example(&hub, "on_stuck.py", &["--per-minute", "120", "--", "sh", "-c", print]);
    let hung = async |agent: &str| {
        hub.post(hang(agent)).await;
        hub.wait_for_health(&format!("mesh/{agent}"), "hung").await;
    };
    let first = start();
    first.wait_for_log("following").await;
    hub.post(json!({ "source": "mesh", "agent": "ada", "state": "working", "every": 3600, "stall_after": 0.05 })).await;
    assert_eq!(lines(&first, 1).await[0][0], "ada");
    drop(first);

    // All this happens while it is away. Ada's hang is the incident that began with her stall.
    let stalled = hub.get("/v1/agents/mesh/ada").await;
    hub.post(json!({ "source": "mesh", "agent": "ada", "state": "working", "every": 0.02, "stall_after": 0.05 })).await;
    assert_eq!(hub.wait_for_health("mesh/ada", "hung").await["incident"], stalled["incident"]);
    hub.post(json!({ "source": "mesh", "agent": "imported", "state": "working", "age": 3600 })).await;
    for agent in ["recovered", "bob", "cy"] {
        hung(agent).await;
    }
    hub.post(status("recovered", "working")).await;

    let runs = lines(&start(), 2).await;
    assert_eq!([&runs[0][0], &runs[1][0]], ["bob", "cy"]);
    assert!(runs[1][1].as_i64().unwrap() - runs[0][1].as_i64().unwrap() >= 500, "{runs:?}");
}
