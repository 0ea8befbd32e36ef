//! Reading attributes, whose types differ from sender to sender.

use opentelemetry_proto::tonic::{
    common::v1::{KeyValue, any_value::Value},
    resource::v1::Resource,
};
use tenko_schemas::{Text, Time, clip, limits};

#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(pub &'a [KeyValue]);

impl<'a> Attributes<'a> {
    pub fn of(resource: Option<&'a Resource>) -> Self {
        Self(resource.map_or(&[], |resource| &resource.attributes))
    }

    pub fn get(self, key: &str) -> Option<&'a Value> {
        self.0.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()
    }

    pub fn text(self, key: &str) -> Option<&'a str> {
        match self.get(key)? {
            Value::StringValue(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn name(self, key: &str) -> Option<Text<'a>> {
        self.text(key).map(|name| clip(name, limits::NAME_BYTES).into())
    }

    pub fn flag(self, key: &str) -> Option<bool> {
        match self.get(key)? {
            Value::BoolValue(flag) => Some(*flag),
            _ => self.text(key)?.parse().ok(),
        }
    }

    /// The first of `keys` that is there. They are spellings of one thing, so they are never added.
    pub fn amount(self, keys: &[&str]) -> Result<Option<f64>, String> {
        let Some((key, value)) = keys.iter().find_map(|key| Some((key, self.get(key)?))) else { return Ok(None) };
        let amount = match value {
            Value::IntValue(amount) => Some(*amount as f64),
            Value::DoubleValue(amount) => Some(*amount),
            Value::StringValue(amount) => amount.trim().parse().ok(),
            _ => None,
        };
        let in_range = amount.filter(|amount| (0.0..=limits::COUNT as f64).contains(amount));
        in_range.map(Some).ok_or_else(|| format!("the attribute {key} is not a number from 0 to {}", limits::COUNT))
    }

    pub fn count(self, keys: &[&str]) -> Result<u64, String> {
        Ok(self.amount(keys)?.unwrap_or_default() as u64)
    }
}

/// OTLP spells an unknown time as 0.
pub(super) fn time(unix_nanos: u64) -> Option<Time> {
    (unix_nanos > 0).then(|| Time((unix_nanos / 1_000_000).cast_signed()))
}
