//! Runs, with their events and operations.
//!
//! Each of a run's two lists is a *stream* of rows that only grows. Beside the rows' blocks stands a thin index of
//! each row's time and facet, and a count for each facet. So a page costs its own rows whatever its filters, and
//! large details, which are stored apart, cost nothing until they are asked for.

mod entries;
mod list;
mod prune;
mod stream;
mod tables;
#[cfg(test)]
mod tests;
mod write;

pub use entries::EntryQuery;
pub use list::RunQuery;
pub use prune::prune_runs;
pub(crate) use write::write;
