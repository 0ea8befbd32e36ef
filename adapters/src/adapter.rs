//! The adapters that `tenko adapter` and the config's `[[source]]` tables can name.

use std::{collections::HashSet, convert::Infallible, path::Path};

use anyhow::bail;
use tenko_schemas::Seconds;
use tokio_util::sync::CancellationToken;

use crate::{
    aop, board, instar, irc,
    shell::{Shell, check_poll},
};

/// A type of system, with its settings.
#[derive(Clone, Debug, clap::Subcommand, serde::Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Adapter {
    Aop(aop::Settings),
    Board(board::Settings),
    Instar(instar::Settings),
    Irc(irc::Settings),
}

impl Adapter {
    /// How often it vouches.
    pub fn poll(&self) -> Seconds {
        match self {
            Self::Aop(settings) => settings.poll,
            Self::Board(settings) => settings.poll,
            Self::Instar(settings) => settings.poll,
            Self::Irc(settings) => settings.poll,
        }
    }

    /// Refuses values that can never work. It reaches out to nothing.
    pub fn check(&self) -> anyhow::Result<()> {
        check_poll(self.poll())?;
        match self {
            Self::Aop(settings) => settings.check(),
            Self::Board(settings) => settings.check(),
            Self::Instar(settings) => settings.check(),
            Self::Irc(settings) => settings.check(),
        }
    }

    /// Watches the system until the future is dropped. Only settings that can never work make it return.
    pub async fn watch(&self, shell: &mut Shell) -> anyhow::Result<Infallible> {
        self.check()?;
        match self {
            Self::Aop(settings) => aop::watch(settings, shell).await,
            Self::Board(settings) => board::watch(settings, shell).await,
            Self::Instar(settings) => instar::watch(settings, shell).await,
            Self::Irc(settings) => settings.watch(shell).await,
        }
    }

    /// Runs as the source `name` until `stop`. Its spool and checkpoint are in `data/sources/<name>`.
    pub async fn run(
        self,
        name: &str,
        client: async_nats::Client,
        data: &Path,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let mut shell = Shell::open(client, name, data, self.poll()).await?;
        let outcome = stop.run_until_cancelled(self.watch(&mut shell)).await.transpose();
        shell.close().await?;
        outcome.map(drop)
    }

    /// Reads the system once, and says what is there. It publishes and stores nothing; the caller bounds its time.
    pub async fn probe(&self, name: &str) -> anyhow::Result<String> {
        let (mut shell, collected) = Shell::collecting(name, self.poll());
        let first_verdict = async {
            let mut agents = HashSet::new();
            loop {
                let event = collected.next().await;
                agents.extend(event["agent"].as_str().map(str::to_owned));
                let found = || format!("{} agent{}", agents.len(), if agents.len() == 1 { "" } else { "s" });
                match (event["up"].as_bool(), event["error"].as_str()) {
                    (Some(true), Some(note)) => return Ok(format!("{}; {note}", found())),
                    (Some(true), None) => return Ok(found()),
                    (Some(false), Some(error)) => bail!("{error}"),
                    _ => {}
                }
            }
        };
        tokio::select! {
            Err(error) = self.watch(&mut shell) => Err(error),
            verdict = first_verdict => verdict,
        }
    }
}
