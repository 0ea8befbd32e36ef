//! An HTTP server that stands in for a receiver, and keeps what it is sent.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use serde_json::Value;
use tenko_harness::wait_for;
use tokio::{net::TcpListener, task::JoinHandle};

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub uri: String,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
    pub status: StatusCode,
}

#[derive(Default)]
struct Record {
    status: StatusCode,
    requests: Vec<Request>,
}

pub struct StandIn {
    pub url: String,
    record: Arc<Mutex<Record>>,
    server: JoinHandle<()>,
}

impl StandIn {
    pub async fn start() -> Self {
        let record = Arc::<Mutex<Record>>::default();
        let shared = record.clone();
        let take = async move |uri: Uri, headers: HeaderMap, text: String| {
            let mut record = shared.lock().unwrap();
            let (status, body) = (record.status, serde_json::from_str(&text).unwrap_or_default());
            record.requests.push(Request { at: Instant::now(), uri: uri.to_string(), headers, text, body, status });
            let wait = if status == StatusCode::TOO_MANY_REQUESTS { "2" } else { "0" };
            // Real servers echo the path in their error pages.
            (status, [("retry-after", wait)], uri.to_string())
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, Router::new().fallback(take)).await.unwrap() });
        Self { url, record, server }
    }

    pub fn answer(&self, status: u16) {
        self.record.lock().unwrap().status = StatusCode::from_u16(status).unwrap();
    }

    /// Waits until `count` requests have been answered with `status`, and gives all of those.
    pub async fn answered(&self, status: u16, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} requests answered with {status}"), async || {
            let mut requests = self.record.lock().unwrap().requests.clone();
            requests.retain(|request| request.status == status);
            if requests.len() >= count { Ok(requests) } else { Err(requests.len()) }
        })
        .await
    }

    pub async fn taken(&self, count: usize) -> Vec<Request> {
        self.answered(200, count).await
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.server.abort();
    }
}
