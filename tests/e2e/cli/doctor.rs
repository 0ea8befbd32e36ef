use std::fs;

use serde_json::json;
use tenko_harness::{Aop, Board, Hub, Nats, free_port, run, tenko};

/// Each check as "verdict what: message". The exit status must agree with them.
async fn doctor(args: &[&str], config: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tenko.toml"), config).unwrap();
    let mut command = tenko(&["doctor", "--json", "--config", "tenko.toml"]);
    command.args(args).current_dir(&folder).env("TENKO_DATA", "data");
    command.env("TENKO_LISTEN", format!("127.0.0.1:{}", free_port()));
    if !args.contains(&"--nats") {
        command.env("TENKO_NATS_LISTEN", format!("127.0.0.1:{}", free_port()));
    }
    let output = run(command).await;
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "it writes nothing");
    let report: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    let line = |check: &serde_json::Value| {
        let [verdict, what, message] = ["verdict", "what", "message"].map(|field| check[field].as_str().unwrap());
        format!("{verdict} {what}: {message}")
    };
    let lines: Vec<_> = report["checks"].as_array().unwrap().iter().map(line).collect();
    assert_eq!(output.status.success(), !lines.iter().any(|line| line.starts_with("fix")));
    lines
}

#[track_caller]
fn has(lines: &[String], start: &str, words: &str) {
    assert!(lines.iter().any(|line| line.starts_with(start) && line.contains(words)), "{start} {words}: {lines:#?}");
}

#[tokio::test]
async fn a_good_set_up_needs_no_fix() {
    let (repository, server) = (tempfile::tempdir().unwrap(), Board::start().await);
    Aop::new(&repository).feature("search", "building", "");
    let source = format!("[[source]]\nname = 'shop'\ntype = 'aop'\nroot = {:?}\n", repository.path());
    let lines = doctor(&[], &format!("{source}[[notify]]\ntype = 'webhook'\nurl = '{}/hook'", server.url)).await;
    assert!(lines.iter().all(|line| !line.starts_with("fix")), "{lines:#?}");
    has(&lines, "ok source shop", "1 agent");
    has(&lines, "ok receiver webhook", "answers");
    has(&lines, "ok nats", "the hub will run");
}

#[tokio::test]
async fn each_fault_is_named_with_its_fix_and_no_secret_is_shown() {
    has(&doctor(&[], "listn = 1").await, "fix config", "did you mean `listen`");
    has(&doctor(&["--read-token", "r"], "").await, "fix config", "TENKO_TOKEN");
    has(&doctor(&["--data", "tenko.toml/data"], "").await, "fix disk", "--data");
    let shut = format!("127.0.0.1:{}", free_port());
    let config = format!(
        "token = 's3cret'\n[[source]]\nname = 'shop'\ntype = 'aop'\nroot = 'gone'\n\
         [[source]]\nname = 'mesh'\ntype = 'irc'\nserver = '{shut}'\n\
         [[notify]]\ntype = 'slack'\nurl = 'http://{shut}/s3cret'"
    );
    let lines = doctor(&["--nats", &format!("nats://ops:s3cret@{shut}")], &config).await;
    has(&lines, "fix nats", &shut);
    has(&lines, "fix source shop", "check `root`");
    has(&lines, "fix source mesh", &shut);
    has(&lines, "fix receiver slack", "check its `url`");
    assert!(!lines.concat().contains("s3cret"), "{lines:#?}");

    let nats = Nats::builder().config("max_payload: 65536").start().await;
    let lines = doctor(&["--nats", &nats.url(), "--replicas", "3"], "").await;
    has(&lines, "fix nats", "max_payload");
    has(&lines, "fix nats", "--replicas");
}

#[tokio::test]
async fn a_running_hub_is_asked_what_it_knows() {
    let hub = Hub::start().await;
    hub.post(json!({ "source": "mesh", "kind": "source", "up": false, "error": "no route" })).await;
    hub.publish("tenko.events.shop", "{}").await;
    let (listen, nats) = (hub.url().replace("http://", ""), hub.nats_url().replace("nats://", ""));
    let lines = doctor(&["--listen", &listen, "--nats-listen", &nats], "").await;
    has(&lines, "ok hub", "ready");
    has(&lines, "ok log", "records");
    has(&lines, "fix source mesh", "no route");
    has(&lines, "note source shop", "1 of its events");
    has(&doctor(&["--nats-listen", &nats], "").await, "fix nats", "--nats-listen");
}
