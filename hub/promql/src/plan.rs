//! Turns the parser's tree into what the evaluator runs, and refuses the rest before any data is read.

use promql_parser::{
    label::MatchOp,
    parser::{self, AggregateExpr, BinaryExpr, Call, Expr, LabelModifier, Offset, VectorSelector, value::ValueType},
};
use regex::{Regex, RegexBuilder};

use crate::{
    Error, Labels, Matcher, NAME, Selector,
    aggregate::Reduction,
    binary::{Operator, Pairing, SetOperator},
    guard::{self, unsupported},
    labels::Grouping,
    window::Window,
};

/// A query that is known to be well formed and supported.
#[derive(Debug)]
pub struct Query {
    pub(crate) plan: Plan,
    pub(crate) is_scalar: bool,
}

/// A selector, and how far back in milliseconds it looks.
#[derive(Debug)]
pub(crate) struct Read {
    pub selector: Selector,
    pub offset: i64,
}

/// A scalar is evaluated as one series with no labels and no gaps.
#[derive(Debug)]
pub(crate) enum Plan {
    Number(f64),
    Time,
    Scalar(Box<Plan>),
    Select(Read),
    Window { read: Read, width: i64, function: Window },
    Map { of: Box<Plan>, function: fn(f64) -> f64 },
    WithScalar { of: Box<Plan>, scalar: Box<Plan>, operator: Operator, scalar_first: bool },
    Pair { left: Box<Plan>, right: Box<Plan>, operator: Operator, pairing: Pairing },
    Set { left: Box<Plan>, right: Box<Plan>, operator: SetOperator, on: Grouping },
    Reduce { of: Box<Plan>, by: Grouping, reduction: Reduction },
    Rank { of: Box<Plan>, by: Grouping, count: Box<Plan>, descending: bool },
    Sort { of: Box<Plan>, descending: bool },
    Absent { of: Box<Plan>, labels: Labels },
    Relabel { of: Box<Plan>, target: String, replacement: String, source: String, pattern: Regex },
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let expr = parse(text)?;
        Ok(Self { plan: *plan(&expr)?, is_scalar: expr.value_type() == ValueType::Scalar })
    }
}

impl Selector {
    /// Reads a selector alone, as the parameter `match[]` gives it.
    pub fn parse(text: &str) -> Result<Self, Error> {
        match parse(text)? {
            Expr::VectorSelector(selector) if selector.offset.is_none() => Ok(read(&selector)?.selector),
            _ => Err(Error::BadData("match[] takes a series selector, and no other expression".into())),
        }
    }
}

fn parse(text: &str) -> Result<Expr, Error> {
    guard::check(text)?;
    parser::parse(text).map_err(|cause| Error::BadData(format!("parse error: {cause}")))
}

fn plan(expr: &Expr) -> Result<Box<Plan>, Error> {
    Ok(Box::new(match expr {
        Expr::Paren(inner) => return plan(&inner.expr),
        Expr::NumberLiteral(number) => Plan::Number(number.val),
        Expr::VectorSelector(selector) => Plan::Select(read(selector)?),
        Expr::Unary(negated) => Plan::Map { of: plan(&negated.expr)?, function: |value| -value },
        Expr::Binary(binary) => plan_binary(binary)?,
        Expr::Aggregate(aggregate) => plan_aggregate(aggregate)?,
        Expr::Call(call) => plan_call(call)?,
        Expr::MatrixSelector(_) => {
            let cause = "a bare range selector is not supported: there are no samples to list; use a range query";
            return Err(Error::BadData(cause.into()));
        }
        Expr::StringLiteral(_) => return Err(unsupported("a string as the result")),
        Expr::Subquery(_) | Expr::Extension(_) => return Err(unsupported("a subquery")),
    }))
}

/// `.` takes a line break too, so that Grafana's "All", which is `.*`, leaves out no agent.
fn pattern(anchored: &str) -> Result<Regex, Error> {
    let compiled = RegexBuilder::new(anchored).dot_matches_new_line(true).build();
    compiled.map_err(|cause| Error::BadData(format!("invalid regular expression: {cause}")))
}

fn read(selector: &VectorSelector) -> Result<Read, Error> {
    if !selector.matchers.or_matchers.is_empty() {
        return Err(unsupported("`or` inside a selector"));
    }
    let named = |name: &String| Matcher { name: NAME.into(), value: name.clone(), pattern: None, negated: false };
    let mut matchers = Vec::from_iter(selector.name.as_ref().map(named));
    for matcher in &selector.matchers.matchers {
        matchers.push(Matcher {
            name: matcher.name.clone(),
            value: matcher.value.clone(),
            pattern: match &matcher.op {
                MatchOp::Re(anchored) | MatchOp::NotRe(anchored) => Some(pattern(anchored.as_str())?),
                MatchOp::Equal | MatchOp::NotEqual => None,
            },
            negated: matches!(matcher.op, MatchOp::NotEqual | MatchOp::NotRe(_)),
        });
    }
    let offset = match selector.offset {
        Some(Offset::Pos(back)) => back.as_millis() as i64,
        Some(Offset::Neg(ahead)) => -(ahead.as_millis() as i64),
        None => 0,
    };
    Ok(Read { selector: matchers.into(), offset })
}

fn grouping(modifier: &LabelModifier) -> Grouping {
    match modifier {
        LabelModifier::Include(names) => Grouping::Only(names.labels.clone()),
        LabelModifier::Exclude(names) => Grouping::Except(names.labels.clone()),
    }
}

fn plan_binary(binary: &BinaryExpr) -> Result<Plan, Error> {
    let (left, right) = (plan(&binary.lhs)?, plan(&binary.rhs)?);
    let modifier = binary.modifier.clone().unwrap_or_default();
    if modifier.fill_values != Default::default() {
        return Err(unsupported("the fill modifier"));
    }
    let on = modifier.matching.as_ref().map_or(Grouping::Except(vec![]), grouping);
    let symbol = binary.op.to_string();
    if let Some(operator) = SetOperator::named(&symbol) {
        return Ok(Plan::Set { left, right, operator, on });
    }
    let operator = Operator::named(&symbol, modifier.return_bool);
    let operator = operator.ok_or_else(|| unsupported(format_args!("the operator {symbol}")))?;
    Ok(if binary.rhs.value_type() == ValueType::Scalar {
        Plan::WithScalar { of: left, scalar: right, operator, scalar_first: false }
    } else if binary.lhs.value_type() == ValueType::Scalar {
        Plan::WithScalar { of: right, scalar: left, operator, scalar_first: true }
    } else {
        let copied = modifier.card.labels().map(|names| names.labels.clone());
        let many_on_right = matches!(modifier.card, parser::VectorMatchCardinality::OneToMany(_));
        Plan::Pair { left, right, operator, pairing: Pairing { on, copied, many_on_right } }
    })
}

fn plan_aggregate(aggregate: &AggregateExpr) -> Result<Plan, Error> {
    let of = plan(&aggregate.expr)?;
    let by = aggregate.modifier.as_ref().map_or(Grouping::Only(vec![]), grouping);
    let name = aggregate.op.to_string();
    let reduction = match (name.as_str(), &aggregate.param) {
        ("topk" | "bottomk", Some(count)) => {
            return Ok(Plan::Rank { of, by, count: plan(count)?, descending: name == "topk" });
        }
        ("sum", _) => Reduction::Sum,
        ("count", _) => Reduction::Count,
        ("avg", _) => Reduction::Average,
        ("min", _) => Reduction::Min,
        ("max", _) => Reduction::Max,
        ("group", _) => Reduction::Group,
        _ => return Err(unsupported(format_args!("the aggregation {name}"))),
    };
    Ok(Plan::Reduce { of, by, reduction })
}

fn plan_call(call: &Call) -> Result<Plan, Error> {
    let name = call.func.name;
    // The parser has checked the number and the types of the arguments.
    let argument = |index: usize| {
        let mut expr = &*call.args.args[index];
        while let Expr::Paren(inner) = expr {
            expr = &inner.expr;
        }
        expr
    };
    let first = || plan(argument(0));
    let text = |index| match argument(index) {
        Expr::StringLiteral(text) => Ok(text.val.clone()),
        _ => Err(unsupported(format_args!("a computed string in {name}"))),
    };
    let window = |index, function| match argument(index) {
        Expr::MatrixSelector(range) => {
            Ok(Plan::Window { read: read(&range.vs)?, width: range.range.as_millis() as i64, function })
        }
        _ => Err(unsupported("a subquery")),
    };
    let absent = |of: Box<Plan>| -> Result<Plan, Error> {
        let labels = match argument(0) {
            Expr::VectorSelector(selector) => read(selector)?.selector.implied_labels(),
            Expr::MatrixSelector(range) => read(&range.vs)?.selector.implied_labels(),
            _ => Labels::default(),
        };
        Ok(Plan::Absent { of, labels })
    };
    let with_scalar = |function| -> Result<Plan, Error> {
        let scalar = if call.args.len() > 1 { plan(argument(1))? } else { Box::new(Plan::Number(1.0)) };
        Ok(Plan::WithScalar { of: first()?, scalar, operator: Operator::Arithmetic(function), scalar_first: false })
    };
    Ok(match name {
        "time" => Plan::Time,
        "vector" => *first()?,
        "scalar" => Plan::Scalar(first()?),
        "sort" | "sort_desc" => Plan::Sort { of: first()?, descending: name == "sort_desc" },
        "abs" => Plan::Map { of: first()?, function: f64::abs },
        "ceil" => Plan::Map { of: first()?, function: f64::ceil },
        "floor" => Plan::Map { of: first()?, function: f64::floor },
        "round" => with_scalar(|value, unit| (value * unit.recip() + 0.5).floor() / unit.recip())?,
        "clamp_min" => with_scalar(|value, least| if value.is_nan() || value > least { value } else { least })?,
        "clamp_max" => with_scalar(|value, most| if value.is_nan() || value < most { value } else { most })?,
        "absent" => absent(first()?)?,
        "absent_over_time" => absent(Box::new(window(0, Window::Present)?))?,
        "quantile_over_time" => match argument(0) {
            Expr::NumberLiteral(quantile) => window(1, Window::Quantile(quantile.val))?,
            _ => return Err(unsupported("a computed quantile in quantile_over_time")),
        },
        "label_replace" => {
            let target = text(1)?;
            let is_valid = |(at, c): (usize, char)| c == '_' || c.is_ascii_alphabetic() || at > 0 && c.is_ascii_digit();
            if target.is_empty() || !target.char_indices().all(is_valid) {
                return Err(Error::BadData(format!("{target:?} in label_replace is not a label name")));
            }
            let pattern = pattern(&format!("^(?:{})$", text(4)?))?;
            Plan::Relabel { of: first()?, target, replacement: text(2)?, source: text(3)?, pattern }
        }
        _ => window(0, Window::named(name).ok_or_else(|| unsupported(format_args!("the function {name}")))?)?,
    })
}
