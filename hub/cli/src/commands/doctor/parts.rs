//! Sources and receivers: what a running hub knows of them, and a look of our own at the others.

use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::future::join_all;
use tenko_schemas::{Health, api};
use tokio::time::timeout;

use super::{Report, Verdict};
use crate::{client::Client, config::Config};

const PROBE_WAIT: Duration = Duration::from_secs(20);

pub async fn sources(report: &mut Report, config: &Config, hub: Option<&Client>) {
    let known = match hub {
        Some(hub) => report.unless_failed("hub", hub.get::<api::Sources>("/v1/sources", &()).await),
        None => None,
    };
    let known = known.map(|known| known.sources).unwrap_or_default();
    for source in &known {
        let what = format!("source {}", source.source);
        match source.health {
            Health::Ok => report.add(&what, Verdict::Ok, &source.reason),
            _ if source.intermittent => report.add(&what, Verdict::Note, &source.reason),
            _ => {
                let advice = format!("if it is gone for good, run tenko forget --source {}", source.source);
                report.add(&what, Verdict::Fix, format!("{}; {advice}", source.reason));
            }
        }
        if source.hosts.len() > 1 {
            let hosts = source.hosts.join(" and ");
            report.add(&what, Verdict::Fix, format!("adapters on {hosts} share this name; rename one"));
        }
        if let Some(last) = &source.last_refusal {
            report.add(
                &what,
                Verdict::Note,
                format!("{} of its events were refused; the last: {last}", source.refused),
            );
        }
    }
    // A second adapter beside a running one could disturb it, as by taking its nick.
    let others = config.adapters.iter().filter(|(name, _)| known.iter().all(|source| source.source != *name));
    let probes = others.map(async |(name, adapter)| (name, timeout(PROBE_WAIT, adapter.probe(name)).await));
    for (name, outcome) in join_all(probes).await {
        let too_slow = |_| anyhow!("one reading took over {} s; check its address", PROBE_WAIT.as_secs());
        report.outcome(&format!("source {name}"), outcome.map_err(too_slow).flatten());
    }
}

pub async fn receivers(report: &mut Report, config: &Config, hub: Option<&Client>) {
    let Ok(address) = config.flags.http_address() else { return };
    let Some(alerts) = report.unless_failed("receivers", config.alerts(address)) else { return };
    // A hub that refuses this has been reported with its sources.
    let known = match hub {
        Some(hub) => hub.get::<api::Receivers>("/v1/receivers", &()).await.map(|it| it.receivers).unwrap_or_default(),
        None => Vec::new(),
    };
    if alerts.receivers.is_empty() && known.is_empty() {
        report.add("receivers", Verdict::Note, "nobody is notified; add a [[notify]] to the config");
    }
    let failing: Vec<_> = known.iter().filter(|receiver| receiver.failing_since.is_some()).collect();
    for receiver in &failing {
        let said = format!("the hub's last try failed: {}", receiver.error.as_deref().unwrap_or_default());
        report.add(&format!("receiver {}", receiver.name), Verdict::Fix, said + "; check its address and its token");
    }
    let others = alerts.receivers.iter().filter(|receiver| failing.iter().all(|it| it.name != receiver.name));
    for (name, outcome) in join_all(others.map(async |receiver| (&receiver.name, receiver.probe().await))).await {
        let said = outcome.map(|()| "its server answers; `tenko notify test` sends it a message".to_owned());
        report.outcome(&format!("receiver {name}"), said.context("its server cannot be reached; check its `url`"));
    }
}
