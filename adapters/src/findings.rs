//! Turns what is wrong now into the events that open, update and clear findings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, Kind, Text, limits};

/// A finding of type `name`. One type has at most one finding for each subject.
pub fn finding(name: &'static str, subject: &str, message: &str) -> Event<'static> {
    Event {
        name: Some(name.into()),
        key: Some(Text::clipped(&format!("{name}:{subject}"), limits::LABEL_BYTES)),
        subject: Some(Text::clipped(subject, limits::NAME_BYTES)),
        message: Some(Text::clipped(message, limits::TEXT_BYTES)),
        ..Event::new(Kind::Finding)
    }
}

/// The findings that a polling adapter has raised. Kept in its checkpoint, so that it can clear them after a restart.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// The type of each, by key.
    open: BTreeMap<String, String>,
    /// What the last poll found, by key, and a digest of what was sent about it.
    #[serde(skip)]
    found: BTreeMap<String, Option<u64>>,
}

impl Findings {
    /// Takes all that one poll found. A poll can catch a system between two writes, so it takes two to raise one.
    pub fn update(&mut self, found: Vec<Event<'static>>, events: &mut Vec<Event<'static>>) {
        let before = std::mem::take(&mut self.found);
        for finding in found {
            let key = finding.key.as_deref().unwrap_or_default().to_owned();
            if self.found.contains_key(&key) {
                continue;
            }
            let sent = before.get(&key).map(|sent| {
                let digest = digest(&finding);
                if *sent != Some(digest) {
                    self.open.insert(key.clone(), finding.name.as_deref().unwrap_or_default().to_owned());
                    events.push(finding);
                }
                digest
            });
            self.found.insert(key, sent);
        }
        for (key, name) in self.open.extract_if(.., |key, _| !self.found.contains_key(key)) {
            let (key, name) = (Some(key.into()), Some(name.into()));
            events.push(Event { key, name, open: Some(false), ..Event::new(Kind::Finding) });
        }
    }
}

/// Tells whether an event says the same as one that was sent before.
pub fn digest(event: &Event) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(event).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn poll(findings: &mut Findings, message: Option<&str>) -> Vec<Option<bool>> {
        let mut events = Vec::new();
        findings.update(message.map(|message| finding("leak", "tap", message)).into_iter().collect(), &mut events);
        events.iter().map(|event| event.open).collect()
    }

    #[test]
    fn it_takes_two_polls_to_raise_one_and_it_is_sent_again_only_if_it_changed() {
        let mut findings = Findings::default();
        let polls = [Some("drips"), None, Some("drips"), Some("drips"), Some("drips"), Some("pours"), None, None];
        let sent = polls.map(|message| poll(&mut findings, message));
        assert_eq!(sent, [&[][..], &[], &[], &[None], &[], &[None], &[Some(false)], &[]]);
    }

    #[test]
    fn a_restart_keeps_an_open_one_open_and_can_clear_it() {
        let mut findings = Findings::default();
        poll(&mut findings, Some("drips"));
        poll(&mut findings, Some("drips"));
        let mut findings = serde_json::from_str(&serde_json::to_string(&findings).unwrap()).unwrap();
        assert_eq!(poll(&mut findings, Some("drips")), []);
        assert_eq!(poll(&mut findings, None), [Some(false)]);
    }
}
