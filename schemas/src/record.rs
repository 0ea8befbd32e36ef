//! What one message of the log holds.

use crate::{Event, HubEvent, Invalid, Piece, check_source_name, packed, split_events, subjects};

/// Events that are read before the first of them is applied.
pub const GROUP: usize = 16;

/// One thing for the fold to apply.
#[derive(Debug)]
pub enum Item<'a> {
    /// A producer's event, with the bytes that it was read from.
    Event(&'a Event<'a>, &'a [u8]),
    Hub(&'a HubEvent),
    /// Only a hint: these come next, each as an item of its own.
    Coming(&'a [Event<'a>]),
}

/// Hands each item of a message to `apply`. What cannot be read becomes [`HubEvent::Refused`].
#[inline]
pub fn decode(subject: &str, payload: &[u8], mut apply: impl FnMut(Item<'_>)) {
    let refused = |error| HubEvent::Refused { source: source_of(subject), error };
    if subject == subjects::CONTROL {
        return apply(Item::Hub(&serde_json::from_slice(payload).unwrap_or_else(|cause| refused(cause.to_string()))));
    }
    match packed::unpack(payload) {
        Ok(lines) => decode_events(subject, &lines, apply),
        Err(error) => apply(Item::Hub(&refused(error))),
    }
}

/// The source on which a refusal is counted.
fn source_of(subject: &str) -> Option<String> {
    let name = subject.strip_prefix(subjects::EVENTS_PREFIX)?.split('.').next()?;
    check_source_name(name).is_ok().then(|| name.to_owned())
}

fn decode_events(subject: &str, payload: &[u8], mut apply: impl FnMut(Item<'_>)) {
    let source = subject.strip_prefix(subjects::EVENTS_PREFIX).unwrap_or(subject);
    let is_posted = subject == subjects::POSTED;
    let (mut pieces, mut events, mut texts) = (split_events(payload), Vec::with_capacity(GROUP), [&[][..]; GROUP]);
    loop {
        let mut refusal = None;
        for Piece { line, json } in pieces.by_ref().take(GROUP) {
            texts[events.len()] = json;
            let event: &mut Event = events.push_mut(Event::default());
            let invalid = match event.read(json) {
                Ok(()) if is_posted || event.source == source => continue,
                // NATS permissions are by subject, so an event may not speak for another source.
                Ok(()) => {
                    Invalid::new("source", format!("{:?} is not the source of the subject {subject}", event.source))
                }
                Err(invalid) => invalid,
            };
            events.pop();
            refusal = Some(format!("line {line}: {invalid}"));
            break;
        }
        if events.len() > 1 {
            apply(Item::Coming(&events));
        }
        events.iter().zip(texts).for_each(|(event, json)| apply(Item::Event(event, json)));
        if let Some(error) = refusal {
            apply(Item::Hub(&HubEvent::Refused { source: source_of(subject), error }));
        } else if events.len() < GROUP {
            return;
        }
        events.clear();
    }
}
