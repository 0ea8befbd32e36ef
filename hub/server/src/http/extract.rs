//! Reading requests and writing answers, with errors in the API's shape.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use tenko_schemas::{clip, limits, saved::without_bom};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::ApiError;
use crate::{Hub, Unavailable};

/// The bytes of all large bodies in memory. Senders beyond it wait, and then are told to retry.
static ROOM: Semaphore = Semaphore::const_new(2 * limits::BODY_BYTES);
/// Smaller bodies never wait, so that imports cannot hold up beats.
const SMALL_BODY: usize = 16 * 1024;
const ROOM_WAIT: Duration = Duration::from_secs(2);
const BODY_WAIT: Duration = Duration::from_secs(60);

/// A query string. Several types may read the same one.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned> Params<T> {
    /// A parameter with no value counts as absent, as forms send them.
    pub fn parse(query: &str) -> Result<T, ApiError> {
        let given: Vec<&str> =
            query.split('&').filter(|pair| pair.split_once('=').is_none_or(|(_, value)| !value.is_empty())).collect();
        let query = given.join("&");
        let pairs = url::form_urlencoded::parse(query.as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(explain)
    }
}

fn explain(cause: serde_path_to_error::Error<impl std::fmt::Display>) -> ApiError {
    let message = match cause.path().to_string().as_str() {
        "." | "?" => cause.inner().to_string(),
        path => format!("`{path}`: {}", cause.inner()),
    };
    ApiError::bad_request(clip(&message, 1000))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Self::parse(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

/// A whole body within the limit. Keep it until the request is answered: it holds the request's share of memory.
pub struct Body {
    pub bytes: Bytes,
    _room: Option<SemaphorePermit<'static>>,
}

impl FromRequest<Arc<Hub>> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, hub: &Arc<Hub>) -> Result<Self, ApiError> {
        let too_large = || {
            let message = format!("the body is over the limit of {} MiB; send it in parts", limits::BODY_BYTES >> 20);
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let announced = axum::body::HttpBody::size_hint(request.body()).lower().try_into().unwrap_or(usize::MAX);
        let (mut chunks, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
        let mut room: Option<SemaphorePermit> = None;
        let read = async {
            let mut wanted: usize = announced;
            loop {
                let held = room.as_ref().map_or(SMALL_BODY, |room| SMALL_BODY + room.num_permits());
                if wanted > limits::BODY_BYTES {
                    return Err(too_large());
                }
                if wanted > held {
                    let Ok(Ok(more)) = tokio::time::timeout(ROOM_WAIT, ROOM.acquire_many((wanted - held) as u32)).await
                    else {
                        hub.intake.turn_away();
                        return Err(Unavailable::of_overload().into());
                    };
                    match &mut room {
                        Some(room) => room.merge(more),
                        None => room = Some(more),
                    }
                }
                bytes.reserve(wanted - bytes.len());
                let Some(chunk) = chunks.next().await else { return Ok(()) };
                bytes.extend_from_slice(
                    &chunk.map_err(|cause| ApiError::bad_request(format!("the body broke off: {cause}")))?,
                );
                wanted = wanted.max(bytes.len());
            }
        };
        let too_slow =
            |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, format!("the body took over {} s", BODY_WAIT.as_secs()));
        tokio::time::timeout(BODY_WAIT, read).await.map_err(too_slow)??;
        Ok(Self { bytes: bytes.into(), _room: room })
    }
}

/// A JSON answer, or a JSON body under any content type.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Hub>> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, hub: &Arc<Hub>) -> Result<Self, ApiError> {
        let body = Body::from_request(request, hub).await?;
        let json = without_bom(&body.bytes);
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json)).map(Self).map_err(explain)
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        match serde_json::to_vec(&self.0) {
            Ok(json) => {
                let mut response = Response::new(json.into());
                response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                response
            }
            Err(cause) => ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, cause).into_response(),
        }
    }
}
