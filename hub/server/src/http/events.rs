use axum::extract::State;
use tenko_schemas::{Event, api};

use super::{Answer, ApiError, Body, HubState, Json, Route};
use crate::Batch;

/// A larger body takes milliseconds to check, which other requests on its thread should not wait for.
const CHECKED_INLINE: usize = 512 * 1024;

pub fn routes() -> Vec<Route> {
    let summary = "Logs events: an object, an array or JSON Lines";
    vec![Route::post("/v1/events", summary, post).takes::<Event>().answers::<api::Accepted>()]
}

async fn post(State(hub): HubState, mut body: Body) -> Answer<api::Accepted> {
    let parse = || Batch::parse(&body.bytes).map_err(ApiError::bad_request);
    let batch = if body.bytes.len() <= CHECKED_INLINE { parse() } else { tokio::task::block_in_place(parse) }?;
    // The batch may have to wait, and takes the body's place in memory.
    body.bytes = Default::default();
    Ok(Json(hub.ingest(batch).await?))
}
