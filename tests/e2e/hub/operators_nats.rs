use std::path::Path;

use tenko_harness::{Hub, Nats, command, free_port, program, run, wait_for};

use super::{each, published, status};

/// A self-signed certificate for 127.0.0.1 that is good for a server and a client, and its key.
pub async fn certificate(folder: &Path, name: &str) -> (String, String) {
    let [certificate, key] = ["pem", "key"].map(|end| format!("{}/{name}.{end}", folder.display()));
    let mut openssl = command(program("openssl"));
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(' '));
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]);
    openssl.args(["-subj", &format!("/CN={name}"), "-out", &certificate, "-keyout", &key]);
    run(openssl).await.success();
    (certificate, key)
}

#[tokio::test]
async fn a_password_may_come_in_the_url_and_is_never_shown() {
    let nats = Nats::builder().args(&["--user", "ops", "--pass", "s3cret@1"]).start().await;
    let url = |password| nats.url().replace("://", &format!("://ops:{password}@"));
    let refusal = Hub::builder().nats(url("s3cret-wrong")).refusal().await;
    assert!(refusal.contains("--nats-") && !refusal.contains("s3cret"), "{refusal}");

    let hub = Hub::builder().nats(url("s3cret%401")).start().await;
    hub.post(status("ada", "idle")).await;
    assert!(hub.nats_server_id().is_none() && !hub.logs().contains("s3cret"));
}

#[tokio::test]
async fn tls_is_verified_both_ways() {
    let folder = tempfile::tempdir().unwrap();
    let (server, server_key) = certificate(folder.path(), "server").await;
    let (client, client_key) = certificate(folder.path(), "client").await;
    let tls = ["--tlsverify", "--tlscert", &server, "--tlskey", &server_key, "--tlscacert", &client];
    let nats = Nats::builder().args(&tls).args(&["--auth", "s3cret"]).start().await;
    let trusting = |authority: &str| {
        let files = ["--nats-ca", authority, "--nats-cert", &client, "--nats-key", &client_key];
        Hub::builder().nats(nats.url()).env("TENKO_NATS_TOKEN", "s3cret").args(&files)
    };
    assert!(trusting(&client).refusal().await.contains("certificate"));
    let hub = trusting(&server).start().await;
    hub.post(status("ada", "failed")).await;
    assert_eq!(each(&hub.changes().await, "health"), ["failed"]);
}

#[tokio::test]
async fn a_server_with_no_jetstream_is_refused_by_name() {
    let port = free_port().to_string();
    let mut plain = command(program("nats-server"));
    plain.args(["-a", "127.0.0.1", "-p", &port]);
    let plain = tenko_harness::Process::spawn(plain);
    plain.wait_for_log("Server is ready").await;
    assert!(Hub::builder().nats(format!("nats://127.0.0.1:{port}")).refusal().await.contains("JetStream"));
}

#[tokio::test]
async fn while_nats_is_away_the_hub_answers_but_takes_nothing() {
    let mut nats = Nats::start().await;
    let mut hub = Hub::builder().nats(nats.url()).start().await;
    hub.post(status("ada", "working")).await;
    assert!(hub.get("/api/v1/query?query=tenko_agents").await["warnings"].is_null());
    nats.kill();
    wait_for("the hub to notice", async || hub.try_get("/readyz").await.0 == 503).await;
    let (code, answer) = hub.try_post("/v1/events", status("refused", "idle")).await;
    assert!(code == 503 && answer["error"].as_str().unwrap().contains("NATS"), "{code} {answer}");
    assert_eq!(hub.get("/v1/agents/mesh/ada").await["health"], "ok");
    assert!(hub.run(&["agents"]).await.stderr.contains("out of date"));
    let graph = hub.get("/api/v1/query?query=tenko_agents").await;
    assert!(graph["warnings"][0].as_str().unwrap().contains("out of date") && graph["data"]["result"][0].is_object());

    nats.restart().await;
    hub.wait_until_ready().await;
    hub.post(status("bob", "idle")).await;
    assert_eq!(each(&published(&hub).await, "agent"), ["ada", "bob"]);
}

#[tokio::test]
async fn a_message_of_several_megabytes_is_folded_if_the_server_takes_it() {
    let nats = Nats::builder().config("max_payload: 8MB").start().await;
    let hub = Hub::builder().nats(nats.url()).start().await;
    let padded = format!("{}{}", status("ada", "idle"), " ".repeat(7 << 20));
    let jetstream = async_nats::jetstream::new(nats.client().await);
    let seq = jetstream.publish("tenko.events.mesh", padded.into()).await.unwrap().await.unwrap().sequence;
    assert_eq!(hub.get(&format!("/v1/agents/mesh/ada?min_seq={seq}")).await["state"], "idle");
}
