//! What the comparison with Prometheus cannot show: the limits, and the meaning of functions without samples.

use std::{sync::atomic::Ordering, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use tenko_promql::{Budget, Error, NAME, Query, Series, Span, Steps, limits};

fn series(agent: &str, spans: &[(i64, i64, f64)]) -> Series {
    Series {
        labels: [(NAME, "x"), ("agent", agent)].into_iter().collect(),
        spans: spans.iter().map(|&(from, to, value)| Span::new(from * 1000, to * 1000, value)).collect(),
    }
}

fn answer(query: &str, storage: &Vec<Series>, steps: Steps) -> Result<Value, Error> {
    let mut json = Vec::new();
    let answer = Query::parse(query)?.evaluate(storage, steps, &Budget::new(Duration::from_secs(60)))?;
    answer.write_json(&mut json).unwrap();
    Ok(serde_json::from_slice::<Value>(&json).unwrap()["result"].take())
}

fn value_at(query: &str, storage: &Vec<Series>, second: i64) -> Value {
    answer(query, storage, Steps::instant(second * 1000)).unwrap()[0]["value"][1].take()
}

#[test]
fn a_series_ends_at_once() {
    let storage = vec![series("ada", &[(10, 20, 1.0)])];
    let values = answer("x", &storage, Steps::range(0, 30_000, 5000).unwrap()).unwrap();
    assert_eq!(values, json!([{"metric": {"__name__": "x", "agent": "ada"}, "values": [[10, "1"], [15, "1"]]}]));
    assert_eq!(answer("1+1", &storage, Steps::instant(4000)).unwrap(), json!([4, "2"]));
}

#[test]
fn over_time_weighs_each_value_by_its_seconds() {
    let storage = vec![series("ada", &[(0, 70, 1.0), (70, 80, 5.0), (90, 200, 2.0)])];
    for (function, expected) in [("count", "50"), ("sum", "100"), ("avg", "2"), ("max", "5"), ("last", "2")] {
        assert_eq!(value_at(&format!("{function}_over_time(x[1m])"), &storage, 100), expected, "{function}");
    }
}

#[test]
fn increase_counts_the_rises_inside_the_window_and_none_across_a_gap() {
    let storage = vec![series("ada", &[(0, 10, 100.0), (10, 20, 130.0), (20, 30, 5.0), (40, 50, 900.0)])];
    assert_eq!(value_at("increase(x[10s])", &storage, 19), "30");
    assert_eq!(value_at("increase(x[10s])", &storage, 20), "5");
    assert_eq!(value_at("rate(x[50s])", &storage, 45), "0.7");
}

#[test]
fn a_coarse_rise_is_spread_over_its_ramp() {
    let mut storage = vec![series("ada", &[(0, 7200, 0.0), (7200, 20_000, 7200.0)])];
    storage[0].spans[1].ramp = 3_600_000;
    let rates = [3600, 3900, 5400, 7200, 7800].map(|second| value_at("round(rate(x[10m]), 0.01)", &storage, second));
    assert_eq!(rates, ["0", "1", "2", "2", "0"]);
}

#[test]
fn a_sum_keeps_no_trace_of_a_value_that_has_ended() {
    let storage = vec![series("a", &[(0, 1, 1e300), (1, 2, f64::INFINITY)]), series("b", &[(0, 9, 0.1)])];
    let sums = answer("sum(x)", &storage, Steps::range(0, 2000, 1000).unwrap()).unwrap();
    assert_eq!(sums[0]["values"], json!([[0, "1e300"], [1, "+Inf"], [2, "0.1"]]));
}

#[test]
fn a_dot_matches_a_line_break() {
    assert_eq!(value_at(r#"x{agent=~".*"}"#, &vec![series("two\nlines", &[(0, 9, 1.0)])], 1), "1");
}

#[test]
fn what_is_refused_is_named() {
    let refused = [
        ("histogram_quantile(0.9, x)", "function histogram_quantile"),
        ("irate(x[5m])", "function irate"),
        ("stddev(x)", "aggregation stddev"),
        ("x atan2 x", "operator atan2"),
        ("max_over_time(x[1h:1m])", "subquery"),
        ("x @ 5", "@ modifier"),
        ("x[5m]", "range selector"),
        ("x + fill(0) x", "fill"),
        (r#"x{a="1" or a="2"}"#, "inside a selector"),
        ("rate(x[1e300])", "not a duration"),
        ("x offset -Inf", "not a duration"),
        ("x offset 99999999999h1s", "not a duration"),
        ("sum(x", "parse error"),
        ("x y", "parse error"),
        ("", "parse error"),
        (&format!("{}1{}", "(".repeat(9000), ")".repeat(9000)), "levels of parentheses"),
        (&format!("{}x", "-".repeat(9000)), "operators"),
        (&format!("{}x", "x OR ".repeat(9000)), "operators"),
        (&format!("x{{{}}}", "a=~'b',".repeat(900)), "regular expressions"),
        (&"x".repeat(limits::QUERY_BYTES + 1), "bytes"),
    ];
    for (query, cause) in refused {
        assert!(matches!(Query::parse(query), Err(Error::BadData(text)) if text.contains(cause)), "{cause}");
    }
}

#[test]
fn the_deepest_query_that_is_allowed_fits_on_the_stack() {
    let chain = format!("x{}", "+x".repeat(limits::OPERATORS));
    let query = format!("{}{chain}{}", "abs(".repeat(limits::NESTING), ")".repeat(limits::NESTING));
    assert_eq!(value_at(&query, &vec![series("ada", &[(0, 9, 1.0)])], 1), "201");
}

#[test]
fn size_and_time_are_limited() {
    let storage: Vec<_> = (0..2000).map(|agent| series(&agent.to_string(), &[(0, 99_999, 1.0)])).collect();
    let steps = Steps::range(0, 11_000_000, 1000).unwrap();
    assert!(Steps::range(0, 11_001_000, 1000).is_err());
    assert!(answer("x", &storage, steps).unwrap_err().to_string().contains("22002000 points"));
    assert_eq!(answer("sum(x)", &storage, steps).unwrap()[0]["values"][11_000], json!([11_000, "2000"]));

    let run = |budget| Query::parse("sum(x * time())").unwrap().evaluate(&storage, steps, &budget).unwrap_err();
    assert_eq!(run(Budget::new(Duration::ZERO)), Error::Timeout(Duration::ZERO));
    let budget = Budget::new(Duration::MAX);
    budget.cancel_flag().store(true, Ordering::Relaxed);
    assert_eq!(run(budget), Error::Cancelled);
}

const PIECES: &str = r#"x sum topk rate label_replace ( ) { } [ ] , = =~ " ' ` \ # 5m 1e99 0x 1 . - ^ or offset by é 😀 "\xff" "\u12" "\777" : nan"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_panics(
        pieces in prop::collection::vec(prop::sample::select(Vec::from_iter(PIECES.split(' ').chain([" "; 8]))), 0..9),
        frame in prop::sample::select(vec!["_", "x{a=_}", "x{a='_'}", "rate(x[_])", "x offset _", "sum by (_) (x)"]),
    ) {
        let outcome = answer(&frame.replace('_', &pieces.concat()), &Vec::new(), Steps::instant(0));
        prop_assert!(matches!(outcome, Ok(_) | Err(Error::BadData(_) | Error::Execution(_))));
    }

    /// Jumping over steps must give what looking at each step gives.
    #[test]
    fn a_range_is_its_instants(
        pieces in prop::collection::vec((0..3i64, 1..30i64, 0..5u8, any::<bool>()), 0..6),
        function in prop::sample::select(vec!["increase", "changes", "min_over_time", "sum_over_time", "avg_over_time"]),
        width in 1..40,
        step in 1..9i64,
    ) {
        let mut spans: Vec<Span> = Vec::new();
        for (gap, length, value, ramps) in pieces {
            let last = spans.last().copied().unwrap_or(Span::new(0, 0, 0.0));
            let from = last.to + gap / 2 * 7000;
            let ramp = if ramps && from == last.to { (last.to - last.from) / 2 } else { 0 };
            spans.push(Span { from, to: from + length * 1000, value: value.into(), ramp });
        }
        let storage = vec![Series { spans, ..series("ada", &[]) }];
        let query = Query::parse(&format!("{function}(x[{width}s])")).unwrap();
        let points = |steps, field: &str| {
            let mut json = Vec::new();
            query.evaluate(&storage, steps, &Budget::new(Duration::MAX)).unwrap().write_json(&mut json).unwrap();
            serde_json::from_slice::<Value>(&json).unwrap()["result"][0][field].clone()
        };
        let instants = (0..40).map(|index| points(Steps::instant(index * step * 1000), "value"));
        let instants: Vec<_> = instants.filter(|point| !point.is_null()).collect();
        let range = points(Steps::range(0, 39 * step * 1000, step * 1000).unwrap(), "values");
        prop_assert_eq!(range.as_array().cloned().unwrap_or_default(), instants);
    }
}

#[test]
fn a_lookup_with_group_left_reads_only_the_series_that_it_needs() {
    let storage: Vec<_> = (0..1000).map(|agent| series(&agent.to_string(), &[(0, 9, 3.0)])).collect();
    // Leaves room for a few series, and not for a thousand.
    let budget = Budget::new(Duration::from_secs(60));
    (0..limits::SERIES - 10).for_each(|_| budget.series().unwrap());
    let evaluate = |query| Query::parse(query).unwrap().evaluate(&storage, Steps::instant(1000), &budget).map(drop);
    let lookup = r#"x{agent="7"} * on (agent) group_left () x"#;
    assert_eq!(evaluate(lookup), Ok(()));
    assert!(evaluate("x").is_err());
    assert_eq!(value_at(lookup, &storage, 1), "9");
}

#[test]
fn a_lookup_among_ambiguous_series_fails_even_if_those_are_not_needed() {
    let mut storage = ["ada", "bob", "bob"].map(|agent| series(agent, &[(0, 9, 1.0)])).to_vec();
    storage[2].labels.set("source", "other");
    let lookup = answer(r#"x{agent="ada"} * on (agent) group_left () x"#, &storage, Steps::instant(1000));
    assert!(lookup.unwrap_err().to_string().contains("many-to-many"));
}
