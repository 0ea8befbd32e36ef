//! Tenko and the real Prometheus have the same history, and must give the same answers.

use fastrand::Rng;
use serde_json::{Value, json};
use tenko_harness::{Prometheus, remote_write};

use super::{
    ask, hour_ago,
    queries::Generator,
    scraped::{self, SECONDS},
};

/// A series' labels, a time and a value.
type Point = (String, f64, f64);

fn points(data: &Value, query: &str) -> Vec<Point> {
    let is_ranked = query.starts_with("topk") || query.starts_with("bottomk");
    let is_sorted = query.starts_with("sort") && data["resultType"] == "vector";
    let lone = [json!({"value": data["result"]})];
    let series = if data["resultType"] == "scalar" { &lone[..] } else { data["result"].as_array().unwrap() };
    let mut points = Vec::new();
    for series in series {
        let labels = if is_ranked || is_sorted { String::new() } else { series["metric"].to_string() };
        for pair in series["values"].as_array().map_or(std::slice::from_ref(&series["value"]), Vec::as_slice) {
            let value: f64 = pair[1].as_str().unwrap().parse().unwrap();
            points.push((labels.clone(), pair[0].as_f64().unwrap(), value + 0.0));
        }
    }
    if !is_sorted {
        points.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.total_cmp(&b.2)));
    }
    points
}

fn agree((own, theirs): &(&Point, &Point)) -> bool {
    let is_close = own.2 == theirs.2 || (own.2 - theirs.2).abs() <= 1e-9 * own.2.abs().clamp(1.0, 1e300);
    (&own.0, own.1) == (&theirs.0, theirs.1) && (is_close || (own.2.is_nan() && theirs.2.is_nan()))
}

fn setting(name: &str, otherwise: u64) -> u64 {
    std::env::var(name).map_or(otherwise, |value| value.parse().unwrap())
}

/// `SEED` and `QUERIES` give other runs.
#[tokio::test(flavor = "multi_thread")]
async fn generated_queries_get_the_answers_of_prometheus() {
    let (seed, count) = (setting("SEED", 1), setting("QUERIES", 600));
    let (mut rng, start) = (Rng::with_seed(seed), hour_ago(3));
    let (past, samples) = scraped::fleet(start, &mut rng);
    let ((hub, _data), prometheus) = tokio::join!(past.start(), Prometheus::start(""));
    remote_write(prometheus.port, samples).await;

    let (mut faults, mut with_points) = (Vec::new(), 0);
    for _ in 0..count {
        let on_minutes = rng.bool();
        let [query, theirs] = Generator { rng: &mut rng, start, on_minutes }.query();
        let (grain, last) = (if on_minutes { 60 } else { 1 }, start + SECONDS - 60);
        let from = start + rng.i64(-1..(last - start) / grain) * grain;
        let times = [from, rng.i64(from..=last), grain * rng.choice([1, 2, 7, 15]).unwrap()].map(|it| it.to_string());
        let (path, names) = rng.choice([("query", &["time"][..]), ("query_range", &["start", "end", "step"])]).unwrap();
        let form =
            |query| Vec::from_iter(names.iter().copied().zip(times.iter().map(|it| &**it)).chain([("query", query)]));
        let (status, own) = ask(&hub.url(), path, &form(&query)).await;
        let (their_status, theirs) = ask(&prometheus.url(), path, &form(&theirs)).await;
        assert_ne!(their_status, 400, "{query}: {theirs}");
        let fault = if (status, &own["data"]["resultType"]) != (their_status, &theirs["data"]["resultType"]) {
            Some(format!("{status} {} against {their_status} {}", own["error"], theirs["error"]))
        } else if status == 200 {
            let (own, theirs) = (points(&own["data"], &query), points(&theirs["data"], &query));
            with_points += u64::from(!own.is_empty());
            let first = own.iter().zip(&theirs).find(|pair| !agree(pair));
            (first.is_some() || own.len() != theirs.len())
                .then(|| format!("{} points against {}; first {first:?}", own.len(), theirs.len()))
        } else {
            None
        };
        faults.extend(fault.map(|fault| format!("{path} {times:?} {query}\n    {fault}")));
    }
    assert!(faults.is_empty(), "{} differ with seed {seed}:\n{}", faults.len(), faults.join("\n"));
    assert!(with_points > count / 2, "only {with_points} of {count} answers had any point");

    let (from, to) = ((start + 100).to_string(), (start + 700).to_string());
    for (path, selector) in [("series", r#"{source="ci"}"#), ("labels", "tenko_agent_info"), ("series", "tenko_agents")]
    {
        let sorted = |(_, answer): (u16, Value)| {
            std::collections::BTreeSet::from_iter(answer["data"].as_array().unwrap().iter().map(Value::to_string))
        };
        let whole = [("match[]", selector), ("start", &start.to_string()), ("end", &(start + SECONDS).to_string())];
        let all = sorted(ask(&hub.url(), path, &whole).await);
        assert_eq!(all, sorted(ask(&prometheus.url(), path, &whole).await), "{path} {selector}");
        // Prometheus lists by whole chunks, so for a part of the time it may list more.
        let part = sorted(ask(&hub.url(), path, &[("match[]", selector), ("start", &from), ("end", &to)]).await);
        assert!(!part.is_empty() && part.is_subset(&all), "{path} {selector}");
    }
}
