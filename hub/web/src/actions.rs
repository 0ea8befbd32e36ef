//! What an operator does from the page: the forms, and their way into the API's own handlers.

use axum::{
    Form,
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use tenko_fold::View;
use tenko_schemas::{ChangeId, api, limits};
use tenko_server::http::{ApiError, Json, Params, operator};

use crate::{
    address::{self, Address},
    needs,
    visit::Visit,
};

const SILENCE_LENGTHS: [(&str, &str); 6] = [
    ("1h", "1 hour"),
    ("15m", "15 minutes"),
    ("4h", "4 hours"),
    ("12h", "12 hours"),
    ("1d", "1 day"),
    ("7d", "7 days"),
];

/// A form's `action`, which leads back to the view that it is on.
pub fn target(visit: &Visit, path: &str) -> Address {
    Address::new(path).with("next", &visit.address)
}

fn finish<T>(visit: &Visit, outcome: Result<T, ApiError>) -> Response {
    match outcome {
        Ok(_) => Redirect::to(address::local(visit.address.get("next"))).into_response(),
        Err(problem) => visit.refuse(problem),
    }
}

pub fn acknowledge_form(visit: &Visit, incident: Option<ChangeId>, is_acknowledged: bool) -> Markup {
    html! {
        @if let Some(incident) = incident.filter(|_| visit.may_act && !is_acknowledged) {
            form method="post" action=(target(visit, "/acknowledge")) {
                button.primary name="only" value=(incident) { "Acknowledge" }
            }
        }
    }
}

/// The pressed button gives `only` one incident, or `all` up to a change; otherwise each `ticked` one counts.
pub async fn acknowledge(visit: Visit, Form(fields): Form<Vec<(String, String)>>) -> Response {
    let ids = |wanted: &str| -> Result<Vec<ChangeId>, ApiError> {
        let named = fields.iter().filter(|(name, _)| name == wanted);
        named.map(|(_, id)| id.parse().map_err(ApiError::bad_request)).collect()
    };
    let outcome = async {
        let incidents = match (&ids("all")?[..], ids("only")?) {
            ([seen, ..], _) => unanswered_as_of(&visit.view, *seen),
            (_, only) if !only.is_empty() => only,
            _ => Some(ids("ticked")?)
                .filter(|ticked| !ticked.is_empty())
                .ok_or_else(|| ApiError::bad_request("tick at least one incident"))?,
        };
        for part in incidents.chunks(limits::ACKS) {
            operator::acknowledge(State(visit.hub.clone()), Json(api::Acks { incidents: part.into() })).await?;
        }
        Ok(())
    };
    finish(&visit, outcome.await)
}

/// What began or turned worse after the page was drawn has not been seen, and stays.
fn unanswered_as_of(view: &View, seen: ChangeId) -> Vec<ChangeId> {
    let troubles = needs::troubles();
    let agents = view.agents(&troubles).filter(|agent| agent.last_change <= seen.number).map(|agent| &agent.told);
    let all = agents.chain(view.sources().map(|(_, source)| &source.told)).chain(view.findings());
    all.filter(|told| told.is_unanswered()).filter_map(|told| told.incident).filter(|id| *id <= seen).collect()
}

/// The end of a form that starts a silence.
pub fn silence_fields() -> Markup {
    html! {
        label { "For" select name="for" { @for (value, words) in SILENCE_LENGTHS { option value=(value) { (words) } } } }
        label.wide { "Note" input name="note" placeholder="Why, for whoever looks next"; }
        button.primary { "Silence" }
    }
}

/// Silence and Forget, for an agent or else for all of a source.
pub fn menus(visit: &Visit, source: &str, agent: Option<&str>) -> Markup {
    let subject = Address::new("").with("source", source).with("agent", agent.unwrap_or_default()).hidden_fields();
    html! {
        @if visit.may_act {
            details.menu name="menu" {
                summary.button { "Silence" }
                form.card method="post" action=(target(visit, "/silence")) {
                    @if agent.is_some_and(|name| name.contains(['*', '?'])) {
                        p.warning { "Its name reads as a pattern, so this silences every agent of the source that matches it." }
                    }
                    (subject) (silence_fields())
                }
            }
            details.menu name="menu" {
                summary.button { "Forget" }
                form.card method="post" action=(target(visit, "/forget")) {
                    (subject)
                    p {
                        @if agent.is_some() { "This archives the agent. " } @else { "This archives the source and all its agents. " }
                        "History is kept, and a new report brings it back."
                    }
                    button.danger { "Forget it" }
                }
            }
        }
    }
}

pub async fn silence(visit: Visit, form: String) -> Response {
    let outcome = async {
        let asked: api::NewSilence = Params::parse(&form)?;
        // A slip of the hand must not switch off every alarm.
        if asked.source.is_none() && asked.role.is_none() && asked.agent.is_none() {
            return Err(ApiError::bad_request("name a source, a role or an agent; the source * takes everything"));
        }
        operator::silence(State(visit.hub.clone()), Json(asked)).await
    };
    finish(&visit, outcome.await)
}

#[derive(Deserialize)]
pub struct Ended {
    id: String,
}

pub async fn end_silence(visit: Visit, Form(Ended { id }): Form<Ended>) -> Response {
    finish(&visit, operator::end_silence(State(visit.hub.clone()), Path(id)).await)
}

#[derive(Deserialize)]
pub struct Forgotten {
    source: String,
    agent: Option<String>,
}

pub async fn forget(visit: Visit, Form(Forgotten { source, agent }): Form<Forgotten>) -> Response {
    let hub = State(visit.hub.clone());
    let outcome = match agent {
        Some(agent) => operator::forget_agent(hub, Ok(Path((source, agent)))).await,
        None => operator::forget_source(hub, Path(source)).await,
    };
    finish(&visit, outcome)
}
