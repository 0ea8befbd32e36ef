//! A receiver that is ready for use: its config checked and its secrets read.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use tenko_schemas::{Change, Finding, Health, Time, check_source_name, client};
use url::Url;

use crate::{
    Deadman, Links, NotifyConfig,
    formats::Format,
    http::{self, Failure},
    notification::{News, Notice, Notification, Trouble},
    secret,
    status::Status,
    tracker::Rules,
};

const MOST_RECEIVERS: usize = 100;

pub struct Receiver {
    pub name: String,
    pub(crate) rules: Rules,
    pub(crate) format: Format,
    pub(crate) status: Status,
    pub(crate) created: Time,
    /// The id of the last message that it took from this process.
    pub(crate) last_delivered: Mutex<String>,
    url: Url,
    authorization: Option<HeaderValue>,
    links: Links,
    http: reqwest::Client,
}

impl Receiver {
    /// Reads every `[[notify]]`. Files are looked for from `folder`.
    pub fn all(configs: &[NotifyConfig], links: &Links, folder: &Path) -> anyhow::Result<Vec<Self>> {
        ensure!(configs.len() <= MOST_RECEIVERS, "at most {MOST_RECEIVERS} of [[notify]]");
        let mut receivers: Vec<Self> = Vec::new();
        for (config, number) in configs.iter().zip(1..) {
            let is_free = |name: &String| name != Deadman::NAME && receivers.iter().all(|it| it.name != *name);
            let kind = config.kind.trim().to_lowercase();
            let mut name = config.name.clone().unwrap_or(kind.clone());
            for count in 2.. {
                if config.name.is_some() || is_free(&name) {
                    break;
                }
                name = format!("{kind}-{count}");
            }
            let receiver = Self::new(name, &kind, config, links, folder).context(format!("[[notify]] {number}"))?;
            ensure!(is_free(&receiver.name), "[[notify]] {number}: the name {} is taken", receiver.name);
            receivers.push(receiver);
        }
        Ok(receivers)
    }

    fn new(name: String, kind: &str, config: &NotifyConfig, links: &Links, folder: &Path) -> anyhow::Result<Self> {
        let mut url = secret::read_url((&config.url, &config.url_env, &config.url_file), folder)?;
        let format = Format::new(kind, config, &mut url, folder)?;
        // It becomes a token of a NATS subject, as a source's name does.
        check_source_name(&name).map_err(|_| anyhow!("the name must be 1 to 64 letters, digits, _ and -"))?;
        let token = secret::read("token", (&config.token, &config.token_env, &config.token_file), folder)?;
        let mut authorization = token.map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose()?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        Ok(Self {
            rules: Rules::new(config)?,
            status: Status::new(&name, kind),
            created: Time::now(),
            last_delivered: Mutex::default(),
            http: http::client(&url)?,
            links: links.clone(),
            name,
            format,
            url,
            authorization,
        })
    }

    pub(crate) async fn send(&self, notification: &Notification) -> Result<(), Failure> {
        let mut request = self.http.post(self.url.clone());
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        http::send(self.format.write(request, notification, &self.links, Time::now())?).await
    }

    /// Whether its server answers at all. The request is for the root, so that it can be taken for no message.
    pub async fn probe(&self) -> anyhow::Result<()> {
        let answer = self.http.head(self.url.origin().ascii_serialization()).send().await;
        answer.map(drop).map_err(|cause| anyhow!(client::cause_of(cause)))
    }

    /// Sends one message that says it is a test, whatever the filter.
    pub async fn test(&self) -> anyhow::Result<()> {
        let now = Time::now();
        let message = format!("This is a test of the receiver {}. Nothing is wrong.", self.name);
        let change = Change {
            kind: tenko_schemas::ChangeKind::Finding,
            time: now,
            since: now,
            source: "tenko".into(),
            health: Health::Finding,
            attention: true,
            reason: message.clone(),
            finding: Some(Finding { key: "test".into(), name: "test_notification".into(), subject: None, message }),
            ..Change::default()
        };
        let trouble = Trouble::of(&change);
        let notice = Notice { news: News::Firing, trouble, open: true, replaces: None, change: Arc::new(change) };
        let notification = Notification::new(&self.name, now, vec![notice]).context("nothing to send")?;
        self.send(&notification).await.map_err(|failure| anyhow!(failure.cause))
    }
}
