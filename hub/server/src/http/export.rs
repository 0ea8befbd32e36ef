//! The log, as the lines that `tenko replay` reads.

use axum::{
    body::Body,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{future::OptionFuture, stream};
use tenko_schemas::export;

use super::{ApiError, HubState, Route};
use crate::{Unavailable, log::Reader};

const CHUNK_BYTES: usize = 256 * 1024;

pub fn routes() -> Vec<Route> {
    vec![Route::get("/v1/export", "The log, one event a line", export).answers_as("application/jsonl")]
}

async fn export(State(hub): HubState) -> Result<Response, ApiError> {
    let log = hub.log.events().await.map_err(|cause| Unavailable(format!("cannot read the log: {cause:#}")))?;
    let (first, last) = (log.cached_info().state.first_sequence.max(1), log.cached_info().state.last_sequence);
    let chunks = stream::try_unfold((log, None::<Reader>, first), move |(log, mut reader, mut next)| async move {
        let mut lines = Vec::new();
        while next <= last && lines.len() < CHUNK_BYTES {
            // NATS drops a reader whose client pauses for long, as one behind a pager does.
            let delivered = match OptionFuture::from(reader.as_mut().map(Reader::next)).await {
                Some(Ok(delivered)) => delivered,
                _ => reader.insert(Reader::open(&log, next).await?).next().await?,
            };
            let record = delivered.record();
            export::write_record(
                &mut lines,
                record.position.seq,
                record.position.time(),
                record.subject,
                record.payload,
            );
            next = record.position.seq + 1;
        }
        anyhow::Ok((!lines.is_empty()).then_some((lines, (log, reader, next))))
    });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(chunks)).into_response())
}
