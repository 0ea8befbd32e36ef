//! Adapters that turn what agent systems report into Tenko events.

pub mod files;

mod adapter;
pub mod claude_code;
pub mod nats;
pub mod otlp;
pub mod shell;

pub use adapter::Adapter;
