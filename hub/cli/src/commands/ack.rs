use std::{collections::BTreeMap, io::Write, process::ExitCode};

use anyhow::Context;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;
use tenko_schemas::{ChangeId, Health, api, limits};

use crate::{
    client::{Client, HubArgs},
    lookup, runtime,
    terminal::{self, Styled},
};

/// Say that you have seen incidents, which stops their reminders and takes them off the top of the list
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko ack mesh/ada mesh/bob
  tenko ack --all --source mesh
  tenko ack 1a2b3c4d5e6-2f          An incident's id, from a notification or from --json")]
pub struct Args {
    /// SOURCE/AGENT, an agent's name, the name of a source that is down, or an incident's id
    #[arg(value_name = "WHAT", required_unless_present = "all", conflicts_with = "all")]
    names: Vec<String>,
    /// Every agent, source and finding that needs attention
    #[arg(long, env = "TENKO_ACK_ALL")]
    all: bool,
    /// With --all, only those of these sources, separated by commas
    #[arg(long, env = "TENKO_ACK_SOURCE", value_delimiter = ',', conflicts_with = "names")]
    source: Vec<String>,
    #[command(flatten)]
    hub: HubArgs,
}

#[derive(Clone, Serialize)]
struct Open {
    incident: ChangeId,
    source: String,
    name: String,
    health: Health,
    #[serde(skip)]
    acknowledged: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    let chosen = runtime::brief(async {
        let chosen = choose(&client, &args).await?;
        for batch in chosen.chunks(limits::ACKS) {
            let incidents: Vec<_> = batch.iter().map(|open| open.incident).collect();
            let request = client.request(Method::POST, "/v1/acks").json(&api::Acks { incidents });
            client.ask::<api::Done>(request).await?;
        }
        Ok(chosen)
    })?;
    if args.hub.json {
        terminal::print_json(&json!({ "acknowledged": chosen }))?;
    } else if chosen.is_empty() {
        terminal::note("nothing is waiting to be acknowledged");
    } else {
        let mut out = terminal::stdout();
        for open in &chosen {
            writeln!(out, "acknowledged {} ({})", Styled::new(&open.name), Styled::from(open.health))?;
        }
        out.flush()?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn choose(client: &Client, args: &Args) -> anyhow::Result<Vec<Open>> {
    let mut open = open_incidents(client).await?;
    if args.all {
        open.retain(|it| !it.acknowledged && (args.source.is_empty() || args.source.contains(&it.source)));
        return Ok(open);
    }
    let known: BTreeMap<_, _> =
        open.iter().flat_map(|open| [(open.name.clone(), open), (open.incident.to_string(), open)]).collect();
    let mut chosen = Vec::new();
    for name in &args.names {
        let full_name = if known.contains_key(name) {
            name.clone()
        } else {
            let found = lookup::find(client, name).await;
            found.with_context(|| format!("{name:?} names no open incident"))?.full_name()
        };
        let open = known.get(&full_name).with_context(|| format!("{full_name} needs no attention"))?;
        chosen.push((*open).clone());
    }
    Ok(chosen)
}

async fn open_incidents(client: &Client) -> anyhow::Result<Vec<Open>> {
    let mut open = Vec::new();
    let mut add = |incident: Option<ChangeId>, source, name, health, acknowledged| {
        open.extend(incident.map(|incident| Open { incident, source, name, health, acknowledged }));
    };
    let needy = client.request(Method::GET, "/v1/agents").query(&[("attention", true)]);
    for agent in client.pages::<api::Agents>(needy, usize::MAX).await?.agents {
        let name = agent.full_name();
        add(agent.incident, agent.source, name, agent.health, agent.acknowledged);
    }
    for source in client.get::<api::Sources>("/v1/sources", &()).await?.sources {
        let incident = source.incident.filter(|_| source.attention);
        add(incident, source.source.clone(), source.source, source.health, source.acknowledged);
    }
    for found in client.get::<api::Findings>("/v1/findings", &()).await?.findings {
        let name = format!("{}: {}", found.source, found.finding.message);
        add(found.incident.filter(|_| found.attention), found.source, name, Health::Finding, found.acknowledged);
    }
    Ok(open)
}
