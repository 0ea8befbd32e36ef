//! The hub's port, which answers from the moment that it is bound. NATS or a large projection may take much longer.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::get,
};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::{sync::watch, time::timeout};

use super::{ApiError, probes};
use crate::{Hub, Unavailable};

/// How long a request that is no probe waits for the hub.
const START_WAIT: Duration = Duration::from_secs(10);

enum Behind {
    /// What the hub is doing.
    Starting(String),
    Hub(Arc<Hub>, axum::Router),
}

#[derive(Clone)]
pub struct Door(watch::Sender<Behind>);

impl Default for Door {
    fn default() -> Self {
        Self(watch::Sender::new(Behind::Starting("waiting for NATS".into())))
    }
}

impl Door {
    /// Tells callers why they cannot be answered yet.
    pub fn post_notice(&self, doing: &str) {
        self.0.send_replace(Behind::Starting(doing.into()));
    }

    pub(super) fn lead_to(&self, hub: Arc<Hub>, router: axum::Router) {
        self.0.send_replace(Behind::Hub(hub, router));
    }

    /// Notes that a sender may have been refused.
    pub(super) fn turn_away(&self) {
        if let Behind::Hub(hub, _) = &*self.0.borrow() {
            hub.intake.turn_away();
        }
    }

    /// For a new connection.
    pub(super) fn router(&self) -> axum::Router {
        if let Behind::Hub(_, router) = &*self.0.borrow() {
            return router.clone();
        }
        axum::Router::new().route("/healthz", get(probes::alive)).fallback(pass_on).with_state(self.clone())
    }
}

async fn pass_on(State(door): State<Door>, request: Request) -> Response {
    let wait = if request.uri().path() == "/readyz" { Duration::ZERO } else { START_WAIT };
    let _ = timeout(wait, door.0.subscribe().wait_for(|behind| matches!(behind, Behind::Hub(..)))).await;
    let router = match &*door.0.borrow() {
        Behind::Hub(_, router) => router.clone(),
        Behind::Starting(doing) => {
            return ApiError::from(Unavailable(format!("the hub is starting: it is {doing}"))).into_response();
        }
    };
    TowerToHyperService::new(router).call(request).await.into_response()
}
