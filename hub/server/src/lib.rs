//! The hub: it writes to the log, folds it, publishes changes and answers over HTTP.

mod follower;
pub mod http;
mod hub;
mod ingest;
pub mod log;
mod publisher;
mod saver;
mod ticker;

pub use hub::{Hub, Progress, Settings};
pub use ingest::{Batch, Unavailable};
