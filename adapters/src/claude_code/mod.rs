//! Claude Code's hooks as events. Nothing here does I/O: the caller stores the [`Session`] between calls.

mod actor;
mod call;
mod evidence;
mod session;
#[cfg(test)]
mod tests;

pub use call::{Call, Hook};
pub use evidence::{Presence, interrupted_at};
pub use session::{Origin, Session};

pub const SOURCE: &str = "claude-code";
