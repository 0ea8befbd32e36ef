use std::{io::Write, num::NonZeroUsize, process::ExitCode};

use reqwest::Method;
use serde::Serialize;
use serde_json::Value;
use tenko_schemas::{
    Health, Time, api, clip,
    shown::{agent_path, fits_in_a_path},
};

use crate::{
    client::{Client, HubArgs},
    lookup, runtime,
    terminal::{self, Column, Styled, Table},
};

const DETAIL_BYTES: usize = 300;

/// Explain one agent's health, and list its timeline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko show mesh/ada
  tenko show ada --limit 100
  tenko show mesh/ada --json | jq -r .reason")]
pub struct Args {
    /// SOURCE/AGENT, or the agent's name alone if only one source has it
    #[arg(value_name = "AGENT", num_args = 1..=2, required = true)]
    name: Vec<String>,
    /// How many entries of the timeline to list, newest first
    #[arg(long, short = 'n', value_name = "N", default_value = "20")]
    limit: NonZeroUsize,
    #[command(flatten)]
    hub: HubArgs,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    agent: api::Agent,
    timeline: api::Timeline,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    let shown = runtime::brief(async {
        let agent = lookup::find(&client, &args.name.join("/")).await?;
        Ok(Shown { timeline: timeline(&client, &agent, args.limit.get()).await?, agent })
    })?;
    if args.hub.json {
        terminal::print_json(&shown)?;
    } else {
        print(&shown)?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn timeline(client: &Client, agent: &api::Agent, wanted: usize) -> anyhow::Result<api::Timeline> {
    if !fits_in_a_path(&agent.agent) {
        terminal::note("no URL can name this agent, so its timeline is left out");
        return Ok(api::Timeline { entries: Vec::new(), next: None });
    }
    let request = client.request(Method::GET, &(agent_path(&agent.source, &agent.agent) + "/timeline"));
    client.pages(request, wanted).await
}

fn print(Shown { agent, timeline }: &Shown) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    let name = Styled::new(agent.full_name()).bold();
    let health = Styled::from(agent.health).muted(agent.acknowledged, agent.silenced);
    let archived = if agent.archived { " (archived)" } else { "" };
    writeln!(out, "{name} is {health}{archived}: {}\n", Styled::new(&agent.reason))?;
    // Not a table, which would cut a long question or task short.
    for (title, text) in facts(agent) {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            writeln!(out, "  {:<10} {}", Styled::new(title).dim(), Styled::new(text))?;
        }
    }
    let mut table = Table::new([Column::new("TIME"), Column::new("WHAT"), Column::new("DETAIL").shrinks_to(20)]);
    for entry in &timeline.entries {
        let what = match (&entry.change, entry.kind) {
            (Some(change), _) => change.health.into(),
            (_, api::TimelineKind::Activity) if entry.ok == Some(false) => Styled::new("activity").like(Health::Late),
            (_, api::TimelineKind::Activity) => "activity".into(),
            _ => "status".into(),
        };
        table.row([terminal::local_time(entry.time).into(), what, detail(entry).into()]);
    }
    if !timeline.entries.is_empty() {
        writeln!(out)?;
        table.print(&mut out)?;
    }
    out.flush()?;
    if timeline.next.is_some() {
        terminal::note("there are older entries; raise --limit to see them");
    }
    Ok(())
}

/// What an entry says beyond its health: which tool was called, why it slept, what went wrong.
fn detail(entry: &api::TimelineEntry) -> String {
    let health = entry.change.as_ref().map(|change| format!("{}: ", change.health)).unwrap_or_default();
    let summary = entry.summary.strip_prefix(&health).unwrap_or(&entry.summary);
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut more = Vec::from_iter(entry.error.clone());
    match entry.detail.as_ref().and_then(|json| serde_json::from_str(json.get()).ok()) {
        Some(Value::Object(fields)) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            more.extend(given.map(|(name, value)| format!("{name}={}", plain(value))));
        }
        other => more.extend(other.as_ref().map(plain)),
    }
    if more.is_empty() { summary.to_owned() } else { format!("{summary}: {}", clip(&more.join(", "), DETAIL_BYTES)) }
}

fn facts(agent: &api::Agent) -> Vec<(&'static str, Option<String>)> {
    let moment = |time| Some(format!("{} ago, at {}", terminal::age(time), terminal::local_time(time)));
    let list = |parts: &[Option<String>]| Some(parts.iter().flatten().cloned().collect::<Vec<_>>().join(", "));

    let amount = |count, what| (count > 0).then(|| format!("{} {what}", terminal::count(count)));
    let next = agent.deadline.zip(agent.deadline_health).map(|(deadline, health)| {
        format!("{health} in {}, if nothing more is heard", terminal::age_at(Time::now(), deadline))
    });
    vec![
        (
            "state",
            list(&[
                Some(agent.waiting_on.map_or(agent.state.to_string(), |on| format!("{} on: {on}", agent.state))),
                agent.native.as_ref().map(|native| format!("which its system calls {native}")),
            ]),
        ),
        ("question", agent.question.clone()),
        ("link", agent.link.clone()),
        ("error", agent.error.clone()),
        ("task", agent.task.clone()),
        ("step", agent.step.clone()),
        ("run", agent.run.clone()),
        ("holding", Some(agent.holding.join(", "))),
        ("since", moment(agent.since)),
        ("seen", moment(agent.last_seen)),
        ("progress", moment(agent.last_progress)),
        ("next", next),
        ("deadlines", agent.spoken_thresholds()),
        ("rule", agent.rule.clone()),
        ("incident", agent.incident.map(|id| id.to_string())),
        ("role", agent.role.clone()),
        ("parent", agent.parent.clone()),
        ("instance", agent.instance.clone()),
        ("model", agent.model.clone()),
        ("context", agent.context.map(|context| format!("{context:.0}% full"))),
        (
            "tokens",
            list(&[
                amount(agent.tokens_in, "in"),
                amount(agent.tokens_cached, "cached"),
                amount(agent.tokens_out, "out"),
            ]),
        ),
        ("cost", (agent.cost_usd > 0.0).then(|| terminal::dollars(agent.cost_usd))),
        ("budget", agent.budget.map(|used| format!("{:.0}% used", used.floor()))),
        ("labels", list(&agent.labels.iter().map(|(name, value)| Some(format!("{name}={value}"))).collect::<Vec<_>>())),
    ]
}
