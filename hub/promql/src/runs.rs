//! Series as the evaluator holds them: runs of steps that share a value.

use foldhash::HashMap;

use crate::{Budget, Error, Labels, NAME, Span, limits};

/// The moments at which a query is evaluated, in milliseconds since 1970.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    start: i64,
    step: i64,
    pub(crate) count: u32,
    pub(crate) is_instant: bool,
}

impl Steps {
    pub fn instant(time: i64) -> Self {
        Self { start: time, step: 1, count: 1, is_instant: true }
    }

    pub fn range(start: i64, end: i64, step: i64) -> Result<Self, Error> {
        if end < start {
            return Err(Error::BadData("end is before start".into()));
        }
        match (end - start).checked_div(step).filter(|_| step > 0) {
            Some(gaps @ ..=limits::STEPS) => Ok(Self { start, step, count: gaps as u32 + 1, is_instant: false }),
            _ => Err(Error::BadData(format!("more than {} points a series; use a longer step", limits::STEPS))),
        }
    }

    pub(crate) fn time(&self, index: u32) -> i64 {
        self.start + i64::from(index) * self.step
    }

    pub(crate) fn last_time(&self) -> i64 {
        self.time(self.count - 1)
    }

    /// The first step at or after `time`, or `count` if there is none.
    pub(crate) fn first_from(&self, time: i64) -> u32 {
        match time.saturating_sub(self.start) {
            ..=0 => 0,
            ahead => ((ahead - 1) / self.step + 1).min(self.count.into()) as u32,
        }
    }

    pub(crate) fn earlier(self, by: i64) -> Self {
        Self { start: self.start - by, ..self }
    }

    pub(crate) fn sample(&self, spans: &[Span]) -> Vec<Run> {
        let mut runs = Vec::with_capacity(spans.len().min(self.count as usize));
        spans.iter().for_each(|span| push(&mut runs, self.first_from(span.from), self.first_from(span.to), span.value));
        runs
    }
}

/// The steps from `start` until just before `end`.
#[derive(Clone, Copy, Debug)]
pub struct Run<T = f64> {
    pub start: u32,
    pub end: u32,
    pub value: T,
}

/// One series. Its runs are in order and do not overlap.
#[derive(Clone, Debug)]
pub struct Line {
    pub labels: Labels,
    pub runs: Vec<Run>,
}

/// Adds a run after the others, unless it is empty, and joins it to the last one if it goes on from there.
#[inline]
pub fn push(runs: &mut Vec<Run>, start: u32, end: u32, value: f64) {
    match runs.last_mut() {
        _ if start >= end => {}
        Some(last) if last.end == start && last.value.to_bits() == value.to_bits() => last.end = end,
        _ => runs.push(Run { start, end, value }),
    }
}

/// Each stretch that both cover, with both values.
pub fn overlaps<'a, A: Copy, B: Copy>(
    runs: &'a [Run<A>],
    others: &'a [Run<B>],
) -> impl Iterator<Item = Run<(A, B)>> + 'a {
    runs.iter().flat_map(move |run| {
        let met = others[others.partition_point(|other| other.end <= run.start)..].iter();
        met.take_while(|other| other.start < run.end).map(|other| Run {
            start: run.start.max(other.start),
            end: run.end.min(other.end),
            value: (run.value, other.value),
        })
    })
}

/// Sorts `runs`, and tells whether any two overlap.
pub fn clash<T>(runs: &mut [Run<T>]) -> bool {
    runs.sort_unstable_by_key(|run| run.start);
    runs.windows(2).any(|pair| pair[0].end > pair[1].start)
}

/// The steps at which any of `lines` exists, with the value 1.
pub fn presence<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Vec<Run> {
    let mut all: Vec<_> = lines.into_iter().flat_map(|line| &line.runs).map(|run| (run.start, run.end)).collect();
    all.sort_unstable();
    let mut runs: Vec<Run> = Vec::new();
    for (start, end) in all {
        let covered = runs.last().map_or(0, |last| last.end);
        push(&mut runs, start.max(covered), end, 1.0);
    }
    runs
}

/// The steps that `runs` leave out, with the value 1.
pub fn gaps(runs: &[Run], steps: Steps) -> Vec<Run> {
    let mut gaps = Vec::new();
    let mut from = 0;
    for run in runs {
        push(&mut gaps, from, run.start, 1.0);
        from = run.end;
    }
    push(&mut gaps, from, steps.count, 1.0);
    gaps
}

/// `lines` by a key made of their labels, in order of first appearance.
pub fn grouped(
    lines: Vec<Line>,
    key: impl Fn(&Labels) -> Labels,
    budget: &Budget,
) -> Result<Vec<(Labels, Vec<Line>)>, Error> {
    let mut places = HashMap::<Labels, usize>::default();
    let mut groups: Vec<(Labels, Vec<Line>)> = Vec::new();
    for line in lines {
        budget.work(8)?;
        let place = *places.entry(key(&line.labels)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::with_capacity(1)));
            groups.len() - 1
        });
        groups[place].1.push(line);
    }
    Ok(groups)
}

/// Joins the lines that have come to share their labels, which they may only do at different steps.
pub fn distinct(mut lines: Vec<Line>, budget: &Budget) -> Result<Vec<Line>, Error> {
    lines.retain(|line| !line.runs.is_empty());
    let mut places = HashMap::with_capacity_and_hasher(lines.len(), Default::default());
    let mut repeats = Vec::new();
    for (place, line) in lines.iter().enumerate() {
        budget.work(8)?;
        let first = *places.entry(&line.labels).or_insert(place);
        if first != place {
            repeats.push((first, place));
        }
    }
    repeats.sort_unstable();
    for repeats in repeats.chunk_by(|a, b| a.0 == b.0) {
        let moved: Vec<_> = repeats.iter().flat_map(|(_, place)| std::mem::take(&mut lines[*place].runs)).collect();
        let Line { labels, runs } = &mut lines[repeats[0].0];
        runs.extend(moved);
        if clash(runs) {
            return Err(Error::Execution(format!("the result would hold two series with the same labels {labels}")));
        }
    }
    lines.retain(|line| !line.runs.is_empty());
    Ok(lines)
}

/// A computed value is no longer the metric that it was computed from.
pub fn unnamed(mut lines: Vec<Line>, budget: &Budget) -> Result<Vec<Line>, Error> {
    let had_one_name = lines.windows(2).all(|pair| pair[0].labels.get(NAME) == pair[1].labels.get(NAME));
    lines.iter_mut().for_each(|line| line.labels.set(NAME, ""));
    if had_one_name { Ok(lines) } else { distinct(lines, budget) }
}
