//! The adapters' shell, embedded as a program would embed it, with a real NATS server.

use std::path::Path;

use async_nats::jetstream::{self, stream};
use serde_json::{Value, json};
use tenko_adapters::{nats, shell::Shell};
use tenko_harness::{Hub, Nats, free_port, json_lines, run, tenko, wait_for};
use tenko_schemas::{Event, Kind, Seconds, State, limits, subjects};

async fn open(url: &str, data: &Path) -> Shell {
    let client = nats::Settings::default().at(url).connect_as_source("mine").await.unwrap();
    Shell::open(client, "mine", data, Seconds(1.0)).await.unwrap()
}

fn log_config() -> stream::Config {
    stream::Config { name: subjects::LOG_STREAM.into(), subjects: vec![subjects::events("*")], ..Default::default() }
}

async fn make_log(nats: &Nats, config: stream::Config) {
    jetstream::new(nats.client().await).create_stream(config).await.unwrap();
}

/// The messages in the log, each as its events.
async fn messages(nats: &Nats) -> Vec<Vec<Value>> {
    let log = jetstream::new(nats.client().await).get_stream(subjects::LOG_STREAM).await.unwrap();
    let mut messages = Vec::new();
    for seq in 1..=log.cached_info().state.last_sequence {
        let payload = log.get_raw_message(seq).await.unwrap().payload;
        messages.push(json_lines(str::from_utf8(&tenko_schemas::packed::unpack(&payload).unwrap()).unwrap()));
    }
    messages
}

async fn story(nats: &Nats) -> Vec<String> {
    let word = |event: Value| match (event["agent"].as_str(), &event["up"], event["error"].as_str()) {
        (Some(agent), ..) => agent.to_owned(),
        (_, Value::Bool(true), _) => "vouch".to_owned(),
        (_, _, error) => error.unwrap_or("starting").to_owned(),
    };
    messages(nats).await.into_iter().flatten().map(word).collect()
}

#[tokio::test]
async fn events_outlive_an_outage_and_a_crash_in_order_and_no_vouch_is_sent_late() {
    let (mut nats, data) = (Nats::start().await, tempfile::tempdir().unwrap());
    make_log(&nats, log_config()).await;
    let mut shell = open(&nats.url(), data.path()).await;
    shell.push(Event::status("before", State::Idle));
    assert!(shell.vouch().await);

    nats.process.stop().await;
    shell.push(Event { age: Some(Seconds(100.0)), ..Event::status("during", State::Idle) });
    shell.save_checkpoint(1, &42).await.unwrap();
    assert!(!shell.vouch().await);
    shell.push(Event::status("unflushed", State::Idle));
    drop(shell);

    let mut shell = open(&nats.url(), data.path()).await;
    assert_eq!((shell.checkpoint(1), shell.checkpoint::<u8>(2)), (Some(42), None));
    shell.push(Event::status("later", State::Idle));
    assert!(!shell.vouch().await);
    nats.restart().await;
    wait_for("a vouch", async || shell.vouch().await).await;
    shell.down(&anyhow::anyhow!("it broke")).await;
    shell.close().await.unwrap();

    let mut story = story(&nats).await;
    assert_eq!(story.remove(0), "starting");
    story.retain(|word| word != "starting");
    assert_eq!(story, ["before", "vouch", "during", "later", "vouch", "it broke"]);
    let during = messages(&nats).await.into_iter().flatten().find(|event| event["agent"] == "during").unwrap();
    assert!((100.05..200.0).contains(&during["age"].as_f64().unwrap()), "{during}");
    assert_eq!(std::fs::read_dir(data.path().join("sources/mine/spool")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_missing_or_full_log_and_a_lost_acknowledgement_neither_lose_nor_double() {
    let (nats, data) = (Nats::start().await, tempfile::tempdir().unwrap());
    let mut shell = open(&nats.url(), data.path()).await;
    shell.push(Event::status("no log", State::Idle));
    assert!(!shell.vouch().await);
    make_log(&nats, stream::Config { max_bytes: 10, discard: stream::DiscardPolicy::New, ..log_config() }).await;
    shell.push(Event::status("full", State::Idle));
    assert!(!shell.vouch().await);
    jetstream::new(nats.client().await).update_stream(log_config()).await.unwrap();
    wait_for("a vouch", async || shell.vouch().await).await;

    // A frozen server takes the message, and stores it only after the shell has given up on it.
    nats.process.pause();
    shell.push(Event::status("unacknowledged", State::Idle));
    assert!(!shell.vouch().await);
    nats.process.resume();
    wait_for("a vouch", async || shell.vouch().await).await;

    let mut story = story(&nats).await;
    story.retain(|word| word != "starting");
    assert_eq!(story, ["no log", "full", "vouch", "unacknowledged", "vouch"]);
}

#[tokio::test]
async fn events_share_messages_within_the_servers_limit_and_a_bad_one_costs_only_itself() {
    let (nats, data) = (Nats::builder().config("max_payload: 65536").start().await, tempfile::tempdir().unwrap());
    make_log(&nats, log_config()).await;
    let mut shell = open(&nats.url(), data.path()).await;
    let detail = |bytes| Some(serde_json::value::to_raw_value(&"x".repeat(bytes)).unwrap());
    shell.push(Event::status("", State::Idle));
    shell.push(Event { detail: detail(limits::EVENT_BYTES), ..Event::activity("over ours", "read") });
    shell.push(Event { detail: detail(70_000), ..Event::activity("over the server's", "read") });
    shell.send_all((0..10_000).map(|number| Event::status(number.to_string(), State::Working))).await;
    wait_for("a vouch", async || shell.vouch().await).await;

    assert_eq!(shell.refused(), 2);
    assert!(messages(&nats).await.len() < 50);
    let agents = story(&nats).await.into_iter().filter(|word| word != "starting" && word != "vouch");
    assert!(agents.eq((0..10_000).map(|number| number.to_string())));
}

#[tokio::test]
async fn usage_counts_once_even_if_jetstream_has_forgotten_its_message() {
    let hub = Hub::start().await;
    let mut heard = hub.subscribe(&subjects::events("mine")).await;
    let mut shell = open(&hub.nats_url(), hub.scratch()).await;
    shell.push(Event { tokens_in: Some(7), ..Event::about(Kind::Usage, "ada") });
    shell.flush().await;
    let usage = wait_for("the event", async || Some(heard.next().await.1).filter(|it| it["kind"] == "usage")).await;
    hub.publish(&subjects::events("mine"), usage.to_string()).await;
    assert_eq!(hub.get("/v1/agents/mine/ada").await["tokens_in"], json!(7));
}

#[tokio::test]
async fn logins_work_and_no_secret_is_shown() {
    let nats = Nats::builder().args(&["--user", "ada", "--pass", "p@ss word"]).start().await;
    let with = |login: &str| format!("nats://{login}@127.0.0.1:{}", nats.port);
    let settings = nats::Settings::default().at(&format!("127.0.0.1:{}, {}", free_port(), with("ada:p%40ss%20word")));
    settings.connect("test").await.unwrap();
    assert!(!format!("{settings:?} {}", settings.addresses().unwrap()).contains("p%40"));
    let (nats_user, nats_password) = (Some("ada".into()), "p@ss word".parse().ok());
    nats::Settings { nats_user, nats_password, ..Default::default() }.at(&nats.url()).connect("test").await.unwrap();

    let (data, server) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    for (url, cause) in [(with("ada:hunter2"), "authorization"), ("http://ada:hunter2@127.0.0.1".into(), "nats://")] {
        let mut command = tenko(&["adapter", "irc", "--name", "mesh", "--server", &server, "--nats", &url]);
        command.arg("--data").arg(data.path());
        let refusal = run(command).await.failure();
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
    }
}
