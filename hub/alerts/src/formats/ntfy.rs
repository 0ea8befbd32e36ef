//! A message for ntfy. It goes as JSON, so that nothing an agent wrote is ever in a header.

use anyhow::ensure;
use serde_json::{Value, json};
use tenko_schemas::Health;
use url::Url;

use super::LISTED;
use crate::{Links, notification::Notification, wording};

/// Past 4,096 bytes ntfy makes an attachment of a message, and phones' push services cut it sooner.
const MESSAGE_BYTES: usize = 3000;

/// JSON is posted to the server's root, and names its topic.
pub fn take_topic(url: &mut Url) -> anyhow::Result<String> {
    let path = url.path().trim_end_matches('/').to_owned();
    let (root, topic) = path.rsplit_once('/').unwrap_or_default();
    ensure!(
        (1..=64).contains(&topic.len()) && topic.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
        "the url must end in a topic of up to 64 letters, digits, _ and -, such as https://ntfy.sh/my-topic"
    );
    url.set_path(&format!("{root}/"));
    Ok(topic.to_owned())
}

pub fn body(topic: &str, notification: &Notification, links: &Links) -> Value {
    let notices = &notification.notices;
    let mut paragraphs = Vec::new();
    let mut bytes = 0;
    for notice in notices.iter().take(LISTED) {
        let details = wording::details(notice, notification.time);
        let paragraph = if notices.len() == 1 { details } else { format!("{}\n{details}", wording::headline(notice)) };
        bytes += paragraph.len();
        if bytes > MESSAGE_BYTES {
            break;
        }
        paragraphs.push(paragraph);
    }
    paragraphs.extend(wording::remainder(notification, paragraphs.len()));
    let (priority, tag) = if notices.iter().any(|notice| notice.open && notice.trouble.health != Health::Blocked) {
        (4, "rotating_light")
    } else if notification.is_open() {
        (3, "question")
    } else {
        (2, "white_check_mark")
    };
    json!({
        "topic": topic,
        "title": wording::title(notification),
        "message": paragraphs.join("\n\n"),
        "priority": priority,
        "tags": [tag],
        "click": links.of(notification),
    })
}
