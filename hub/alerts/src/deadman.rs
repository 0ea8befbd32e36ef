//! Pings someone else's monitor while this hub is doing its job, so that its death is noticed.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use tenko_schemas::Seconds;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::{DeadmanConfig, http, secret, status::Status};

/// A failed ping is tried again this soon, before the monitor runs out of patience.
const RETRY: Duration = Duration::from_secs(5);

pub struct Deadman {
    url: Url,
    http: reqwest::Client,
    every: Duration,
    pub(crate) status: Status,
}

impl Deadman {
    pub(crate) const NAME: &str = "deadman";

    /// Files are looked for from `folder`.
    pub fn new(config: &DeadmanConfig, folder: &Path) -> anyhow::Result<Self> {
        let url = secret::read_url((&config.url, &config.url_env, &config.url_file), folder).context("[deadman]")?;
        let every = config.every.map_or(Duration::from_secs(60), Seconds::duration);
        ensure!(every >= Duration::from_millis(100), "[deadman]: every must be at least 0.1 s");
        Ok(Self { http: http::client(&url)?, url, every, status: Status::new(Self::NAME, Self::NAME) })
    }

    pub(crate) async fn run(self, mut current: watch::Receiver<bool>, stop: CancellationToken) {
        stop.run_until_cancelled(async {
            // A fold that has died leaves its last word standing, so the channel must be open too.
            while current.wait_for(|current| *current).await.is_ok() && current.has_changed().is_ok() {
                let outcome = http::send(self.http.get(self.url.clone())).await;
                self.status.record(&outcome);
                self.status.change(|status| status.delivered += u64::from(outcome.is_ok()));
                tokio::time::sleep(if outcome.is_ok() { self.every } else { self.every.min(RETRY) }).await;
            }
        })
        .await;
    }
}
