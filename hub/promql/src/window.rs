//! Functions of a range selector. With no samples to count, each value weighs the seconds for which it held.

use crate::{
    Budget, Error, Span, Steps,
    runs::{Run, push},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Rate,
    Increase,
    Changes,
    Min,
    Max,
    Last,
    Present,
    Count,
    Sum,
    Average,
    Variance,
    Deviation,
    Quantile(f64),
}

impl Window {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "rate" => Self::Rate,
            "increase" => Self::Increase,
            "changes" => Self::Changes,
            "min_over_time" => Self::Min,
            "max_over_time" => Self::Max,
            "last_over_time" => Self::Last,
            "present_over_time" => Self::Present,
            "count_over_time" => Self::Count,
            "sum_over_time" => Self::Sum,
            "avg_over_time" => Self::Average,
            "stdvar_over_time" => Self::Variance,
            "stddev_over_time" => Self::Deviation,
            _ => return None,
        })
    }

    fn is_weighted(self) -> bool {
        matches!(self, Self::Count | Self::Sum | Self::Average | Self::Variance | Self::Deviation | Self::Quantile(_))
    }

    /// Slides a window of `width` milliseconds over `spans`, jumping over the steps at which nothing can change.
    pub fn slide(self, spans: &[Span], width: i64, steps: Steps, budget: &Budget) -> Result<Vec<Run>, Error> {
        let risen = if matches!(self, Self::Rate | Self::Increase) { risen(spans) } else { Vec::new() };
        let mut runs = Vec::new();
        let (mut step, mut first, mut end) = (0, 0, 0);
        while step < steps.count {
            let (from, to) = (steps.time(step) - width, steps.time(step));
            first += spans[first..].iter().take_while(|span| span.to <= from).count();
            end += spans[end..].iter().take_while(|span| span.from <= to).count();
            let mut steady_until = spans.get(end).map_or(i64::MAX, |next| next.from - next.ramp);
            let mut value = None;
            if let inside @ [oldest, ..] = &spans[first..end] {
                steady_until = steady_until.min(oldest.to.saturating_add(width));
                if self.is_weighted() {
                    steady_until = if oldest.from <= from { steady_until.min(oldest.to) } else { to };
                }
                value = if risen.is_empty() {
                    budget.work(inside.len())?;
                    self.over(inside, from, to)
                } else {
                    budget.work(1)?;
                    if let Some(next) = spans.get(first + 1).filter(|next| next.ramp > 0) {
                        steady_until = steady_until.min(next.from - next.ramp + width);
                    }
                    let increase = risen_at(spans, &risen, end - 1, to) - risen_at(spans, &risen, first, from);
                    Some(if self == Self::Rate { increase / seconds(width) } else { increase })
                };
            }
            let next = steps.first_from(steady_until).max(step + 1);
            if let Some(value) = value {
                push(&mut runs, step, next, value);
            }
            step = next;
        }
        budget.values(runs.len().saturating_sub(spans.len()))?;
        Ok(runs)
    }

    fn over(self, inside: &[Span], from: i64, to: i64) -> Option<f64> {
        let values = inside.iter().map(|span| span.value);
        let held = inside.iter().map(|span| (span.value, span.to.min(to) - span.from.max(from)));
        let held = held.filter(|(_, millis)| *millis > 0);
        let total = || Some(held.clone().map(|(_, millis)| millis).sum::<i64>()).filter(|total| *total > 0);
        let integral = |of: &dyn Fn(f64) -> f64| held.clone().map(|(value, ms)| of(value) * ms as f64).sum::<f64>();
        let mean = |of: &dyn Fn(f64) -> f64| Some(integral(of) / total()? as f64);
        // Measured from one of the values, a constant series has exactly that mean and no variance.
        let average = || Some(inside[0].value + mean(&|value| value - inside[0].value)?);
        let variance = || average().and_then(|average| mean(&|value| (value - average).powi(2)));
        match self {
            Self::Min => values.reduce(f64::min),
            Self::Max => values.reduce(f64::max),
            Self::Last => inside.last().map(|span| span.value),
            Self::Present => Some(1.0),
            Self::Changes => Some(inside.windows(2).filter(|pair| pair[0].value != pair[1].value).count() as f64),
            Self::Count => total().map(seconds),
            Self::Sum => total().map(|_| integral(&|value| value) / 1000.0),
            Self::Average => average(),
            Self::Variance => variance(),
            Self::Deviation => variance().map(f64::sqrt),
            Self::Quantile(share) => total().map(|total| quantile(share, held.clone().collect(), total)),
            Self::Rate | Self::Increase => None,
        }
    }
}

fn seconds(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

/// How far a counter has risen by the start of each span. A drop is a restart from zero. What it rose by while the
/// series did not exist belongs to another series, such as that of the agent's other role.
fn risen(spans: &[Span]) -> Vec<f64> {
    let rises = spans.windows(2).scan(0.0, |risen, pair| {
        let (before, after) = (pair[0], pair[1]);
        if before.to == after.from {
            *risen += if after.value < before.value { after.value } else { after.value - before.value };
        }
        Some(*risen)
    });
    std::iter::once(0.0).chain(rises).collect()
}

/// How far it has risen by `time`, which is before the start of the span after `index`.
fn risen_at(spans: &[Span], risen: &[f64], index: usize, time: i64) -> f64 {
    match spans.get(index + 1) {
        Some(next) if time > next.from - next.ramp => {
            let share = (time - (next.from - next.ramp)) as f64 / next.ramp as f64;
            risen[index] + share * (risen[index + 1] - risen[index])
        }
        _ => risen[index],
    }
}

/// Interpolates between ranks as Prometheus does, with one rank for each second.
fn quantile(share: f64, mut held: Vec<(f64, i64)>, total: i64) -> f64 {
    if !(0.0..=1.0).contains(&share) {
        return share * f64::INFINITY;
    }
    held.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let at = |rank: f64| {
        let mut left = (rank as i64 * 1000).min(total - 1);
        let found = held.iter().find(|(_, millis)| {
            left -= millis;
            left < 0
        });
        found.map_or(f64::NAN, |(value, _)| *value)
    };
    let rank = share * (seconds(total).ceil() - 1.0);
    at(rank) + (at(rank + 1.0) - at(rank)) * rank.fract()
}
