//! The hub's web page. Every view is HTML made here from the API's own queries; the script only keeps it fresh.

mod actions;
mod address;
mod agent;
mod alerts;
mod assets;
mod fleet;
mod json;
mod layout;
mod needs;
mod parts;
mod period;
mod runs;
mod sign_in;
mod sources;
mod visit;

use axum::{
    Extension,
    http::{HeaderValue, header},
    middleware,
    response::Response,
    routing::{get, post},
};
use tenko_server::http::{Access, AgentPath, Router, SIGN_IN};
use tower_http::compression::{CompressionLayer, CompressionLevel};

use crate::visit::Visit;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn pages(access: Access) -> Router {
    Router::new()
        .route("/", get(async |visit: Visit| visit.show(fleet::page).await))
        .route(
            "/agents/{source}/{agent}",
            get(async |visit: Visit, path: AgentPath| visit.show(|visit| agent::page(visit, path)).await),
        )
        .route("/runs", get(async |visit: Visit| visit.show(runs::page).await))
        .route("/runs/entry", get(async |visit: Visit| visit.show(runs::entry::page).await))
        .route("/sources", get(async |visit: Visit| visit.show(sources::page).await))
        .route("/alerts", get(async |visit: Visit| visit.show(alerts::page).await))
        .route("/acknowledge", post(actions::acknowledge))
        .route("/silence", post(actions::silence))
        .route("/end-silence", post(actions::end_silence))
        .route("/forget", post(actions::forget))
        .route(SIGN_IN, get(sign_in::ask).post(sign_in::answer))
        .route("/sign-out", post(sign_in::leave))
        .route("/static/{version}/{name}", get(assets::file))
        .layer(middleware::map_response(confine))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(Extension(access))
}

async fn confine(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // With `no-referrer`, a form's Origin would be `null`, which the hub refuses.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
