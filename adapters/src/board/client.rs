//! Reads the board's routes. The token goes into one header and nowhere else.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{self, HeaderValue};
use serde_json::Value;
use tenko_schemas::{Time, client};
use url::Url;

use super::answer::{self, Failure};
use crate::files::decode;

const TOKEN_VARIABLE: &str = "TENKO_BOARD_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = 128 * 1024 * 1024;
/// A `Date` header is too coarse to show a smaller difference of clocks, in milliseconds.
const SKEW: i64 = 5000;
/// A shorter token would match ordinary words.
const SHORTEST_TOKEN_TO_HIDE: usize = 8;

pub struct Client {
    http: reqwest::Client,
    base: Url,
    agent: HeaderValue,
    token_file: Option<PathBuf>,
    /// How far the board's clock is ahead of ours, in milliseconds.
    skew: i64,
}

impl Client {
    pub fn new(url: &str, agent: &str, token_file: Option<PathBuf>) -> anyhow::Result<Self> {
        let base = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("--board-url takes the board's address, such as https://board.example")?;
        ensure!(
            base.username().is_empty() && base.password().is_none() && base.query().is_none(),
            "--board-url takes no user, password or query; the token goes in {TOKEN_VARIABLE} or --board-token-file"
        );
        let agent = HeaderValue::from_str(agent.trim()).context("--board-agent cannot be sent in a header")?;
        let client = Self { http: client::builder(&base).timeout(TIMEOUT).build()?, base, agent, token_file, skew: 0 };
        client.token()?;
        Ok(client)
    }

    pub fn is_in_the_clear(&self) -> bool {
        self.base.scheme() == "http" && !client::is_this_machine(&self.base)
    }

    /// The time by the board's clock, which stamped `lastSeen`.
    pub fn now(&self) -> Time {
        Time(Time::now().0 + self.skew)
    }

    /// The items of `route` that `read` can read.
    pub async fn list<T>(
        &mut self,
        route: &str,
        query: &[(&str, String)],
        read: impl Fn(Value) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        let items = match self.fetch(route, query).await {
            Ok((status, retry_after, body)) => answer::items(status, retry_after, &body, read),
            Err(cause) => Err(format!("failed: {cause:#}").into()),
        };
        items.map_err(|failure| Failure { reason: format!("GET {route} {}", failure.reason), ..failure })
    }

    async fn fetch(
        &mut self,
        route: &str,
        query: &[(&str, String)],
    ) -> anyhow::Result<(u16, Option<Duration>, Vec<u8>)> {
        let (token, mut url) = (self.token()?, self.base.clone());
        url.set_path(&[self.base.path().trim_end_matches('/').trim_end_matches("/api/v2"), route].concat());
        let request = self.http.get(url).query(query).bearer_auth(&token).header("D2-Agent", &self.agent);
        let plainly = |error| anyhow!(client::cause_of(error));
        let mut response = request.send().await.map_err(plainly)?;
        let date =
            response.headers().get(header::DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        if let Some(date) = date {
            let skew = date.as_millisecond() - Time::now().0;
            self.skew = if skew.abs() > SKEW { skew } else { 0 };
        }
        let (retry_after, mut body) = (client::retry_after(response.headers(), self.now()), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(plainly)? {
            ensure!(body.len() + chunk.len() <= ANSWER_BYTES, "the answer is over {} MiB", ANSWER_BYTES >> 20);
            body.extend_from_slice(&chunk);
        }
        hide(&token, &mut body);
        Ok((response.status().as_u16(), retry_after, body))
    }

    /// Read for each call, because the board's tokens expire and the file may have been replaced.
    fn token(&self) -> anyhow::Result<String> {
        let (saved, origin) = match &self.token_file {
            Some(file) => {
                let saved = fs::read(file).with_context(|| format!("cannot read the token file {}", file.display()))?;
                (saved, file.display().to_string())
            }
            None => (std::env::var_os(TOKEN_VARIABLE).unwrap_or_default().into_encoded_bytes(), TOKEN_VARIABLE.into()),
        };
        match token_in(&decode(&saved)) {
            Some("") => bail!("{origin} holds no token; give the board's in {TOKEN_VARIABLE} or --board-token-file"),
            Some(token) => Ok(token.to_owned()),
            None => bail!("{origin} must hold one token and nothing else, or a line D2_TOKEN=…"),
        }
    }
}

/// Takes the token alone, or the file of variables that the board's client kit writes.
fn token_in(text: &str) -> Option<&str> {
    let assigned = text.lines().find_map(|line| line.trim().trim_start_matches("export ").strip_prefix("D2_TOKEN="));
    Some(assigned.unwrap_or(text).trim().trim_matches(['"', '\'']))
        .filter(|it| it.bytes().all(|b| b.is_ascii_graphic()))
}

/// An error or a status may quote the token.
fn hide(token: &str, body: &mut [u8]) {
    if token.len() >= SHORTEST_TOKEN_TO_HIDE {
        for start in memchr::memmem::find_iter(body, token).collect::<Vec<_>>() {
            body[start..start + token.len()].fill(b'*');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_file_is_read_as_people_save_it() {
        for saved in ["abc", "\u{feff}abc\r\n\r\n", "\"abc\"\n", "D2_AGENT=x\nexport D2_TOKEN='abc'\r\n"] {
            assert_eq!(token_in(&decode(saved.as_bytes())), Some("abc"), "{saved:?}");
        }
        assert_eq!(token_in("abc\ndef"), None);
    }
}
