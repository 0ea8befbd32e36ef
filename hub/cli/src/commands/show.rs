use std::{io::Write, num::NonZeroUsize, process::ExitCode};

use anyhow::bail;
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::Value;
use tenko_schemas::{Health, Seconds, Time, api, check_source_name, clip, spoken_duration, subjects};

use crate::{
    client::{Client, HubArgs, Refusal},
    runtime,
    terminal::{self, Column, Styled, Table},
};

const LARGEST_PAGE: usize = 1000;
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
        let agent = find(&client, &args.name.join("/")).await?;
        Ok(Shown { timeline: timeline(&client, &agent, args.limit.get()).await?, agent })
    })?;
    if args.hub.json {
        terminal::print_json(&shown)?;
    } else {
        print(&shown)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn path(source: &str, agent: &str) -> String {
    format!("/v1/agents/{}/{}", subjects::token(source), subjects::token(agent))
}

/// URLs resolve these two as folders, however they are escaped.
fn fits_in_a_path(agent: &str) -> bool {
    !matches!(agent, "." | "..")
}

async fn get(client: &Client, source: &str, agent: &str) -> anyhow::Result<Option<api::Agent>> {
    if !fits_in_a_path(agent) {
        let query = [("source", source), ("q", agent), ("sort", "name"), ("limit", "1000")];
        let alike: api::Agents = client.get("/v1/agents", &query).await?;
        return Ok(alike.agents.into_iter().find(|found| found.agent == agent));
    }
    match client.get(&path(source, agent), &()).await {
        Err(cause) if cause.downcast_ref().is_some_and(|no: &Refusal| no.status == StatusCode::NOT_FOUND) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub async fn find(client: &Client, name: &str) -> anyhow::Result<api::Agent> {
    if let Some((source, agent)) = name.split_once('/')
        && check_source_name(source).is_ok()
        && let Some(agent) = get(client, source, agent).await?
    {
        return Ok(agent);
    }
    let mut found = Vec::new();
    for source in client.get::<api::Sources>("/v1/sources", &()).await?.sources {
        found.extend(get(client, &source.source, name).await?);
    }
    if found.len() == 1 {
        return Ok(found.remove(0));
    }
    if !found.is_empty() {
        bail!("more than one agent is called {name:?}; name one of {}", full_names(&found));
    }
    let part = name.rsplit('/').next().unwrap_or(name);
    let alike: api::Agents = client.get("/v1/agents", &[("q", part), ("limit", "5")]).await?;
    if alike.agents.is_empty() {
        bail!("there is no agent {name:?}; `tenko agents` lists them");
    }
    bail!("there is no agent {name:?}; did you mean {}?", full_names(&alike.agents))
}

fn full_names(agents: &[api::Agent]) -> String {
    agents.iter().map(|agent| format!("{}/{}", agent.source, agent.agent)).collect::<Vec<_>>().join(", ")
}

async fn timeline(client: &Client, agent: &api::Agent, wanted: usize) -> anyhow::Result<api::Timeline> {
    if !fits_in_a_path(&agent.agent) {
        terminal::note("no URL can name this agent, so its timeline is left out");
        return Ok(api::Timeline { entries: Vec::new(), next: None });
    }
    let path = path(&agent.source, &agent.agent) + "/timeline";
    let (mut entries, mut cursor) = (Vec::new(), None);
    loop {
        let request = (client.request(Method::GET, &path))
            .query(&[("limit", LARGEST_PAGE.min(wanted - entries.len()))])
            .query(cursor.map(|cursor| ("cursor", cursor)).as_slice());
        let mut page: api::Timeline = client.ask(request).await?;
        entries.append(&mut page.entries);
        if page.next.is_none() || entries.len() >= wanted {
            return Ok(api::Timeline { entries, ..page });
        }
        cursor = page.next;
    }
}

fn print(Shown { agent, timeline }: &Shown) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    let name = Styled::new(format!("{}/{}", agent.source, agent.agent)).bold();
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
    let threshold = |words: &str, length: Option<Seconds>| {
        length.filter(|length| length.0 > 0.0).map(|length| format!("{words} {}", spoken_duration(length.millis())))
    };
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
        (
            "deadlines",
            list(&[
                threshold("reports every", agent.every),
                threshold("late after", agent.late_after),
                threshold(if agent.state.is_busy() { "hung after" } else { "lost after" }, agent.silent_after),
                threshold("stalled after", agent.stall_after),
            ]),
        ),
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
