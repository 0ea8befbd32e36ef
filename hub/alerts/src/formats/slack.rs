//! A message for one of Slack's incoming webhooks.

use serde_json::{Value, json};
use tenko_schemas::clip;

use super::LISTED;
use crate::{Links, notification::Notification, wording};

/// The most that Slack takes in one text object.
const TEXT_BYTES: usize = 3000;

/// Every mention and link is written in angle brackets, so escaped text can make neither.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn link(url: &str, label: &str) -> String {
    format!("<{}|{}>", escape(url), escape(label))
}

/// Without `verbatim`, Slack would turn a bare `@channel` or address into a mention or a link.
fn section(text: &str) -> Value {
    json!({ "type": "section", "text": { "type": "mrkdwn", "text": clip(text, TEXT_BYTES), "verbatim": true } })
}

pub fn body(notification: &Notification, links: &Links) -> Value {
    let title = wording::title(notification);
    let mut blocks = Vec::new();
    if notification.notices.len() > 1 {
        blocks.push(section(&format!("*{}*", escape(&title))));
    }
    for notice in notification.notices.iter().take(LISTED) {
        let mark = if notice.open { ":red_circle:" } else { ":white_check_mark:" };
        let headline = link(&links.page(&notice.change), &wording::headline(notice));
        blocks.push(section(&format!("{mark} *{headline}*\n{}", escape(&wording::details(notice, notification.time)))));
    }
    blocks.extend(wording::remainder(notification, LISTED).map(|more| section(&link(&links.home(), &more))));
    json!({ "text": escape(&title), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": blocks })
}
