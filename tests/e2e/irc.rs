//! The IRC adapter, with real agentirc servers.

use std::time::Duration;

use serde_json::{Value, json};
use tenko_harness::{Hub, Ircd, Process, Resident, free_port, run, tenko, wait_for};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

/// Far inside the deadline, so that a loaded machine makes no resident miss it.
const BEAT: Duration = Duration::from_millis(250);
const TERMS: [&str; 6] = ["--every", "1", "--silent-after", "5", "--poll", "0.2"];

fn adapter(hub: &Hub, server: &str) -> Process {
    let mut command = tenko(&["adapter", "irc", "--name", "mesh", "--server", server, "--nats", &hub.nats_url()]);
    command.args(TERMS).arg("--data").arg(hub.scratch().join("adapter"));
    Process::spawn(command)
}

async fn wait_for_state(hub: &Hub, nick: &str, state: &str) -> Value {
    hub.wait_for(&format!("/v1/agents/mesh/{nick}"), |agent| agent["state"] == state).await
}

async fn wait_for_vouch(hub: &Hub) -> Value {
    let source = async || hub.get("/v1/sources").await["sources"][0].clone();
    let before = source().await["last_vouch"].clone();
    wait_for("a vouch", async || Some(source().await).filter(|it| it["last_vouch"] != before)).await
}

/// Every agent that has ever needed attention, with its health then.
async fn raised(hub: &Hub) -> Vec<String> {
    let changes = hub.changes().await.into_iter().filter(|it| it["attention"] == true && it["kind"] != "finding");
    let name = |it: Value| format!("{} {}", it["agent"].as_str().unwrap_or("source"), it["health"].as_str().unwrap());
    let mut raised: Vec<_> = changes.map(name).collect();
    raised.sort();
    raised
}

async fn beating(server: &Ircd, name: &str, state: &str) -> Resident {
    let resident = server.resident(name).await;
    resident.beat(state, json!({"task": "review", "tokens_in": 100, "tokens_out": 10}), BEAT).await;
    resident
}

#[tokio::test]
async fn a_frozen_resident_is_hung_and_a_slow_or_idle_one_is_not() {
    let server = Ircd::start("alpha").await;
    let config = "[[source]]\nname = 'mesh'\ntype = 'irc'\nevery = 1\nsilent_after = '5s'\npoll = 0.2\n";
    let hub = Hub::builder().config(format!("{config}server = '{}'", server.address())).start().await;
    let mut hangs = hub.subscribe("tenko.changes.hung.>").await;
    let idle = server.resident("idle").await;
    idle.publish("idle", json!({})).await;
    let (_slow, frozen) = (beating(&server, "slow", "thinking").await, beating(&server, "frozen", "working").await);
    frozen.send("MODE alpha-frozen +A").await;
    wait_for_state(&hub, "alpha-frozen", "working").await;
    frozen.freeze();

    let (subject, change) = hangs.next().await;
    assert_eq!((&*subject, &change["task"]), ("tenko.changes.hung.mesh.alpha-frozen", &json!("review")));
    let hung = hub.wait_for_health("mesh/alpha-frozen", "hung").await;
    assert_eq!((&hung["labels"]["server"], &hung["tokens_in"]), (&json!("alpha"), &json!(100)));
    let table = hub.run(&["agents", "--attention"]).await.success();
    assert!(table.contains("alpha-frozen") && table.contains("hung") && !table.contains("alpha-slow"), "{table}");
    let slow = hub.get("/v1/agents/mesh/alpha-slow").await;
    assert_eq!((&slow["state"], &slow["native"]), (&json!("working"), &json!("thinking")));
    assert_eq!(hub.get("/v1/agents/mesh/alpha-idle").await["health"], "ok");

    // The server drops a frozen client after three minutes, by this same path, and then shows it `offline`.
    drop(frozen);
    let failed = hub.wait_for_health("mesh/alpha-frozen", "failed").await;
    assert_eq!(failed["incident"], hung["incident"]);
    assert_eq!(raised(&hub).await, ["alpha-frozen failed", "alpha-frozen hung"]);
}

#[tokio::test]
async fn only_a_connection_that_ends_at_work_is_a_failure_even_after_the_adapter_restarts() {
    let (server, hub) = tokio::join!(Ircd::start("alpha"), Hub::start());
    let mut watcher = adapter(&hub, &server.address());
    let same_since = Resident::presence("working", json!({})).replace("working", "offline");
    let endings = [
        ("killed", "working", "", "failed"),
        ("flagged", "thinking", "MODE alpha-flagged +A", "failed"),
        ("quits", "working", "QUIT", "failed"),
        ("renamed", "working", "NICK alpha-other", "failed"),
        ("listens", "listening", "", "offline"),
        ("rests", "idle", "", "offline"),
        ("drains", "draining", "QUIT", "offline"),
        ("leaves", "working", &Resident::presence("offline", json!({})), "offline"),
        ("curt", "working", &format!("{same_since}\r\nQUIT"), "offline"),
    ];
    for (name, state, last_words, _) in endings {
        let resident = beating(&server, name, state).await;
        hub.wait_for(&format!("/v1/agents/mesh/alpha-{name}"), |agent| agent["native"] == state).await;
        resident.freeze();
        resident.send(last_words).await;
    }
    for (name, _, _, state) in endings {
        wait_for_state(&hub, &format!("alpha-{name}"), state).await;
    }
    let unseen = beating(&server, "unseen", "working").await;
    unseen.send("MODE alpha-unseen +A").await;
    wait_for_state(&hub, "alpha-unseen", "working").await;
    wait_for_vouch(&hub).await;
    wait_for_vouch(&hub).await;

    watcher.kill();
    drop(unseen);
    let _watcher = adapter(&hub, &server.address());
    wait_for_state(&hub, "alpha-unseen", "failed").await;
    wait_for_vouch(&hub).await;
    let failed = ["flagged", "killed", "quits", "renamed", "unseen"].map(|name| format!("alpha-{name} failed"));
    assert_eq!(raised(&hub).await, failed);
    assert_eq!(hub.get("/v1/summary").await["attention"], 5);
    assert_eq!(hub.get("/v1/summary").await["tokens_in"], 1000);
}

#[tokio::test]
async fn a_dead_server_is_one_source_down_and_no_hang() {
    let (mut server, hub) = tokio::join!(Ircd::start("alpha"), Hub::start());
    let _watcher = adapter(&hub, &server.address());
    let _residents = (beating(&server, "ada", "working").await, beating(&server, "bo", "working").await);
    wait_for_state(&hub, "alpha-bo", "working").await;
    wait_for_vouch(&hub).await;

    server.process.kill();
    let down = hub.wait_for("/v1/sources", |all| all["sources"][0]["health"] == "down").await;
    assert!(down["sources"][0]["reason"].as_str().unwrap().contains(&server.address()), "{down}");
    hub.wait_for_health("mesh/alpha-ada", "unknown").await;

    server.restart().await;
    let _ada = beating(&server, "ada", "working").await;
    hub.wait_for("/v1/agents/mesh/alpha-ada", |it| it["state"] == "working" && it["health"] == "ok").await;
    wait_for_state(&hub, "alpha-bo", "offline").await;
    assert_eq!(raised(&hub).await, ["source down"]);
}

/// Carries one link at a time from `port` to `to`, until it is aborted.
async fn cable(port: u16, to: u16) -> JoinHandle<()> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let _ = copy_bidirectional(&mut near, &mut TcpStream::connect(("127.0.0.1", to)).await.unwrap()).await;
        }
    })
}

#[tokio::test]
async fn a_linked_pair_works_and_a_lost_link_is_no_wave_of_failures() {
    let (cable_port, nobody) = (free_port(), [("beta", free_port())]);
    let (alpha, hub, both) = tokio::join!(Ircd::linked("alpha", free_port(), &nobody), Hub::start(), Hub::start());
    let link = cable(cable_port, alpha.port).await;
    let mut beta = Ircd::linked("beta", free_port(), &[("alpha", cable_port)]).await;
    let _watchers =
        (adapter(&hub, &alpha.address()), adapter(&both, &format!("{},{}", alpha.address(), beta.address())));
    let mut residents = vec![beating(&alpha, "near", "working").await];
    for number in 0..20 {
        residents.push(beating(&beta, &number.to_string(), "working").await);
    }
    let frozen = beta.resident("frozen").await;
    frozen.publish("working", json!({})).await;
    assert_eq!(hub.wait_for_health("mesh/beta-frozen", "hung").await["labels"]["server"], "beta");

    link.abort();
    hub.wait_for("/v1/summary", |summary| summary["by_state"]["offline"] == 20).await;
    let findings = hub.wait_for("/v1/findings", |all| all["findings"][0].is_object()).await;
    assert!(findings["findings"][0]["message"].as_str().unwrap().contains("beta"), "{findings}");
    assert_eq!(hub.get("/v1/agents/mesh/beta-frozen").await["health"], "hung");
    wait_for_vouch(&both).await;
    assert_eq!(both.get("/v1/summary").await["by_state"]["working"], 22, "each server is watched by itself");

    let _link = cable(cable_port, alpha.port).await;
    hub.wait_for("/v1/summary", |summary| summary["by_state"]["working"] == 22).await;
    hub.wait_for("/v1/findings", |all| all["findings"] == json!([])).await;

    beta.process.kill();
    for hub in [&hub, &both] {
        let summary = hub.wait_for("/v1/summary", |summary| summary["by_state"]["offline"] == 20).await;
        assert_eq!(summary["tokens_in"], 2100);
        assert_eq!(wait_for_vouch(hub).await["health"], "ok");
        assert_eq!(raised(hub).await, ["beta-frozen hung"]);
    }
}

#[tokio::test]
async fn odd_rows_forged_events_and_a_flood_cost_nobody() {
    let (server, hub) = tokio::join!(Ircd::start("alpha"), Hub::start());
    let odd_task = r#"PRESENCE :{"state":"idle","since":"\ud800","task":"\u001b[2J\u0000 PRESENCEEND \udc00"}"#;
    let names = ["é/*.>", "Case", "case", "with space :colon", &"n".repeat(3000)];
    let mut residents = Vec::new();
    for name in names {
        residents.push(server.resident(name).await);
        residents.last().unwrap().send(odd_task).await;
    }
    let wide = server.resident("wide").await;
    wide.publish("idle", json!({"task": "😀".repeat(128)})).await;
    let watcher = adapter(&hub, &server.address());
    assert_eq!(wait_for_state(&hub, "alpha-wide", "idle").await["task"], "😀".repeat(128));
    let all = hub.wait_for("/v1/agents?state=idle", |all| all["total"] == 6).await;
    let odd = all["agents"].as_array().unwrap().iter().find(|it| it["agent"] == "alpha-é/*.>").unwrap();
    assert!(odd["task"].as_str().unwrap().starts_with("\u{1b}[2J\0 PRESENCEEND \u{fffd}"), "{odd}");

    // {"nick":"alpha-wide","server":"alpha","state":"working","since":"x","last_refresh":9e9}
    let forged = "eyJuaWNrIjoiYWxwaGEtd2lkZSIsInNlcnZlciI6ImFscGhhIiwic3RhdGUiOiJ3b3JraW5nIiwic2luY2UiOiJ4IiwibGFzdF9yZWZyZXNoIjo5ZTl9";
    residents[1].send(&format!("EVENTPUB presence.update * :{forged}")).await;
    watcher.wait_for_log("it speaks for another nick").await;

    let flood: Vec<_> = (1..=3000).map(|tokens| Resident::presence("idle", json!({"tokens_in": tokens}))).collect();
    residents[2].send(&flood.join("\r\n")).await;
    watcher.wait_for_log("fell behind").await;
    hub.wait_for("/v1/agents/mesh/alpha-case", |agent| agent["tokens_in"] == 3000).await;
    residents[1].publish("listening", json!({})).await;
    wait_for_state(&hub, "alpha-Case", "working").await;
    assert_eq!(hub.get("/v1/summary").await["tokens_in"], 3000);
    assert!(!hub.changes().await.iter().any(|it| it["agent"] == "alpha-wide" && it["state"] != "idle"));
}

#[tokio::test]
async fn a_server_without_presence_is_down_and_says_why() {
    // A stand-in for agentirc 9.11, which takes the subscriptions and knows no PRESENCE.
    let listener = TcpListener::bind(("127.0.0.1", 0)).await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(stream).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                let answer = match line.split(' ').next() {
                    Some("USER") => ":old 001 tenko :Welcome\r\n",
                    Some("PRESENCE") => ":old 421 tenko PRESENCE :Unknown command\r\n",
                    _ => continue,
                };
                let _ = lines.get_mut().write_all(answer.as_bytes()).await;
            }
        }
    });
    let hub = Hub::start().await;
    let _watcher = adapter(&hub, &address);
    let down = hub.wait_for("/v1/sources", |all| all["sources"][0]["health"] == "down").await;
    let reason = down["sources"][0]["reason"].as_str().unwrap();
    assert!(reason.contains("this server has no PRESENCE; it needs agentirc 9.12 or later"), "{reason}");

    let data = hub.scratch().join("adapter");
    let refusal = async |args: &[&str]| {
        let mut command = tenko(&["adapter", "irc", "--nats", &hub.nats_url(), "--data", data.to_str().unwrap()]);
        command.args(args);
        run(command).await.failure()
    };
    assert!(refusal(&["--name=mesh", "--server", &address]).await.contains("another adapter is using"));
    assert!(refusal(&["--server", &address]).await.contains("--name"));
    assert!(refusal(&["--name=a.b", "--server", &address]).await.contains("A-Z a-z"));
    assert!(refusal(&["--name=b", "--server=127.0.0.1:port"]).await.contains("HOST:PORT"));
    assert!(refusal(&["--name=b", "--server", &address, "--silent-after=9"]).await.contains("above `every`"));
    assert!(refusal(&["--name=b", "--server", &address, "--poll=0"]).await.contains("`poll`"));
    assert_eq!(
        hub.get("/v1/sources").await["sources"].as_array().unwrap().len(),
        1,
        "a refused start leaves no source"
    );
}
