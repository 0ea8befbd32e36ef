//! Requests to addresses that are secrets. A failure names neither the address nor the answer, which may echo it.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Client, RequestBuilder, StatusCode};
use tenko_schemas::{Time, client};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(15);

pub fn client(url: &Url) -> anyhow::Result<Client> {
    client::builder(url)
        .user_agent(concat!("tenko/", env!("CARGO_PKG_VERSION")))
        .timeout(TIMEOUT)
        .build()
        .context("cannot set up an HTTP client")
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
    let response = request.send().await.map_err(|error| anyhow::Error::msg(client::cause_of(error)))?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let advice = if status.is_redirection() { "; redirects are not followed, so give the final address" } else { "" };
    Err(Failure {
        cause: format!("answered {status}{advice}"),
        retry_after: client::retry_after(response.headers(), Time::now()),
        refused: [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY]
            .contains(&status),
    })
}
