use std::process::ExitCode;

use reqwest::Method;
use tenko_schemas::{api, shown::agent_path, subjects};

use crate::{client::HubArgs, lookup, runtime, terminal};

/// Archive an agent or a retired source. Its history stays, and it comes back if it reports again
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko forget mesh/ada
  tenko forget --source old-laptop")]
pub struct Args {
    /// SOURCE/AGENT, or the agent's name alone if only one source has it
    #[arg(required_unless_present = "source", conflicts_with = "source")]
    agent: Option<String>,
    /// A whole source, with its agents and findings
    #[arg(long, env = "TENKO_FORGET_SOURCE")]
    source: Option<String>,
    #[command(flatten)]
    hub: HubArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    let (name, answer) = runtime::brief(async {
        let (name, path) = match &args.source {
            Some(source) => (format!("source {source}"), format!("/v1/sources/{}", subjects::token(source))),
            None => {
                let found = lookup::find(&client, &args.agent.unwrap_or_default()).await?;
                (found.full_name(), agent_path(&found.source, &found.agent))
            }
        };
        Ok((name, client.ask::<api::Done>(client.request(Method::DELETE, &path)).await?))
    })?;
    terminal::report(args.hub.json, &answer, format_args!("forgot {name}"))
}
