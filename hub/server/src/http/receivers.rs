//! How the receivers of notifications are doing.

use axum::extract::State;
use tenko_schemas::api;

use super::{HubState, Json, Route};

pub fn routes() -> Vec<Route> {
    vec![Route::get("/v1/receivers", "Lists the receivers of notifications", receivers).answers::<api::Receivers>()]
}

async fn receivers(State(hub): HubState) -> Json<api::Receivers> {
    Json(api::Receivers { receivers: hub.settings.receivers.get() })
}
