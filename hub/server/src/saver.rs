//! Writes checkpoints. The log makes a late one safe: after a crash the hub folds on from the last.

use std::{sync::Arc, time::Duration};

use tenko_store::Projection;
use tokio::time::Instant;

use crate::Hub;

const LEAST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The pause is this many times what the last checkpoint took, so that a large fleet's take a small share of a core.
const PAUSE_FACTOR: u32 = 20;

pub async fn run(hub: &Arc<Hub>) -> anyhow::Result<()> {
    let mut due = Instant::now() + LEAST_PAUSE;
    loop {
        let _ = tokio::time::timeout_at(due, hub.piled_up.notified()).await;
        let start = Instant::now();
        let work = if start >= due { Projection::checkpoint } else { Projection::relieve };
        if hub.at_once(work).await.is_err() {
            // The follower mends it, and says what failed.
            hub.rejoin();
        }
        if start >= due {
            due = Instant::now() + (start.elapsed() * PAUSE_FACTOR).clamp(LEAST_PAUSE, LONGEST_PAUSE);
        }
    }
}
