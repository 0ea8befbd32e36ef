//! The lines that `tenko export` writes and `tenko replay` reads.

use std::io::Write;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Event, HubEvent, Text, Time,
    record::{self, Item},
};

/// Appends one line for each item of a log record, or one with no event for a record that has none.
pub fn write_record(to: &mut Vec<u8>, seq: u64, time: Time, subject: &str, payload: &[u8]) {
    let (start, head) = (to.len(), format!(r#"{{"time":"{time}","seq":{seq},"event":"#));
    record::decode(subject, payload, |item| {
        let json = match item {
            Item::Event(_, json) => json,
            Item::Hub(event) => &serde_json::to_vec(event).expect("a hub event is JSON"),
            Item::Coming(_) => return,
        };
        to.extend_from_slice(head.as_bytes());
        crate::push_on_one_line(to, json);
        to.extend_from_slice(b"}\n");
    });
    if to.len() == start {
        let _ = writeln!(to, "{head}null}}");
    }
}

/// One of the lines that come before the records of a trimmed log. Joined, their parts are a snapshot.
pub fn snapshot_line(time: Time, base64: &str) -> String {
    format!(r#"{{"time":"{time}","event":null,"snapshot":"{base64}"}}"#) + "\n"
}

/// Lines in a row with one `seq` are one record.
#[derive(Deserialize)]
pub struct Line<'a> {
    pub time: Time,
    pub seq: Option<u64>,
    #[serde(borrow)]
    pub snapshot: Option<Text<'a>>,
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    event: Option<&'a RawValue>,
}

impl Line<'_> {
    /// Hands its event, if it has one, to `apply`.
    pub fn read(&self, apply: impl FnOnce(Item<'_>)) -> Result<(), String> {
        #[derive(Deserialize)]
        struct OnlyKind<'a> {
            #[serde(borrow)]
            kind: Text<'a>,
        }
        let Some(json) = self.event.map(RawValue::get) else { return Ok(()) };
        match Event::parse(json.as_bytes()) {
            Ok(event) => apply(Item::Event(&event, json.as_bytes())),
            Err(_) if serde_json::from_str(json).is_ok_and(|it: OnlyKind| HubEvent::KINDS.contains(&&*it.kind)) => {
                apply(Item::Hub(&serde_json::from_str(json).map_err(|cause| cause.to_string())?));
            }
            Err(invalid) => return Err(invalid.to_string()),
        }
        Ok(())
    }
}
