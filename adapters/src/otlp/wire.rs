//! The encodings of OTLP over HTTP.

use std::{borrow::Cow, io::Read};

use flate2::read::MultiGzDecoder;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceResponse};
use prost::Message;
use serde::de::DeserializeOwned;
use serde_json::json;
use tenko_schemas::{clip, limits::BODY_BYTES, saved};

use super::{Rejected, Signal, repair::repair};

/// Why a whole export is refused.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unsupported(String),
    #[error("the export is over the limit of {BODY_BYTES} bytes; send smaller batches")]
    TooLarge,
    #[error("{0}")]
    Malformed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// `google.rpc.Status`, the body of an error.
#[derive(Clone, PartialEq, Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

impl Encoding {
    pub fn of(content_type: &str) -> Result<Self, Refusal> {
        match content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "application/x-protobuf" | "application/protobuf" => Ok(Self::Protobuf),
            "application/json" => Ok(Self::Json),
            other => Err(Refusal::Unsupported(format!(
                "the Content-Type is {:?}; send application/x-protobuf or application/json",
                clip(other, 64)
            ))),
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    pub(super) fn decode<T: Message + Default + DeserializeOwned>(self, body: &[u8]) -> Result<T, Refusal> {
        let decoded = match self {
            Self::Protobuf => T::decode(body).map_err(|cause| cause.to_string()),
            // As text, it is checked for UTF-8 once and not string by string.
            Self::Json => {
                let text = &*saved::decode(body);
                // The first fault is the one to report, as only its place is in what was sent.
                let repaired = || serde_json::from_str(&repair(text).ok()?).ok();
                serde_json::from_str(text).or_else(|cause| repaired().ok_or_else(|| cause.to_string()))
            }
        };
        decoded.map_err(|cause| Refusal::Malformed(format!("not an OTLP export: {}", clip(&cause, 300))))
    }

    /// The body of a success, which is partial if records were rejected.
    pub fn success(self, signal: Signal, rejected: &Rejected) -> Vec<u8> {
        let partial_success = rejected.first_problem.clone().map(|error_message| ExportLogsPartialSuccess {
            rejected_log_records: rejected.count.cast_signed(),
            error_message,
        });
        let count = match signal {
            Signal::Logs => "rejectedLogRecords",
            Signal::Traces => "rejectedSpans",
        };
        match (self, partial_success) {
            // The answers to logs and to traces have the same field numbers.
            (Self::Protobuf, partial_success) => ExportLogsServiceResponse { partial_success }.encode_to_vec(),
            (Self::Json, None) => b"{}".into(),
            (Self::Json, Some(partial)) => {
                let partial = json!({ count: rejected.count.to_string(), "errorMessage": partial.error_message });
                json!({ "partialSuccess": partial }).to_string().into()
            }
        }
    }

    pub fn failure(self, message: String) -> Vec<u8> {
        match self {
            Self::Protobuf => Status { message }.encode_to_vec(),
            Self::Json => json!({ "message": message }).to_string().into(),
        }
    }
}

/// Undoes a `Content-Encoding`.
pub fn inflate<'a>(content_encoding: &str, body: &'a [u8]) -> Result<Cow<'a, [u8]>, Refusal> {
    match content_encoding.trim().to_ascii_lowercase().as_str() {
        "" | "identity" => Ok(body.into()),
        "gzip" => {
            let mut plain = Vec::new();
            let read = MultiGzDecoder::new(body).take(BODY_BYTES as u64 + 1).read_to_end(&mut plain);
            read.map_err(|cause| Refusal::Malformed(format!("the body is not gzip: {cause}")))?;
            if plain.len() > BODY_BYTES { Err(Refusal::TooLarge) } else { Ok(plain.into()) }
        }
        other => Err(Refusal::Unsupported(format!("the Content-Encoding is {:?}; send gzip or none", clip(other, 64)))),
    }
}
