//! Aggregations over the series of one group.

use std::{cmp::Ordering, collections::BTreeSet};

use crate::{
    Budget, Error,
    runs::{Line, Run, push},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Count,
    Average,
    Min,
    Max,
    Group,
}

/// Some values, reduced so far.
#[derive(Clone, Copy, Default)]
struct Partial {
    count: u32,
    value: f64,
}

impl Reduction {
    #[inline]
    fn merge(self, into: &mut Partial, more: Partial) {
        into.value = match self {
            _ if more.count == 0 => return,
            _ if into.count == 0 => more.value,
            Self::Min => into.value.min(more.value),
            Self::Max => into.value.max(more.value),
            _ => into.value + more.value,
        };
        into.count += more.count;
    }

    fn finish(self, Partial { count, value }: Partial) -> f64 {
        match self {
            Self::Count => count.into(),
            Self::Average => value / f64::from(count),
            Self::Group => 1.0,
            Self::Sum | Self::Min | Self::Max => value,
        }
    }
}

/// The steps at which any of `runs` starts or ends, in order.
fn cuts<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<u32> {
    let mut cuts: Vec<u32> = runs.flat_map(|run| [run.start, run.end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts
}

/// Each run goes into the few nodes of a segment tree that cover it. A running total would be simpler, but taking
/// a value out again leaves rounding errors behind, and cannot undo an infinity or a maximum.
pub fn reduce(lines: &[Line], reduction: Reduction, budget: &Budget) -> Result<Vec<Run>, Error> {
    let cuts = cuts(lines.iter().flat_map(|line| &line.runs));
    let leaves = cuts.len();
    let leaf = |step| leaves + cuts.partition_point(|cut| *cut < step);
    let mut tree = vec![Partial::default(); 2 * leaves];
    for line in lines {
        budget.work(line.runs.len())?;
        for run in &line.runs {
            let one = Partial { count: 1, value: run.value };
            let (mut low, mut high) = (leaf(run.start), leaf(run.end));
            while low < high {
                if low % 2 == 1 {
                    reduction.merge(&mut tree[low], one);
                }
                if high % 2 == 1 {
                    reduction.merge(&mut tree[high - 1], one);
                }
                (low, high) = (low.div_ceil(2), high / 2);
            }
        }
    }
    for node in 2..tree.len() {
        let above = tree[node / 2];
        reduction.merge(&mut tree[node], above);
    }
    let mut runs = Vec::new();
    for (stretch, partial) in cuts.windows(2).zip(&tree[leaves..]).filter(|(_, partial)| partial.count > 0) {
        push(&mut runs, stretch[0], stretch[1], reduction.finish(*partial));
    }
    Ok(runs)
}

/// Orders values for `sort` and `topk`. NaN comes last either way.
pub fn order(a: f64, b: f64, descending: bool) -> Ordering {
    let plain = if descending { b.partial_cmp(&a) } else { a.partial_cmp(&b) };
    plain.unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// At each step, keeps the first `count` of `lines` by value. Ties go to the first by labels.
pub fn rank(mut lines: Vec<Line>, count: &[Run], descending: bool, budget: &Budget) -> Result<Vec<Line>, Error> {
    lines.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
    let cuts = cuts(lines.iter().flat_map(|line| &line.runs).chain(count));
    let mut ranked = Vec::new();
    for (place, line) in lines.iter_mut().enumerate() {
        ranked.extend(line.runs.drain(..).map(|run| (run, place)));
    }
    ranked.sort_by(|a, b| order(a.0.value, b.0.value, descending));
    let mut edges: Vec<_> =
        ranked.iter().enumerate().flat_map(|(rank, (run, _))| [(run.start, rank), (run.end, rank)]).collect();
    edges.sort_unstable();
    let mut edges = edges.into_iter().peekable();
    let mut present = BTreeSet::new();
    for stretch in cuts.windows(2) {
        while let Some((_, rank)) = edges.next_if(|(step, _)| *step == stretch[0]) {
            budget.work(1)?;
            if !present.remove(&rank) {
                present.insert(rank);
            }
        }
        let count = count[count.partition_point(|run| run.end <= stretch[0])].value;
        if !count.is_finite() {
            return Err(Error::Execution(format!("topk and bottomk cannot take {count} series")));
        }
        for rank in present.iter().take(count as usize) {
            let (run, place) = ranked[*rank];
            let runs = &mut lines[place].runs;
            let before = runs.len();
            push(runs, stretch[0], stretch[1], run.value);
            budget.values(runs.len() - before)?;
        }
    }
    lines.retain(|line| !line.runs.is_empty());
    lines.sort_by(|a, b| order(a.runs[0].value, b.runs[0].value, descending));
    Ok(lines)
}
