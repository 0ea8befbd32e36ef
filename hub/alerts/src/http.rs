//! Requests to addresses that are secrets. A failure names neither the address nor the answer, which may echo it.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Client, RequestBuilder, StatusCode, header::RETRY_AFTER};
use tenko_schemas::{Seconds, Time};
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub fn client(url: &Url) -> anyhow::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("tenko/", env!("CARGO_PKG_VERSION")))
        .timeout(TIMEOUT)
        // Following one would turn a POST into a GET, and could hand the message to another host.
        .redirect(reqwest::redirect::Policy::none());
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    if is_loopback {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build().context("cannot set up an HTTP client")
}

pub struct Failure {
    pub cause: String,
    pub retry_after: Option<Duration>,
    /// The receiver works, but will not have this message.
    pub refused: bool,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { cause: error.root_cause().to_string(), retry_after: None, refused: false }
    }
}

pub async fn send(request: RequestBuilder) -> Result<(), Failure> {
    let response = request.send().await.map_err(|error| anyhow::Error::from(error.without_url()))?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let advice = if status.is_redirection() { "; redirects are not followed, so give the final address" } else { "" };
    Err(Failure {
        cause: format!("answered {status}{advice}"),
        retry_after: response.headers().get(RETRY_AFTER).and_then(|it| retry_after(it.to_str().ok()?, Time::now())),
        refused: [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY]
            .contains(&status),
    })
}

/// The header holds seconds or a date.
fn retry_after(value: &str, now: Time) -> Option<Duration> {
    let until_date = || Some(Time::from(jiff::fmt::rfc2822::parse(value).ok()?.timestamp()).0 - now.0);
    let wait = value.trim().parse().ok().map(Seconds).or_else(|| until_date().map(Seconds::from_millis))?;
    Some(wait.duration().min(LONGEST_RETRY_AFTER))
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = "2027-01-04T06:00:00Z".parse().unwrap();
    for (value, seconds) in [
        ("120", Some(120)),
        ("Mon, 04 Jan 2027 06:05:00 GMT", Some(300)),
        ("Mon, 04 Jan 2027 05:00:00 GMT", Some(0)),
        ("999999", Some(3600)),
        ("soon", None),
    ] {
        assert_eq!(retry_after(value, now), seconds.map(Duration::from_secs), "{value}");
    }
}
