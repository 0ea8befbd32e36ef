use crate::{
    Answer, Budget, Error, Labels, Need, Query, Selection, Series, Steps, Storage,
    aggregate::{Reduction, order, rank, reduce},
    binary::{Pairing, pair, with_scalar},
    labels::Grouping,
    plan::{Plan, Read},
    runs::{Line, Run, distinct, gaps, grouped, overlaps, presence, unnamed},
    window::Window,
};

impl Query {
    pub fn evaluate(&self, storage: &dyn Storage, steps: Steps, budget: &Budget) -> Result<Answer, Error> {
        let mut lines = Evaluator { storage, steps, budget }.lines(&self.plan)?;
        if !steps.is_instant {
            lines.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        }
        Answer::new(lines, steps, self.is_scalar)
    }
}

struct Evaluator<'a> {
    storage: &'a dyn Storage,
    steps: Steps,
    budget: &'a Budget,
}

impl Evaluator<'_> {
    /// Gives no line that is empty, and no two with the same labels.
    fn lines(&self, plan: &Plan) -> Result<Vec<Line>, Error> {
        let Self { steps, budget, .. } = *self;
        let alone = |runs| vec![Line { labels: Labels::default(), runs }];
        let mut lines = match plan {
            Plan::Number(value) => alone(vec![Run { start: 0, end: steps.count, value: *value }]),
            Plan::Time => {
                let at = |step| Run { start: step, end: step + 1, value: steps.time(step) as f64 / 1000.0 };
                alone((0..steps.count).map(at).collect())
            }
            Plan::Scalar(of) => alone(self.only_value(&self.lines(of)?)?),
            Plan::Select(read) => self.sample(read, self.storage.select(self.selection(read, None), budget)?),
            Plan::Window { read, width, function } => self.window(read, *width, *function)?,
            Plan::Map { of, function } => {
                let mut lines = self.lines(of)?;
                lines.iter_mut().flat_map(|line| &mut line.runs).for_each(|run| run.value = function(run.value));
                unnamed(lines, budget)?
            }
            Plan::WithScalar { of, scalar, operator, scalar_first } => {
                with_scalar(self.lines(of)?, &self.scalar(scalar)?, *operator, *scalar_first, budget)?
            }
            Plan::Pair { left, right, operator, pairing } => {
                let left = self.lines(left)?;
                let right = self.partners(right, pairing, &left)?;
                pair(left, right, *operator, pairing, budget)?
            }
            Plan::Set { left, right, operator, on } => {
                operator.apply(self.lines(left)?, self.lines(right)?, on, steps, budget)?
            }
            Plan::Reduce { of, by, reduction } => self.reduce(of, by, *reduction)?,
            Plan::Rank { of, by, count, descending } => self.rank(of, by, count, *descending)?,
            Plan::Sort { of, descending } => {
                let mut lines = self.lines(of)?;
                let by_value = |a: &Line, b: &Line| order(a.runs[0].value, b.runs[0].value, *descending);
                lines.sort_unstable_by(|a, b| by_value(a, b).then_with(|| a.labels.cmp(&b.labels)));
                lines
            }
            Plan::Absent { of, labels } => {
                vec![Line { labels: labels.clone(), runs: gaps(&presence(&self.lines(of)?), steps) }]
            }
            Plan::Relabel { of, target, replacement, source, pattern } => {
                let mut lines = self.lines(of)?;
                for Line { labels, .. } in &mut lines {
                    let Some(found) = pattern.captures(labels.get(source)) else { continue };
                    // Charged before it is built: each `$1` can repeat the whole of a long label.
                    let longest = replacement.len() + replacement.matches('$').count() * labels.get(source).len();
                    budget.values(longest / size_of::<Run>())?;
                    let mut value = String::new();
                    found.expand(replacement, &mut value);
                    labels.set(target, &value);
                }
                distinct(lines, budget)?
            }
        };
        lines.retain(|line| !line.runs.is_empty());
        budget.work(lines.len())?;
        Ok(lines)
    }

    /// `group_left` mostly looks up labels for a few agents, in a series that every agent has.
    fn partners(&self, right: &Plan, pairing: &Pairing, left: &[Line]) -> Result<Vec<Line>, Error> {
        match (right, pairing) {
            (Plan::Select(read), Pairing { on: Grouping::Only(names), copied: Some(_), many_on_right: false })
                // Otherwise series that match nothing can still make the query an error.
                if self.storage.tells_apart(&read.selector, names) =>
            {
                let selector = read.selector.joined_to(left.iter().map(|line| &line.labels), names);
                self.lines(&Plan::Select(Read { selector, offset: read.offset }))
            }
            _ => self.lines(right),
        }
    }

    fn scalar(&self, plan: &Plan) -> Result<Vec<Run>, Error> {
        Ok(self.lines(plan)?.pop().map(|line| line.runs).unwrap_or_default())
    }

    /// The value of the only series at each step, and NaN where there is none or more than one.
    fn only_value(&self, lines: &[Line]) -> Result<Vec<Run>, Error> {
        let mut single = reduce(lines, Reduction::Count, self.budget)?;
        single.retain(|run| run.value == 1.0);
        let values = reduce(lines, Reduction::Max, self.budget)?;
        let mut runs = gaps(&single, self.steps);
        runs.iter_mut().for_each(|run| run.value = f64::NAN);
        runs.extend(overlaps(&values, &single).map(|Run { start, end, value }| Run { start, end, value: value.0 }));
        runs.sort_unstable_by_key(|run| run.start);
        Ok(runs)
    }

    fn selection<'a>(&self, read: &'a Read, window: Option<(Window, i64)>) -> Selection<'a> {
        let steps = self.steps.earlier(read.offset);
        let (need, width) = match window {
            None => (Need::Steps(steps), 0),
            Some((Window::Rate | Window::Increase, width)) => (Need::Rises(steps, width), width),
            Some((_, width)) => (Need::Everything, width),
        };
        Selection { selector: &read.selector, from: steps.time(0) - width, to: steps.last_time(), need }
    }

    fn sample(&self, read: &Read, series: Vec<Series>) -> Vec<Line> {
        let steps = self.steps.earlier(read.offset);
        series.into_iter().map(|Series { labels, spans }| Line { labels, runs: steps.sample(&spans) }).collect()
    }

    fn window(&self, read: &Read, width: i64, function: Window) -> Result<Vec<Line>, Error> {
        let steps = self.steps.earlier(read.offset);
        let mut lines = Vec::new();
        for Series { labels, spans } in
            self.storage.select(self.selection(read, Some((function, width))), self.budget)?
        {
            lines.push(Line { labels, runs: function.slide(&spans, width, steps, self.budget)? });
        }
        if function == Window::Last { Ok(lines) } else { unnamed(lines, self.budget) }
    }

    fn reduce(&self, of: &Plan, by: &Grouping, mut reduction: Reduction) -> Result<Vec<Line>, Error> {
        let mut counted = None;
        if let (Plan::Select(read), Grouping::Only(names), Reduction::Sum | Reduction::Count) = (of, by, reduction)
            && let Some(counts) = self.storage.counts(self.selection(read, None), names, self.budget)?
        {
            (counted, reduction) = (Some(self.sample(read, counts)), Reduction::Sum);
        }
        let lines = counted.map_or_else(|| self.lines(of), Ok)?;
        let groups = grouped(lines, |labels| by.key(labels), self.budget)?.into_iter();
        groups.map(|(labels, lines)| Ok(Line { labels, runs: reduce(&lines, reduction, self.budget)? })).collect()
    }

    fn rank(&self, of: &Plan, by: &Grouping, count: &Plan, descending: bool) -> Result<Vec<Line>, Error> {
        let count = self.scalar(count)?;
        let mut ranked = Vec::new();
        for (_, lines) in grouped(self.lines(of)?, |labels| by.key(labels), self.budget)? {
            ranked.extend(rank(lines, &count, descending, self.budget)?);
        }
        Ok(ranked)
    }
}
