//! The HTTP API. Each module lists its routes, and the list is also the OpenAPI document.

mod backup;
mod connections;
mod door;
mod error;
mod events;
mod export;
mod extract;
mod guard;
mod history;
pub mod operator;
mod probes;
mod prometheus;
mod queries;
mod receivers;
mod routes;
mod runs;
pub mod session;
mod stream;

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware,
    routing::get,
};
pub use connections::answer;
pub use door::Door;
pub use error::ApiError;
pub use extract::{Body, Json, Params};
pub use guard::{Access, Right, SIGN_IN};
pub use history::look_back;
pub use probes::readiness;
pub use queries::{AgentPath, names, no_such_agent};
pub use routes::Route;

use crate::Hub;

pub type Router = axum::Router<Arc<Hub>>;
pub type HubState = State<Arc<Hub>>;
pub type Answer<T> = Result<Json<T>, ApiError>;

/// The routes that belong to no one system.
pub fn routes() -> Vec<Route> {
    #[rustfmt::skip]
    let modules = [
        events::routes(),
        queries::routes(),
        history::routes(),
        prometheus::routes(),
        runs::routes(),
        stream::routes(),
        operator::routes(),
        receivers::routes(),
        export::routes(),
        backup::routes(),
        probes::routes(),
    ];
    modules.into_iter().flatten().collect()
}

/// Lets requests through to the hub. `pages` are guarded like `routes`, and are not in the OpenAPI document.
pub fn open(door: &Door, hub: Arc<Hub>, access: Access, routes: Vec<Route>, pages: Router) {
    let document = bytes::Bytes::from(routes::openapi(&routes).to_string());
    let router = routes.into_iter().fold(pages, |router, route| route.mount(router, &hub));
    let router = router
        .route("/openapi.json", get(async move || ([(header::CONTENT_TYPE, "application/json")], document)))
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async |request: Request| {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {}", request.method()))
        })
        .layer(middleware::from_fn_with_state(access, guard::admit))
        .with_state(hub.clone());
    door.lead_to(hub, router);
}
