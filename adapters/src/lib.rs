//! Adapters that turn what agent systems report into Tenko events.

pub mod files;
