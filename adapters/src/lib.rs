//! Adapters that turn what agent systems report into Tenko events.

pub mod files;

mod adapter;
pub mod aop;
pub mod board;
pub mod boxmaker;
pub mod claude_code;
pub mod command;
mod findings;
pub mod instar;
pub mod irc;
mod json;
mod loose;
pub mod machine;
pub mod nats;
pub mod otlp;

pub mod shell;

pub use adapter::Adapter;
pub use loose::labels;
