//! One file a command, each with its `Args` and a `run`.

mod ack;
mod adapter;
mod agents;
mod backup;
mod completions;
mod connect;
mod doctor;
mod export;
mod findings;
mod forget;
mod hook;
mod notify;
mod rebuild;
mod replay;
mod report;
mod restore;
mod run;
mod runs;
mod send;
mod serve;
mod show;
mod silence;
mod sources;
mod watch;

use std::process::ExitCode;

/// Tells which AI agent needs you now, and why
#[derive(clap::Parser)]
#[command(name = "tenko", version, max_term_width = 100, after_help = EXAMPLES)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    Adapter(adapter::Args),
    Serve(serve::Args),
    Agents(agents::Args),
    Show(show::Args),
    Watch(watch::Args),
    Runs(runs::Args),
    Sources(sources::Args),
    Findings(findings::Args),
    Report(report::Args),
    Ack(ack::Args),
    Silence(silence::Args),
    Forget(forget::Args),
    Notify(notify::Args),
    Send(send::Args),
    Connect(connect::Args),
    Hook(hook::Args),
    Run(run::Args),
    Doctor(doctor::Args),
    Export(export::Args),
    Replay(replay::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Rebuild(rebuild::Args),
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
            Self::Adapter(args) => adapter::run(args),
            Self::Agents(args) => agents::run(args),
            Self::Show(args) => show::run(args),
            Self::Watch(args) => watch::run(args),
            Self::Runs(args) => runs::run(args),
            Self::Sources(args) => sources::run(args),
            Self::Findings(args) => findings::run(args),
            Self::Report(args) => report::run(args),
            Self::Ack(args) => ack::run(args),
            Self::Silence(args) => silence::run(args),
            Self::Forget(args) => forget::run(args),
            Self::Notify(args) => notify::run(args),
            Self::Send(args) => send::run(args),
            Self::Connect(args) => connect::run(args),
            Self::Hook(args) => hook::run(args),
            Self::Run(args) => run::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Export(args) => export::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Backup(args) => backup::run(args),
            Self::Restore(args) => restore::run(args),
            Self::Rebuild(args) => rebuild::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
