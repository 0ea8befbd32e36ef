//! Presence on agentirc servers.

mod connection;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod mesh;
mod resident;
#[cfg(test)]
mod tests;
mod wire;

use std::{convert::Infallible, mem, time::Duration};

use anyhow::{anyhow, bail, ensure};
use serde::Deserialize;
use tenko_schemas::{Seconds, Time, clip};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use self::{
    connection::{PATIENCE, Report, Reporter, keep_connected},
    mesh::{Heard, Mesh},
    resident::Terms,
};
use crate::shell::Shell;

const CHECKPOINT_VERSION: u32 = 1;
/// The next list makes up for beats that a checkpoint lacks, so they need not be saved at once.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const QUEUE: usize = 4096;
const PORT: u16 = 6667;
const EVERY: Seconds = Seconds(30.0);
const POLL: Seconds = Seconds(1.0);

/// Watch the residents of agentirc servers
#[derive(Clone, Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The server, or several of one mesh with commas between
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',')]
    #[serde(deserialize_with = "tenko_schemas::saved::one_or_several")]
    pub server: Vec<String>,
    /// How often a busy resident beats
    #[arg(long, value_name = "SECONDS", default_value_t = EVERY)]
    #[serde(default = "every")]
    pub every: Seconds,
    /// The silence after which a busy resident is hung [default: three times --every]
    #[arg(long, value_name = "SECONDS")]
    pub silent_after: Option<Seconds>,
    /// How often to ask each server whether it is there, and to vouch
    #[arg(long, value_name = "SECONDS", default_value_t = POLL)]
    #[serde(default = "poll")]
    pub poll: Seconds,
}

fn every() -> Seconds {
    EVERY
}

fn poll() -> Seconds {
    POLL
}

/// What a server has shown since the last vouch.
#[derive(Clone)]
enum Round {
    Awaited,
    Over { began: Instant },
    Down(String),
}

impl Settings {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        self.terms().and(self.addresses()).map(drop)
    }

    fn terms(&self) -> anyhow::Result<Terms> {
        let (every, silent_after) = (self.every, self.silent_after.unwrap_or(Seconds(3.0 * self.every.0)));
        ensure!((0.01..=86_400.0).contains(&every.0), "`every` is {every}; give from 0.01 seconds to a day");
        ensure!(silent_after > every, "`silent_after` is {silent_after}, and must be above `every`, which is {every}");
        Ok(Terms { every, silent_after })
    }

    fn addresses(&self) -> anyhow::Result<Vec<String>> {
        let typed = self.server.iter().flat_map(|servers| servers.split(',')).filter(|it| !it.trim().is_empty());
        let addresses = typed.map(address).collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(!addresses.is_empty(), "`server` names no server; write HOST:PORT");
        Ok(addresses)
    }

    pub(crate) async fn watch(&self, shell: &mut Shell) -> anyhow::Result<Infallible> {
        let (terms, addresses) = (self.terms()?, self.addresses()?);
        let mut mesh = Mesh::new(addresses.len(), terms, shell.checkpoint(CHECKPOINT_VERSION).unwrap_or_default());
        shell.flush().await;
        let mut rounds = vec![Round::Awaited; addresses.len()];
        let (sender, mut receiver) = mpsc::channel(QUEUE);
        let mut connections = JoinSet::new();
        for (index, address) in addresses.into_iter().enumerate() {
            connections.spawn(keep_connected(address, shell.every(), Reporter(index, sender.clone())));
        }
        let (mut reports, mut saved) = (Vec::new(), Instant::now());
        loop {
            tokio::select! {
                _ = receiver.recv_many(&mut reports, QUEUE) => {}
                Some(Err(cause)) = connections.join_next() => bail!(cause),
            }
            let mut has_news_of_a_round = false;
            for (index, report) in reports.drain(..) {
                has_news_of_a_round |= take(report, index, &mut mesh, &mut rounds[index]);
            }
            shell.send_all(mem::take(&mut mesh.out.events)).await;
            if has_news_of_a_round && !rounds.iter().any(|round| matches!(round, Round::Awaited)) {
                conclude(&mut rounds, &mut mesh, shell).await;
                if mesh.out.must_save || (mesh.out.changed && saved.elapsed() > CHECKPOINT_EVERY) {
                    (mesh.out.must_save, mesh.out.changed, saved) = (false, false, Instant::now());
                    if let Err(cause) = shell.save_checkpoint(CHECKPOINT_VERSION, &mesh.memory).await {
                        tracing::warn!("source {} has no checkpoint: {cause:#}", shell.source());
                    }
                }
            }
            shell.flush().await;
        }
    }
}

/// True if the report ends a round, well or badly.
fn take(report: Report, index: usize, mesh: &mut Mesh, round: &mut Round) -> bool {
    match report {
        Report::RoundOver { began } => *round = Round::Over { began },
        Report::CaughtUp(asker) => {
            // A connection that has stopped listening is about to say why.
            let _ = asker.send(mesh.questions(index, Time::now()));
            return false;
        }
        Report::Heard(heard, time) => {
            let failure = if let Heard::Down(reason) = &heard { Some(reason.clone()) } else { None };
            if let Heard::Connected(_) = heard {
                *round = Round::Awaited;
            }
            mesh.hear(index, heard, time);
            let Some(reason) = failure else { return false };
            *round = Round::Down(reason);
        }
    }
    true
}

/// Vouches if any server is there. The residents of the others are then cut off, which a finding says.
async fn conclude(rounds: &mut [Round], mesh: &mut Mesh, shell: &mut Shell) {
    let (mut failures, mut is_fresh) = (Vec::new(), true);
    for round in rounds.iter_mut() {
        match round {
            Round::Down(reason) => failures.push(reason.clone()),
            Round::Over { began } => {
                is_fresh &= began.elapsed() < shell.every() + PATIENCE;
                *round = Round::Awaited;
            }
            Round::Awaited => {}
        }
    }
    if failures.len() == rounds.len() {
        shell.down(&anyhow!(failures.join("; "))).await;
    } else if is_fresh {
        mesh.settle(Time::now());
        shell.send_all(mem::take(&mut mesh.out.events)).await;
        shell.set_note((!failures.is_empty()).then(|| failures.join("; ")));
        shell.vouch().await;
    }
}

fn address(typed: &str) -> anyhow::Result<String> {
    let typed = typed.trim();
    let url = url::Url::parse(&if typed.contains("://") { typed.to_owned() } else { format!("irc://{typed}") });
    ensure!(!typed.contains('@'), "agentirc has no login, so `server` takes only HOST:PORT");
    match url.as_ref().map(|url| (url.scheme(), url.host_str(), url.port())) {
        Ok(("irc", Some(host), port)) => Ok(format!("{host}:{}", port.unwrap_or(PORT))),
        Ok(("ircs", ..)) => bail!("agentirc has no TLS; run the adapter beside it, or reach it through a tunnel"),
        _ => bail!("`server` is {:?}; write HOST:PORT, such as 127.0.0.1:{PORT}", clip(typed, 100)),
    }
}
