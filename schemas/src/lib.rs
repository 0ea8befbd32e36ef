//! Tenko's public types: events, changes, policy, subjects and the HTTP API's answers.

pub mod api;
mod change;
#[cfg(feature = "client")]
pub mod client;
mod event;
pub mod export;
mod fields;
mod hub_event;
pub mod limits;
mod lines;
mod mend;
pub mod packed;
mod policy;
pub mod record;
pub mod report;
pub mod runs;
pub mod saved;
pub mod shown;
pub mod subjects;
mod text;
mod time;
pub mod tree;
mod validate;
mod words;

pub use change::{Change, ChangeId, Finding, Was};
pub use event::{Event, Labels, Nesting};
pub use hub_event::{HubEvent, Silence};
pub use lines::{Piece, push_on_one_line, split_events};
pub use mend::without_lone_surrogates;
pub use policy::{Budget, Expectation, Policy, Promise, Rule, Selector};
pub use text::{Text, clip, count, dollars, printable};
pub use time::{Seconds, Time, spoken_duration};
pub use validate::{Invalid, check_source_name};
pub use words::{ChangeKind, Health, Kind, Outcome, Period, State, WaitingOn, nearest};
