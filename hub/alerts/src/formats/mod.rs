//! One module for each kind of receiver.

mod alertmanager;
mod ntfy;
mod slack;
mod webhook;

use std::{path::Path, time::Duration};

use anyhow::{bail, ensure};
use reqwest::{RequestBuilder, header::CONTENT_TYPE};
use tenko_schemas::{Seconds, Time, clip, nearest};
use url::Url;

use crate::{Links, NotifyConfig, notification::Notification, secret};

const KINDS: [&str; 4] = ["webhook", "slack", "ntfy", "alertmanager"];
/// How many notices a message for people spells out.
const LISTED: usize = 10;

pub enum Format {
    Webhook(webhook::Webhook),
    Slack,
    Ntfy { topic: String },
    Alertmanager { refresh: Duration },
}

impl Format {
    /// Also turns `url` from what people paste into the address to post to.
    pub fn new(kind: &str, config: &NotifyConfig, url: &mut Url, folder: &Path) -> anyhow::Result<Self> {
        let secret = secret::read("secret", (&config.secret, &config.secret_env, &config.secret_file), folder)?;
        let format = match kind {
            "webhook" => Self::Webhook(webhook::Webhook::new(secret.as_deref(), config.max_alerts)?),
            "slack" => Self::Slack,
            "ntfy" => Self::Ntfy { topic: ntfy::take_topic(url)? },
            "alertmanager" => {
                alertmanager::complete(url);
                let refresh = config.refresh.map_or(Duration::from_secs(60), Seconds::duration);
                ensure!(refresh >= Duration::from_secs(1), "refresh must be at least 1 s");
                Self::Alertmanager { refresh }
            }
            "" => bail!("give a type: {}", KINDS.join(", ")),
            _ => {
                let hint = nearest(kind, KINDS).map(|word| format!(" (did you mean {word:?}?)")).unwrap_or_default();
                bail!("type {:?} is not one of {}{hint}", clip(kind, 64), KINDS.join(", "))
            }
        };
        for (key, given, owner) in [
            ("secret", secret.is_some(), "webhook"),
            ("max_alerts", config.max_alerts.is_some(), "webhook"),
            ("refresh", config.refresh.is_some(), "alertmanager"),
        ] {
            ensure!(!given || kind == owner, "{key} is only for the type {owner}");
        }
        Ok(format)
    }

    /// For a receiver that keeps a list of what is open: how often it must hear that list again.
    pub fn refresh(&self) -> Option<Duration> {
        if let Self::Alertmanager { refresh } = self { Some(*refresh) } else { None }
    }

    pub fn write(
        &self,
        request: RequestBuilder,
        notification: &Notification,
        links: &Links,
        now: Time,
    ) -> anyhow::Result<RequestBuilder> {
        let request = request.header(CONTENT_TYPE, "application/json");
        let body = match self {
            Self::Webhook(webhook) => return webhook.write(request, notification, links, now),
            Self::Slack => slack::body(notification, links),
            Self::Ntfy { topic } => ntfy::body(topic, notification, links),
            Self::Alertmanager { refresh } => {
                return Ok(request.body(serde_json::to_vec(&alertmanager::body(notification, links, *refresh, now))?));
            }
        };
        Ok(request.body(body.to_string()))
    }
}
