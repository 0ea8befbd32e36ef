//! Events as JSON Lines, in a form whose ages can grow without a second parse.

use std::{io::Write, mem};

use tenko_schemas::{Event, Invalid, Seconds, Time, limits};

/// An event's age, if it has one, is its line's first field.
const AGE: &[u8] = b"{\"age\":";
/// What an age can add to a line.
const AGE_BYTES: usize = 32;

pub(super) struct Message {
    /// The same on every try, so that JetStream drops a repeat.
    pub id: String,
    /// The moment at which its ages were true.
    pub made: Time,
    pub lines: Vec<u8>,
}

/// The message that is being filled.
pub(super) struct Batch {
    run: String,
    sealed: u64,
    made: Time,
    lines: Vec<u8>,
    events: usize,
}

impl Batch {
    pub fn new(run: &str) -> Self {
        Self { run: run.to_owned(), sealed: 0, made: Time::default(), lines: Vec::new(), events: 0 }
    }

    /// Returns a message if this event filled it.
    pub fn add(&mut self, event: &mut Event) -> Result<Option<Message>, Invalid> {
        let start = self.lines.len();
        let age = event.age.take();
        serde_json::to_writer(&mut self.lines, event).expect("an event is JSON");
        let size = self.lines.len() - start;
        if size + AGE_BYTES > limits::EVENT_BYTES {
            self.lines.truncate(start);
            let problem = format!("{size} bytes is over an event's limit of {}", limits::EVENT_BYTES);
            return Err(Invalid { field: None, problem });
        }
        if event.detail.as_ref().is_some_and(|detail| memchr::memchr(b'\n', detail.get().as_bytes()).is_some()) {
            // Raw JSON keeps the line ends that it was read with. They can only be white space.
            self.lines[start..].iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        }
        if let Some(age) = age {
            let mut opening = Vec::with_capacity(AGE_BYTES);
            write_age(&mut opening, age.millis());
            self.lines.splice(start..=start, opening);
        }
        self.lines.push(b'\n');
        if self.events == 0 {
            self.made = Time::now();
        }
        self.events += 1;
        // Half, so that the event that fills it seldom makes it too large for one message.
        let is_full = self.lines.len() + self.events * AGE_BYTES >= limits::MESSAGE_BYTES / 2;
        Ok(if is_full { self.seal() } else { None })
    }

    pub fn seal(&mut self) -> Option<Message> {
        (mem::take(&mut self.events) > 0).then(|| {
            self.sealed += 1;
            Message { id: format!("{}-{}", self.run, self.sealed), made: self.made, lines: mem::take(&mut self.lines) }
        })
    }
}

impl Message {
    /// Its events, `waited` milliseconds older, in parts of at most `limit` bytes. A larger event is a part alone.
    /// The cuts do not depend on `waited`, so each part is the same message on every try.
    pub fn parts(&self, waited: i64, limit: usize) -> Vec<Vec<u8>> {
        let (mut parts, mut part, mut size) = (Vec::new(), Vec::with_capacity(self.lines.len()), 0);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &self.lines) {
            let line = &self.lines[start..=end];
            start = end + 1;
            if size > 0 && size + line.len() + AGE_BYTES > limit {
                parts.push(mem::take(&mut part));
                size = 0;
            }
            size += line.len() + AGE_BYTES;
            if waited > 0 {
                let (age, fields) = split_age(line).unwrap_or((0, &line[1..]));
                write_age(&mut part, age.saturating_add(waited));
                part.extend_from_slice(fields);
            } else {
                part.extend_from_slice(line);
            }
        }
        parts.push(part);
        parts
    }
}

fn write_age(line: &mut Vec<u8>, millis: i64) {
    // A watched system's clock may be ahead of ours, or at the year 1.
    let millis = millis.clamp(0, Seconds(limits::SECONDS).millis());
    line.extend_from_slice(AGE);
    write!(line, "{}.{:03},", millis / 1000, millis % 1000).expect("a vector takes every write");
}

fn split_age(line: &[u8]) -> Option<(i64, &[u8])> {
    let rest = line.strip_prefix(AGE)?;
    let comma = memchr::memchr(b',', rest)?;
    Some((Seconds(str::from_utf8(&rest[..comma]).ok()?.parse().ok()?).millis(), &rest[comma + 1..]))
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;
    use tenko_schemas::split_events;

    use super::*;

    fn message(events: impl IntoIterator<Item = Event<'static>>) -> Message {
        let mut batch = Batch::new("run");
        for event in events {
            assert!(batch.add(&mut Event { source: "s".into(), ..event }).unwrap().is_none());
        }
        batch.seal().unwrap()
    }

    fn ages(part: &[u8]) -> Vec<Option<f64>> {
        split_events(part).map(|piece| Event::parse(piece.json).unwrap().age.map(|age| age.0)).collect()
    }

    #[test]
    fn waiting_adds_to_every_age() {
        let aged = |age| Event { age, ..Event::activity("ada", "read") };
        let message = message([None, Some(Seconds(1.5)), Some(Seconds(-3.0)), Some(Seconds(1e30))].map(aged));
        assert_eq!(ages(&message.parts(0, 9999)[0]), [None, Some(1.5), Some(0.0), Some(limits::SECONDS)]);
        assert_eq!(ages(&message.parts(60_000, 9999)[0]), [60.0, 61.5, 60.0, limits::SECONDS].map(Some));
    }

    #[test]
    fn parts_keep_their_limit_and_their_events_however_long_they_wait() {
        let message = message((0..100).map(|n| Event::activity(n.to_string(), "read")));
        let counts = |waited| {
            let parts = message.parts(waited, 500);
            assert!(parts.iter().all(|part| part.len() <= 500));
            parts.iter().map(|part| ages(part).len()).collect::<Vec<_>>()
        };
        assert_eq!(counts(0), counts(i64::MAX));
        assert_eq!(counts(0).iter().sum::<usize>(), 100);
    }

    #[test]
    fn a_detail_printed_over_several_lines_stays_one_event() {
        let detail = Some(RawValue::from_string("{\n\"a\": \"b\\n\"\n}".into()).unwrap());
        let message = message([Event { detail, ..Event::activity("ada", "read") }, Event::activity("bo", "read")]);
        assert_eq!(ages(&message.parts(1000, 9999)[0]), [Some(1.0); 2]);
    }
}
