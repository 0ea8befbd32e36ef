//! One file a command, each with its `Args` and a `run`.

mod completions;
mod sources;

use std::process::ExitCode;

/// Tells which AI agent needs you now, and why
#[derive(clap::Parser)]
#[command(name = "tenko", version, max_term_width = 100, after_help = EXAMPLES)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    Sources(sources::Args),
    Completions(completions::Args),
}

const EXAMPLES: &str = "\
Examples:
  tenko serve --demo          A hub with a simulated fleet
  tenko agents --attention    Who needs you now
  tenko show mesh/ada         Why one agent has its health
  tenko watch                 Changes as they happen";

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Sources(args) => sources::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
