//! One row of `/monitor/agents`, with its last status folded in.

use serde_json::Value;
use tenko_schemas::{Time, limits};

use crate::loose;

const DEFAULT_EVERY: f64 = 300.0;

#[derive(Debug, Default)]
pub struct Row {
    pub agent: String,
    pub role: Option<String>,
    /// The board's word for it, which may be the board's own conclusion.
    pub label: Option<String>,
    /// The word in the agent's last status, if the row has the whole status.
    pub posted: Option<String>,
    pub posted_at: Option<Time>,
    pub last_seen: Option<Time>,
    pub every: Option<f64>,
    pub context: Option<f64>,
    pub text: Option<String>,
    pub item: Option<String>,
    pub step: Option<String>,
    pub started_by: Option<String>,
    pub follows: Option<String>,
    /// Its status names someone in `waitingOn`.
    pub waits_on_someone: bool,
    /// It polls for an item.
    pub polls: bool,
    pub chat: Option<String>,
    pub holding: Vec<Held>,
}

#[derive(Debug)]
pub struct Held {
    pub id: String,
    status: Option<String>,
}

impl Held {
    pub fn is_in_progress(&self) -> bool {
        matches!(self.status.as_deref(), None | Some("in-progress" | "inprogress" | "taken" | "working" | "doing"))
    }
}

impl Row {
    /// `None` if it names no agent.
    pub fn read(row: &Value) -> Option<Self> {
        let status = &row["lastStatus"];
        let field = |name: &str| if row[name].is_null() { &status[name] } else { &row[name] };
        let posted_at = loose::time(status).or_else(|| time_of(status));
        Some(Self {
            agent: loose::name(field("agent"))?,
            role: loose::name(field("role")),
            label: loose::word(&row["state"]),
            posted: loose::word(&status["state"]),
            posted_at,
            last_seen: loose::time(&row["lastSeen"]).or(posted_at),
            every: loose::number(field("every")).filter(|every| (0.001..=31_536_000.0).contains(every)),
            context: loose::number(field("context")).filter(|context| *context <= 100.0),
            text: loose::text(field("text"), limits::TEXT_BYTES),
            item: loose::name(field("item")),
            step: loose::text(field("step"), limits::TEXT_BYTES),
            started_by: loose::name(field("startedBy")),
            follows: loose::name(field("follows")),
            waits_on_someone: match field("waitingOn") {
                Value::Array(handles) => !handles.is_empty(),
                handle => loose::name(handle).is_some(),
            },
            polls: loose::word(field("waitingFor")).as_deref() == Some("item"),
            chat: loose::text(field("chat"), limits::LABEL_BYTES),
            holding: holding(&row["holding"]),
        })
    }

    /// Our polls move the `lastSeen` of the name that we call under, so only its posts show that it lives.
    /// `None` if it has never posted, and so is only us.
    pub fn without_calls_of(self, our_name: &str) -> Option<Self> {
        if self.agent != our_name {
            return Some(self);
        }
        (self.posted.is_some() || self.posted_at.is_some())
            .then(|| Self { last_seen: self.posted_at.or(self.last_seen), ..self })
    }

    /// The agent that started it.
    pub fn starter(&self) -> Option<&str> {
        self.started_by.as_deref().filter(|starter| !matches!(*starter, "app-chat" | "prompt"))
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.role.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(role))
    }

    pub fn watches_for_a_living(&self) -> bool {
        self.has_role("monitor") || self.has_role("dispatcher")
    }

    /// The silence, in seconds, after which the board calls it quiet.
    pub fn window(&self) -> f64 {
        2.0 * self.promised_every()
    }

    pub fn promised_every(&self) -> f64 {
        self.every.unwrap_or(DEFAULT_EVERY)
    }

    /// In seconds.
    pub fn silence(&self, now: Time) -> f64 {
        self.last_seen.map_or(0.0, |seen| loose::age(seen, now).0)
    }
}

/// When a status or a message was posted.
pub fn time_of(post: &Value) -> Option<Time> {
    ["at", "ts", "time", "createdAt"].iter().find_map(|name| loose::time(&post[name]))
}

/// Takes a list of ids, a list of objects, or an object of statuses by id.
fn holding(holding: &Value) -> Vec<Held> {
    let listed = holding.as_array().into_iter().flatten().filter_map(|held| {
        let id = [held, &held["id"], &held["item"]].into_iter().find_map(loose::name)?;
        Some(Held { id, status: loose::word(&held["status"]) })
    });
    let keyed = holding.as_object().into_iter().flatten();
    let keyed = keyed.map(|(id, status)| Held { id: loose::fit_name(id.clone()), status: loose::word(status) });
    let open = |held: &Held| !matches!(held.status.as_deref(), Some("done" | "closed"));
    let mut holding: Vec<_> = listed.chain(keyed).filter(open).take(limits::HOLDINGS).collect();
    // A new order would count as a change.
    holding.sort_by(|a, b| a.id.cmp(&b.id));
    holding
}
