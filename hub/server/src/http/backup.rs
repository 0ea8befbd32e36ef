use axum::{
    body::Body,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use tokio_util::io::ReaderStream;

use super::{ApiError, HubState, Route};
use crate::Unavailable;

const KIND: &str = "application/octet-stream";
const CHUNK_BYTES: usize = 256 * 1024;

pub fn routes() -> Vec<Route> {
    vec![Route::get("/v1/backup", "All that the hub knows, for `tenko restore`", backup).answers_as(KIND)]
}

async fn backup(State(hub): HubState) -> Result<Response, ApiError> {
    let snapshot = hub.snapshot().await.map_err(|cause| Unavailable(format!("{cause:#}")))?;
    let headers = [(header::CONTENT_TYPE, KIND.to_owned()), (header::CONTENT_LENGTH, snapshot.bytes.to_string())];
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(snapshot.file), CHUNK_BYTES);
    Ok((headers, Body::from_stream(chunks)).into_response())
}
