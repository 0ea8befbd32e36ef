//! The client of a hub's HTTP API.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use reqwest::{ClientBuilder, Method, RequestBuilder, Response, StatusCode, header};
use serde::{Serialize, de::DeserializeOwned};
use tenko_schemas::{api, client, clip};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the hub's wait for `min_seq`, and than the pause between a stream's keep-alives.
const READ_TIMEOUT: Duration = Duration::from_secs(45);

/// The flags of every command that talks to a hub.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Hub")]
pub struct HubArgs {
    /// The hub's address
    #[arg(long, default_value = "http://127.0.0.1:7420")]
    pub url: String,
    /// The hub's token. Prefer the variable: other users can see a command line
    #[arg(long)]
    pub token: Option<String>,
    /// Print JSON, for programs
    #[arg(long)]
    pub json: bool,
}

impl HubArgs {
    pub fn client(&self) -> anyhow::Result<Client> {
        self.client_with(|http| http.read_timeout(READ_TIMEOUT))
    }

    pub fn client_with_no_timeout(&self) -> anyhow::Result<Client> {
        self.client_with(|http| http)
    }

    fn client_with(&self, adjust: fn(ClientBuilder) -> ClientBuilder) -> anyhow::Result<Client> {
        let base = parse_url(&self.url)?;
        let mut headers = header::HeaderMap::new();
        if let Some(token) = &self.token {
            let mut bearer = header::HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .map_err(|_| anyhow!("TENKO_TOKEN holds a character that cannot be sent in a header"))?;
            bearer.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, bearer);
        }
        let http = adjust(client::builder(&base)).default_headers(headers).connect_timeout(CONNECT_TIMEOUT);
        Ok(Client { http: http.build().context("cannot set up an HTTP client")?, base })
    }
}

fn parse_url(typed: &str) -> anyhow::Result<Url> {
    let typed = typed.trim();
    let url = if typed.contains("://") { Url::parse(typed) } else { Url::parse(&format!("http://{typed}")) };
    let advice = "--url takes a hub's HTTP address, such as http://127.0.0.1:7420";
    let url = url.context(advice)?;
    ensure!(matches!(url.scheme(), "http" | "https"), "{advice}, and not a {}:// one", url.scheme());
    Ok(url)
}

/// An answer that is not a success. Callers that care about the status downcast to it.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// An answer that is one page of a list.
pub trait Paged: DeserializeOwned {
    type Item;

    /// Its items, and the cursor of the next page.
    fn parts(&mut self) -> (&mut Vec<Self::Item>, Option<String>);
}

impl Paged for api::Agents {
    type Item = api::Agent;

    fn parts(&mut self) -> (&mut Vec<Self::Item>, Option<String>) {
        (&mut self.agents, self.next.clone())
    }
}

impl Paged for api::Timeline {
    type Item = api::TimelineEntry;

    fn parts(&mut self) -> (&mut Vec<Self::Item>, Option<String>) {
        (&mut self.entries, self.next.clone())
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    /// The hub's address with no password, for messages.
    pub fn address(&self) -> String {
        client::base_of(&self.base)
    }

    /// `path` begins with a slash. Names in it go through `subjects::token`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.base.clone();
        url.set_path(&[self.base.path().trim_end_matches('/'), path].concat());
        self.http.request(method, url)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &(impl Serialize + ?Sized)) -> anyhow::Result<T> {
        self.ask(self.request(Method::GET, path).query(query)).await
    }

    pub async fn post_events(&self, events: impl Into<reqwest::Body>) -> anyhow::Result<api::Accepted> {
        self.ask(self.request(Method::POST, "/v1/events").body(events)).await
    }

    /// Up to `wanted` items of a list: as many pages as it takes, joined into one.
    pub async fn pages<P: Paged>(&self, request: RequestBuilder, wanted: usize) -> anyhow::Result<P> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let request = (request.try_clone().context("the request cannot be repeated")?)
                .query(&[("limit", tenko_store::Limit::MOST.min(wanted - items.len()))])
                .query(cursor.map(|cursor| ("cursor", cursor)).as_slice());
            let mut page: P = self.ask(request).await?;
            let (listed, next) = page.parts();
            items.append(listed);
            if next.is_none() || items.len() >= wanted {
                *listed = items;
                return Ok(page);
            }
            cursor = next;
        }
    }

    /// Sends a request and reads its JSON answer.
    pub async fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let body = self.send(request).await?.bytes().await.map_err(|cause| self.away(cause))?;
        serde_json::from_slice(&body)
            .with_context(|| format!("{} does not answer like this version of Tenko; check --url", self.address()))
    }

    /// Sends a request. Any answer but a success is a [`Refusal`].
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|cause| self.away(cause))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = match response.json::<api::Error>().await {
            _ if status == StatusCode::UNAUTHORIZED => {
                format!("the hub at {} wants its token; set TENKO_TOKEN to the one it runs with", self.address())
            }
            Ok(body) => clip(&body.error, 2000).to_owned(),
            Err(_) => format!("{} answered {status}; check that --url is a Tenko hub", self.address()),
        };
        Err(Refusal { status, message }.into())
    }

    pub fn away(&self, cause: reqwest::Error) -> anyhow::Error {
        anyhow!(
            "no hub answers at {} ({}); start one with `tenko serve`, or name yours with --url",
            self.address(),
            client::cause_of(cause)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(url: &str) -> Client {
        crate::choose_tls();
        HubArgs { url: url.into(), token: None, json: false }.client().unwrap()
    }

    #[test]
    fn an_address_may_lack_its_scheme_or_have_a_prefix() {
        for (typed, asked) in [
            ("localhost:9", "http://localhost:9/v1/agents/a%2Fb"),
            (" http://[::1]:9/ ", "http://[::1]:9/v1/agents/a%2Fb"),
            ("http://hub.example/tenko/", "http://hub.example/tenko/v1/agents/a%2Fb"),
        ] {
            assert_eq!(client(typed).request(Method::GET, "/v1/agents/a%2Fb").build().unwrap().url().as_str(), asked);
        }
    }

    #[test]
    fn messages_leave_out_the_password() {
        assert_eq!(client("http://ada:secret@hub.example:81/").address(), "http://hub.example:81");
    }

    #[test]
    fn a_nats_address_is_refused_by_name() {
        assert!(parse_url("nats://127.0.0.1:9").unwrap_err().to_string().contains("not a nats:// one"));
    }
}
