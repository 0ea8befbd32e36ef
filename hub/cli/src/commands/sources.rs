use std::{io::Write, process::ExitCode};

use tenko_schemas::{Health, api};

use crate::{
    client::HubArgs,
    runtime,
    terminal::{self, Column, Styled, Table},
};

/// List the systems that report to the hub, and whether each is up
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko sources
  tenko sources --json | jq -r '.sources[] | select(.health == \"down\") | .source'")]
pub struct Args {
    #[command(flatten)]
    hub: HubArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let answer: api::Sources = runtime::brief(args.hub.client()?.get("/v1/sources", &()))?;
    if args.hub.json {
        terminal::print_json(&answer)?;
    } else if answer.sources.is_empty() {
        terminal::note("no source has reported yet; see `tenko send --help` and `tenko adapter --help`");
    } else {
        print(&answer.sources)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(sources: &[api::Source]) -> std::io::Result<()> {
    let mut table = Table::new([
        Column::new("SOURCE").shrinks_to(16),
        Column::new("HEALTH"),
        Column::new("FOR").right(),
        Column::new("AGENTS").right(),
        Column::new("EVENTS").right().spare(2),
        Column::new("HOSTS").shrinks_to(12).spare(1),
        Column::new("REASON").shrinks_to(24),
    ]);
    for source in sources {
        table.row([
            source.source.as_str().into(),
            source.health.into(),
            terminal::age(source.since).into(),
            source.agents.to_string().into(),
            source.events.to_string().into(),
            source.hosts.join(",").into(),
            source.reason.as_str().into(),
        ]);
    }
    let mut out = terminal::stdout();
    table.print(&mut out)?;
    for source in sources {
        if let Some(refusal) = &source.last_refusal {
            let count = Styled::new(format!("{}: {} refused", source.source, source.refused)).like(Health::Late);
            writeln!(out, "{count}; the latest was {}", Styled::new(refusal))?;
        }
    }
    out.flush()
}
