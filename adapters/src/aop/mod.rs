//! Agentic Orchestrator, read from the files that it leaves under `.aop/`.
//!
//! [`project::Project`] is the translator, and does no I/O. [`tree::Tree`] feeds it what has changed.

mod agents;
mod feature;
mod findings;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod lease;
mod ledger;
mod project;
mod runs;
#[cfg(test)]
mod tests;
mod tree;
mod worker_events;

use std::{
    convert::Infallible,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use tenko_schemas::{Seconds, spoken_duration};

use self::{project::Options, tree::Tree};
use crate::shell::{Polled, RetryAfter, Shell};

const CHECKPOINT_VERSION: u32 = 1;
/// An old checkpoint costs only a second reading of what came after it.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// Follow Agentic Orchestrator's features, workers, runs and leases
#[derive(Clone, Debug, clap::Args, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The repository whose `.aop` folder is read. Nothing is written there
    #[arg(long, value_name = "DIR")]
    pub root: PathBuf,
    /// How long a worker's turn may be silent: twice AOP's timeout for a call, and a minute
    #[arg(long, value_name = "SECONDS", default_value_t = default_turn_timeout())]
    #[serde(default = "default_turn_timeout")]
    pub turn_timeout: Seconds,
    /// Keep the last 4 KiB of a failed call's stderr, which may hold secrets
    #[arg(long)]
    #[serde(default)]
    pub keep_stderr: bool,
    /// How often to vouch, and to look for changes that came with no notification
    #[arg(long, value_name = "SECONDS", default_value_t = default_poll())]
    #[serde(default = "default_poll")]
    pub poll: Seconds,
}

/// AOP's shipped config allows a call 1,800 seconds, and a turn can make two.
fn default_turn_timeout() -> Seconds {
    Seconds(2.0 * 1800.0 + 60.0)
}

fn default_poll() -> Seconds {
    Seconds(2.0)
}

impl Settings {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.turn_timeout.millis() > 0, "`turn_timeout` must be above 0");
        Ok(())
    }
}

pub(crate) async fn watch(settings: &Settings, shell: &mut Shell) -> anyhow::Result<Infallible> {
    let mut root = std::path::absolute(&settings.root).context("`root` must name a folder")?;
    if root.ends_with(".aop") {
        root.pop();
    }
    let options = Options {
        root: root.to_string_lossy().into_owned(),
        turn_timeout: settings.turn_timeout,
        keep_stderr: settings.keep_stderr,
    };
    let tree = Tree::new(root, options, shell.checkpoint(CHECKPOINT_VERSION).unwrap_or_default());
    Ok(shell.poll(Aop { tree: Some(Box::new(tree)), saved: None, is_waiting: false }).await)
}

struct Aop {
    /// `None` while a blocking thread has it.
    tree: Option<Box<Tree>>,
    saved: Option<Instant>,
    is_waiting: bool,
}

impl Aop {
    async fn off_thread<T: Send + 'static>(&mut self, work: fn(&mut Tree) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut tree = self.tree.take().context("reading has failed before; restart the adapter")?;
        let (outcome, tree) = tokio::task::spawn_blocking(move || (work(&mut tree), tree)).await?;
        self.tree = Some(tree);
        // Looking costs the system nothing, so there is no reason to back off.
        outcome.map_err(|cause| RetryAfter { reason: format!("{cause:#}"), wait: Duration::ZERO }.into())
    }

    fn is_checkpoint_due(&self) -> bool {
        self.saved.is_none_or(|saved| saved.elapsed() >= CHECKPOINT_EVERY)
    }

    /// Only once all that has been read is handed to the shell.
    async fn save(&mut self, shell: &mut Shell) -> anyhow::Result<()> {
        if self.is_checkpoint_due()
            && let Some(checkpoint) = self.tree.as_mut().and_then(|tree| tree.unsaved())
        {
            shell.save_checkpoint(CHECKPOINT_VERSION, checkpoint).await?;
            self.saved = Some(Instant::now());
        }
        Ok(())
    }
}

impl Polled for Aop {
    async fn poll(&mut self, shell: &mut Shell) -> anyhow::Result<()> {
        let plan = self.off_thread(Tree::plan).await?;
        let waiting = plan.missing.map(|folder| format!("waiting for {folder:?} to appear"));
        if let Some(waiting) = waiting.as_ref().filter(|_| !self.is_waiting) {
            tracing::info!("source {} is {waiting}", shell.source());
        }
        self.is_waiting = waiting.is_some();
        shell.set_note(waiting);

        let (began, mut bytes, mut events) = (Instant::now(), 0, 0);
        let (mut shown, mut vouched) = (began, began);
        let mut read_ahead = None;
        loop {
            let step = match read_ahead.take() {
                Some(step) => step?,
                None => self.off_thread(Tree::step).await?,
            };
            (bytes, events) = (bytes + step.bytes, events + step.events.len());
            if step.more && !step.is_current && !self.is_checkpoint_due() {
                // An import reads its next step while this one is sent.
                read_ahead = Some(tokio::join!(self.off_thread(Tree::step), shell.send_all(step.events)).0);
            } else {
                shell.send_all(step.events).await;
                if step.is_current {
                    shell.flush().await;
                }
                self.save(shell).await?;
            }
            if !step.more {
                break;
            }
            if step.is_current && vouched.elapsed() >= shell.every() {
                shell.vouch().await;
                vouched = Instant::now();
            }
            if shown.elapsed() >= PROGRESS_EVERY {
                let total = plan.bytes.max(bytes).max(1);
                let (per_cent, megabytes) = (bytes * 100 / total, total.div_ceil(1_000_000));
                tracing::info!(
                    "source {} is importing: {per_cent}% of {megabytes} MB, {events} events",
                    shell.source()
                );
                shown = Instant::now();
            }
        }
        if plan.is_first && events > 0 || shown > began {
            let took = spoken_duration(began.elapsed().as_millis() as i64);
            tracing::info!("source {} has caught up: {events} events in {took}", shell.source());
        }
        Ok(())
    }

    async fn woken(&mut self) {
        match &mut self.tree {
            Some(tree) => tree.changed().await,
            None => std::future::pending().await,
        }
    }
}
