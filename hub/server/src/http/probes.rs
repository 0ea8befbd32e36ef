use std::sync::atomic::Ordering;

use axum::extract::State;
use tenko_schemas::api::Probe;

use super::{Answer, HubState, Json, Route};
use crate::{Hub, Unavailable};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/healthz", "The process lives", alive).answers::<Probe>(),
        Route::get("/readyz", "The hub has caught up with the log, and NATS answers", ready).answers::<Probe>(),
    ]
}

pub async fn alive() -> Json<Probe> {
    Json(Probe { status: "alive".into() })
}

async fn ready(State(hub): HubState) -> Answer<Probe> {
    readiness(&hub)?;
    Ok(Json(Probe { status: "ready".into() }))
}

/// Why the hub's answers may be out of date.
pub fn readiness(hub: &Hub) -> Result<(), Unavailable> {
    let progress = *hub.progress.borrow();
    let fault = if !hub.log.is_connected() && !hub.log.disk_is_full.load(Ordering::Relaxed) {
        "NATS is away".to_owned()
    } else if *hub.is_current.borrow() {
        return Ok(());
    } else if let Some(fault) = hub.fault.borrow().clone() {
        format!("the log does not take writes: {fault}")
    } else {
        format!("the fold is catching up: it is at record {}, with {} to go", progress.seq, progress.behind)
    };
    Err(Unavailable(fault))
}
