//! Messages between agents: timeline entries, and the day's traffic.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use tenko_schemas::{Event, Time, limits};

use super::{row::time_of, translate::Seats};
use crate::{findings::finding, loose};

const DAY: i64 = 86_400_000;
/// How long the board keeps messages, in milliseconds.
pub const KEPT: i64 = 3 * DAY;
/// Reads overlap by this many milliseconds, for posts that the board stored late or while a slow poll went on.
pub const OVERLAP: i64 = 120_000;
const TABLE_ROWS: usize = 500;
const PAIRS_IN_THE_MESSAGE: usize = 5;

/// It starts afresh with the adapter: the board still has the messages, and the hub drops the ids that it knows.
#[derive(Default)]
pub struct Messages {
    read_at: Option<Time>,
    /// The last day's, by id.
    recent: HashMap<String, Sent>,
}

struct Sent {
    at: Time,
    from: String,
    to: String,
}

/// The board's id for a post, or else a digest of it.
pub fn id_of(post: &Value) -> String {
    loose::name(&post["id"]).unwrap_or_else(|| {
        let parts = json!([time_of(post), post["from"], post["to"], post["text"], post["event"]]);
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(parts.to_string().as_bytes()))
    })
}

impl Messages {
    /// Where the next read starts.
    pub fn since(&self, now: Time) -> Time {
        Time(self.read_at.map_or(now.0 - KEPT, |at| at.0 - OVERLAP))
    }

    pub fn read(&mut self, messages: &[Value], seats: &Seats, with_text: bool, events: &mut Vec<Event<'static>>) {
        for message in messages {
            let (id, Some(from)) = (id_of(message), loose::name(&message["from"])) else { continue };
            if self.recent.contains_key(&id) {
                continue;
            }
            let (at, to) = (time_of(message).unwrap_or(seats.now), recipients(&message["to"]));
            let is_alert = loose::word(&message["kind"]).as_deref() == Some("alert");
            let detail = json!({
                "to": to,
                "item": loose::name(&message["item"]),
                "notice": message["notice"].as_bool(),
                "reply_to": loose::name(&message["replyTo"]),
                "text": loose::text(&message["text"], limits::TEXT_BYTES).filter(|_| with_text),
            });
            let name = if is_alert { "alert" } else { "message" };
            events.extend(seats.entry(&from, name, format!("message:{id}"), at, detail));
            self.recent.insert(id, Sent { at, from, to });
        }
        self.recent.retain(|_, sent| seats.now.0 - sent.at.0 < DAY);
        self.read_at = Some(seats.now);
    }

    /// The last 24 hours by sender and recipient, busiest pair first.
    pub fn traffic(&self) -> Option<Event<'static>> {
        let mut counts = BTreeMap::<(&str, &str), u64>::new();
        for sent in self.recent.values() {
            *counts.entry((&sent.from, &sent.to)).or_default() += 1;
        }
        let mut pairs: Vec<_> = counts.into_iter().collect();
        pairs.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let busiest =
            pairs.iter().take(PAIRS_IN_THE_MESSAGE).map(|((from, to), count)| format!("{from} → {to} {count}"));
        let message = format!("messages in 24 h: {} ({})", self.recent.len(), busiest.collect::<Vec<_>>().join(", "));
        let row = |((from, to), count): &((&str, &str), u64)| json!({ "from": from, "to": to, "count": count });
        let table: Vec<_> = pairs.iter().take(TABLE_ROWS).map(row).collect();
        (!table.is_empty()).then(|| Event {
            attention: Some(false),
            detail: loose::detail(json!({ "traffic": table })),
            ..finding("traffic", "messages", &message)
        })
    }
}

fn recipients(to: &Value) -> String {
    let listed = to.as_array().map_or(std::slice::from_ref(to), Vec::as_slice);
    let names: Vec<_> = listed.iter().filter_map(loose::name).collect();
    if names.is_empty() { "(nobody)".to_owned() } else { loose::fit_name(names.join(",")) }
}
