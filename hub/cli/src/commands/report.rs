use std::{io::Write, process::ExitCode};

use reqwest::Method;
use serde::Serialize;
use tenko_schemas::{
    Seconds, State, Time,
    report::{By, Report, Row},
    spoken_duration,
};

use crate::{
    client::HubArgs,
    runtime,
    terminal::{self, Column, Styled, Table},
};

const DEFAULT_LIMIT: usize = 100;

/// Add up a period: time in each state, incidents, waiting on a person, tokens and cost
#[derive(clap::Args, Serialize)]
#[command(after_help = "\
Examples:
  tenko report
  tenko report --since \"7d ago\" --by role
  tenko report --since 2027-01-01 --until 2027-02-01 --csv > january.csv")]
pub struct Args {
    /// The start: "7d ago", "2027-01-02 10:00" or RFC 3339 [default: a day before the end]
    #[arg(long, value_name = "TIME", value_parser = terminal::typed_time)]
    since: Option<Time>,
    /// The end [default: now]
    #[arg(long, value_name = "TIME", value_parser = terminal::typed_time)]
    until: Option<Time>,
    /// One row for each agent, role or source
    #[arg(long, default_value = "agent")]
    by: By,
    /// Only these sources, separated by commas
    #[arg(long)]
    source: Option<String>,
    /// Only these roles
    #[arg(long)]
    role: Option<String>,
    /// At most this many rows, the costliest first [default: 100, or all with --csv or --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print CSV, with a column for each state
    #[arg(long, conflicts_with = "json")]
    #[serde(skip)]
    csv: bool,
    #[command(flatten)]
    #[serde(skip)]
    hub: HubArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let (client, mut out) = (args.hub.client()?, terminal::stdout());
    args.limit = args.limit.or((!args.csv && !args.hub.json).then_some(DEFAULT_LIMIT));
    let request = client.request(Method::GET, "/v1/report").query(&args);
    if args.csv {
        let response = client.send(request.query(&[("format", "csv")]));
        out.write_all(&runtime::brief(async { response.await?.bytes().await.map_err(|cause| client.away(cause)) })?)?;
    } else {
        let report: Report = runtime::brief(client.ask(request))?;
        if args.since.is_some_and(|since| since < report.since) {
            terminal::note(format_args!("the history that is kept begins at {}", terminal::local_time(report.since)));
        }
        if args.hub.json { terminal::print_json(&report)? } else { print(&report, &mut out)? }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn print(report: &Report, out: &mut impl Write) -> std::io::Result<()> {
    let period = format!("from {} to {}", terminal::local_time(report.since), terminal::local_time(report.until));
    if report.groups == 0 {
        terminal::note(format_args!("no agent matches {period}"));
        return Ok(());
    }
    let mut table = Table::new([
        Column::new(["AGENT", "ROLE", "SOURCE"][report.by as usize]).shrinks_to(24),
        Column::new("AGENTS").right().spare(4),
        Column::new("BUSY").right(),
        Column::new("RESTING").right().spare(2),
        Column::new("ON A PERSON").right(),
        Column::new("INCIDENTS").right(),
        Column::new("LASTING").right().spare(3),
        Column::new("LONGEST").right().spare(1),
        Column::new("TOKENS").right(),
        Column::new("COST").right(),
    ]);
    let name = |row: &Row| match (&row.source, &row.agent, &row.role) {
        (Some(source), Some(agent), _) => Styled::new(format!("{source}/{agent}")),
        (Some(name), ..) | (.., Some(name)) => Styled::new(name),
        _ => Styled::new("(no role)").dim(),
    };
    let total = (report.groups > 1).then(|| (Styled::new("total").bold(), &report.total));
    for (name, row) in report.rows.iter().map(|row| (name(row), row)).chain(total) {
        let time = |seconds: f64| Styled::from((seconds > 0.0).then(|| spoken_duration(Seconds(seconds).millis())));
        let time_while = |is: fn(State) -> bool| {
            time(row.seconds_in_state.iter().filter(|(state, _)| is(**state)).map(|(_, seconds)| seconds).sum())
        };
        let tokens = row.tokens_in.saturating_add(row.tokens_out);
        table.row([
            name,
            (report.by != By::Agent).then(|| row.agents.to_string()).into(),
            time_while(State::is_busy),
            time_while(State::is_resting),
            time(row.waiting_on_person_seconds),
            row.incidents.to_string().into(),
            time(row.incident_seconds),
            time(row.longest_incident_seconds),
            (tokens > 0).then(|| terminal::count(tokens)).into(),
            (row.cost_usd > 0.0).then(|| terminal::dollars(row.cost_usd)).into(),
        ]);
    }
    table.print(out)?;
    out.flush()?;
    terminal::note(period);
    if report.groups > report.rows.len() as u64 {
        terminal::note(format_args!("showing {} of {}; --limit or --csv gives more", report.rows.len(), report.groups));
    }
    Ok(())
}
