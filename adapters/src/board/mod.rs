//! The Agents board: a hosted service where agents post statuses and messages. This adapter only reads.

mod answer;
mod channel;
mod checks;
mod client;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod messages;
mod row;
mod status;
#[cfg(test)]
mod tests;
mod translate;

use std::{convert::Infallible, path::PathBuf};

use anyhow::{anyhow, ensure};
use tenko_schemas::Seconds;

use self::{
    answer::Failure,
    client::Client,
    row::Row,
    translate::{Board, Poll, Rules},
};
use crate::shell::{Polled, RetryAfter, Shell};

const CHECKPOINT_VERSION: u32 = 1;
const POLL: Seconds = Seconds(15.0);
const DEAD_AFTER: Seconds = Seconds(1800.0);
const AGENT: &str = "tenko";

/// Watch an Agents board (d2). Its token comes from TENKO_BOARD_TOKEN or --board-token-file
#[derive(Clone, Debug, clap::Args, serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[group(id = "board")]
pub struct Settings {
    /// The board's address
    #[arg(long, value_name = "URL")]
    pub board_url: String,
    /// A file that holds the token. It is read again for each call
    #[arg(long, value_name = "FILE")]
    pub board_token_file: Option<PathBuf>,
    /// The agent name that the token was minted for
    #[arg(long, value_name = "NAME", default_value = AGENT)]
    #[serde(default = "default_agent")]
    pub board_agent: String,
    /// Watch only these roles, as a comma list
    #[arg(long, value_name = "ROLES")]
    pub roles: Option<String>,
    /// The board's threshold for declaring death, up to an hour. No agent is hung sooner
    #[arg(long, value_name = "DURATION", default_value_t = DEAD_AFTER)]
    #[serde(default = "default_dead_after")]
    pub dead_after: Seconds,
    /// Read who writes to whom, for timelines and the day's traffic table
    #[arg(long)]
    #[serde(default)]
    pub messages: bool,
    /// As --messages, and keep their text too
    #[arg(long)]
    #[serde(default)]
    pub message_text: bool,
    /// Read the private channel, where monitors escalate
    #[arg(long)]
    #[serde(default)]
    pub private_channel: bool,
    /// How often to ask the board
    #[arg(long, value_name = "SECONDS", default_value_t = POLL)]
    #[serde(default = "default_poll")]
    pub poll: Seconds,
}

fn default_agent() -> String {
    AGENT.to_owned()
}

fn default_dead_after() -> Seconds {
    DEAD_AFTER
}

fn default_poll() -> Seconds {
    POLL
}

impl Settings {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let dead_after = self.dead_after;
        ensure!(dead_after.0 <= 3600.0, "--dead-after is {dead_after} seconds, and a board's is at most 3600");
        self.client().map(drop)
    }

    fn client(&self) -> anyhow::Result<Client> {
        Client::new(&self.board_url, &self.board_agent, self.board_token_file.clone())
    }
}

pub async fn watch(settings: &Settings, shell: &mut Shell) -> anyhow::Result<Infallible> {
    let client = settings.client()?;
    if client.is_in_the_clear() {
        tracing::warn!("--board-url is not https, so the board's token crosses the network in the clear");
    }
    if !settings.private_channel {
        shell.set_note(Some("escalations on the private channel are not seen without --private-channel".to_owned()));
    }
    let board = shell.checkpoint(CHECKPOINT_VERSION).unwrap_or_default();
    Ok(shell.poll(Watcher { settings, client, board }).await)
}

struct Watcher<'a> {
    settings: &'a Settings,
    client: Client,
    board: Board,
}

impl Polled for Watcher<'_> {
    async fn poll(&mut self, shell: &mut Shell) -> anyhow::Result<()> {
        let poll = self.fetch().await.map_err(|Failure { reason, retry_after }| match retry_after {
            Some(wait) => RetryAfter { reason, wait }.into(),
            None => anyhow!(reason),
        })?;
        let rules = Rules { dead_after: self.settings.dead_after, message_text: self.settings.message_text };
        shell.send_all(self.board.translate(&poll, rules).map_err(anyhow::Error::msg)?).await;
        shell.save_checkpoint(CHECKPOINT_VERSION, &self.board).await
    }
}

impl Watcher<'_> {
    /// All or nothing. The rows come last, so that they are fresh when the shell vouches for them.
    async fn fetch(&mut self) -> Result<Poll, Failure> {
        let Self { settings, client, board } = self;
        let post = |post: serde_json::Value| post.is_object().then_some(post);
        let (mut poll, began) = (Poll::default(), client.now());
        if settings.messages || settings.message_text {
            let query = [("all", "1".to_owned()), ("since", board.messages.since(began).to_string())];
            poll.messages = Some(client.list("/api/v2/agents/messages", &query, post).await?);
        }
        if settings.private_channel {
            let query = [("since", board.channel.since(began).to_string())];
            poll.channel = Some(client.list("/api/v2/monitor/messages", &query, post).await?);
        }
        let roles = Vec::from_iter(settings.roles.as_ref().map(|roles| ("role", roles.replace(' ', ""))));
        let rows = client.list("/api/v2/monitor/agents", &roles, |row| Row::read(&row)).await?;
        poll.rows = rows.into_iter().filter_map(|row| row.without_calls_of(settings.board_agent.trim())).collect();
        poll.now = client.now();
        Ok(poll)
    }
}
