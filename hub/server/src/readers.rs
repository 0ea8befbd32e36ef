//! Work on the projection, which may block and so is kept off the async threads.

use std::sync::Arc;

use tenko_store::Projection;
use tokio::sync::Semaphore;

use crate::Hub;

/// For the requests of one kind. Each has a thread, which takes memory and a share of the cores from the fold.
pub const fn turns() -> Semaphore {
    Semaphore::const_new(16)
}

impl Hub {
    /// Runs a request's work once it has its turn.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Projection) -> T + Send + 'static,
    ) -> T {
        static READERS: Semaphore = turns();
        self.in_turn(&READERS, work).await
    }

    /// As [`Self::blocking`], for work on the present alone, which must not queue behind those that wait for history.
    pub(crate) async fn glance<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Projection) -> T + Send + 'static,
    ) -> T {
        static READERS: Semaphore = turns();
        self.in_turn(&READERS, work).await
    }

    /// As [`Self::blocking`], for a kind of request that has [`turns`] of its own.
    pub async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        turns: &'static Semaphore,
        work: impl FnOnce(&Projection) -> T + Send + 'static,
    ) -> T {
        let turn = turns.acquire().await;
        self.at_once(move |projection| (work(projection), turn).0).await
    }

    /// For the hub's own work, which no crowd of requests may hold up.
    pub(crate) async fn at_once<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Projection) -> T + Send + 'static,
    ) -> T {
        let hub = self.clone();
        match tokio::task::spawn_blocking(move || work(&hub.projection)).await.map_err(|failed| failed.try_into_panic())
        {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
