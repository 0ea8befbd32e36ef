use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

/// How long a test waits for anything. It is generous, because only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What one look at a condition gave. A `Result` can say what it saw instead.
pub trait Outcome {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|seen| format!("; last saw {seen:?}"))
    }
}

/// Looks until `condition` gives `true`, `Some` or `Ok`: `wait_for("the file", async || path.exists()).await`.
pub async fn wait_for<O: Outcome>(what: &str, condition: impl AsyncFnMut() -> O) -> O::Value {
    wait_up_to(PATIENCE, what, condition).await
}

pub async fn wait_up_to<O: Outcome>(limit: Duration, what: &str, mut condition: impl AsyncFnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        match condition().await.into_result() {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < limit, "waited {limit:?} for {what}{seen}"),
        }
        tokio::time::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100))).await;
    }
}
