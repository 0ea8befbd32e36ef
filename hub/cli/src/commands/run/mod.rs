//! `tenko run`: watches a command as an agent, and otherwise stays out of its way.

mod output;
mod relay;
mod report;
mod signals;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, ExitCode, ExitStatus},
    sync::Arc,
};

use anyhow::Context;
use nix::sys::signal::Signal;
use tenko_adapters::{
    command::{Ending, Run},
    machine,
};
use tenko_schemas::{Event, Seconds, State, Text, Time, limits};

use self::{
    output::Output,
    report::{Journal, Reporter},
};
use crate::{
    client::{HubArgs, Refusal},
    flags, runtime, terminal,
};

/// Run a command, and watch it as an agent
///
/// It is working while it lives, its output is progress, and its exit status makes it done or failed. Input,
/// output, signals and the exit status pass through. Its arguments and its output are never sent.
#[derive(clap::Args)]
#[command(mut_arg("json", |flag| flag.hide(true)))]
#[command(after_help = "\
Examples:
  tenko run --agent nightly-review -- python review.py
  tenko run --agent indexer --stall-after 5m -- ./index.sh
  tenko run --agent ada --format boxmaker -- bxctl chat --say 'tidy up' --json")]
pub struct Args {
    /// The agent's name. Commands that run at the same time need different ones [default: PROGRAM-PID]
    #[arg(long)]
    agent: Option<String>,
    /// The source that it belongs to
    #[arg(long, default_value = "run")]
    source: String,
    /// What its output means
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// What it works on [default: the program's name]
    #[arg(long)]
    task: Option<String>,
    /// Its role, for filters and the config's rules
    #[arg(long)]
    role: Option<String>,
    /// The agent that started it, as AGENT or SOURCE/AGENT. Inside another `tenko run`, that one
    #[arg(long)]
    parent: Option<String>,
    /// How often to say that it lives
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    every: Seconds,
    /// The time with no output after which it is stalled; 0 is never [default: the hub's, 15m]
    #[arg(long, value_name = "DURATION")]
    stall_after: Option<Seconds>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    hub: HubArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// Any output is progress
    #[default]
    Plain,
    /// The events of `bxctl chat --json`
    Boxmaker,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    let program = Path::new(&args.command[0]);
    let name = program.file_name().unwrap_or(program.as_os_str()).to_string_lossy();
    let mut about = args.about(&name);
    about.validate().map_err(flags::blame)?;

    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    command.env("TENKO_PARENT", format!("{}/{}", about.source, about.agent.as_deref().unwrap_or_default()));
    let mut output = Output::attach(&mut command, args.format == Format::Boxmaker).context("cannot pass output on")?;
    about.stall_after = about.stall_after.map(|it| if it.0 == 0.0 { it } else { Seconds(it.0 + output.lag().0) });

    let (ending, exit, reporter) = runtime::brief(async {
        // Handlers come second, so that the command inherits ignored signals, as under nohup.
        let child = command.spawn();
        let signals = signals::catch()?;
        // It holds the writing ends, which would keep the output from ever ending.
        drop(command);
        about.labels = Some(labels(child.as_ref().ok().map(std::process::Child::id)));
        let journal = Arc::new(Journal::new(Run::new(about), args.format == Format::Boxmaker));
        let mut reporter = Reporter::new(client, journal.clone(), args.every.duration());
        let child = match child {
            Ok(child) => child,
            Err(cause) => {
                let error = format!("cannot run {}: {cause}", program.display());
                terminal::note(&error);
                // What shells use for a program that is missing, and for one that cannot be run.
                let code = if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                return Ok((Ending::Failure(error), ExitStatus::from_raw(code << 8), reporter));
            }
        };
        let (terminals, screens) = (output.shared_terminals(), output.screens()?);
        let relays = output.relay(&journal)?;
        let ended = tokio::task::spawn_blocking(move || {
            let exit = signals::forward_until_exit(signals, child, &screens)?;
            io::Result::Ok((exit, relays.finish()))
        });
        let (exit, passed_on) = tokio::select! {
            ended = ended => ended??,
            never = reporter.keep_reporting(terminals) => match never {},
        };
        Ok(match passed_on {
            Ok(()) => (ending_of(exit), exit, reporter),
            Err(cause) => {
                let error = format!("cannot write the command's output: {cause}");
                terminal::note(&error);
                (Ending::Failure(error), ExitStatus::from_raw(1 << 8), reporter)
            }
        })
    })?;
    if let Err(cause) = runtime::brief(reporter.finish(&ending))
        // A hub that is away is no news for a log or a parser, but a wrong token would go unnoticed for good.
        && (io::stderr().is_terminal() || cause.is::<Refusal>())
    {
        terminal::note(format_args!("the hub has not heard how the command ended yet: {cause:#}"));
    }
    Ok(signals::exit_like(exit))
}

impl Args {
    fn about(&self, program: &str) -> Event<'static> {
        let id = std::process::id();
        let agent = self.agent.clone().unwrap_or_else(|| format!("{}-{id}", tenko_schemas::clip(program, 200)));
        Event {
            source: self.source.clone().into(),
            instance: Some(format!("{id}-{:x}", Time::now().0).into()),
            task: Some(Text::clipped(self.task.as_deref().unwrap_or(program), limits::TEXT_BYTES)),
            role: self.role.clone().map(Into::into),
            parent: (self.parent.clone().filter(|parent| *parent != format!("{}/{agent}", self.source)))
                .map(Into::into),
            every: Some(self.every),
            stall_after: self.stall_after,
            ..Event::status(agent, State::Working)
        }
    }
}

fn labels(pid: Option<u32>) -> tenko_schemas::Labels<'static> {
    let host = machine::host_name();
    let root = std::env::current_dir().ok().map(|root| root.display().to_string());
    tenko_adapters::labels([("host", Some(host)), ("pid", pid.map(|pid| pid.to_string())), ("root", root)])
}

fn ending_of(exit: ExitStatus) -> Ending {
    match (exit.code(), exit.signal().unwrap_or_default()) {
        (Some(0), _) => Ending::Success,
        (Some(code), _) => Ending::Failure(format!("exit status {code}")),
        (None, number) => Ending::Failure(match Signal::try_from(number) {
            Ok(signal) => format!("killed by {signal}"),
            Err(_) => format!("killed by signal {number}"),
        }),
    }
}
