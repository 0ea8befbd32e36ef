//! Time travel and the report.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tenko_promql::Error;
use tenko_schemas::{
    Time, printable,
    report::{By, Report},
};
use tenko_store::{Lookback, ReportQuery, When};

use super::{ApiError, HubState, Json, Params, Route};
use crate::{Hub, heavy};

pub fn routes() -> Vec<Route> {
    let route = Route::get("/v1/report", "Time in each state, incidents and spend in a period", report);
    vec![route.params::<ReportQuery>().params::<Formatting>().answers::<Report>()]
}

#[derive(Deserialize, JsonSchema)]
pub struct Moment {
    /// As things were then: RFC 3339, Unix seconds, or such as `2h ago`.
    pub at: Option<When>,
}

#[derive(Deserialize, JsonSchema)]
struct Formatting {
    /// `json` (the default) or `csv`.
    #[serde(default)]
    format: Format,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Format {
    #[default]
    Json,
    #[serde(alias = "CSV")]
    Csv,
}

/// Reads history within the limits that all such queries share.
pub async fn look_back<T: Send + 'static>(
    hub: &Arc<Hub>,
    read: impl FnOnce(&Lookback) -> tenko_store::Result<T> + Send + 'static,
) -> Result<T, ApiError> {
    let answer = heavy::run(hub, heavy::TIME_LIMIT, |lookback, budget| {
        read(lookback).map_err(|cause| heavy::from_store(cause, budget))
    });
    answer.await.map_err(|cause| ApiError::new(status_of(&cause), cause))
}

pub(super) fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::BadData(_) => StatusCode::BAD_REQUEST,
        Error::Execution(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Error::Timeout(_) | Error::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        Error::Storage(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

async fn report(
    State(hub): HubState,
    Params(query): Params<ReportQuery>,
    Params(Formatting { format }): Params<Formatting>,
) -> Result<Response, ApiError> {
    let answer = move |report: Report| match format {
        Format::Json => Json(report).into_response(),
        Format::Csv => {
            let disposition = (header::CONTENT_DISPOSITION, "attachment; filename=tenko-report.csv");
            let csv = to_csv(&report).map_err(|cause| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, cause));
            csv.map(|csv| ([(header::CONTENT_TYPE, "text/csv; charset=utf-8"), disposition], csv)).into_response()
        }
    };
    look_back(&hub, move |lookback| lookback.report(&query, Time::now()).map(answer)).await
}

fn to_csv(report: &Report) -> csv::Result<Vec<u8>> {
    let names: &[&str] = match report.by {
        By::Agent => &["source", "agent"],
        By::Role => &["role"],
        By::Source => &["source"],
    };
    let states = tenko_schemas::State::ALL;
    let in_states: Vec<_> = states.iter().map(|state| format!("{state}_seconds")).collect();
    let in_incidents = ["incident_seconds", "longest_incident_seconds", "waiting_on_person_seconds"];
    let sums = ["agents", "tokens_in", "tokens_out", "tokens_cached", "cost_usd", "incidents"];
    let mut bytes = Vec::new();
    let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(&mut bytes);
    csv.serialize((names, sums, in_incidents, in_states))?;
    for row in &report.rows {
        let name = match report.by {
            By::Agent => vec![&row.source, &row.agent],
            By::Role => vec![&row.role],
            By::Source => vec![&row.source],
        };
        csv.serialize((
            Vec::from_iter(name.iter().map(|part| inert(part.as_deref().unwrap_or_default()))),
            (row.agents, row.tokens_in, row.tokens_out, row.tokens_cached, row.cost_usd, row.incidents),
            [row.incident_seconds, row.longest_incident_seconds, row.waiting_on_person_seconds],
            Vec::from_iter(states.iter().map(|state| row.seconds_in_state.get(state).copied().unwrap_or(0.0))),
        ))?;
    }
    csv.flush()?;
    drop(csv);
    Ok(bytes)
}

/// Puts `'` before what a spreadsheet would take for a formula. In some locales a `;` begins a cell too.
fn inert(text: &str) -> String {
    let cell = |cell: &str| {
        let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            format!("'{cell}")
        } else {
            cell.to_owned()
        }
    };
    printable(text).split(';').map(cell).collect::<Vec<_>>().join(";")
}
