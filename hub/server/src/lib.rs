//! The hub: it writes to the log, folds it, publishes changes and answers over HTTP.

mod backlog;
pub mod disk;
pub mod files;
mod follower;
mod heavy;
pub mod http;
mod hub;
mod ingest;
mod joining;
mod keeper;
pub mod log;
mod publisher;
mod readers;
mod saver;
mod ticker;
mod trouble;

pub use hub::{Hub, Progress, Settings};
pub use ingest::{Batch, Unavailable};
pub use readers::turns;
use trouble::Trouble;
