//! What the fold knows of one source, and of the adapters that vouch for it.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tenko_schemas::{Time, spoken_duration};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Counts, Recorded, Told, Totals,
    clock::{Clock, Gap},
};

const LEAST_DOWN_AFTER: i64 = 10_000;

pub type SourceId = u32;

/// One adapter's vouches. Moments are on the elapsed clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Feed {
    pub host: CompactString,
    pub every: i64,
    pub first_heard: i64,
    /// Its latest vouch or, before the first, its latest word that it is starting.
    pub heard: i64,
    /// The watched clock at that moment.
    pub heard_watched: i64,
    pub last_vouch_at: Option<Time>,
    pub error: Option<String>,
    /// What its latest vouch said that it cannot see.
    pub caveat: Option<String>,
    pub down: bool,
    pub outage: Option<Gap>,
}

impl Feed {
    pub fn down_deadline(&self, clock: &Clock) -> i64 {
        clock.silence_from(self.first_heard, self.heard) + (3 * self.every).max(LEAST_DOWN_AFTER)
    }
}

pub fn host_hash(host: &str) -> u32 {
    xxh3_64(host.as_bytes()) as u32
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub name: CompactString,
    pub told: Told,
    pub counts: Counts,
    /// With those of its archived agents.
    pub totals: Totals,
    pub recorded: Recorded,
    pub first_seen: Time,
    pub events: u64,
    pub refused: u64,
    pub last_refusal: Option<String>,
    /// None for a source that does not vouch, and several only where adapters share a name by mistake.
    pub(crate) feeds: Vec<Feed>,
    /// Hosts that another took over from. One that vouches again was no predecessor, but a rival.
    pub(crate) former_hosts: Vec<CompactString>,
    /// Whether a change has told of it.
    pub(crate) announced: bool,
}

impl Source {
    /// The feed that speaks for the agents of `host`. When that is not known, it is the one heard least lately.
    #[inline]
    pub(crate) fn feed_for(&self, host: u32) -> Option<(usize, &Feed)> {
        let mut feeds = self.feeds.iter().enumerate();
        if self.feeds.len() < 2 {
            return feeds.next();
        }
        feeds.min_by_key(|(_, feed)| (host_hash(&feed.host) != host, feed.heard))
    }

    pub(crate) fn is_down(&self) -> bool {
        self.feeds.iter().any(|feed| feed.down)
    }

    pub(crate) fn reason(&self, clock: &Clock) -> String {
        let Some(feed) = self.feeds.iter().min_by_key(|feed| (!feed.down, feed.error.is_none())) else {
            return "sends events, and does not vouch for them".to_owned();
        };
        let every = spoken_duration(feed.every);
        let state = match &feed.error {
            Some(error) if feed.down => error.clone(),
            Some(error) => format!("in trouble: {error}"),
            None if feed.down && feed.first_heard == clock.elapsed => "says that it is down".to_owned(),
            None if feed.down => {
                format!("no vouch for {} (expected every {every})", spoken_duration(clock.elapsed - feed.heard))
            }
            None if feed.last_vouch_at.is_none() => "starting".to_owned(),
            None => {
                format!("vouches every {every}{}", feed.caveat.as_ref().map(|it| format!("; {it}")).unwrap_or_default())
            }
        };
        if self.feeds.len() < 2 {
            return state;
        }
        let hosts: Vec<&str> = self.feeds.iter().map(|feed| feed.host.as_str()).collect();
        format!("{}: {state}; adapters on {} use this one source name, so rename one", feed.host, hosts.join(" and "))
    }
}
