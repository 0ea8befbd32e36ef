//! Turns changes into notifications.
//!
//! `tracker` decides what to tell and when, with no I/O and no clock. `delivery` feeds it from the changes stream
//! and keeps its state in NATS. `formats` writes each kind of receiver's request.

mod config;
mod deadman;
mod delivery;
mod filter;
mod formats;
mod http;
mod notification;
mod receiver;
mod secret;
mod status;
mod tracker;
mod wording;

use async_nats::jetstream;
use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use config::{DeadmanConfig, NotifyConfig};
pub use deadman::Deadman;
pub use receiver::Receiver;
pub use status::Statuses;
pub use wording::Links;

/// What alerting needs of the hub that it runs in.
#[derive(Clone)]
pub struct Hub {
    pub jetstream: jetstream::Context,
    pub replicas: usize,
    /// Whether this is the hub that notifies.
    pub leads: watch::Receiver<bool>,
    /// Whether its fold has caught up with the log.
    pub current: watch::Receiver<bool>,
}

/// A hub's receivers and its dead man's switch.
pub struct Alerts {
    pub receivers: Vec<Receiver>,
    pub deadman: Option<Deadman>,
}

impl Alerts {
    pub fn statuses(&self) -> Statuses {
        let of_receivers = self.receivers.iter().map(|receiver| &receiver.status);
        of_receivers.chain(self.deadman.iter().map(|deadman| &deadman.status)).cloned().collect()
    }

    /// Returns after `stop`, once requests that are under way have been answered and recorded.
    pub async fn run(self, hub: Hub, stop: CancellationToken) -> anyhow::Result<()> {
        let deliver = |receiver| tokio::spawn(delivery::run(receiver, hub.clone(), stop.clone()));
        let ping = |deadman: Deadman| tokio::spawn(deadman.run(hub.current.clone(), stop.clone()));
        try_join_all(self.receivers.into_iter().map(deliver).chain(self.deadman.map(ping))).await?;
        stop.cancelled().await;
        Ok(())
    }
}
