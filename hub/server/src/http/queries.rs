//! The present and its history, as JSON.

use axum::{
    extract::{Path, State, rejection::PathRejection},
    response::{IntoResponse, Response},
};
use tenko_fold::View;
use tenko_schemas::{api, clip};
use tenko_store::{AgentPaging, ChangePaging, Filter, Projection, TimelinePaging, When};

use super::{Answer, ApiError, HubState, Json, Params, Route, history::Moment, look_back};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/agents", "Lists agents", agents)
            .params::<Filter>()
            .params::<AgentPaging>()
            .params::<Moment>()
            .answers::<api::Agents>(),
        Route::get("/v1/agents/{source}/{agent}", "One agent", agent).answers::<api::Agent>(),
        Route::get("/v1/agents/{source}/{agent}/timeline", "What an agent did, newest first", timeline)
            .params::<TimelinePaging>()
            .answers::<api::Timeline>(),
        Route::get("/v1/changes", "Changes, oldest first", changes)
            .params::<Filter>()
            .params::<ChangePaging>()
            .answers::<api::Changes>(),
        Route::get("/v1/summary", "Counts and totals", summary).params::<Moment>().answers::<api::Summary>(),
        Route::get("/v1/sources", "Lists sources", sources).answers::<api::Sources>(),
        Route::get("/v1/findings", "Lists open findings", findings)
            .params::<FindingFilter>()
            .answers::<api::Findings>(),
    ]
}

/// The source and the agent that a path names.
pub type AgentPath = Result<Path<(String, String)>, PathRejection>;

pub fn names(path: AgentPath) -> Result<(String, String), ApiError> {
    path.map(|Path(names)| names).map_err(|cause| ApiError::bad_request(cause.body_text()))
}

pub fn no_such_agent(source: &str, agent: &str) -> ApiError {
    ApiError::not_found(format!("source {:?} has no agent {:?}", clip(source, 80), clip(agent, 300)))
}

async fn agents(
    State(hub): HubState,
    Params(filter): Params<Filter>,
    Params(paging): Params<AgentPaging>,
    Params(Moment { at }): Params<Moment>,
) -> Result<Response, ApiError> {
    if let Some(When(at)) = at {
        return look_back(&hub, move |past| Ok(Json(past.agents_at(at, &filter, &paging)?).into_response())).await;
    }
    let reads_history = paging.archived;
    let list = move |projection: &Projection| Ok(Json(projection.agents(&filter, &paging)?).into_response());
    if reads_history { hub.blocking(list).await } else { hub.glance(list).await }
}

async fn agent(State(hub): HubState, path: AgentPath) -> Answer<api::Agent> {
    let (source, agent) = names(path)?;
    hub.glance(move |projection| {
        projection.agent(&source, &agent)?.map(Json).ok_or_else(|| no_such_agent(&source, &agent))
    })
    .await
}

async fn timeline(
    State(hub): HubState,
    path: AgentPath,
    Params(paging): Params<TimelinePaging>,
) -> Answer<api::Timeline> {
    let (source, agent) = names(path)?;
    hub.blocking(move |projection| {
        projection.timeline(&source, &agent, &paging)?.map(Json).ok_or_else(|| no_such_agent(&source, &agent))
    })
    .await
}

async fn changes(
    State(hub): HubState,
    Params(filter): Params<Filter>,
    Params(paging): Params<ChangePaging>,
) -> Result<Response, ApiError> {
    hub.blocking(move |projection| Ok(Json(projection.changes(&filter, &paging)?).into_response())).await
}

async fn summary(State(hub): HubState, Params(Moment { at }): Params<Moment>) -> Answer<api::Summary> {
    match at {
        Some(When(at)) => look_back(&hub, move |past| past.summary_at(at)).await.map(Json),
        None => Ok(Json(hub.projection.peek(View::summary))),
    }
}

async fn sources(State(hub): HubState) -> Json<api::Sources> {
    Json(hub.glance(|projection| projection.view().describe_sources()).await)
}

async fn findings(
    State(hub): HubState,
    Params(FindingFilter { source, attention }): Params<FindingFilter>,
) -> Json<api::Findings> {
    let mut all = hub.glance(|projection| projection.view().describe_findings()).await;
    all.findings.retain(|it| {
        source.takes(|wanted| *wanted == it.source) && attention.is_none_or(|wanted| wanted == it.attention)
    });
    Json(all)
}

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct FindingFilter {
    /// Sources, with commas between them.
    source: tenko_store::List<String>,
    /// Only those that need attention, or only those that do not.
    attention: Option<bool>,
}
