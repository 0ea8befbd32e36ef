//! Making the streams, and bringing those that exist into line with the hub's settings.

use anyhow::{anyhow, bail};
use async_nats::jetstream::{
    ErrorCode,
    context::CreateStreamErrorKind,
    response::Response,
    stream::{Config, DiscardPolicy, Stream},
};
use serde_json::{Value, json};
use tenko_schemas::subjects;
use xxhash_rust::xxh3::xxh3_64;

use super::Log;

const LOG_BYTES: u64 = 8 << 30;
const CHANGES_BYTES: i64 = 1 << 30;
pub const LEAST_LOG_BYTES: u64 = 8 << 20;

/// Tells a log from one that was made anew. Its time of creation would not do: NATS does not always keep that.
pub fn identity(log: &Stream) -> u64 {
    xxh3_64(log.cached_info().config.description.as_deref().unwrap_or_default().as_bytes())
}

impl Log {
    /// The log's stream, made if it is missing. At its cap it refuses writes, and so never drops an unfolded event.
    pub async fn events(&self) -> anyhow::Result<Stream> {
        let config = Config {
            description: Some(format!("Tenko's log {:016x}", fastrand::u64(..))),
            max_bytes: self.size.unwrap_or(LOG_BYTES) as i64,
            discard: DiscardPolicy::New,
            ..Config::default()
        };
        self.stream(subjects::LOG_STREAM, &subjects::LOG_SUBJECTS, config).await
    }

    /// The stream of changes, made if it is missing. It has no age limit, because its last message is a bookmark.
    pub async fn changes(&self) -> anyhow::Result<Stream> {
        let config = Config { max_bytes: CHANGES_BYTES, ..Config::default() };
        self.stream(subjects::CHANGES_STREAM, &subjects::CHANGES_SUBJECTS, config).await
    }

    pub(crate) async fn snapshots(&self) -> anyhow::Result<Stream> {
        let all = format!("{}>", subjects::SNAPSHOTS_PREFIX);
        self.stream(subjects::SNAPSHOTS_STREAM, &[&all], Config { max_bytes: -1, ..Config::default() }).await
    }

    async fn stream(&self, name: &str, subjects: &[&str], config: Config) -> anyhow::Result<Stream> {
        // The client would keep the request until it times out.
        anyhow::ensure!(self.is_connected(), "NATS is away");
        let subjects = subjects.iter().map(ToString::to_string).collect();
        let mut config = Config { name: name.into(), subjects, num_replicas: self.replicas, ..config };
        loop {
            let cause = match self.jetstream.get_or_create_stream(config.clone()).await {
                Ok(stream) => return Ok(stream),
                Err(cause) => cause,
            };
            match cause.kind() {
                // A cap reserves its room, which a small disk or account may not have. Leave some for the other streams.
                CreateStreamErrorKind::JetStream(error)
                    if config.max_bytes >= 4 * LEAST_LOG_BYTES as i64
                        && (error.error_code() == ErrorCode::STORAGE_RESOURCES_EXCEEDED
                            || error.to_string().contains("insufficient storage")) =>
                {
                    config.max_bytes /= 4;
                }
                CreateStreamErrorKind::JetStreamUnavailable if !self.client.server_info().jetstream => {
                    return Err(anyhow!("JetStream does not answer on this NATS server; start it with --jetstream"));
                }
                _ => return Err(anyhow!("NATS will not open the stream {name}: {cause}")),
            }
        }
    }

    /// Gives each stream as many replicas as are asked for. None are taken away: a forgotten flag must not cost safety.
    pub(crate) async fn replicate(&self) -> anyhow::Result<()> {
        use subjects::{ALERTS_STREAM, CHANGES_STREAM, LOG_STREAM, SNAPSHOTS_STREAM};
        for name in [SNAPSHOTS_STREAM, CHANGES_STREAM, LOG_STREAM, ALERTS_STREAM] {
            self.update(name, "num_replicas", self.replicas as u64, |has| has < self.replicas as u64).await?;
        }
        Ok(())
    }

    /// NATS drops the oldest records of a log that is over its new cap, so the caller has to see to it that it is not.
    pub(crate) async fn set_cap(&self, bytes: u64) -> anyhow::Result<()> {
        self.update(subjects::LOG_STREAM, "max_bytes", bytes, |has| has != bytes).await
    }

    /// It works on the JSON, so as to keep what an operator has set and this client does not know.
    async fn update(&self, stream: &str, key: &str, value: u64, is_due: impl Fn(u64) -> bool) -> anyhow::Result<()> {
        let mut config = match self.jetstream.request(format!("STREAM.INFO.{stream}"), &json!({})).await? {
            Response::<Value>::Ok(mut info) => info["config"].take(),
            Response::Err { error } if error.error_code() == ErrorCode::STREAM_NOT_FOUND => return Ok(()),
            Response::Err { error } => bail!("NATS will not describe the stream {stream}: {error}"),
        };
        if is_due(config[key].as_u64().unwrap_or(u64::MAX)) {
            config[key] = value.into();
            match self.jetstream.request(format!("STREAM.UPDATE.{stream}"), &config).await? {
                Response::<Value>::Ok(_) => tracing::info!("the stream {stream} now has {key} {value}"),
                Response::Err { error } => bail!("NATS will not give the stream {stream} {key} {value}: {error}"),
            }
        }
        Ok(())
    }
}
