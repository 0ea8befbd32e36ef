//! A PromQL evaluator for series that are step functions.
//!
//! A [`Series`] holds each value over an interval, so the evaluator works on runs of steps with one value and
//! never on single steps. A query costs what changed in its range, plus the size of its answer.

mod aggregate;
mod answer;
mod binary;
mod budget;
mod eval;
mod guard;
mod labels;
mod plan;
mod runs;
mod series;
mod window;

pub use answer::Answer;
pub use budget::{Budget, Error, limits};
pub use guard::parse_duration;
pub use labels::{Labels, Matcher, NAME, Selector};
pub use plan::Query;
pub use runs::Steps;
pub use series::{Need, Selection, Series, Span, Storage};
