use std::process::ExitCode;

use reqwest::Method;
use tenko_schemas::{Health, Time, api, tree};

use crate::{
    client::{Client, HubArgs},
    filters::Filters,
    runtime,
    terminal::{self, Column, Styled, Table},
};

const DEFAULT_LIMIT: usize = 100;

/// List agents, the most serious health first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko agents --attention
  tenko agents --source mesh --state working,waiting
  tenko agents --sort -cost --limit 10
  tenko agents --at \"2h ago\"
  tenko agents --tree
  tenko agents --health hung --all --json | jq -r '.agents[].agent'")]
pub struct Args {
    /// Order by name, health, since, last_seen, tokens or cost. A leading - reverses it
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    sort: Option<String>,
    /// List at most this many [default: 100, or all with --tree]
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "all")]
    limit: Option<std::num::NonZeroUsize>,
    /// List every agent that matches
    #[arg(long)]
    all: bool,
    /// List archived agents, which ended or fell silent long ago
    #[arg(long)]
    archived: bool,
    /// As things were then: "2h ago", "2027-01-02 10:00" or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = terminal::typed_time)]
    at: Option<Time>,
    /// Put each agent under the one that started it
    #[arg(long)]
    tree: bool,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    hub: HubArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    if args.hub.json {
        terminal::print_json(&runtime::brief(fetch(&client, &args))?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (answer, caveats) = runtime::brief(async { tokio::try_join!(fetch(&client, &args), caveats(&client, &args)) })?;
    if answer.agents.is_empty() {
        terminal::note(why_empty(&args));
    } else {
        print(&answer.agents, &args)?;
    }
    if answer.next.is_some() {
        terminal::note(format_args!("showing {} of {}; --all lists the rest", answer.agents.len(), answer.total));
    }
    caveats.iter().for_each(terminal::note);
    Ok(ExitCode::SUCCESS)
}

/// What is wrong that a list of agents does not show, so that a calm one is not taken for an all-clear.
async fn caveats(client: &Client, args: &Args) -> anyhow::Result<Vec<String>> {
    if args.at.is_some() {
        return Ok(Vec::new());
    }
    let (sources, findings, ready) = tokio::join!(
        client.get::<api::Sources>("/v1/sources", &()),
        client.get::<api::Findings>("/v1/findings", &()),
        client.send(client.request(Method::GET, "/readyz")),
    );
    let asked_for = |name: &String| args.filters.source.is_empty() || args.filters.source.contains(name);
    let down = sources?.sources.into_iter().filter(|it| it.health == Health::Down && asked_for(&it.source));
    let mut caveats: Vec<_> = down.map(|it| format!("source {} is down: {}", it.source, it.reason)).collect();
    match findings?.findings.iter().filter(|it| it.attention && asked_for(&it.source)).count() {
        0 => {}
        1 => caveats.push("a finding needs attention; see `tenko findings`".into()),
        count => caveats.push(format!("{count} findings need attention; see `tenko findings`")),
    }
    caveats.extend(ready.err().map(|cause| format!("this may be out of date: {cause}")));
    Ok(caveats)
}

async fn fetch(client: &Client, args: &Args) -> anyhow::Result<api::Agents> {
    let wanted = args.limit.map_or(if args.all || args.tree { usize::MAX } else { DEFAULT_LIMIT }, usize::from);
    let request = (client.request(Method::GET, "/v1/agents").query(&args.filters))
        .query(args.sort.as_ref().map(|key| ("sort", key)).as_slice())
        .query(args.archived.then_some(("archived", true)).as_slice())
        .query(args.at.map(|at| ("at", at)).as_slice());
    client.pages(request, wanted).await
}

fn why_empty(args: &Args) -> &'static str {
    match (args.archived || args.at.is_some(), &args.filters) {
        (false, filters) if filters.is_only_attention() => "no agent needs attention",
        (false, filters) if *filters == Filters::default() => {
            "no agents; see `tenko send --help` and `tenko adapter --help`, or --archived for those of long ago"
        }
        _ => "no agent matches",
    }
}

fn print(agents: &[api::Agent], args: &Args) -> std::io::Result<()> {
    let mut table = Table::new([
        Column::new("AGENT").shrinks_to(28),
        Column::new("NAME").shrinks_to(12).spare(7),
        Column::new("SERVER").shrinks_to(8).spare(0),
        Column::new("STATE"),
        Column::new("NATIVE").shrinks_to(10).spare(1),
        Column::new("HEALTH"),
        Column::new("FOR").right(),
        Column::new("SEEN").right().spare(4),
        Column::new("ROLE").shrinks_to(8).spare(1),
        Column::new("TOKENS").right().spare(2),
        Column::new("COST").right().spare(3),
        Column::new("BUDGET").right().spare(6),
        Column::new("TASK").shrinks_to(16).spare(5),
        Column::new("WHY").shrinks_to(24),
    ]);
    let now = args.at.unwrap_or_else(Time::now);
    let flat = || agents.iter().map(|agent| (String::new(), agent)).collect();
    for (branch, agent) in if args.tree { tree::arrange(agents) } else { flat() } {
        let tokens = agent.tokens_in.saturating_add(agent.tokens_out);
        table.row([
            format!("{branch}{}/{}", agent.source, agent.agent).into(),
            agent.labels.get("name").map(Styled::new).into(),
            agent.labels.get("server").map(Styled::new).into(),
            agent.state.as_str().into(),
            agent.native.as_deref().filter(|native| *native != agent.state.as_str()).into(),
            Styled::from(agent.health).muted(agent.acknowledged, agent.silenced),
            terminal::age_at(agent.since, now).into(),
            (agent.last_seen <= now || args.at.is_none()).then(|| terminal::age_at(agent.last_seen, now)).into(),
            agent.role.as_deref().into(),
            (tokens > 0).then(|| terminal::count(tokens)).into(),
            (agent.cost_usd > 0.0).then(|| terminal::dollars(agent.cost_usd)).into(),
            agent.budget.map(Styled::budget).into(),
            agent.task.as_deref().into(),
            (agent.health != Health::Ok).then_some(agent.reason.as_str()).into(),
        ]);
    }
    table.show()
}
