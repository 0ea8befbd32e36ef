//! The routes that take OpenTelemetry exports.

use std::{num::NonZero, sync::Arc};

use axum::{
    extract::State,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use tenko_adapters::otlp::{self, Encoding, Refusal, Rejected, Signal};
use tenko_server::{
    Batch, Hub,
    http::{ApiError, Body, HubState, Route},
};
use tokio::sync::Semaphore;

struct Receiver {
    /// A decoded export is many times the size of its body, so no more are decoded at once than there are cores.
    cores: Semaphore,
}

pub fn routes() -> Vec<Route> {
    let cores = Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get));
    let receiver = Arc::new(Receiver { cores });
    let route = |path, summary, signal: Option<Signal>| {
        let receiver = receiver.clone();
        Route::post(path, summary, async move |State(hub): HubState, headers: HeaderMap, body| {
            answer(&headers, receiver.take(&hub, signal, &headers, body).await)
        })
    };
    vec![
        route("/v1/logs", "Takes usage and activity from OTLP logs, in protobuf or JSON", Some(Signal::Logs)),
        route("/v1/traces", "Takes usage and activity from OTLP spans, in protobuf or JSON", Some(Signal::Traces)),
        route("/v1/metrics", "Discards OTLP metrics, which some senders cannot switch off", None),
    ]
}

impl Receiver {
    /// Returns the body of a success.
    async fn take(
        &self,
        hub: &Hub,
        signal: Option<Signal>,
        headers: &HeaderMap,
        body: Result<Body, ApiError>,
    ) -> Result<Vec<u8>, ApiError> {
        let (body, encoding) = (body?, Encoding::of(text(headers, header::CONTENT_TYPE)).map_err(refuse)?);
        let Some(signal) = signal else { return Ok(encoding.success(Signal::Logs, &Rejected::default())) };
        let mut batch = Batch::default();
        let core = self.cores.acquire().await;
        let rejected = tokio::task::block_in_place(|| {
            let plain = otlp::inflate(text(headers, header::CONTENT_ENCODING), &body.bytes)?;
            otlp::translate(signal, encoding, &plain, |event| batch.push(event))
        });
        drop(core);
        let rejected = rejected.map_err(refuse)?;
        hub.ingest(batch).await?;
        Ok(encoding.success(signal, &rejected))
    }
}

/// OTLP wants every answer in the encoding of the request.
fn answer(headers: &HeaderMap, outcome: Result<Vec<u8>, ApiError>) -> Response {
    let encoding = Encoding::of(text(headers, header::CONTENT_TYPE)).unwrap_or(Encoding::Json);
    let (status, body) = match outcome {
        Ok(body) => (StatusCode::OK, body),
        Err(error) => (error.status, encoding.failure(error.message)),
    };
    (status, [(header::CONTENT_TYPE, HeaderValue::from_static(encoding.content_type()))], body).into_response()
}

fn refuse(refusal: Refusal) -> ApiError {
    let status = match refusal {
        Refusal::Unsupported(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::Malformed(_) => StatusCode::BAD_REQUEST,
    };
    ApiError::new(status, refusal)
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
