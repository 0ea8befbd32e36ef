//! The rules that turn the log into verdicts: `(state, record) -> (state, entries)`, with no I/O and no clock.
//!
//! [`Fold::begin`] opens a record, [`Step::apply`] takes each of its items and [`Step::end`] fires what is due.
//! The rule for each health is in `health.rs`, and the rule for watched time in `clock.rs`.

mod agent;
mod answers;
mod bounds;
mod budgets;
mod clock;
mod entry;
mod expectations;
mod findings;
mod fleet;
mod fold;
mod health;
mod horizon;
mod incident;
mod nesting;
mod operator;
mod past;
mod prefetch;
mod reports;
mod rules;
mod settle;
mod sharing;
mod source;
mod spending;
mod timers;
mod tokens;
mod view;
mod vouching;

pub use agent::{Agent, Profile, Status};
pub use entry::{ChangeRecord, Entry, Note, NoteBody, RunEvent};
pub use fleet::{Counts, Page, Slot};
pub use fold::{Fold, Step};
pub use incident::Told;
pub use past::{MemoryPast, Past};
pub use prefetch::{fetch_keys, fetch_texts};
pub use sharing::Shared;
pub use source::{Source, SourceId};
pub use spending::{Account, MINUTE, Recorded, Spend};
pub use tokens::Totals;
pub use view::{CopyOnWrite, Core, View};
