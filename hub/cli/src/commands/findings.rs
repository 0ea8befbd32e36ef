use std::process::ExitCode;

use tenko_schemas::{Health, api};

use crate::{
    client::HubArgs,
    runtime,
    terminal::{self, Column, Styled, Table},
};

/// List what is wrong beyond one agent's health, such as a spent budget or a clash of leases
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko findings
  tenko findings --source board --attention
  tenko findings --json | jq -r '.findings[].message'")]
pub struct Args {
    /// Only these sources, separated by commas
    #[arg(long, value_delimiter = ',')]
    source: Vec<String>,
    /// Leave out those that are only for information
    #[arg(long, short)]
    attention: bool,
    #[command(flatten)]
    hub: HubArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut answer: api::Findings = runtime::brief(args.hub.client()?.get("/v1/findings", &()))?;
    let open = answer.findings.len();
    answer.findings.retain(|found| {
        (found.attention || !args.attention) && (args.source.is_empty() || args.source.contains(&found.source))
    });
    if args.hub.json {
        terminal::print_json(&answer)?;
    } else if answer.findings.is_empty() {
        terminal::note(if open == 0 { "no finding is open" } else { "no finding matches" });
    } else {
        answer.findings.sort_by_key(|found| !found.attention);
        print(&answer.findings)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(findings: &[api::OpenFinding]) -> std::io::Result<()> {
    let mut table = Table::new([
        Column::new("SOURCE").shrinks_to(16),
        Column::new("FINDING").shrinks_to(20),
        Column::new("SUBJECT").shrinks_to(12).spare(1),
        Column::new("FOR").right(),
        Column::new("MESSAGE").shrinks_to(24),
    ]);
    for found in findings {
        let name = &found.finding.name;
        let name =
            if found.attention { Styled::new(name).like(Health::Finding) } else { format!("{name} (note)").into() };
        table.row([
            found.source.as_str().into(),
            name.muted(found.acknowledged, found.silenced),
            found.finding.subject.as_deref().into(),
            terminal::age(found.since).into(),
            found.finding.message.as_str().into(),
        ]);
    }
    table.show()
}
