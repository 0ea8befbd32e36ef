use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{bail, ensure};
use futures_util::future::join_all;
use tenko_schemas::{Health, api};

use crate::{
    client::HubArgs,
    config::{Config, HubFlags},
    runtime,
    terminal::{self, Column, Styled, Table},
};

/// Try the receivers of notifications, or see how they are doing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko notify test --config tenko.toml
  tenko notify test pager --config tenko.toml
  tenko notify status")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Send a test message to the config's receivers. No hub needs to run
    Test {
        /// Only the receivers with these names
        names: Vec<String>,
        /// The hub's config file
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// List a hub's receivers, with what each has taken and why it fails
    Status(HubArgs),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.action {
        Action::Test { names, config } => test(&names, &config),
        Action::Status(hub) => status(&hub),
    }
}

fn test(names: &[String], file: &Path) -> anyhow::Result<ExitCode> {
    let config = Config::load(HubFlags { config: Some(file.into()), ..HubFlags::default() })?;
    let mut receivers = config.alerts(config.flags.http_address()?)?.receivers;
    ensure!(!receivers.is_empty(), "{} has no [[notify]]", file.display());
    let known: Vec<_> = receivers.iter().map(|receiver| receiver.name.clone()).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        bail!("there is no receiver {unknown:?}; choose from {}", known.join(", "));
    }
    receivers.retain(|receiver| names.is_empty() || names.contains(&receiver.name));
    let outcomes = runtime::brief(async { Ok(join_all(receivers.iter().map(|receiver| receiver.test())).await) })?;
    let mut out = terminal::stdout();
    for (receiver, outcome) in receivers.iter().zip(&outcomes) {
        let word = match outcome {
            Ok(()) => Styled::new("delivered").like(Health::Ok),
            Err(cause) => Styled::new(cause.to_string()).like(Health::Failed),
        };
        writeln!(out, "{}: {word}", receiver.name)?;
    }
    out.flush()?;
    Ok(if outcomes.iter().all(Result::is_ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn status(hub: &HubArgs) -> anyhow::Result<ExitCode> {
    let answer: api::Receivers = runtime::brief(hub.client()?.get("/v1/receivers", &()))?;
    if hub.json {
        terminal::print_json(&answer)?;
    } else if answer.receivers.is_empty() {
        terminal::note("the hub notifies nobody; add a [[notify]] to its config");
    } else {
        let mut table = Table::new([
            Column::new("RECEIVER"),
            Column::new("TYPE").spare(1),
            Column::new("DELIVERED").right(),
            Column::new("LAST").right(),
            Column::new("WAITING").right(),
            Column::new("DROPPED").right(),
            Column::new("FAILING").right(),
            Column::new("ERROR").shrinks_to(24),
        ]);
        let if_any = |count: u64| Styled::from((count > 0).then(|| count.to_string()).as_deref());
        for receiver in &answer.receivers {
            table.row([
                receiver.name.as_str().into(),
                receiver.kind.as_str().into(),
                receiver.delivered.to_string().into(),
                receiver.last_success.map(|at| terminal::age(at) + " ago").as_deref().into(),
                if_any(receiver.waiting),
                if_any(receiver.dropped),
                receiver.failing_since.map(terminal::age).as_deref().into(),
                Styled::from(receiver.error.as_deref()).like(Health::Failed),
            ]);
        }
        table.show()?;
    }
    Ok(ExitCode::SUCCESS)
}
