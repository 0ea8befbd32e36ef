//! The projection: the fold's present in memory, its history and checkpoints in redb, and the queries on both.
//!
//! Every call may block, so async code makes those that scan or read history on a blocking thread.

mod agents;
mod changes;
mod checkpoint;
mod codec;
mod error;
mod file;
mod filter;
mod history;
mod journal;
mod lookback;
mod past;
mod projection;
mod prune;
mod relay;
mod runs;
mod search;
mod snapshot;
mod timeline;

pub use agents::{AgentPaging, Sort};
pub use changes::ChangePaging;
pub use checkpoint::{FORMAT, Mark, Position};
pub use error::{Error, Result};
pub use filter::{Filter, Limit, List, Sieve, Subject};
pub use history::History;
pub use lookback::{Curve, Lookback, ReportQuery, Rise, Stretch, Tallied, Turn, When};
pub use projection::{Projection, Record};
pub use runs::{EntryQuery, RunQuery};
pub use snapshot::{Snapshot, is_snapshot, resume, unpack};
pub use timeline::TimelinePaging;
