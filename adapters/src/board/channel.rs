//! A person's private channel, where a monitor escalates.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenko_schemas::{Event, Time, limits};

use super::{
    messages::{KEPT, OVERLAP, id_of},
    row::time_of,
    status::state_of,
    translate::Seats,
};
use crate::{findings::finding, loose};

#[derive(Default, Serialize, Deserialize)]
pub struct Channel {
    /// The time of the newest post that was read.
    newest: Option<Time>,
    /// Why each agent is blocked, until the person next writes.
    blocked: BTreeMap<String, String>,
    /// The ids of the last read, which the next one overlaps.
    read: Vec<String>,
}

impl Channel {
    /// Where the next read starts.
    pub fn since(&self, now: Time) -> Time {
        Time(self.newest.map_or(now.0 - KEPT, |newest| newest.0 - OVERLAP))
    }

    pub fn read(&mut self, posts: &[Value], seats: &Seats, events: &mut Vec<Event<'static>>) {
        let mut posts: Vec<_> = posts.iter().map(|post| (time_of(post), id_of(post), post)).collect();
        posts.sort_by_key(|(at, ..)| *at);
        let already_read: HashSet<_> = std::mem::take(&mut self.read).into_iter().collect();
        let mut agents_and_roles = None;
        for (at, id, post) in posts {
            self.newest = self.newest.max(at.map(|at| at.min(seats.now)));
            self.read.push(id.clone());
            if already_read.contains(&id) {
                continue;
            }
            let Some(action) = loose::word(&post["event"]["action"]) else {
                let agents = agents_and_roles.get_or_insert_with(|| names_and_roles(seats));
                if !loose::name(&post["from"]).is_some_and(|from| agents.contains(from.as_str())) {
                    self.blocked.clear();
                }
                continue;
            };
            let Some(agent) = loose::name(&post["event"]["agent"]).or_else(|| loose::name(&post["from"])) else {
                continue;
            };
            let why = loose::text(&post["event"]["why"], limits::TEXT_BYTES);
            let (name, id) = (format!("channel: {action}"), format!("channel:{id}"));
            events.extend(seats.entry(&agent, &name, id, at.unwrap_or(seats.now), json!({ "why": why })));
            if action == "blocked" {
                self.blocked.insert(agent, why.unwrap_or_else(|| "see the private channel".to_owned()));
            }
        }
    }

    pub fn question_about(&self, agent: &str) -> Option<&str> {
        self.blocked.get(agent).map(String::as_str)
    }

    /// Escalations about agents that have ended or are not listed, and so cannot carry the flag.
    pub fn unplaced(&self, seats: &Seats) -> Vec<Event<'static>> {
        let carries_the_flag = |agent: &str| {
            seats.by_name.get(agent).is_some_and(|seat| !seat.renamed && !state_of(&seat.word).is_ended())
        };
        (self.blocked.iter().filter(|(agent, _)| !carries_the_flag(agent)))
            .map(|(agent, why)| finding("escalation", agent, &format!("{agent} is blocked: {why}")))
            .collect()
    }
}

/// Whoever else writes on the channel is its person.
fn names_and_roles<'a>(seats: &Seats<'a>) -> HashSet<&'a str> {
    let rows = seats.by_name.values().map(|seat| seat.row);
    rows.flat_map(|row| [Some(row.agent.as_str()), row.role.as_deref()]).flatten().collect()
}
