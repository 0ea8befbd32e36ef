//! The simulated fleet of `tenko serve --demo`. It reports as real producers do; every verdict is the hub's own.

use std::time::Duration;

use serde_json::{Value, json};
use tenko_schemas::subjects;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

const CODERS: &str = "demo-coders";
const PIPELINE: &str = "demo-pipeline";
const SUPPORT: &str = "demo-support";
/// The story repeats after this many seconds, so that there are recoveries to see as well.
const CYCLE: u64 = 120;
/// The seconds between an agent's reports.
const EVERY: u64 = 3;

pub async fn run(client: async_nats::Client, stop: CancellationToken) {
    let publish = async {
        let mut clock = interval(Duration::from_secs(1));
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for second in 0.. {
            clock.tick().await;
            for (source, story) in [(CODERS, coders as fn(u64) -> _), (PIPELINE, pipeline), (SUPPORT, support)] {
                if let Err(cause) = client.publish(subjects::events(source), lines(source, story(second)).into()).await
                {
                    tracing::warn!("the simulated fleet cannot report: {cause}");
                }
            }
        }
    };
    stop.run_until_cancelled(publish).await;
}

/// One message: the events, each marked as simulated, and the source's vouch for them.
fn lines(source: &str, mut events: Vec<Value>) -> String {
    events.push(json!({"kind": "source", "up": true, "every": 2}));
    let line = |mut event: Value| {
        event["source"] = source.into();
        event["labels"] = json!({"simulated": "true", "host": "demo"});
        format!("{event}\n")
    };
    events.into_iter().map(line).collect()
}

fn working(agent: &str, role: &str, parent: Option<&str>, task: &str, step: &str) -> Value {
    json!({"agent": agent, "state": "working", "role": role, "parent": parent, "task": task, "step": step, "every": EVERY})
}

fn with(mut event: Value, field: &str, value: impl Into<Value>) -> Value {
    event[field] = value.into();
    event
}

/// A model call whose size varies with the time.
fn usage(agent: &str, second: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(second << 8 | agent.len() as u64);
    let (tokens_in, tokens_out) = (random.u32(800..6000), random.u32(50..900));
    json!({
        "kind": "usage", "agent": agent, "model": "simulated", "tokens_in": tokens_in, "tokens_out": tokens_out,
        "tokens_cached": tokens_in / 2, "cost_usd": f64::from(3 * tokens_in + 15 * tokens_out) / 1e6,
    })
}

/// A planner with three workers. One freezes, one loops with no progress, and one has a question.
fn coders(second: u64) -> Vec<Value> {
    if !second.is_multiple_of(EVERY) {
        return Vec::new();
    }
    let now = second % CYCLE;
    let worker = |agent, role, task, step| working(agent, role, Some("planner"), task, step);
    let planner = working("planner", "planner", None, "ship the CSV importer", "coordinate");
    let mut events = vec![with(planner, "context", 20 + now / 2), usage("planner", second)];
    if !(EVERY + 1..90).contains(&now) {
        let step = if now == EVERY { "run the migration" } else { "write the migration" };
        let builder = worker("builder", "coder", "add the imports table", step);
        events.extend([with(builder, "holding", ["task-41"].as_slice()), usage("builder", second)]);
    }
    let tester = worker("tester", "tester", "fix the flaky upload test", "run the tests");
    events.push(with(tester, "stall_after", 30));
    if !(15..100).contains(&now) {
        events.push(usage("tester", second));
    }
    let reviewer = worker("reviewer", "reviewer", "review the parser", "read the diff");
    if (EVERY..105).contains(&now) {
        let waiting = with(with(reviewer, "state", "waiting"), "waiting_on", "person");
        events.push(with(waiting, "question", "May I drop the legacy_imports table?"));
    } else {
        events.extend([reviewer, usage("reviewer", second)]);
    }
    events
}

/// An agent that the planner started on another system. It works through runs, and retries one step of each.
fn pipeline(second: u64) -> Vec<Value> {
    const STEPS: [(&str, bool); 5] =
        [("fetch", true), ("summarise", true), ("check links", false), ("check links", true), ("publish", true)];
    if !second.is_multiple_of(EVERY) {
        return Vec::new();
    }
    let (beat, steps) = (second / EVERY, STEPS.len() as u64);
    let (step, ok) = STEPS[(beat % steps) as usize];
    let run = format!("notes-{}", beat / steps + 1);
    let writer = working("writer", "writer", Some("demo-coders/planner"), "draft the release notes", step);
    vec![
        with(writer, "run", run.as_str()),
        json!({"kind": "activity", "agent": "writer", "name": step, "ok": ok, "run": run, "detail": {"simulated": true}}),
        usage("writer", second),
    ]
}

/// Agents that are quiet for good reasons, and so must raise nothing.
fn support(second: u64) -> Vec<Value> {
    match second % CYCLE {
        0 => vec![
            json!({"agent": "triage", "state": "idle", "role": "support"}),
            json!({"agent": "night-shift", "state": "sleeping", "role": "support"}),
            with(working("indexer", "indexer", Some("triage"), "index the old tickets", "embed"), "every", 60),
        ],
        50 => vec![usage("indexer", second), json!({"agent": "indexer", "state": "done"})],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use tenko_schemas::{Event, split_events};

    use super::*;

    #[test]
    fn every_event_is_valid_and_says_that_it_is_simulated() {
        for second in 0..2 * CYCLE {
            let message = lines(CODERS, [coders(second), pipeline(second), support(second)].concat());
            for piece in split_events(message.as_bytes()) {
                assert_eq!(Event::parse(piece.json).unwrap().labels.unwrap().get("simulated"), Some("true"));
            }
        }
    }
}
