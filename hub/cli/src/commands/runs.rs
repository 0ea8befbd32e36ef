use std::{collections::BTreeSet, io::Write, process::ExitCode};

use anyhow::bail;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use tenko_schemas::{
    Health, Time,
    runs::{Entries, Entry, Run, Runs, Section, Tally},
    spoken_duration, subjects,
};

use crate::{
    client::{Client, HubArgs},
    filters::commas,
    runtime,
    terminal::{self, Column, Styled, Table},
};

/// List runs, or one run's events or operations
#[derive(clap::Args)]
#[command(mut_args(for_every_list), subcommand_value_name = "LIST", subcommand_help_heading = "Lists")]
#[command(after_help = "\
Examples:
  tenko runs --status failed,timeout
  tenko runs events d23f0824 --role builder         Any part of a run's id will do
  tenko runs events --subject search --valid false  The latest run on that subject
  tenko runs operations d23f0824 --repeated
  tenko runs operations d23f0824 --number 7         One whole response")]
pub struct Args {
    #[command(subcommand)]
    list: Option<List>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    filter: RunFilter,
    /// How many to list, newest first
    #[arg(long, short = 'n', value_name = "N", default_value = "50", help_heading = None)]
    limit: usize,
    #[command(flatten)]
    hub: HubArgs,
}

/// The flags may follow the name of a list, but for those that pick among runs.
fn for_every_list(flag: clap::Arg) -> clap::Arg {
    let picks_runs = ["status", "open", "q"].contains(&flag.get_id().as_str());
    flag.global(!picks_runs)
}

#[derive(clap::Args, Serialize)]
struct Scope {
    /// Only these sources, separated by commas
    #[arg(long, value_delimiter = ',')]
    #[serde(serialize_with = "commas")]
    source: Vec<String>,
    /// Only runs on this subject, such as an AOP feature
    #[arg(long, visible_alias = "feature")]
    subject: Option<String>,
}

#[derive(clap::Args, Serialize)]
struct RunFilter {
    /// Only these statuses, such as active, completed, failed, timeout or interrupted
    #[arg(long, value_delimiter = ',')]
    #[serde(serialize_with = "commas")]
    status: Vec<String>,
    /// Only runs that are under way
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    open: bool,
    /// Only runs whose id or subject holds this text
    #[arg(long = "search", short = 'q', value_name = "TEXT")]
    q: Option<String>,
}

#[derive(clap::Subcommand)]
enum List {
    /// What a run's agents did, with how long each turn took
    Events {
        #[command(flatten)]
        page: Page,
        /// Only these types of event, separated by commas
        #[arg(long = "type", visible_alias = "event-type", value_name = "TYPE", value_delimiter = ',')]
        kind: Vec<String>,
        /// Only these roles
        #[arg(long, value_delimiter = ',')]
        role: Vec<String>,
        /// Only what succeeded, or only what did not
        #[arg(long)]
        valid: Option<bool>,
    },
    /// A run's tool calls, with their errors and repeats
    Operations {
        #[command(flatten)]
        page: Page,
        /// Only these tools, separated by commas
        #[arg(long, visible_alias = "tool-name", value_delimiter = ',')]
        tool: Vec<String>,
        /// Only these. A partial one is a success with warnings
        #[arg(long, value_parser = ["success", "partial", "failed"])]
        status: Option<String>,
        /// Only those whose request had been made before
        #[arg(long)]
        repeated: bool,
    },
}

#[derive(clap::Args)]
struct Page {
    /// The run's id, or a part of it [default: the latest run]
    run: Option<String>,
    /// Skip this many of the newest
    #[arg(long, value_name = "N", default_value = "0")]
    offset: usize,
    /// Print the whole detail or response of the entry with this number
    #[arg(long, value_name = "N")]
    number: Option<u64>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    runtime::brief(async {
        match &args.list {
            None => list_runs(&client, &args).await,
            Some(List::Events { page, kind, role, valid }) => {
                let outcome = valid.map_or("", |valid| if valid { "ok,partial" } else { "failed" });
                let filters = [("name", &*kind.join(",")), ("role", &role.join(",")), ("outcome", outcome)];
                list_entries(&client, &args, page, Section::Events, &filters).await
            }
            Some(List::Operations { page, tool, status, repeated }) => {
                let outcome =
                    status.as_deref().map_or("", |status| if status == "success" { "ok,partial" } else { status });
                let repeated = if *repeated { "true" } else { "" };
                let filters = [("name", &*tool.join(",")), ("outcome", outcome), ("repeated", repeated)];
                list_entries(&client, &args, page, Section::Operations, &filters).await
            }
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn runs_request(client: &Client, args: &Args) -> RequestBuilder {
    client.request(Method::GET, "/v1/runs").query(&args.scope)
}

async fn list_runs(client: &Client, args: &Args) -> anyhow::Result<()> {
    let page: Runs = client.ask(runs_request(client, args).query(&args.filter).query(&[("limit", args.limit)])).await?;
    if args.hub.json {
        return terminal::print_json(&page);
    }
    if page.runs.is_empty() {
        terminal::note("no run matches");
        return Ok(());
    }
    let mut table = Table::new([
        Column::new("SOURCE").shrinks_to(10).spare(1),
        Column::new("RUN").shrinks_to(14),
        Column::new("SUBJECT").shrinks_to(12),
        Column::new("STATUS"),
        Column::new("STARTED").spare(4),
        Column::new("TOOK").right(),
        Column::new("EVENTS").spare(3),
        Column::new("OPERATIONS").spare(2),
        Column::new("ERROR").shrinks_to(16),
    ]);
    for run in &page.runs {
        table.row([
            run.source.as_str().into(),
            run.run.as_str().into(),
            run.subject.as_str().into(),
            status(run),
            terminal::local_time(run.started_at).into(),
            took(run).into(),
            tally(run.events.total, &[(run.events.failed, "failed")]).into(),
            operations(run.operations).into(),
            run.error.as_deref().into(),
        ]);
    }
    table.show()?;
    if page.next.is_some() {
        terminal::note("there are earlier runs; raise --limit");
    }
    Ok(())
}

/// The one run whose id is or holds `typed`, or with none typed the latest.
async fn find(client: &Client, args: &Args, typed: Option<&str>) -> anyhow::Result<Run> {
    let limit = if typed.is_some() { "10000" } else { "1" };
    let request = runs_request(client, args).query(&[("q", typed.unwrap_or_default()), ("limit", limit)]);
    let mut runs = client.ask::<Runs>(request).await?.runs;
    if runs.iter().any(|run| Some(&*run.run) == typed) {
        runs.retain(|run| Some(&*run.run) == typed);
    }
    let differing = |part: fn(&Run) -> &str| {
        let values: BTreeSet<_> = runs.iter().map(part).collect();
        (values.len() > 1).then(|| values.into_iter().take(8).collect::<Vec<_>>().join(", "))
    };
    if let Some(ids) = differing(|run| &run.run) {
        bail!("more than one run fits; give more of the id: {ids}");
    }
    if let Some(sources) = differing(|run| &run.source) {
        bail!("more than one source has that run; pick one with --source: {sources}");
    }
    if let Some(subjects) = differing(|run| &run.subject) {
        bail!("the run has more than one subject; pick one with --subject: {subjects}");
    }
    runs.pop().ok_or_else(|| anyhow::anyhow!("no run matches; `tenko runs` lists them"))
}

async fn list_entries(
    client: &Client,
    args: &Args,
    page: &Page,
    section: Section,
    filters: &[(&str, &str)],
) -> anyhow::Result<()> {
    let run = find(client, args, page.run.as_deref()).await?;
    let path = format!("/v1/runs/{}/{}/{}", run.source, subjects::token(&run.run), section.as_str());
    let subject = [("subject", &run.subject)];
    if let Some(number) = page.number {
        let entry: Entry = client.get(&format!("{path}/{number}"), &subject).await?;
        if entry.cut {
            terminal::note(format_args!("it had {} bytes, and only the start was kept", entry.detail_bytes));
        }
        return if args.hub.json { terminal::print_json(&entry) } else { terminal::print_json(&entry.detail) };
    }
    let request = client.request(Method::GET, &path).query(&subject).query(filters);
    let listed: Entries = client.ask(request.query(&[("limit", args.limit), ("offset", page.offset)])).await?;
    if args.hub.json {
        return terminal::print_json(&listed);
    }
    print_entries(&listed, section)?;
    let next = page.offset + listed.entries.len();
    if listed.has_more {
        terminal::note(format_args!("{} match; --offset {next} lists earlier ones", listed.total));
    } else if listed.entries.is_empty() {
        terminal::note(format_args!("none of its {} matches", section.as_str()));
    }
    Ok(())
}

fn print_entries(Entries { run, entries, .. }: &Entries, section: Section) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    let name = Styled::new(format!("{}/{} on {}", run.source, run.run, run.subject)).bold();
    let took = took(run).map(|took| format!(", for {took}")).unwrap_or_default();
    writeln!(out, "{name}: {}, from {}{took}", status(run), terminal::local_time(run.started_at))?;
    let mut table = Table::new([
        Column::new("#").right().spare(2),
        Column::new("TIME"),
        Column::new("ROLE").shrinks_to(8),
        Column::new(if section == Section::Events { "EVENT" } else { "TOOL" }).shrinks_to(16),
        Column::new("OUTCOME").spare(1),
        Column::new("TOOK").right(),
        Column::new("REPEAT"),
        Column::new("ERROR").shrinks_to(20),
    ]);
    for entry in entries {
        let repeat = (entry.attempts > 1).then(|| format!("{} of {}", entry.attempt, entry.attempts));
        table.row([
            Styled::new(entry.number.to_string()).dim(),
            terminal::local_time(entry.time).into(),
            entry.role.as_deref().or(entry.agent.as_deref()).into(),
            entry.name.as_str().into(),
            Styled::new(entry.outcome.as_str()).like(entry.outcome.like()),
            entry.took.map(|took| spoken_duration(took.millis())).into(),
            Styled::from(repeat).like(Health::Late),
            entry.error.as_deref().into(),
        ]);
    }
    if !entries.is_empty() {
        table.print(&mut out)?;
    }
    out.flush()
}

fn status(run: &Run) -> Styled {
    let word = Styled::new(&run.status);
    match &*run.status {
        _ if run.open => word.bold(),
        "failed" | "timeout" => word.like(Health::Failed),
        "interrupted" => word.like(Health::Late),
        _ => word,
    }
}

fn took(run: &Run) -> Option<String> {
    let end = run.ended_at.or(run.open.then(Time::now))?;
    Some(terminal::age_at(run.started_at, end))
}

fn operations(operations: Tally) -> Option<String> {
    tally(operations.total, &[(operations.failed, "failed"), (operations.repeated, "repeated")])
}

/// Such as `12 (2 failed)`.
fn tally(total: u64, of_them: &[(u64, &str)]) -> Option<String> {
    let parts: Vec<_> =
        of_them.iter().filter(|part| part.0 > 0).map(|(count, word)| format!("{count} {word}")).collect();
    (total > 0).then(|| if parts.is_empty() { total.to_string() } else { format!("{total} ({})", parts.join(", ")) })
}
