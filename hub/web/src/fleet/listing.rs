//! Which agents the table shows.

use std::collections::HashSet;

use tenko_schemas::api;
use tenko_server::http::{ApiError, Params};
use tenko_store::{AgentPaging, Filter, Limit};

use crate::{address::Address, agent, visit::Visit};

const PAGE: usize = 50;
const TREE_PAGE: usize = 200;
/// The most rows, in a table or a tree.
const ROWS: usize = 1000;

pub struct Listing {
    /// The page's own agents, and then in a tree their ancestors.
    pub agents: Vec<api::Agent>,
    pub matching: usize,
    pub total: u64,
    pub previous: Option<Address>,
    pub next: Option<Address>,
}

pub fn first_page(visit: &Visit) -> Address {
    visit.address.without(&["cursor", "before"])
}

pub fn is_tree(visit: &Visit) -> bool {
    visit.address.get("view") == Some("tree")
}

pub fn list(visit: &Visit) -> Result<Listing, ApiError> {
    let filter: Filter = visit.params()?;
    let mut paging: AgentPaging = visit.params()?;
    let usual = if is_tree(visit) { TREE_PAGE } else { PAGE };
    paging.limit = Limit(if visit.address.get("limit").is_some() { paging.limit.0.min(ROWS) } else { usual });
    // A cursor only leads on, so the page before is found by walking the other way.
    if let Some(before) = visit.address.get("before") {
        let backwards = visit.address.with("sort", reversed(sort(visit))).with("cursor", before);
        let backwards = AgentPaging { limit: paging.limit, ..Params::parse(&backwards.query())? };
        paging.cursor = visit.agents(&filter, &backwards)?.next;
    }
    let api::Agents { mut agents, total, next, .. } = visit.agents(&filter, &paging)?;
    let matching = agents.len();
    // An ancestor would come with its present health.
    if is_tree(visit) && visit.past().is_none() {
        add_ancestors(visit, &mut agents)?;
    }
    let at = |name, cursor| first_page(visit).with(name, cursor);
    let (previous, next) = (paging.cursor.map(|it| at("before", it)), next.map(|it| at("cursor", it)));
    Ok(Listing { agents, matching, total, previous, next })
}

pub fn sort(visit: &Visit) -> &str {
    visit.address.get("sort").unwrap_or("health")
}

pub fn reversed(sort: &str) -> String {
    sort.strip_prefix('-').map_or_else(|| format!("-{sort}"), str::to_owned)
}

fn add_ancestors(visit: &Visit, agents: &mut Vec<api::Agent>) -> Result<(), ApiError> {
    let identity = |agent: &api::Agent| (agent.source.clone(), agent.agent.clone());
    let (mut listed, mut index): (HashSet<_>, _) = (agents.iter().map(identity).collect(), 0);
    while let Some(child) = agents.get(index).filter(|_| agents.len() < ROWS) {
        agents.extend(agent::parent(visit, child)?.filter(|parent| listed.insert(identity(parent))));
        index += 1;
    }
    Ok(())
}
