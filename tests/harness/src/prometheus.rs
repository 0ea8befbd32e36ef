//! A real Prometheus, and writing samples to it.

use std::fs;

use prost::Message;
use tempfile::TempDir;

use crate::{Process, command, free_port, http_client, program, wait_for};

pub struct Prometheus {
    pub process: Process,
    pub port: u16,
    _folder: TempDir,
}

impl Prometheus {
    /// `config` is the text of its config file.
    pub async fn start(config: &str) -> Self {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        fs::write(folder.path().join("config.yaml"), config).unwrap();
        let mut server = command(program("prometheus"));
        server.current_dir(folder.path()).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        server.args(["--config.file=config.yaml", "--storage.tsdb.path=data", "--web.enable-remote-write-receiver"]);
        let prometheus = Self { process: Process::spawn(server), port, _folder: folder };
        let ready = prometheus.url() + "/-/ready";
        wait_for("Prometheus", async || http_client().get(&ready).send().await?.error_for_status()).await;
        prometheus
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

/// One series of the remote write protocol.
#[derive(Clone, Message)]
pub struct Samples {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    value: String,
}

#[derive(Clone, Message)]
struct Sample {
    #[prost(double, tag = 1)]
    value: f64,
    #[prost(int64, tag = 2)]
    millis: i64,
}

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = 1)]
    series: Vec<Samples>,
}

impl Samples {
    /// Labels with no value are left out.
    pub fn new(name: &str, labels: &[(&str, &str)]) -> Self {
        let given = labels.iter().copied().chain([("__name__", name)]).filter(|(_, value)| !value.is_empty());
        let mut labels: Vec<_> = given.map(|(name, value)| Label { name: name.into(), value: value.into() }).collect();
        labels.sort_by(|a, b| a.name.cmp(&b.name));
        Self { labels, samples: Vec::new() }
    }

    pub fn push(&mut self, second: i64, value: f64) {
        self.samples.push(Sample { value, millis: second * 1000 });
    }

    /// The mark that Prometheus writes when a scrape no longer has a series.
    pub fn end(&mut self, second: i64) {
        self.push(second, f64::from_bits(0x7ff0_0000_0000_0002));
    }
}

/// Writes to the server on a loopback port. Prometheus takes no sample that is an hour older than its newest.
pub async fn remote_write(port: u16, series: Vec<Samples>) {
    let body = snap::raw::Encoder::new().compress_vec(&WriteRequest { series }.encode_to_vec()).unwrap();
    let request = http_client().post(format!("http://127.0.0.1:{port}/api/v1/write"));
    let response = request.header("content-encoding", "snappy").body(body).send().await.unwrap();
    assert!(response.status().is_success(), "{}", response.text().await.unwrap());
}
