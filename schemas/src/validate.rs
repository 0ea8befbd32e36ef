//! Reading an event, and saying exactly why one is refused.

use std::fmt;

use serde::{Deserialize, de::DeserializeSeed};
use serde_json::Value;

use crate::{Event, Kind, Text, clip, fields::Filling, limits, mend::mend, printable};

/// Why an event is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    pub field: Option<String>,
    pub problem: String,
}

impl Invalid {
    pub(crate) fn new(field: &str, problem: impl Into<String>) -> Self {
        Self { field: Some(field.to_owned()), problem: problem.into() }
    }

    fn whole(problem: impl Into<String>) -> Self {
        Self { field: None, problem: problem.into() }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = &self.field {
            write!(f, "field `{}`: ", printable(clip(field, 100)))?;
        }
        f.write_str(&printable(clip(&self.problem, 400)))
    }
}

impl std::error::Error for Invalid {}

pub fn check_source_name(name: &str) -> Result<(), Invalid> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    if (1..=limits::SOURCE_BYTES).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(Invalid::new("source", format!("{:?} is not 1 to 64 of A-Z a-z 0-9 _ -", clip(name, 80))))
}

impl<'a> Event<'a> {
    /// Reads and validates one event.
    pub fn parse(json: &'a [u8]) -> Result<Self, Invalid> {
        let mut event = Self::default();
        event.read(json).map(|()| event)
    }

    /// As [`Self::parse`], into an empty event, which is too large to move for nothing.
    pub fn read(&mut self, json: &'a [u8]) -> Result<(), Invalid> {
        if json.len() > limits::EVENT_BYTES {
            return Err(Invalid::whole(format!(
                "{} bytes is over an event's limit of {}",
                json.len(),
                limits::EVENT_BYTES
            )));
        }
        let json = str::from_utf8(json).map_err(|cause| Invalid::whole(format!("not UTF-8: {cause}")))?;
        if !json.starts_with('{') {
            return Err(not_an_object(json));
        }
        let mut reader = serde_json::Deserializer::from_str(json);
        if let Err(cause) = Filling(self).deserialize(&mut reader).and_then(|()| reader.end()) {
            self.read_mended(json, &cause)?;
        }
        self.validate()
    }

    #[cold]
    fn read_mended(&mut self, json: &str, cause: &serde_json::Error) -> Result<(), Invalid> {
        let Some(mended) = mend(json) else { return Err(explain(json, cause)) };
        *self = Self::deserialize(mended.clone()).map_err(|cause| explain(&mended.to_string(), &cause))?;
        Ok(())
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        check_source_name(&self.source)?;
        self.check_required()?;
        self.check_sizes()?;
        self.check_numbers()?;
        self.response_part.as_ref().map_or(Ok(()), |part| part.validate())?;
        self.promise().validate()
    }

    fn check_required(&self) -> Result<(), Invalid> {
        let kind = self.kind();
        let given = |text: &Option<Text>| text.as_ref().is_some_and(|text| !text.is_empty());
        let missing = match kind {
            _ if kind.is_about_an_agent() && !given(&self.agent) => "agent",
            Kind::Status if self.state.is_none() => "state",
            Kind::Source if self.up.is_none() => "up",
            Kind::Activity | Kind::Operation | Kind::Finding if !given(&self.name) => "name",
            Kind::Run | Kind::Operation if !given(&self.run) => "run",
            Kind::Nesting if self.nesting.is_none() => "nesting",
            Kind::Finding if !given(&self.key) => "key",
            Kind::Operation if self.response_part.is_some() && !given(&self.key) => "key",
            _ if self.cursor.is_some() != self.position.is_some() => {
                return Err(Invalid::new("position", "`cursor` and `position` go together"));
            }
            _ => return Ok(()),
        };
        Err(Invalid::new(missing, format!("required for kind {kind}")))
    }

    fn check_sizes(&self) -> Result<(), Invalid> {
        macro_rules! at_most {
            ($limit:expr; $($field:ident),+) => {$(
                if let Some(text) = &self.$field {
                    check_size(stringify!($field), text.len(), $limit, "bytes")?;
                }
            )+};
        }
        at_most!(limits::NAME_BYTES; agent, id, instance, via, native, run, role, name, model, subject, fingerprint);
        at_most!(limits::LABEL_BYTES; parent, cursor, key, link);
        at_most!(limits::TEXT_BYTES; task, step, question, error, message);
        if let Some(holding) = &self.holding {
            check_size("holding", holding.len(), limits::HOLDINGS, "ids")?;
            holding.iter().try_for_each(|id| check_size("holding", id.len(), limits::NAME_BYTES, "bytes"))?;
        }
        if let Some(nesting) = &self.nesting {
            let longest = nesting.within.as_ref().map_or(0, String::len).max(nesting.key.len());
            check_size("nesting", longest, limits::NAME_BYTES, "bytes")?;
        }
        if let Some(labels) = &self.labels {
            check_size("labels", labels.iter().len(), limits::LABELS, "labels")?;
            for (name, value) in labels.iter() {
                check_size("labels", name.len(), limits::NAME_BYTES, "bytes in a name")?;
                check_size("labels", value.len(), limits::LABEL_BYTES, "bytes in a value")?;
            }
        }
        self.detail.as_ref().map_or(Ok(()), |detail| check_nesting(detail.get()))
    }

    fn check_numbers(&self) -> Result<(), Invalid> {
        let counts =
            [("tokens_in", self.tokens_in), ("tokens_out", self.tokens_out), ("tokens_cached", self.tokens_cached)];
        if let Some((field, _)) = counts.iter().find(|(_, count)| count.is_some_and(|count| count > limits::COUNT)) {
            return Err(Invalid::new(field, format!("over the limit of {}", limits::COUNT)));
        }
        for (field, value, most) in [("context", self.context, 100.0), ("cost_usd", self.cost_usd, limits::COST_USD)] {
            if let Some(value) = value.filter(|value| !(0.0..=most).contains(value)) {
                return Err(Invalid::new(field, format!("{value:?} is not from 0 to {most}")));
            }
        }
        Ok(())
    }
}

#[inline]
fn check_size(field: &str, size: usize, limit: usize, unit: &str) -> Result<(), Invalid> {
    if size <= limit { Ok(()) } else { Err(Invalid::new(field, format!("{size} {unit} is over the limit of {limit}"))) }
}

fn check_nesting(json: &str) -> Result<(), Invalid> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    // Few brackets cannot nest deeply, which spares nearly every event a second parse.
    if memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(limits::NESTING).is_none() {
        return Ok(());
    }
    match serde_json::from_str(json) {
        Ok(value) => check_size("detail", depth(&value), limits::NESTING, "levels"),
        Err(cause) => Err(Invalid::new("detail", without_position(&cause))),
    }
}

#[cold]
fn not_an_object(json: &str) -> Invalid {
    match serde_json::from_str::<serde::de::IgnoredAny>(json) {
        Err(cause) if json.starts_with('[') => Invalid::whole(format!("not valid JSON: {cause}")),
        _ => Invalid::whole(format!("an event is a JSON object, but this begins {:?}", clip(json, 40))),
    }
}

/// Parses again, this time keeping track of the field, which would slow every good event.
#[cold]
fn explain(json: &str, cause: &serde_json::Error) -> Invalid {
    #[derive(Deserialize)]
    struct OnlyKind {
        kind: String,
    }
    let problem = without_position(cause);
    if !cause.is_data() {
        return Invalid::whole(format!("not valid JSON: {problem} at column {}", cause.column()));
    }
    if let Ok(OnlyKind { kind }) = serde_json::from_str(json)
        && crate::HubEvent::KINDS.contains(&kind.as_str())
    {
        return Invalid::new("kind", format!("{kind:?} is the hub's own kind; producers cannot send it"));
    }
    let traced = serde_path_to_error::deserialize::<_, Event>(&mut serde_json::Deserializer::from_str(json));
    match traced.err().map(|error| error.path().to_string()).filter(|path| path != ".") {
        Some(path) => Invalid::new(&path, problem),
        None if problem == "missing field `source`" => Invalid::new("source", "required"),
        None => Invalid::whole(problem),
    }
}

fn without_position(cause: &serde_json::Error) -> String {
    let text = cause.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(problem, _)| problem).to_owned()
}
