//! JSON for programs, with the envelope and signature of Standard Webhooks.

use anyhow::{Context, ensure};
use reqwest::RequestBuilder;
use serde_json::json;
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};
use tenko_schemas::Time;

use crate::{
    Links,
    notification::{Notice, Notification},
    wording,
};

pub struct Webhook {
    signer: Option<standardwebhooks::Webhook>,
    max_alerts: usize,
}

impl Webhook {
    pub fn new(secret: Option<&str>, max_alerts: Option<usize>) -> anyhow::Result<Self> {
        let advice = "the secret must be base64, with or without whsec_ before it; `openssl rand -base64 32` makes one";
        ensure!(secret != Some("whsec_"), advice);
        ensure!(max_alerts != Some(0), "max_alerts must be at least 1");
        // The decoder's own message would quote a byte of the secret.
        let signer = secret.map(|secret| standardwebhooks::Webhook::new(secret).ok().context(advice)).transpose()?;
        Ok(Self { signer, max_alerts: max_alerts.unwrap_or(20) })
    }

    pub fn write(
        &self,
        request: RequestBuilder,
        notification: &Notification,
        links: &Links,
        now: Time,
    ) -> anyhow::Result<RequestBuilder> {
        let Notification { id, time, notices } = notification;
        let alert = |notice: &Notice| {
            json!({
                "status": notice.news,
                "open": notice.open,
                "health": notice.trouble.health,
                "since": notice.trouble.since,
                "incident": notice.trouble.incident,
                "summary": wording::headline(notice),
                "details": wording::details(notice, *time),
                "url": links.page(&notice.change),
                "change": notice.change,
            })
        };
        let body = json!({
            "type": if notification.is_open() { "alerts.firing" } else { "alerts.resolved" },
            "timestamp": time,
            "data": {
                "id": id,
                "title": wording::title(notification),
                "url": links.of(notification),
                "total": notices.len(),
                "alerts": notices.iter().take(self.max_alerts).map(alert).collect::<Vec<_>>(),
            },
        })
        .to_string();
        let seconds = now.timestamp().as_second();
        let mut request = request.header(HEADER_WEBHOOK_ID, id).header(HEADER_WEBHOOK_TIMESTAMP, seconds);
        if let Some(signer) = &self.signer {
            request = request.header(HEADER_WEBHOOK_SIGNATURE, signer.sign(id, seconds, body.as_bytes())?);
        }
        Ok(request.body(body))
    }
}
