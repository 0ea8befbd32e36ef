//! Reading the lines of an agentirc server.

use std::fmt;

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, de};
use tenko_schemas::Time;

/// What a resident last published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Presence {
    #[serde(deserialize_with = "lossy")]
    pub state: String,
    #[serde(deserialize_with = "lossy")]
    pub since: String,
    #[serde(default, deserialize_with = "lossy_or_null")]
    pub task: Option<String>,
    pub tokens_in: Option<u64>,
    pub tokens_out: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Row {
    pub nick: String,
    /// The server that the resident is connected to.
    pub home: String,
    pub presence: Presence,
    /// Seconds since 1970 on its home's clock. A list gives only whole ones.
    pub refreshed: f64,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Listed {
        presumed_hung: bool,
    },
    /// `sent` is on the same clock as `refreshed`.
    Pushed {
        sent: f64,
    },
}

/// An event from a subscription.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Push {
    Presence(Row),
    Link {
        peer: String,
        is_up: bool,
    },
    /// A connection ended, at this time on its server's clock.
    Dropped {
        nick: String,
        at: f64,
    },
}

pub(super) const SUBSCRIPTIONS: [&str; 6] =
    ["presence.update", "server.link", "server.unlink", "user.quit", "agent.disconnect", "console.close"];

pub(super) struct Line<'a> {
    pub prefix: &'a str,
    pub command: &'a str,
    pub params: &'a str,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Self {
        let word = |text: &'a str| text.split_once(' ').unwrap_or((text, ""));
        let line = line.trim_end_matches(['\r', '\n']);
        let (prefix, rest) = line.strip_prefix(':').map_or(("", line), word);
        let (command, params) = word(rest);
        Self { prefix, command, params }
    }
}

#[derive(Deserialize)]
struct Whose<T> {
    #[serde(deserialize_with = "lossy")]
    nick: String,
    server: String,
    last_refresh: T,
    #[serde(default)]
    presumed_hung: bool,
}

/// Reads the parameters of a `PRESENCELIST`.
pub(super) fn listed(params: &str) -> anyhow::Result<Row> {
    let json = params.trim_start_matches(':');
    let Whose::<Time> { nick, server, last_refresh, presumed_hung } = serde_json::from_str(json)?;
    let (presence, refreshed) = (serde_json::from_str(json)?, last_refresh.0.div_euclid(1000) as f64);
    Ok(Row { nick, home: server, presence, refreshed, origin: Origin::Listed { presumed_hung } })
}

/// Reads the parameters of an `EVENT`. Any client can publish one, but only the server fills in its envelope.
pub(super) fn pushed(params: &str) -> anyhow::Result<Push> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        nick: String,
        timestamp: f64,
        data: &'a serde_json::value::RawValue,
    }
    #[derive(Deserialize)]
    struct Link {
        peer: String,
    }
    // A nick can hold spaces and colons, and base64 neither.
    let json = BASE64_STANDARD.decode(params.rsplit_once(':').context("it has no payload")?.1)?;
    let Envelope { kind, nick: sender, timestamp, data } = serde_json::from_slice(&json)?;
    match kind {
        "presence.update" => {
            let Whose::<f64> { nick, server, last_refresh, .. } = serde_json::from_str(data.get())?;
            ensure!(nick == sender, "it speaks for another nick");
            ensure!(nick.strip_prefix(&server).is_some_and(|rest| rest.starts_with('-')), "it names another server");
            let (presence, refreshed) = (serde_json::from_str(data.get())?, last_refresh.min(timestamp));
            let origin = Origin::Pushed { sent: timestamp };
            Ok(Push::Presence(Row { nick, home: server, presence, refreshed, origin }))
        }
        "server.link" | "server.unlink" => {
            ensure!(sender.starts_with("system-"), "a client speaks for a server");
            Ok(Push::Link { peer: serde_json::from_str::<Link>(data.get())?.peer, is_up: kind == "server.link" })
        }
        _ => Ok(Push::Dropped { nick: sender, at: timestamp }),
    }
}

/// Python writes lone surrogates, which serde_json refuses in a string and takes in bytes.
fn lossy<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    struct Visitor;

    impl de::Visitor<'_> for Visitor {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    from.deserialize_bytes(Visitor)
}

fn lossy_or_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    struct Lossy(#[serde(deserialize_with = "lossy")] String);
    Ok(Option::<Lossy>::deserialize(from)?.map(|text| text.0))
}
