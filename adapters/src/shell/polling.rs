//! The loop for a system that is asked now and then, and the waits after a failure.

use std::{convert::Infallible, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tenko_schemas::client::LONGEST_ASKED_WAIT;
use tokio::time::{Instant, sleep_until};

use super::Shell;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A system that is read in rounds.
pub trait Polled {
    /// Sends what is new. `Ok` vouches for it; an error says why the source is down.
    fn poll(&mut self, shell: &mut Shell) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Resolves when there is reason to poll early, as when a file has changed.
    fn woken(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// The error of a poll whose system has said when to come back.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct RetryAfter {
    pub reason: String,
    pub wait: Duration,
}

impl Shell {
    /// Polls and vouches until the future is dropped, and backs off while polls fail.
    pub async fn poll(&mut self, mut system: impl Polled) -> Infallible {
        let mut backoff = Backoff::up_to(LONGEST_WAIT);
        self.flush().await;
        loop {
            let next = Instant::now() + self.every();
            match system.poll(self).await {
                Ok(()) => {
                    self.vouch().await;
                    backoff.reset();
                    tokio::select! { () = sleep_until(next) => {}, () = system.woken() => {} }
                }
                Err(error) => {
                    self.down(&error).await;
                    let asked = error.downcast_ref::<RetryAfter>().map(|retry| retry.wait.min(LONGEST_ASKED_WAIT));
                    sleep_until(next.max(Instant::now() + asked.unwrap_or_else(|| backoff.next_wait()))).await;
                }
            }
        }
    }
}

/// Waits that double, spread out so that many adapters do not come back at once.
pub struct Backoff {
    fresh: ExponentialBuilder,
    waits: ExponentialBackoff,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        // Jitter makes a wait up to twice as long.
        let doubling = ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_delay(longest / 2);
        let fresh = doubling.with_jitter().without_max_times();
        Self { fresh, waits: fresh.build() }
    }

    pub fn next_wait(&mut self) -> Duration {
        self.waits.next().expect("the tries have no limit")
    }

    pub fn reset(&mut self) {
        self.waits = self.fresh.build();
    }
}
