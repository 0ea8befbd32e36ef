//! The log, as the lines that `tenko replay` reads. One that is trimmed begins with the snapshot that it goes on from.

use anyhow::Context;
use axum::{
    body::Body,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{StreamExt, future::OptionFuture, stream};
use tenko_schemas::export;
use tenko_store::Position;

use super::{ApiError, HubState, Route};
use crate::{
    Unavailable,
    log::{Reader, Shelf, first_record},
};

const CHUNK_BYTES: usize = 256 * 1024;
const UNCOVERED: &str = "the log lacks its beginning, and the snapshot that stands in for it is yet to be taken";

pub fn routes() -> Vec<Route> {
    vec![Route::get("/v1/export", "The log, one event a line", export).answers_as("application/jsonl")]
}

async fn export(State(hub): HubState) -> Result<Response, ApiError> {
    let log = hub.log.events().await.map_err(|cause| Unavailable(format!("cannot read the log: {cause:#}")))?;
    let shelf =
        Shelf::open(&hub.log).await.map_err(|cause| Unavailable(format!("cannot list snapshots: {cause:#}")))?;
    let (seam, last) = (hub.projection.mark().seam, log.cached_info().state.last_sequence);
    let base = match first_record(&log) > 1 || seam > 0 {
        true => Some(shelf.covering(&log, seam).into_iter().next().ok_or_else(|| Unavailable(UNCOVERED.into()))?),
        false => None,
    };
    let (Position { seq, .. }, time) =
        base.as_ref().map(|it| (it.mark.position, it.mark.position.time())).unwrap_or_default();
    let snapshot = stream::iter(base.into_iter().flat_map(|base| base.parts)).then(move |part| {
        let shelf = shelf.clone();
        async move {
            let part = shelf.part(part).await?.context("the snapshot is gone")?;
            Ok(export::snapshot_line(time, &STANDARD.encode(part)).into_bytes())
        }
    });
    let chunks =
        stream::try_unfold((hub, log, None::<Reader>, seq + 1), move |(hub, log, mut reader, mut next)| async move {
            let mut lines = Vec::new();
            while next <= last && lines.len() < CHUNK_BYTES {
                // NATS drops a reader whose client pauses for long, as one behind a pager does.
                let delivered = match OptionFuture::from(reader.as_mut().map(Reader::next)).await {
                    Some(Ok(delivered)) => delivered,
                    _ => reader.insert(hub.log.reader(&log, next).await?).next().await?,
                };
                let record = delivered.record();
                if record.position.seq != next {
                    hub.log.check_deleted(next).await?;
                }
                export::write_record(
                    &mut lines,
                    record.position.seq,
                    record.position.time(),
                    record.subject,
                    record.payload,
                );
                next = record.position.seq + 1;
            }
            anyhow::Ok((!lines.is_empty()).then_some((lines, (hub, log, reader, next))))
        });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(snapshot.chain(chunks))).into_response())
}
