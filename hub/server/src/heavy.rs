//! Runs queries on history so that none holds up the fold: a few at once, at a lower priority, for a limited time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use tenko_promql::{Budget, Error};
use tenko_store::Lookback;
use tokio::sync::{Semaphore, oneshot};

use crate::Hub;

/// Grafana gives up after as long.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);
static RUNNING: Semaphore = Semaphore::const_new(4);

/// Ends the query when its request is dropped, as it is when the client hangs up.
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The wait for a turn counts towards `time_limit`.
pub async fn run<T: Send + 'static>(
    hub: &Arc<Hub>,
    time_limit: Duration,
    query: impl FnOnce(&Lookback, &Budget) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (budget, own_hub) = (Budget::new(time_limit), hub.clone());
    let _cancel = CancelOnDrop(budget.cancel_flag());
    let answer = async {
        let (turn, (reply, answer)) = (RUNNING.acquire().await, oneshot::channel());
        let work = move || {
            // Only Linux has a priority for each thread. A thread cannot take it back, so each query has its own.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(5);
            let check = || budget.check().map_err(to_store);
            let _ = reply.send(query(&own_hub.projection.lookback().checked_by(&check), &budget));
            drop(turn);
        };
        thread::Builder::new().name("query".into()).spawn(work).map_err(|cause| Error::Storage(cause.to_string()))?;
        answer.await.map_err(|_| Error::Storage("the query failed; the hub's log says why".into()))?
    };
    match hub.stop.run_until_cancelled(tokio::time::timeout(time_limit, answer)).await {
        Some(answer) => answer.unwrap_or(Err(Error::Timeout(time_limit))),
        None => Err(Error::Cancelled),
    }
}

/// Stops a read of the store. [`from_store`] finds the cause again.
pub fn to_store(cause: Error) -> tenko_store::Error {
    tenko_store::Error::Query(cause.to_string())
}

pub fn from_store(cause: tenko_store::Error, budget: &Budget) -> Error {
    budget.check().err().unwrap_or_else(|| match cause {
        tenko_store::Error::Query(message) => Error::BadData(message),
        _ => Error::Storage(cause.to_string()),
    })
}
