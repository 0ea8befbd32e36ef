//! VictoriaMetrics, with a fleet's reports as four samples each.

use std::{fmt::Write, path::PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use tenko_harness::{Process, command, free_port, http_client, program, tools, wait_for};

use crate::{
    fleet::{self, Report},
    load::Request,
};

/// Debian 12's and Debian 13's. The better of the two counts.
pub fn programs() -> [PathBuf; 2] {
    [program("victoria-metrics"), tools().join("trixie/victoria-metrics")]
}

pub struct Peer {
    pub process: Process,
    pub port: u16,
    /// When it started, in milliseconds since 1970.
    started: i64,
    _data: TempDir,
}

impl Peer {
    pub async fn start(program: &PathBuf) -> Self {
        let (port, data) = (free_port(), tempfile::tempdir().unwrap());
        let mut server = command(program);
        server.arg(format!("-httpListenAddr=127.0.0.1:{port}")).arg("-storageDataPath").arg(data.path());
        // By default it hides the last 30 s from queries.
        server.args(["-search.latencyOffset=1ms", "-search.maxUniqueTimeseries=10000000", "-loggerLevel=ERROR"]);
        let started = jiff::Timestamp::now().as_millisecond();
        let peer = Self { process: Process::spawn(server), port, started, _data: data };
        wait_for("VictoriaMetrics", async || http_client().get(peer.url("/health")).send().await).await;
        peer
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// In the Influx line protocol, which names an agent once for its four samples.
    pub fn requests(&self, reports: &[Report], batch: usize) -> Vec<Request> {
        let line = |report: Report, to: &mut String| {
            let (agent, state, [tokens_in, tokens_out]) =
                (report.agent, u8::from(report.is_working()), report.tokens());
            // A second a round, all in the past.
            let time = self.started - 100_000 + 1000 * report.round as i64;
            let seen = time / 1000 - if report.is_hung() { fleet::SILENCE as i64 } else { 0 };
            let fields = format_args!("state={state},tokens_in={tokens_in},tokens_out={tokens_out},seen={seen}");
            writeln!(to, "agent,source=fleet,agent=agent-{agent} {fields} {time}").unwrap();
        };
        fleet::bodies(reports, batch, line).iter().map(|body| Request::post("/write?precision=ms", body)).collect()
    }

    /// Makes what it has taken visible to queries, which it would otherwise do within a second or two.
    pub async fn flush(&self) {
        http_client().get(self.url("/internal/force_flush")).send().await.unwrap().error_for_status().unwrap();
    }

    /// The series of an instant query.
    pub async fn query(&self, promql: &str) -> Vec<Value> {
        let answer: Value =
            http_client().get(self.url(&query_path(promql))).send().await.unwrap().json().await.unwrap();
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{answer}")).clone()
    }
}

pub fn query_path(promql: &str) -> String {
    format!("/api/v1/query?{}", serde_urlencoded::to_string([("query", promql)]).unwrap())
}
