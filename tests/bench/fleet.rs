//! A generated fleet, and loading it into a hub.

use std::fmt::Write;

use serde_json::Value;
use tenko_harness::{Hub, wait_for};
use tenko_schemas::subjects;

use crate::load::{self, Request};

/// Reports in one message or request.
pub const BATCH: usize = 1000;
/// How long the hung have been silent, in seconds. The others promise so little that none hangs during a run.
pub const SILENCE: u64 = 4000;

/// Agents `agent-0` and on, of the source `fleet`. Each hundredth is hung, and reports only in round 0.
#[derive(Clone, Copy)]
pub struct Fleet(pub usize);

#[derive(Clone, Copy)]
pub struct Report {
    pub agent: usize,
    pub round: usize,
}

impl Report {
    pub fn is_hung(self) -> bool {
        self.agent.is_multiple_of(100)
    }

    pub fn is_working(self) -> bool {
        self.agent % 4 != 1
    }

    pub fn tokens(self) -> [usize; 2] {
        [1200, 300].map(|rate| (self.round + 1) * (rate + self.agent % 97))
    }

    pub fn write_event(self, to: &mut String) {
        self.write_event_with("", to);
    }

    /// `more` is fields, each with a comma after it.
    pub fn write_event_with(self, more: &str, to: &mut String) {
        let (Self { agent, .. }, [tokens_in, tokens_out]) = (self, self.tokens());
        let state = if self.is_working() { "working" } else { "idle" };
        write!(to, r#"{{"source":"fleet","agent":"agent-{agent}","state":"{state}","every":1200,{more}"#).unwrap();
        if self.is_hung() {
            write!(to, r#""age":{SILENCE},"#).unwrap();
        }
        writeln!(to, r#""tokens_in":{tokens_in},"tokens_out":{tokens_out}}}"#).unwrap();
    }
}

impl Fleet {
    pub fn hung(self) -> usize {
        self.0.div_ceil(100)
    }

    /// After round 0 they come in no order, and in another each round, as they do from agents that keep their own time.
    pub fn reports(self, rounds: impl IntoIterator<Item = usize>) -> Vec<Report> {
        let round = |round| {
            let all = (0..self.0).map(|agent| Report { agent, round });
            let mut reports: Vec<_> = all.filter(|report| round == 0 || !report.is_hung()).collect();
            if round > 0 {
                fastrand::Rng::with_seed(round as u64).shuffle(&mut reports);
            }
            reports
        };
        rounds.into_iter().flat_map(round).collect()
    }

    /// The sum of `tokens_in` once `round` is in.
    pub fn tokens_in(self, round: usize) -> u64 {
        let latest = |first: Report| if first.is_hung() { first } else { Report { round, ..first } };
        self.reports([0]).into_iter().map(|first| latest(first).tokens()[0] as u64).sum()
    }

    /// Round 0, folded.
    pub async fn load_into(self, hub: &Hub) {
        post(hub, &bodies(&self.reports([0]), BATCH, Report::write_event)).await;
    }
}

/// The text of `items`, `batch` to a body.
pub fn bodies<T: Copy>(items: &[T], batch: usize, write: impl Fn(T, &mut String)) -> Vec<String> {
    let body = |items: &[T]| {
        let mut body = String::new();
        items.iter().for_each(|item| write(*item, &mut body));
        body
    };
    items.chunks(batch).map(body).collect()
}

pub fn requests(bodies: &[String]) -> Vec<Request> {
    bodies.iter().map(|body| Request::post("/v1/events", body)).collect()
}

/// Posts bodies in order, and waits until they are folded.
pub async fn post(hub: &Hub, bodies: &[String]) {
    load::send_all(hub.port(), &requests(bodies), 1).await;
    folded(hub).await;
}

/// The summary, once all that the log holds now is folded.
pub async fn folded(hub: &Hub) -> Value {
    let (_, accepted) =
        hub.try_post("/v1/events", r#"{"source":"mark","kind":"finding","name":"n","key":"k","open":false}"#).await;
    hub.wait_for(&format!("/v1/summary?min_seq={}", accepted["seq"]), |_| true).await
}

/// Waits until so many changes are on NATS. That goes on behind the fold, and would count towards what is timed next.
pub async fn published(hub: &Hub, changes: usize) {
    let stream = async_nats::jetstream::new(hub.nats().await).get_stream(subjects::CHANGES_STREAM).await.unwrap();
    wait_for("the changes", async || stream.get_info().await.unwrap().state.last_sequence >= changes as u64).await;
}
