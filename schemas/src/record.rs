//! What one message of the log holds.

use std::borrow::Cow;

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
    Message::unpack(subject, payload).groups().for_each(|group| group.apply(&mut apply));
}

/// A message whose items can be read on one thread and applied on another.
pub struct Message<'a> {
    subject: &'a str,
    /// The hub's own event, or a refusal of the whole, if there are no lines of events.
    lines: Result<Cow<'a, [u8]>, Box<HubEvent>>,
}

/// Items that have been read: some events, and then at most one of the hub's.
#[derive(Default)]
pub struct Group<'a> {
    events: Vec<Event<'a>>,
    texts: Vec<&'a [u8]>,
    last: Option<Box<HubEvent>>,
}

impl Group<'_> {
    #[inline]
    pub fn apply(&self, mut apply: impl FnMut(Item<'_>)) {
        if self.events.len() > 1 {
            apply(Item::Coming(&self.events));
        }
        self.events.iter().zip(&self.texts).for_each(|(event, json)| apply(Item::Event(event, json)));
        self.last.iter().for_each(|event| apply(Item::Hub(event)));
    }
}

impl<'a> Message<'a> {
    pub fn unpack(subject: &'a str, payload: &'a [u8]) -> Self {
        let lines = match subject {
            subjects::CONTROL => Err(serde_json::from_slice(payload).unwrap_or_else(|cause| refusal(subject, cause))),
            _ => packed::unpack(payload).map_err(|cause| refusal(subject, cause)),
        };
        Self { subject, lines }
    }

    #[inline]
    pub fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        let whole = self.lines.as_ref().err().map(|event| Group { last: Some(event.clone()), ..Group::default() });
        let mut pieces = split_events(self.lines.as_deref().unwrap_or_default()).peekable();
        whole.into_iter().chain(std::iter::from_fn(move || pieces.peek().is_some().then(|| self.read(&mut pieces))))
    }

    fn read<'m>(&'m self, pieces: impl Iterator<Item = Piece<'m>>) -> Group<'m> {
        let Self { subject, .. } = *self;
        let source = subject.strip_prefix(subjects::EVENTS_PREFIX).unwrap_or(subject);
        let is_posted = subject == subjects::POSTED;
        let mut group = Group { events: Vec::with_capacity(GROUP), texts: Vec::with_capacity(GROUP), last: None };
        for Piece { line, json } in pieces.take(GROUP) {
            group.texts.push(json);
            let event: &mut Event = group.events.push_mut(Event::default());
            let invalid = match event.read(json) {
                Ok(()) if is_posted || event.source == source => continue,
                // NATS permissions are by subject, so an event may not speak for another source.
                Ok(()) => {
                    Invalid::new("source", format!("{:?} is not the source of the subject {subject}", event.source))
                }
                Err(invalid) => invalid,
            };
            group.events.pop();
            group.last = Some(refusal(subject, format_args!("line {line}: {invalid}")));
            break;
        }
        group
    }
}

/// It is counted on the source of the subject.
fn refusal(subject: &str, error: impl ToString) -> Box<HubEvent> {
    let name = subject.strip_prefix(subjects::EVENTS_PREFIX).and_then(|rest| rest.split('.').next());
    let source = name.filter(|name| check_source_name(name).is_ok()).map(Into::into);
    Box::new(HubEvent::Refused { source, error: error.to_string() })
}
