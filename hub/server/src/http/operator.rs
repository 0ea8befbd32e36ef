//! What an operator does. Each is an event in the log, and is folded before it is answered.

use axum::{
    extract::{Path, State},
    http::Method,
};
use tenko_fold::View;
use tenko_schemas::{HubEvent, Seconds, Selector, Silence, api, clip, limits};

use super::{
    Answer, ApiError, HubState, Json, Route,
    queries::{AgentPath, names, no_such_agent},
};
use crate::Hub;

pub fn routes() -> Vec<Route> {
    let changing = [
        Route::post("/v1/acks", "Acknowledges incidents", acknowledge).takes::<api::Acks>(),
        Route::post("/v1/silences", "Starts a silence", silence).takes::<api::NewSilence>(),
        Route::new(Method::DELETE, "/v1/silences/{id}", "Ends a silence", end_silence),
        Route::new(Method::DELETE, "/v1/agents/{source}/{agent}", "Archives an agent", forget_agent),
        Route::new(Method::DELETE, "/v1/sources/{source}", "Archives a source and all that it has", forget_source),
    ];
    let listing = Route::get("/v1/silences", "Lists the silences in force", silences).answers::<api::Silences>();
    changing.into_iter().map(Route::answers::<api::Done>).chain([listing]).collect()
}

async fn operate(hub: &Hub, event: HubEvent, id: Option<String>) -> Answer<api::Done> {
    Ok(Json(api::Done { seq: hub.operate(&event).await?, id }))
}

pub async fn acknowledge(State(hub): HubState, Json(api::Acks { incidents }): Json<api::Acks>) -> Answer<api::Done> {
    if !(1..=limits::ACKS).contains(&incidents.len()) {
        return Err(ApiError::bad_request(format!("`incidents`: give from 1 to {} ids", limits::ACKS)));
    }
    operate(&hub, HubEvent::Ack { incidents }, None).await
}

async fn silences(State(hub): HubState) -> Json<api::Silences> {
    Json(hub.projection.peek(View::describe_silences))
}

pub async fn silence(State(hub): HubState, Json(asked): Json<api::NewSilence>) -> Answer<api::Done> {
    let api::NewSilence { source, role, agent, length, note } = asked;
    let note = note.unwrap_or_default();
    let fault = if length.millis() <= 0 {
        Some("`for` must be above 0".to_owned())
    } else if [&source, &role, &agent].into_iter().flatten().any(|part| !(1..=limits::NAME_BYTES).contains(&part.len()))
    {
        Some(format!("a pattern has from 1 to {} bytes", limits::NAME_BYTES))
    } else if note.len() > limits::LABEL_BYTES {
        Some(format!("`note` is over its limit of {} bytes", limits::LABEL_BYTES))
    } else {
        let is_full = hub.projection.peek(View::describe_silences).silences.len() >= limits::SILENCES;
        is_full.then(|| format!("{} silences are in force, which is the limit; end one", limits::SILENCES))
    };
    if let Some(fault) = fault {
        return Err(ApiError::bad_request(fault));
    }
    let id = format!("{:010x}", fastrand::u64(..1 << 40));
    let silence = Silence { id: id.clone(), selector: Selector { source, role, agent }, length, note };
    operate(&hub, HubEvent::Silence(silence), Some(id)).await
}

pub async fn end_silence(State(hub): HubState, Path(id): Path<String>) -> Answer<api::Done> {
    hub.reach(0).await?;
    let found = hub.projection.peek(View::describe_silences).silences.into_iter().find(|it| it.silence.id == id);
    let found = found.ok_or_else(|| ApiError::not_found(format!("no silence {:?} is in force", clip(&id, 64))))?;
    operate(&hub, HubEvent::Silence(Silence { length: Seconds(0.0), ..found.silence }), None).await
}

pub async fn forget_agent(State(hub): HubState, path: AgentPath) -> Answer<api::Done> {
    let (source, agent) = names(path)?;
    hub.reach(0).await?;
    hub.projection.with_agent(&source, &agent, |_, _| ())?.ok_or_else(|| no_such_agent(&source, &agent))?;
    operate(&hub, HubEvent::Forget { source, agent: Some(agent) }, None).await
}

pub async fn forget_source(State(hub): HubState, Path(source): Path<String>) -> Answer<api::Done> {
    hub.reach(0).await?;
    if !hub.projection.peek(|view| view.sources().any(|(_, it)| it.name == source && !it.told.archived)) {
        return Err(ApiError::not_found(format!("there is no source {:?}", clip(&source, 80))));
    }
    operate(&hub, HubEvent::Forget { source, agent: None }, None).await
}
