//! Checks a set-up, whether its hub runs or not. It writes nothing, and notifies nobody.

mod machine;
mod nats;
mod parts;

use std::{io::Write, process::ExitCode};

use serde::Serialize;
use tenko_schemas::Health;

use crate::{
    config::{Config, HubFlags},
    runtime,
    terminal::{self, Styled},
};

/// Check the config, the disk, NATS, each source and each receiver, and say what to fix
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko doctor
  tenko doctor --config /etc/tenko/tenko.toml

Give it the flags and variables that the hub has, and run it as the hub's user.
It exits with 1 if anything needs a fix.")]
pub struct Args {
    #[command(flatten)]
    hub: HubFlags,
    /// Print JSON, for programs
    #[arg(long, help_heading = None)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// It works, and could do so better.
    Note,
    Fix,
}

#[derive(Default, Serialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    what: String,
    verdict: Verdict,
    message: String,
}

impl Report {
    fn add(&mut self, what: &str, verdict: Verdict, message: impl ToString) {
        self.checks.push(Check { what: what.to_owned(), verdict, message: message.to_string() });
    }

    /// Adds a failure, or hands on a success.
    fn unless_failed<T>(&mut self, what: &str, outcome: anyhow::Result<T>) -> Option<T> {
        outcome.inspect_err(|cause| self.add(what, Verdict::Fix, format_args!("{cause:#}"))).ok()
    }

    fn outcome(&mut self, what: &str, outcome: anyhow::Result<String>) {
        if let Some(message) = self.unless_failed(what, outcome) {
            self.add(what, Verdict::Ok, message);
        }
    }

    fn print(&self) -> std::io::Result<()> {
        let width = self.checks.iter().map(|check| check.what.len()).max().unwrap_or(0);
        let mut out = terminal::stdout();
        for Check { what, verdict, message } in &self.checks {
            let word = match verdict {
                Verdict::Ok => Styled::new("ok").like(Health::Ok),
                Verdict::Note => Styled::new("note").like(Health::Late),
                Verdict::Fix => Styled::new("FIX").like(Health::Failed),
            };
            // Not a table, which would cut the advice off.
            writeln!(out, "{word:4}  {:width$}  {}", Styled::new(what), Styled::new(message.trim_end()))?;
        }
        out.flush()
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    if let Some(config) = report.unless_failed("config", Config::load(args.hub)) {
        runtime::brief(async {
            machine::config(&mut report, &config);
            machine::disk(&mut report, &config.flags);
            let hub = machine::hub(&mut report, &config.flags).await;
            nats::check(&mut report, &config.flags, hub.is_some()).await;
            parts::sources(&mut report, &config, hub.as_ref()).await;
            parts::receivers(&mut report, &config, hub.as_ref()).await;
            Ok(())
        })?;
    }
    if args.json {
        terminal::print_json(&report)?;
    } else {
        report.print()?;
    }
    let is_well = report.checks.iter().all(|check| check.verdict != Verdict::Fix);
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
