//! What one message of the log holds.

use crate::{Event, HubEvent, Invalid, check_source_name, split_events, subjects};

/// One thing for the fold to apply.
#[derive(Debug)]
pub enum Item<'a> {
    /// A producer's event, with the bytes that it was read from.
    Event(&'a Event<'a>, &'a [u8]),
    Hub(&'a HubEvent),
}

/// Hands each item of a message to `apply`. What cannot be read becomes [`HubEvent::Refused`].
#[inline]
pub fn decode(subject: &str, payload: &[u8], mut apply: impl FnMut(Item<'_>)) {
    if subject == subjects::CONTROL {
        let refused = |cause: serde_json::Error| HubEvent::Refused { source: None, error: cause.to_string() };
        return apply(Item::Hub(&serde_json::from_slice(payload).unwrap_or_else(refused)));
    }
    let posted = subject == subjects::POSTED;
    let source = subject.strip_prefix(subjects::EVENTS_PREFIX).unwrap_or(subject);
    for piece in split_events(payload) {
        let invalid = match &Event::parse(piece.json) {
            Ok(event) if posted || event.source == source => {
                apply(Item::Event(event, piece.json));
                continue;
            }
            // NATS permissions are by subject, so an event may not speak for another source.
            Ok(event) => {
                Invalid::new("source", format!("{:?} is not the source of the subject {subject}", event.source))
            }
            Err(invalid) => invalid.clone(),
        };
        let source = source.split('.').next().filter(|name| subject != source && check_source_name(name).is_ok());
        let error = format!("line {}: {invalid}", piece.line);
        apply(Item::Hub(&HubEvent::Refused { source: source.map(str::to_owned), error }));
    }
}
