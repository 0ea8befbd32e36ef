//! Following a system's files without ever writing to them.
//!
//! [`Tails`] reads appended lines and [`Snapshots`] reads files that are replaced whole. Both serialize, so
//! they go into an adapter's checkpoint. [`Watch`] says when to look. All reading blocks: keep it off the
//! async threads.

mod dates;
mod folder;
mod snapshots;
mod tail;
#[cfg(test)]
mod tests;
mod watch;

pub use dates::{lenient_time, read_time};
pub(crate) use folder::open;
pub use folder::{Stamp, is_scratch, list};
pub use snapshots::{FILE_BYTES, Reading, Snapshots};
pub use tail::{EVENTS_PER_LINE, LINE_BYTES, Line, Progress, Tails};
pub use tenko_schemas::saved::decode;
pub use watch::{Hint, Watch};

pub use crate::json::parse_json;
