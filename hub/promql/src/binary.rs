//! Binary operators, and the pairing of their operands' series.

use foldhash::HashMap;

use crate::{
    Budget, Error, Labels, NAME, Steps,
    labels::Grouping,
    runs::{Line, Run, clash, distinct, gaps, grouped, overlaps, presence, push, unnamed},
};

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Arithmetic(fn(f64, f64) -> f64),
    /// A comparison that keeps the values for which it holds.
    Filter(fn(&f64, &f64) -> bool),
    /// A comparison with `bool`.
    Test(fn(&f64, &f64) -> bool),
}

impl Operator {
    pub fn named(symbol: &str, as_bool: bool) -> Option<Self> {
        let comparison = if as_bool { Self::Test } else { Self::Filter };
        Some(match symbol {
            "+" => Self::Arithmetic(|a, b| a + b),
            "-" => Self::Arithmetic(|a, b| a - b),
            "*" => Self::Arithmetic(|a, b| a * b),
            "/" => Self::Arithmetic(|a, b| a / b),
            "%" => Self::Arithmetic(|a, b| a % b),
            "^" => Self::Arithmetic(f64::powf),
            "==" => comparison(f64::eq),
            "!=" => comparison(f64::ne),
            "<" => comparison(f64::lt),
            "<=" => comparison(f64::le),
            ">" => comparison(f64::gt),
            ">=" => comparison(f64::ge),
            _ => return None,
        })
    }

    /// A filter that holds gives `kept`.
    #[inline]
    fn apply(self, left: f64, right: f64, kept: f64) -> Option<f64> {
        match self {
            Self::Arithmetic(compute) => Some(compute(left, right)),
            Self::Filter(holds) => holds(&left, &right).then_some(kept),
            Self::Test(holds) => Some(holds(&left, &right).into()),
        }
    }

    fn keeps_name(self) -> bool {
        matches!(self, Self::Filter(_))
    }
}

pub fn with_scalar(
    mut lines: Vec<Line>,
    scalar: &[Run],
    operator: Operator,
    scalar_first: bool,
    budget: &Budget,
) -> Result<Vec<Line>, Error> {
    for line in &mut lines {
        let mut runs = Vec::with_capacity(line.runs.len());
        for Run { start, end, value: (own, scalar) } in overlaps(&line.runs, scalar) {
            let (left, right) = if scalar_first { (scalar, own) } else { (own, scalar) };
            if let Some(value) = operator.apply(left, right, own) {
                push(&mut runs, start, end, value);
            }
        }
        budget.work(line.runs.len() + scalar.len())?;
        budget.values(runs.len().saturating_sub(line.runs.len()))?;
        line.runs = runs;
    }
    if operator.keeps_name() { Ok(lines) } else { unnamed(lines, budget) }
}

#[derive(Debug)]
pub struct Pairing {
    pub on: Grouping,
    /// With `group_left` or `group_right`: the labels to take from the side that has one series a key.
    pub copied: Option<Vec<String>>,
    pub many_on_right: bool,
}

impl Pairing {
    fn labels(&self, of_many: &Labels, of_one: &Labels, operator: Operator) -> Labels {
        let mut labels = match (&self.copied, &self.on) {
            (Some(_), _) => of_many.clone(),
            (None, Grouping::Only(_)) => self.on.key(of_many),
            (None, Grouping::Except(names)) => of_many.filtered(|name| names.iter().all(|own| own != name)),
        };
        if !operator.keeps_name() {
            labels.set(NAME, "");
        }
        self.copied.iter().flatten().for_each(|name| labels.set(name, of_one.get(name)));
        labels
    }
}

pub fn pair(
    left: Vec<Line>,
    right: Vec<Line>,
    operator: Operator,
    pairing: &Pairing,
    budget: &Budget,
) -> Result<Vec<Line>, Error> {
    let (many, one, one_side) = if pairing.many_on_right { (right, left, "left") } else { (left, right, "right") };
    let key = |labels: &Labels| pairing.on.key(labels);
    // Prometheus overlooks an ambiguous match at the steps where the other side is empty.
    let wanted = presence(&many);
    let mut partners = HashMap::default();
    for (key, lines) in grouped(one, key, budget)? {
        let mut runs = Vec::new();
        for (place, line) in lines.iter().enumerate() {
            runs.extend(overlaps(&line.runs, &wanted).map(|Run { start, end, value }| Run {
                start,
                end,
                value: (value.0, place),
            }));
        }
        budget.values(runs.len())?;
        if clash(&mut runs) {
            return Err(Error::Execution(format!(
                "many-to-many matching is not allowed: more than one series on the {one_side} matches {key}"
            )));
        }
        partners.insert(key, (lines, runs));
    }
    let mut paired: Vec<Line> = Vec::new();
    for (key, lines) in grouped(many, key, budget)? {
        let Some((partners, partner_runs)) = partners.get(&key) else { continue };
        let first_of_key = paired.len();
        for line in &lines {
            let mut last_place = None;
            for Run { start, end, value: (own, (other, place)) } in overlaps(&line.runs, partner_runs) {
                budget.values(1)?;
                let (left, right) = if pairing.many_on_right { (other, own) } else { (own, other) };
                let Some(value) = operator.apply(left, right, left) else { continue };
                if last_place.replace(place) != Some(place) {
                    budget.series()?;
                    let labels = pairing.labels(&line.labels, &partners[place].labels, operator);
                    paired.push(Line { labels, runs: Vec::new() });
                }
                if let Some(line) = paired.last_mut() {
                    push(&mut line.runs, start, end, value);
                }
            }
        }
        let runs_of_key = || paired[first_of_key..].iter().flat_map(|line| line.runs.clone()).collect::<Vec<_>>();
        if pairing.copied.is_none() && lines.len() > 1 && clash(&mut runs_of_key()) {
            return Err(Error::Execution(format!(
                "more than one series on the left matches {key}; many-to-one matching needs group_left"
            )));
        }
    }
    distinct(paired, budget)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    And,
    Or,
    Unless,
}

impl SetOperator {
    pub fn named(word: &str) -> Option<Self> {
        [("and", Self::And), ("or", Self::Or), ("unless", Self::Unless)]
            .into_iter()
            .find_map(|(own, operator)| (own == word).then_some(operator))
    }

    pub fn apply(
        self,
        mut left: Vec<Line>,
        right: Vec<Line>,
        on: &Grouping,
        steps: Steps,
        budget: &Budget,
    ) -> Result<Vec<Line>, Error> {
        if self != Self::Or {
            return masked(left, &right, self == Self::And, on, steps, budget);
        }
        left.extend(masked(right, &left, false, on, steps, budget)?);
        distinct(left, budget)
    }
}

/// Keeps `lines` at the steps where one of `others` with the same key is present, or where none is.
fn masked(
    mut lines: Vec<Line>,
    others: &[Line],
    where_present: bool,
    on: &Grouping,
    steps: Steps,
    budget: &Budget,
) -> Result<Vec<Line>, Error> {
    let mut by_key = HashMap::<Labels, Vec<&Line>>::default();
    for other in others {
        budget.work(8)?;
        by_key.entry(on.key(&other.labels)).or_default().push(other);
    }
    let mask = |present: Vec<Run>| if where_present { present } else { gaps(&present, steps) };
    let masks: HashMap<_, _> = by_key.into_iter().map(|(key, others)| (key, mask(presence(others)))).collect();
    let unmatched = mask(Vec::new());
    for line in &mut lines {
        let kept = overlaps(&line.runs, masks.get(&on.key(&line.labels)).unwrap_or(&unmatched));
        let runs: Vec<_> = kept.map(|Run { start, end, value }| Run { start, end, value: value.0 }).collect();
        budget.values(runs.len().saturating_sub(line.runs.len()))?;
        line.runs = runs;
    }
    Ok(lines)
}
