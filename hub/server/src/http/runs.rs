//! Runs, with their events and operations.

use axum::{
    extract::{Path, State, rejection::PathRejection},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tenko_schemas::{
    clip,
    runs::{Entries, Entry, Run, Runs, Section},
};
use tenko_store::{EntryQuery, RunQuery};

use super::{Answer, ApiError, HubState, Json, Params, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/runs", "Lists runs, the latest start first", runs).params::<RunQuery>().answers::<Runs>(),
        Route::get("/v1/runs/{source}/{run}", "One run", run).params::<Subject>().answers::<Run>(),
        Route::get("/v1/runs/{source}/{run}/{section}", "A run's `events` or `operations`, newest first", entries)
            .params::<EntryQuery>()
            .answers::<Entries>(),
        Route::get("/v1/runs/{source}/{run}/{section}/{number}", "One of them, with its whole detail", entry)
            .params::<Subject>()
            .answers::<Entry>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Subject {
    /// Needed only for a run with several.
    subject: Option<String>,
}

type Named<T> = Result<Path<T>, PathRejection>;

fn named<T>(path: Named<T>) -> Result<T, ApiError> {
    path.map(|Path(names)| names).map_err(|cause| ApiError::bad_request(cause.body_text()))
}

fn no_such_run(source: &str, run: &str, subject: Option<&str>) -> ApiError {
    let on = subject.map(|subject| format!(" on {:?}", clip(subject, 300))).unwrap_or_default();
    ApiError::not_found(format!("source {:?} has no run {:?}{on}", clip(source, 80), clip(run, 300)))
}

async fn runs(State(hub): HubState, Params(query): Params<RunQuery>) -> Result<Response, ApiError> {
    hub.blocking(move |projection| Ok(Json(projection.history()?.runs(&query)?).into_response())).await
}

async fn run(State(hub): HubState, path: Named<(String, String)>, Params(query): Params<Subject>) -> Answer<Run> {
    let (source, run) = named(path)?;
    hub.blocking(move |projection| {
        let subject = query.subject.as_deref();
        projection.history()?.run(&source, &run, subject)?.map(Json).ok_or_else(|| no_such_run(&source, &run, subject))
    })
    .await
}

async fn entries(
    State(hub): HubState,
    path: Named<(String, String, Section)>,
    Params(query): Params<EntryQuery>,
) -> Result<Response, ApiError> {
    let (source, run, section) = named(path)?;
    hub.blocking(move |projection| {
        let page = projection.history()?.run_entries(&source, &run, section, &query)?;
        Ok(Json(page.ok_or_else(|| no_such_run(&source, &run, query.subject.as_deref()))?).into_response())
    })
    .await
}

async fn entry(
    State(hub): HubState,
    path: Named<(String, String, Section, u64)>,
    Params(query): Params<Subject>,
) -> Result<Response, ApiError> {
    let (source, run, section, number) = named(path)?;
    hub.blocking(move |projection| {
        let (history, subject) = (projection.history()?, query.subject.as_deref());
        history.run(&source, &run, subject)?.ok_or_else(|| no_such_run(&source, &run, subject))?;
        let missing = || ApiError::not_found(format!("the run's {} have no number {number}", section.as_str()));
        Ok(Json(history.run_entry(&source, &run, subject, section, number)?.ok_or_else(missing)?).into_response())
    })
    .await
}
