//! What every HTTP client in Tenko shares.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Url, header, redirect};
use url::Host;

use crate::{Seconds, Time};

/// The longest that another system can make Tenko wait.
pub const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(3600);

/// The start of a client for the server at `url`.
pub fn builder(url: &Url) -> ClientBuilder {
    // Following a redirect would turn a POST into a GET, and could hand a token or a message to another host.
    let mut builder = Client::builder().redirect(redirect::Policy::none());
    if is_this_machine(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates takes longer than most commands do.
        builder = builder.tls_certs_only([]);
    }
    builder
}

pub fn is_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        None => false,
    }
}

/// `url` with no login, query or last slash: fit to show, and to add a path to.
pub fn base_of(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path().trim_end_matches('/')
}

/// Why a request failed, without its URL, which may be a secret.
pub fn cause_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// The wait that an answer asks for, in seconds or as a date.
pub fn retry_after(headers: &header::HeaderMap, now: Time) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || Some(Time::from(jiff::fmt::rfc2822::parse(value).ok()?.timestamp()).0 - now.0);
    let seconds = value.parse().ok().filter(|seconds| *seconds >= 0.0);
    let seconds: f64 = seconds.or_else(|| Some(Seconds::from_millis(until_date()?).0))?;
    Some(Seconds(seconds.min(LONGEST_ASKED_WAIT.as_secs_f64())).duration())
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = "2027-01-04T06:00:00Z".parse().unwrap();
    for (value, seconds) in [
        ("120", Some(120)),
        ("Mon, 04 Jan 2027 06:05:00 GMT", Some(300)),
        ("Mon, 04 Jan 2027 05:00:00 GMT", Some(0)),
        ("999999", Some(3600)),
        ("1e300", Some(3600)),
        ("NaN", None),
        ("soon", None),
    ] {
        let headers = [(header::RETRY_AFTER, value.parse().unwrap())].into_iter().collect();
        assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{value}");
    }
}
