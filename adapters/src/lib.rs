//! Adapters that turn what agent systems report into Tenko events.

pub mod files;

mod adapter;
pub mod nats;
pub mod shell;

pub use adapter::Adapter;
