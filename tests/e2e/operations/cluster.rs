//! Several hubs, and three NATS servers with the shipped config.

use std::fs;

use async_nats::jetstream;
use futures_util::future::join_all;
use serde_json::json;
use tenko_harness::{Hub, HubBuilder, Nats, NatsBuilder, free_port, repository, wait_for};
use tenko_schemas::subjects;

use super::{tokens_in, usage};
use crate::hub::each;

pub const TOKEN: &str = "cluster-token";

pub struct Cluster {
    pub nodes: Vec<Nats>,
}

impl Cluster {
    pub async fn start(version: fn() -> NatsBuilder) -> Self {
        let shipped = fs::read_to_string(repository().join("deploy/nats-cluster.conf")).unwrap();
        let peers = [(); 3].map(|()| free_port());
        let routes = (1..).zip(peers).map(|(n, port)| format!("NATS_PEER_{n}: 'nats://peer:pw@127.0.0.1:{port}'\n"));
        let routes: String = routes.collect();
        let nodes = peers.map(|peer| {
            // The harness gives the port on the command line, which wins.
            let variables = format!(
                "NATS_NAME: n{peer}\nNATS_LISTEN: '127.0.0.1:1'\nNATS_PEER_PASSWORD: pw\n\
                 NATS_PEER_LISTEN: '127.0.0.1:{peer}'\nTENKO_NATS_TOKEN: '{TOKEN}'\n{routes}"
            );
            version().config(variables + &shipped).spawn()
        });
        for node in &nodes {
            node.wait_until_ready().await;
        }
        Self { nodes: nodes.into() }
    }

    pub fn urls(&self) -> String {
        self.nodes.iter().map(Nats::url).collect::<Vec<_>>().join(",")
    }

    pub fn hub(&self) -> HubBuilder {
        Hub::builder().nats(self.urls()).env("TENKO_NATS_TOKEN", TOKEN)
    }

    pub async fn stream(&self, name: &str) -> jetstream::stream::Stream {
        wait_for(name, async || {
            let urls: Vec<_> = self.nodes.iter().map(Nats::url).collect();
            let client = async_nats::ConnectOptions::with_token(TOKEN.into()).connect(urls).await?;
            anyhow::Ok(jetstream::new(client).get_stream(name).await?)
        })
        .await
    }
}

/// 2.10.23 to 2.10.29 have a race at their start, after which the server can say nothing to its cluster. It takes
/// two cores to lose it.
pub fn newer() -> NatsBuilder {
    Nats::builder().newer().env("GOMAXPROCS", "1")
}

async fn outlives_its_first_server(version: fn() -> NatsBuilder) {
    let mut cluster = Cluster::start(version).await;
    let mut first = cluster.hub().start().await;
    first.post(usage("call-1", 120)).await;
    let home = cluster.stream(subjects::LOG_STREAM).await.cached_info().cluster.clone().unwrap().leader.unwrap();
    first.stop().await;

    let mut second = cluster.hub().args(&["--replicas", "3"]).start().await;
    first.restart().await;
    for name in [subjects::LOG_STREAM, subjects::CHANGES_STREAM, subjects::SNAPSHOTS_STREAM] {
        wait_for("two more copies", async || {
            let replicas = cluster.stream(name).await.cached_info().cluster.clone().unwrap().replicas;
            replicas.iter().filter(|replica| replica.current && replica.lag.is_none()).count() == 2
        })
        .await;
    }
    cluster.nodes.iter_mut().find(|node| node.process.logs().contains(&format!("Name:     {home}"))).unwrap().kill();
    wait_for("a new leader", async || second.try_post("/v1/events", usage("call-2", 5)).await.0 == 200).await;
    second.wait_until_ready().await;
    let new = cluster.hub().start().await;
    assert_eq!(tokens_in(&new).await, 125);
    first.wait_for("/v1/summary", |summary| summary["tokens_in"] == 125).await;
}

#[tokio::test]
async fn streams_that_exist_get_their_replicas_and_outlive_their_first_server() {
    tokio::join!(outlives_its_first_server(Nats::builder), outlives_its_first_server(newer));
}

#[tokio::test]
async fn servers_that_restart_after_a_trim_keep_the_snapshot_and_the_rest_of_the_log() {
    let mut cluster = Cluster::start(Nats::builder).await;
    let mut hub = cluster.hub().args(&["--replicas", "3", "--keep-log", "1s"]).start().await;
    let seq = hub.post(usage("call-1", 120)).await;
    let log = cluster.stream(subjects::LOG_STREAM).await;
    wait_for("a trim", async || log.get_info().await.unwrap().state.first_sequence > seq).await;
    hub.post(usage("call-2", 5)).await;
    hub.kill();
    cluster.nodes.iter_mut().for_each(Nats::kill);
    join_all(cluster.nodes.iter_mut().map(Nats::restart)).await;
    assert_eq!(tokens_in(&cluster.hub().start().await).await, 125);
}

#[tokio::test]
async fn agents_of_a_dead_hub_are_not_called_hung_while_they_move_to_another() {
    let nats = Nats::start().await;
    let (mut dying, other) =
        (Hub::builder().nats(nats.url()).start().await, Hub::builder().nats(nats.url()).start().await);
    let beat = |agent| json!({"source": "mesh", "agent": agent, "state": "working", "silent_after": 5});
    dying.post(json!([beat("moving"), beat("frozen")])).await;
    dying.kill();
    // A stall, which no handover delays, shows when the 5 s are over.
    other.post(json!({"source": "mesh", "agent": "timer", "state": "working", "stall_after": 5.5})).await;
    other.wait_for_health("mesh/timer", "stalled").await;
    other.post(beat("moving")).await;
    other.wait_for_health("mesh/frozen", "hung").await;
    let changes = other.changes().await;
    assert_eq!(each(changes.iter().filter(|change| change["health"] == "hung"), "agent"), ["frozen"]);
}

#[tokio::test]
async fn a_hub_that_waits_for_its_cluster_answers_probes_and_says_so() {
    let mut cluster = Cluster::start(Nats::builder).await;
    cluster.nodes[1..].iter_mut().for_each(Nats::kill);
    let [mut hub, mut stopped] = [(); 2].map(|()| cluster.hub().args(&["--replicas", "3"]).spawn());
    stopped.process.wait_for_log("waiting for the cluster").await;
    stopped.stop().await;
    hub.process.wait_for_log("waiting for the cluster").await;
    assert_eq!(hub.get("/healthz").await["status"], "alive");
    let (code, answer) = hub.try_get("/readyz").await;
    assert!(code == 503 && answer["error"].as_str().unwrap().contains("waiting for the cluster"), "{code} {answer}");
    join_all(cluster.nodes[1..].iter_mut().map(Nats::restart)).await;
    hub.wait_until_ready().await;
    hub.post(usage("call-1", 120)).await;
    assert_eq!(tokens_in(&hub).await, 120);
}
