//! Alerts for Alertmanager's API v2. Each is posted on its own, since Alertmanager groups and routes by labels.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use tenko_schemas::{Health, Seconds, Time};
use url::Url;

use crate::{
    Links,
    notification::{Notice, Notification, Trouble},
    wording,
};

const PATH: &str = "/api/v2/alerts";
/// An open alert outlives this many missed refreshes, so that a hub's restart does not read as a recovery.
const REFRESHES: i64 = 10;

pub fn complete(url: &mut Url) {
    let path = [url.path().trim_end_matches('/').trim_end_matches(PATH), PATH].concat();
    url.set_path(&path);
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert<'a> {
    labels: BTreeMap<&'static str, &'a str>,
    annotations: BTreeMap<&'static str, String>,
    starts_at: Time,
    ends_at: Time,
    #[serde(rename = "generatorURL")]
    generator_url: String,
}

pub fn body<'a>(notification: &'a Notification, links: &Links, refresh: Duration, now: Time) -> Vec<Alert<'a>> {
    let expires = Time(now.0 + REFRESHES * Seconds::from(refresh).millis());
    let mut alerts = Vec::new();
    for notice in &notification.notices {
        let alert = |trouble: &'a Trouble, ends_at: Time| Alert {
            labels: labels(notice, trouble),
            annotations: annotations(notice, trouble, notification.time),
            // It refuses an alert that ends before it starts, which a difference of clocks could cause.
            starts_at: trouble.since.min(now),
            ends_at,
            generator_url: links.page(&notice.change),
        };
        let replaced = notice.replaces.as_ref().filter(|old| labels(notice, old) != labels(notice, &notice.trouble));
        alerts.extend(replaced.map(|old| alert(old, now)));
        alerts.push(alert(&notice.trouble, if notice.open { expires } else { now }));
    }
    alerts
}

fn labels<'a>(notice: &'a Notice, trouble: &'a Trouble) -> BTreeMap<&'static str, &'a str> {
    let change = &notice.change;
    let name = match trouble.health {
        Health::Down => "TenkoSource",
        Health::Finding => "TenkoFinding",
        _ => "TenkoAgent",
    };
    let severity = if matches!(trouble.health, Health::Blocked | Health::Finding) { "warning" } else { "critical" };
    let finding = change.finding.as_ref();
    let labels = [
        ("alertname", Some(name)),
        ("severity", Some(severity)),
        ("health", Some(trouble.health.as_str())),
        ("source", Some(change.source.as_str())),
        ("agent", change.agent.as_deref()),
        ("role", trouble.role.as_deref()),
        ("finding", finding.map(|finding| finding.name.as_str())),
        ("key", finding.map(|finding| finding.key.as_str())),
    ];
    labels.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn annotations(notice: &Notice, trouble: &Trouble, now: Time) -> BTreeMap<&'static str, String> {
    let mut annotations =
        BTreeMap::from([("summary", wording::headline(notice)), ("description", wording::details(notice, now))]);
    annotations.extend(trouble.incident.map(|incident| ("incident", incident.to_string())));
    for (name, is_so) in [("acknowledged", notice.change.acknowledged), ("silenced", notice.change.silenced)] {
        annotations.extend(is_so.then(|| (name, "true".to_owned())));
    }
    annotations
}
