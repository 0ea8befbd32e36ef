//! The Prometheus API, time travel and the report.

mod differential;
mod grafana;
mod queries;
mod scraped;
mod travel;

use serde_json::Value;
use tenko_harness::http_client;

/// The status and body of the answer to a form.
async fn ask(url: &str, path: &str, form: &[(&str, &str)]) -> (u16, Value) {
    let response = http_client().post(format!("{url}/api/v1/{path}")).form(form).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

/// The second at which the hour began that was `hours` ago.
fn hour_ago(hours: i64) -> i64 {
    (jiff::Timestamp::now().as_second() / 3600 - hours) * 3600
}
