//! The interface through which the evaluator reads series.

use crate::{Budget, Error, Labels, Selector, Steps, labels::Grouping};

/// A value that holds from `from` until just before `to`. Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from: i64,
    pub to: i64,
    pub value: f64,
    /// For a counter that is known only coarsely: `rate` spreads the rise to `value` over this long before `from`.
    /// It is no longer than the span before.
    pub ramp: i64,
}

impl Span {
    pub fn new(from: i64, to: i64, value: f64) -> Self {
        Self { from, to, value, ramp: 0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub labels: Labels,
    /// In order of time, none empty and none overlapping. Between them the series does not exist.
    pub spans: Vec<Span>,
}

/// The series that a query needs, from `from` to `to`, both included.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    pub selector: &'a Selector,
    pub from: i64,
    pub to: i64,
    pub need: Need,
}

/// How much of the selected time a query looks at. A store may leave the rest unread.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// When each series exists, and no value.
    Labels,
    Steps(Steps),
    /// How far each series rose in the window of this many milliseconds before each step.
    Rises(Steps, i64),
    Everything,
}

impl Selection<'_> {
    /// The first moment at or after `time` at which a series' value is looked at.
    pub fn next_moment(&self, time: i64, never_falls: bool) -> Option<i64> {
        let next = |steps: Steps| Some(steps.first_from(time)).filter(|it| *it < steps.count).map(|it| steps.time(it));
        match self.need {
            Need::Steps(steps) => next(steps),
            Need::Rises(steps, width) if never_falls => next(steps).into_iter().chain(next(steps.earlier(width))).min(),
            _ => Some(time.max(self.from)).filter(|time| *time <= self.to),
        }
    }
}

pub trait Storage {
    /// Exactly the selected series, each once. Their spans need be right only where the selection looks.
    /// What is read and built is charged to `budget`.
    fn select(&self, selection: Selection<'_>, budget: &Budget) -> Result<Vec<Series>, Error>;

    /// A short cut for `sum by` and `count by`, for selected series whose value is always 1: series whose sum by
    /// the labels `by` is the same as theirs. `None` if the store keeps no such counts.
    fn counts(
        &self,
        _selection: Selection<'_>,
        _by: &[String],
        _budget: &Budget,
    ) -> Result<Option<Vec<Series>>, Error> {
        Ok(None)
    }

    /// True only if, at any one moment, the selected series all differ in the labels `names`.
    fn tells_apart(&self, selector: &Selector, names: &[String]) -> bool;
}

/// Series in memory.
impl Storage for Vec<Series> {
    fn select(&self, selection: Selection<'_>, budget: &Budget) -> Result<Vec<Series>, Error> {
        let selected = self.iter().filter(|series| selection.selector.selects(&series.labels));
        selected.map(|series| budget.series().and(budget.values(series.spans.len())).map(|()| series.clone())).collect()
    }

    fn tells_apart(&self, selector: &Selector, names: &[String]) -> bool {
        let (on, mut seen) = (Grouping::Only(names.to_vec()), foldhash::HashSet::default());
        self.iter().filter(|series| selector.selects(&series.labels)).all(|series| seen.insert(on.key(&series.labels)))
    }
}
