//! The NATS server, the hub's own or an operator's.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use async_nats::{
    Client,
    jetstream::{self, ErrorCode, response::Response, stream},
};
use indicatif::HumanBytes;
use tenko_schemas::{limits, subjects};
use tokio::time::timeout;

use super::{Report, Verdict};
use crate::{commands::serve, config::HubFlags, nats_child};

const CONNECT_WAIT: Duration = Duration::from_secs(10);

pub async fn check(report: &mut Report, flags: &HubFlags, hub_runs: bool) {
    let outcome = look(report, flags, hub_runs).await;
    report.unless_failed("nats", outcome);
}

async fn look(report: &mut Report, flags: &HubFlags, hub_runs: bool) -> anyhow::Result<()> {
    let mut settings = flags.nats.clone();
    if let Some(own) = serve::own_nats_settings(flags, &flags.data_folder()?)? {
        if !hub_runs {
            let (program, (major, minor)) = own.check().await?;
            report.add("nats", Verdict::Ok, format!("the hub will run {}, version {major}.{minor}", program.display()));
            note_version(report, (major, minor) >= (2, 10));
            return Ok(());
        }
        settings = settings.at(&format!("nats://{}", nats_child::on_this_machine(own.listen)));
    }
    let addresses = settings.addresses()?;
    let connecting = timeout(CONNECT_WAIT, settings.connect("tenko doctor"));
    let client = connecting.await.with_context(|| format!("NATS at {addresses} does not answer; check --nats"))??;
    let server = client.server_info();
    ensure!(server.jetstream, "the server at {addresses} has no JetStream; start it with --jetstream");
    ensure!(client.is_server_compatible(2, 9, 0), "the server is version {}; upgrade it to 2.9", server.version);
    report.add("nats", Verdict::Ok, format!("version {} answers at {addresses}", server.version));
    note_version(report, client.is_server_compatible(2, 10, 0));
    if server.max_payload < limits::MESSAGE_BYTES {
        let advice = format!(
            "it takes messages of {} bytes, too few for large events; set max_payload to 1MB",
            server.max_payload
        );
        report.add("nats", Verdict::Fix, advice);
    }
    let replicas = flags.replicas.unwrap_or(1);
    ensure!(replicas == 1 || server.cluster.is_some(), "the server is in no cluster; leave out --replicas");
    report.outcome("log", log(client, replicas).await);
    Ok(())
}

fn note_version(report: &mut Report, can_sync: bool) {
    if !can_sync {
        let advice = "a power cut can lose 2.9's last two minutes of events; from 2.10 on it can sync each second";
        report.add("nats", Verdict::Note, advice);
    }
}

async fn log(client: Client, replicas: usize) -> anyhow::Result<String> {
    let subject = format!("STREAM.INFO.{}", subjects::LOG_STREAM);
    let answer = jetstream::new(client).request(subject, &serde_json::json!({})).await;
    let advice = "JetStream does not answer; let this user publish to $JS.API.>, and see that most of a cluster is up";
    let stream::Info { config, state, cluster, .. } = match answer.context(advice)? {
        Response::Ok(info) => info,
        Response::Err { error } if error.error_code() == ErrorCode::STREAM_NOT_FOUND => {
            return Ok("there is none yet; the hub will make it".to_owned());
        }
        Response::Err { error } => bail!("NATS will not describe it: {error}"),
    };
    let copies = config.num_replicas;
    ensure!(copies >= replicas, "it has {copies} of {replicas} replicas; start a hub with --replicas {replicas}");
    if let Some(away) = cluster.iter().flat_map(|cluster| &cluster.replicas).find(|peer| peer.offline || !peer.current)
    {
        bail!("its replica on {} is away or behind; bring that server back", away.name);
    }
    let used = HumanBytes(state.bytes);
    let is_full = u64::try_from(config.max_bytes).is_ok_and(|cap| state.bytes > cap / 10 * 9);
    ensure!(!is_full, "at {used} it is nearly full; see that a hub runs to trim it, or raise --log-size");
    Ok(format!("{} records in {used}", state.messages))
}
