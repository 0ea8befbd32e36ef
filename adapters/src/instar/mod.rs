//! instar: a supervisor that stops an idle agent's server, and starts it again when a message comes.

mod fleet;
mod folder;
mod roots;
mod sight;
#[cfg(test)]
mod tests;
mod translate;

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    io,
    time::Duration,
};

use anyhow::ensure;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tenko_schemas::{Seconds, Time, client};
use tokio::task::spawn_blocking;

use self::{fleet::Fleet, sight::Probe, translate::Rules};
use crate::shell::{Polled, Shell};

const CHECKPOINT_VERSION: u32 = 1;
/// Half of the supervisor's own pace, so that no sleep passes unseen.
const POLL: Seconds = Seconds(5.0);
const WAKE_TIMEOUT: Seconds = Seconds(30.0);
const THIS_MACHINE: &str = "http://127.0.0.1";
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
const PROBES_AT_ONCE: usize = 128;
const ANSWER_BYTES: usize = 1024 * 1024;

/// Watch instar agents through their project folders and their ports on this machine
#[derive(Clone, Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
#[group(id = "instar")]
pub struct Settings {
    /// Project folders, or patterns such as '~/agents/*'. A quoted pattern also finds folders made later
    #[arg(long, value_name = "DIR", required = true, num_args = 1..)]
    #[serde(deserialize_with = "tenko_schemas::saved::one_or_several")]
    pub root: Vec<String>,
    /// How long a wake may be asked for and not begin before it is hung
    #[arg(long, value_name = "DURATION", default_value_t = WAKE_TIMEOUT)]
    #[serde(default = "default_wake_timeout")]
    pub wake_timeout: Seconds,
    /// How often to look
    #[arg(long, value_name = "SECONDS", default_value_t = POLL)]
    #[serde(default = "default_poll")]
    pub poll: Seconds,
}

fn default_wake_timeout() -> Seconds {
    WAKE_TIMEOUT
}

fn default_poll() -> Seconds {
    POLL
}

impl Settings {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.wake_timeout.0 >= 0.1, "--wake-timeout must be at least 0.1 seconds");
        roots::check(&self.root)
    }
}

pub async fn watch(settings: &Settings, shell: &mut Shell) -> anyhow::Result<Infallible> {
    let http = client::builder(&THIS_MACHINE.parse()?)
        // Only a new connection shows whether the port is still open.
        .pool_max_idle_per_host(0)
        .timeout(PROBE_TIMEOUT)
        .build()?;
    let fleet = shell.checkpoint(CHECKPOINT_VERSION).unwrap_or_default();
    Ok(shell.poll(Watcher { settings, http, fleet }).await)
}

struct Watcher<'a> {
    settings: &'a Settings,
    http: reqwest::Client,
    fleet: Fleet,
}

impl Polled for Watcher<'_> {
    async fn poll(&mut self, shell: &mut Shell) -> anyhow::Result<()> {
        let (patterns, host) = (self.settings.root.clone(), shell.host().to_owned());
        let ports = self.with_fleet(move |fleet| fleet.survey(&patterns)).await??;
        // The supervisor writes its marker before it stops a server, so the files are read after the probes.
        let probes = self.probe_all(ports).await;
        let rules = Rules { poll: self.settings.poll, wake_timeout: self.settings.wake_timeout };
        let events = self.with_fleet(move |fleet| fleet.look(&probes, &host, Time::now(), rules)).await?;
        shell.send_all(events).await;
        shell.save_checkpoint(CHECKPOINT_VERSION, &self.fleet).await
    }
}

impl Watcher<'_> {
    /// Does `work`, which reads files, off the async threads.
    async fn with_fleet<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Fleet) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let mut fleet = std::mem::take(&mut self.fleet);
        let (outcome, fleet) = spawn_blocking(move || (work(&mut fleet), fleet)).await?;
        self.fleet = fleet;
        Ok(outcome)
    }

    async fn probe_all(&self, ports: BTreeSet<u16>) -> HashMap<u16, Probe> {
        let probes = ports.into_iter().map(|port| async move {
            (
                port,
                self.ask(port).await.unwrap_or_else(|error| if is_refusal(error) { Probe::Shut } else { Probe::Mute }),
            )
        });
        stream::iter(probes).buffer_unordered(PROBES_AT_ONCE).collect().await
    }

    async fn ask(&self, port: u16) -> reqwest::Result<Probe> {
        let mut response = self.http.get(format!("{THIS_MACHINE}:{port}/health")).send().await?.error_for_status()?;
        let mut body = Vec::new();
        while body.len() < ANSWER_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Probe::read(&body, Time::now()))
    }
}

/// Only this shows a shut port. Our own troubles, such as too many open files, must not read as a crash.
fn is_refusal(error: reqwest::Error) -> bool {
    let error = anyhow::Error::from(error);
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|it| it.kind() == io::ErrorKind::ConnectionRefused)
}
