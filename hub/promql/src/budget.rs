//! What a query may cost, and the ways in which it can fail.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

pub mod limits {
    /// Grafana writes a variable with many values as one long pattern.
    pub const QUERY_BYTES: usize = 64 * 1024;
    pub const NESTING: usize = 64;
    pub const OPERATORS: usize = 200;
    /// Each is compiled before the time limit can apply.
    pub const PATTERNS: usize = 64;
    /// Prometheus's own limit, which Grafana stays below.
    pub const STEPS: i64 = 11_000;
    pub const SERIES: usize = 1_000_000;
    /// Spans read and runs computed, of some 24 bytes each.
    pub const VALUES: usize = 20_000_000;
    pub const ANSWER_POINTS: usize = 5_000_000;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request is malformed, or asks for what is not supported.
    #[error("{0}")]
    BadData(String),
    /// The query is well formed, but has no answer on this data or is too large.
    #[error("{0}")]
    Execution(String),
    #[error("the query ran past its time limit of {0:?}; narrow it with labels or a shorter range")]
    Timeout(Duration),
    #[error("the query was cancelled")]
    Cancelled,
    #[error("the history cannot be read: {0}")]
    Storage(String),
}

/// The time and memory that one query has left.
pub struct Budget {
    began: Instant,
    time_limit: Duration,
    cancelled: Arc<AtomicBool>,
    work: Cell<usize>,
    series: Cell<usize>,
    values: Cell<usize>,
}

impl Budget {
    const WORK_BETWEEN_CHECKS: usize = 4096;

    pub fn new(time_limit: Duration) -> Self {
        Self {
            began: Instant::now(),
            time_limit,
            cancelled: Arc::default(),
            work: Cell::new(Self::WORK_BETWEEN_CHECKS),
            series: Cell::default(),
            values: Cell::default(),
        }
    }

    /// Setting this flag, from any thread, ends the query.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        self.cancelled.clone()
    }

    /// Counts small units of work, and now and then looks at the clock.
    #[inline]
    pub fn work(&self, units: usize) -> Result<(), Error> {
        if add(&self.work, units) < Self::WORK_BETWEEN_CHECKS {
            return Ok(());
        }
        self.work.set(0);
        self.check()
    }

    /// Fails if the query is past any of its limits, and goes on failing from then on.
    pub fn check(&self) -> Result<(), Error> {
        if self.series.get() > limits::SERIES {
            Err(too_large("series", limits::SERIES))
        } else if self.values.get() > limits::VALUES {
            Err(too_large("values", limits::VALUES))
        } else if self.cancelled.load(Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else if self.began.elapsed() >= self.time_limit {
            Err(Error::Timeout(self.time_limit))
        } else {
            Ok(())
        }
    }

    /// Counts one more series in memory.
    pub fn series(&self) -> Result<(), Error> {
        if add(&self.series, 1) > limits::SERIES { self.check() } else { self.work(8) }
    }

    /// Counts more values in memory.
    #[inline]
    pub fn values(&self, count: usize) -> Result<(), Error> {
        if add(&self.values, count) > limits::VALUES { self.check() } else { self.work(count + 1) }
    }
}

#[inline]
fn add(counter: &Cell<usize>, more: usize) -> usize {
    counter.set(counter.get() + more);
    counter.get()
}

fn too_large(what: &str, limit: usize) -> Error {
    Error::Execution(format!("the query needs more than {limit} {what}; narrow it with labels or a shorter range"))
}
