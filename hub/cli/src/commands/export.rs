use std::{io::Write, process::ExitCode};

use reqwest::Method;

use crate::{client::HubArgs, runtime, terminal};

/// Print the hub's log as JSON Lines, for `tenko replay`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko export > log.jsonl
  tenko export | tenko replay - --config stricter.toml")]
pub struct Args {
    #[command(flatten)]
    hub: HubArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    runtime::brief(async {
        let client = args.hub.client()?;
        let mut response = client.send(client.request(Method::GET, "/v1/export")).await?;
        let mut out = terminal::stdout();
        let broke_off = |cause: reqwest::Error| anyhow::anyhow!("the export broke off: {}", cause.without_url());
        while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
            out.write_all(&chunk)?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    })
}
