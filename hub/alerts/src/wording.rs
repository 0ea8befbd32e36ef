//! Notifications in plain words. Whatever comes from an agent is cut to size and kept on one line.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use tenko_schemas::{Change, Health, Time, client, clip, printable, shown::agent_page, spoken_duration};
use url::Url;

use crate::notification::{News, Notice, Notification};

const NAME_BYTES: usize = 120;
const PROSE_BYTES: usize = 240;
/// How many kinds of news a title counts.
const TITLE_PARTS: usize = 4;

/// Where people reach the hub's pages.
#[derive(Clone)]
pub struct Links(String);

impl Links {
    pub fn new(public_url: &str) -> anyhow::Result<Self> {
        let advice = "public_url takes the address at which people open the hub, such as https://tenko.example.org";
        let url = Url::parse(public_url.trim()).context(advice)?;
        ensure!(matches!(url.scheme(), "http" | "https"), advice);
        Ok(Self(client::base_of(&url)))
    }

    pub(crate) fn home(&self) -> String {
        format!("{}/", self.0)
    }

    pub(crate) fn page(&self, change: &Change) -> String {
        match &change.agent {
            Some(agent) => format!("{}{}", self.0, agent_page(&change.source, agent)),
            None => self.home(),
        }
    }

    pub(crate) fn of(&self, notification: &Notification) -> String {
        match notification.notices.as_slice() {
            [only] => self.page(&only.change),
            _ => self.home(),
        }
    }
}

fn tame(text: &str, bytes: usize) -> String {
    let start = clip(text, 4 * bytes).split_whitespace().collect::<Vec<_>>().join(" ");
    let shown = printable(&start);
    if shown.len() > bytes { format!("{}…", clip(&shown, bytes)) } else { shown.into_owned() }
}

fn clock(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

fn who(change: &Change) -> String {
    let source = &change.source;
    match (&change.finding, &change.agent) {
        (Some(finding), _) => match finding.name.as_str() {
            "budget" => format!("{source}: a spent budget"),
            "missing" => format!("{source}: a shortfall"),
            name => format!("{source}: {}", tame(&name.replace('_', " "), NAME_BYTES)),
        },
        (None, Some(agent)) => match change.labels.get("name").filter(|name| *name != agent) {
            Some(name) => format!("{} ({source}/{})", tame(name, NAME_BYTES / 2), tame(agent, NAME_BYTES / 2)),
            None => format!("{source}/{}", tame(agent, NAME_BYTES)),
        },
        (None, None) => format!("source {source}"),
    }
}

/// Such as "mesh/ada is hung".
pub fn headline(notice: &Notice) -> String {
    let (health, now) = (notice.trouble.health, notice.change.health);
    let was = if health == Health::Finding { "open" } else { health.as_str() };
    let what = match notice.news {
        News::Firing if health == Health::Failed => "has failed".to_owned(),
        News::Firing if health == Health::Finding => "needs attention".to_owned(),
        News::Firing => format!("is {health}"),
        News::Flapping => format!("is flapping between {was} and ok"),
        News::Reminder => format!("is still {was}"),
        News::Settled if notice.open => format!("has settled, and is {was}"),
        News::Settled => format!("has settled, and is {now}"),
        News::Resolved if health == Health::Finding => "has cleared".to_owned(),
        News::Resolved if now == Health::Ok => format!("has recovered (was {was})"),
        News::Resolved if now == health => format!("is {now}, but no longer for this receiver"),
        News::Resolved => format!("is no longer {was}, but {now}"),
        News::Archived => "was archived".to_owned(),
    };
    format!("{} {what}", who(&notice.change))
}

/// Why, and since when, as lines.
pub fn details(notice: &Notice, now: Time) -> String {
    let (change, since) = (&notice.change, notice.trouble.since);
    let mut lines = Vec::new();
    if notice.news == News::Flapping {
        lines.push("It keeps going wrong and recovering. The next message comes when it has settled.".to_owned());
    }
    lines.push(tame(change.finding.as_ref().map_or(&change.reason, |finding| &finding.message), PROSE_BYTES));
    let unsaid = |text: &&String| notice.open && !change.reason.contains(*text);
    for (label, text) in [("Question", &change.question), ("Task", &change.task)] {
        lines.extend(text.as_ref().filter(unsaid).map(|text| format!("{label}: {}", tame(text, PROSE_BYTES))));
    }
    lines.push(if notice.open {
        format!("Since {} ({})", clock(since), spoken_duration(now.0 - since.0))
    } else {
        format!("Began {}, lasted {}", clock(since), spoken_duration(change.time.0 - since.0))
    });
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

/// The headline of a lone notice, or counts such as "mesh: 500 hung, 2 recovered".
pub fn title(notification: &Notification) -> String {
    let notices = notification.notices.as_slice();
    if let [only] = notices {
        return headline(only);
    }
    let mut parts: Vec<(String, usize)> = Vec::new();
    let mut sources = BTreeMap::<&str, usize>::new();
    for notice in notices {
        *sources.entry(&notice.change.source).or_default() += 1;
        let word = count_word(notice);
        match parts.iter_mut().find(|(known, _)| *known == word) {
            Some((_, count)) => *count += 1,
            None => parts.push((word, 1)),
        }
    }
    let mut counts: Vec<_> = parts.iter().take(TITLE_PARTS).map(|(word, count)| format!("{count} {word}")).collect();
    let rest: usize = parts.iter().skip(TITLE_PARTS).map(|(_, count)| count).sum();
    counts.extend((rest > 0).then(|| format!("{rest} more")));
    let place = match sources.len() {
        1 => notices[0].change.source.clone(),
        many => format!("{many} sources"),
    };
    format!("{place}: {}", counts.join(", "))
}

fn count_word(notice: &Notice) -> String {
    let health = if notice.trouble.health == Health::Finding { "to look into" } else { notice.trouble.health.as_str() };
    match notice.news {
        News::Flapping => "flapping".to_owned(),
        News::Reminder => format!("still {health}"),
        _ if notice.open => health.to_owned(),
        _ if notice.change.health == Health::Ok => "recovered".to_owned(),
        _ => format!("now {}", notice.change.health),
    }
}

/// Closes a list that shows only `shown` notices.
pub fn remainder(notification: &Notification, shown: usize) -> Option<String> {
    let more = notification.notices.len().saturating_sub(shown);
    (more > 0).then(|| format!("…and {more} more"))
}
