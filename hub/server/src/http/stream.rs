//! Changes as server-sent events.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use tenko_schemas::{Change, ChangeId, ChangeKind};
use tenko_store::{ChangePaging, Filter, List, Sieve, Subject};

use super::{ApiError, HubState, Params, Route};
use crate::Hub;

const CHUNK: usize = 512;
/// Keeps proxies from closing a quiet stream, and lets a client notice a dead one.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Start {
    /// Begins after the change with this id, and not with the next to come. `Last-Event-ID` wins over it.
    after: Option<ChangeId>,
    /// Of `change` (the default), `update` and `finding`, with commas between them.
    kind: List<ChangeKind>,
}

pub fn routes() -> Vec<Route> {
    let route = Route::get("/v1/stream", "Changes as they happen", open).params::<Filter>().params::<Start>();
    vec![route.answers::<Change>().answers_as("text/event-stream")]
}

async fn open(
    State(hub): HubState,
    headers: HeaderMap,
    Params(filter): Params<Filter>,
    Params(start): Params<Start>,
) -> Result<Response, ApiError> {
    let resumed = headers
        .get("last-event-id")
        .filter(|id| !id.is_empty())
        .map(|id| String::from_utf8_lossy(id.as_bytes()).parse());
    let after = resumed.transpose().map_err(|cause| ApiError::bad_request(format!("Last-Event-ID: {cause}")))?;
    let after = after.or(start.after).unwrap_or_else(|| hub.projection.peek(|view| view.core.last_change));
    let picks = Arc::new((filter.compile()?, ChangePaging { kind: start.kind, ..ChangePaging::default() }));
    let stopped = hub.stop.clone().cancelled_owned();
    let chunks = stream::try_unfold(Follower { hub, picks, after, next: None }, async |mut follower| {
        let chunk = tokio::time::timeout(KEEP_ALIVE, follower.chunk()).await.unwrap_or_else(|_| Ok(b":\n\n".into()))?;
        anyhow::Ok(Some((chunk, follower)))
    });
    // The first bytes tell the client that it is connected.
    let chunks = stream::iter([Ok(b":\n\n".to_vec())]).chain(chunks).take_until(stopped);
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, axum::body::Body::from_stream(chunks)).into_response())
}

struct Follower {
    hub: Arc<Hub>,
    picks: Arc<(Sieve, ChangePaging)>,
    after: ChangeId,
    next: Option<u64>,
}

impl Follower {
    /// The next changes that pass, as the bytes of their events. It can be cancelled with no loss.
    async fn chunk(&mut self) -> anyhow::Result<Vec<u8>> {
        loop {
            let Some(next) = self.next else {
                let (after, mut progress) = (self.after, self.hub.progress.subscribe());
                self.next = self.hub.blocking(move |projection| projection.number_after(after)).await?;
                if self.next.is_none() {
                    progress.changed().await?;
                }
                continue;
            };
            self.hub.last_change.subscribe().wait_for(|last| *last >= next).await?;
            let picks = self.picks.clone();
            let (next, events) = self
                .hub
                .blocking(move |projection| {
                    let (changes, (sieve, kinds), mut events) =
                        (projection.changes_from(next, CHUNK)?, &*picks, Vec::new());
                    for change in changes.iter().filter(|it| kinds.takes(it) && sieve.passes(Subject::of_change(it))) {
                        events.extend_from_slice(format!("id: {}\ndata: ", change.id).as_bytes());
                        serde_json::to_writer(&mut events, &change.to_change())?;
                        events.extend_from_slice(b"\n\n");
                    }
                    anyhow::Ok((changes.last().map_or(next, |last| last.id.number) + 1, events))
                })
                .await?;
            self.next = Some(next);
            if !events.is_empty() {
                return Ok(events);
            }
        }
    }
}
