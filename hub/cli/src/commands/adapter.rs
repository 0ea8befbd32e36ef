use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use tenko_adapters::{Adapter, nats};
use tenko_schemas::check_source_name;

use crate::{flags, runtime};

/// Run one adapter beside its system, publishing to a hub's NATS
#[derive(clap::Args)]
#[command(subcommand_value_name = "TYPE", subcommand_help_heading = "Types", mut_args(for_every_type))]
#[command(after_help = "\
Examples:
  tenko adapter irc --name mesh --server 127.0.0.1:6667
  tenko adapter irc --name mesh --server 127.0.0.1:6667 --nats tls://hub.example:4222 --nats-creds mesh.creds

Without --nats it publishes to the hub on this machine.")]
pub struct Args {
    /// The source's name: 1 to 64 of A-Z a-z 0-9 _ - (required)
    #[arg(long, value_name = "SOURCE")]
    name: Option<String>,
    /// The folder for its spool and checkpoint [default: tenko, in your data folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    nats: nats::Settings,
    #[command(subcommand)]
    adapter: Adapter,
}

/// Lets these flags follow the type. clap cannot require such a flag, so `run` does.
fn for_every_type(flag: clap::Arg) -> clap::Arg {
    flag.global(true)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let name = args.name.context("name the source with --name, such as --name mesh")?;
    check_source_name(&name).map_err(|invalid| anyhow::anyhow!("--name: {}", invalid.problem))?;
    let data = args.data.map_or_else(flags::default_data_folder, Ok)?;
    runtime::service(async |stop| match stop.run_until_cancelled(args.nats.connect_as_source(&name)).await {
        Some(client) => args.adapter.run(&name, client?, &data, stop).await,
        None => Ok(()),
    })?;
    Ok(ExitCode::SUCCESS)
}
