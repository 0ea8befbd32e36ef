//! Finding the agent that a person has named.

use anyhow::bail;
use reqwest::StatusCode;
use tenko_schemas::{
    api, check_source_name,
    shown::{agent_path, fits_in_a_path},
};

use crate::client::{Client, Refusal};

async fn get(client: &Client, source: &str, agent: &str) -> anyhow::Result<Option<api::Agent>> {
    if !fits_in_a_path(agent) {
        let query = [("source", source), ("q", agent), ("sort", "name"), ("limit", "1000")];
        let alike: api::Agents = client.get("/v1/agents", &query).await?;
        return Ok(alike.agents.into_iter().find(|found| found.agent == agent));
    }
    match client.get(&agent_path(source, agent), &()).await {
        Err(cause) if cause.downcast_ref().is_some_and(|no: &Refusal| no.status == StatusCode::NOT_FOUND) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// `name` is SOURCE/AGENT, or an agent's name alone if only one source has it.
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
    agents.iter().map(api::Agent::full_name).collect::<Vec<_>>().join(", ")
}
