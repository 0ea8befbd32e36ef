//! Removing the oldest messages of a stream.

use anyhow::bail;
use async_nats::jetstream::{ErrorCode, response::Response, stream::Stream};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Log, first_record};

const DELETES_IN_FLIGHT: usize = 128;

impl Log {
    /// Removes all messages before `first_kept`.
    pub(crate) async fn trim(&self, stream: &Stream, first_kept: u64) -> anyhow::Result<()> {
        // Before 2.9.18, a server of a cluster that restarts replays a purge as one of all that the stream then held.
        if self.client.server_info().cluster.is_some() && !self.client.is_server_compatible(2, 9, 18) {
            return self.delete(stream, first_record(stream)..first_kept).await;
        }
        // To NATS 2.9, a purge up to 1 is a purge of everything.
        if first_kept > 1 {
            stream.purge().sequence(first_kept).await?;
        }
        Ok(())
    }

    /// Removes messages one by one. Some may be gone already.
    pub(super) async fn delete(&self, stream: &Stream, all: impl IntoIterator<Item = u64>) -> anyhow::Result<()> {
        let subject = &format!("STREAM.MSG.DELETE.{}", stream.cached_info().config.name);
        let delete = |seq| async move {
            match self.jetstream.request(subject.clone(), &json!({ "seq": seq, "no_erase": true })).await? {
                Response::<Value>::Err { error }
                    if error.error_code() != ErrorCode::SEQUENCE_NOT_FOUND
                        && !error.to_string().contains("no message found") =>
                {
                    bail!("NATS will not delete message {seq}: {error}")
                }
                _ => Ok(()),
            }
        };
        stream::iter(all).map(Ok).try_for_each_concurrent(DELETES_IN_FLIGHT, delete).await
    }
}
