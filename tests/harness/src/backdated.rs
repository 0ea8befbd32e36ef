//! A hub with a past. NATS stamps records with the present, so the past is folded straight into the hub's file.

use tempfile::TempDir;
use tenko_schemas::subjects;
use tenko_store::{Position, Projection, Record};

use crate::{Hub, HubBuilder};

pub struct Backdated {
    pub projection: Projection,
    data: TempDir,
    seq: u64,
}

impl Default for Backdated {
    fn default() -> Self {
        let data = tempfile::tempdir().unwrap();
        Self { projection: Projection::open(&data.path().join("projection.redb")).unwrap(), data, seq: 0 }
    }
}

impl Backdated {
    /// Events as JSON Lines, at a second since 1970.
    pub fn send(&mut self, second: i64, events: impl ToString) {
        self.fold(second, subjects::POSTED, &events.to_string());
    }

    /// One of the hub's own records.
    pub fn control(&mut self, second: i64, event: impl ToString) {
        self.fold(second, subjects::CONTROL, &event.to_string());
    }

    fn fold(&mut self, second: i64, subject: &str, payload: &str) {
        self.seq += 1;
        let position = Position { seq: self.seq, nanos: second * 1_000_000_000 };
        self.projection.fold(&[Record { position, subject, payload: payload.as_bytes() }], || {}).unwrap();
    }

    /// The hub, which goes on from that past with a new log, and its data folder.
    pub async fn start(self) -> (Hub, TempDir) {
        self.start_as(Hub::builder()).await
    }

    pub async fn start_as(self, hub: HubBuilder) -> (Hub, TempDir) {
        assert_eq!(self.projection.view().core.refused, 0, "some events of the past are invalid");
        drop(self.projection);
        (hub.args(&["--data", self.data.path().to_str().unwrap()]).start().await, self.data)
    }
}
