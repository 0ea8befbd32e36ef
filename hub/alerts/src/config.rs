//! The config's tables as typed. None is `Debug`, because they hold secrets.

use std::{collections::BTreeMap, fmt, marker::PhantomData, path::PathBuf};

use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer},
};
use tenko_schemas::{Health, Seconds};

/// One `[[notify]]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyConfig {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) name: Option<String>,
    pub(crate) url: Option<String>,
    pub(crate) url_env: Option<String>,
    pub(crate) url_file: Option<PathBuf>,
    pub(crate) secret: Option<String>,
    pub(crate) secret_env: Option<String>,
    pub(crate) secret_file: Option<PathBuf>,
    pub(crate) token: Option<String>,
    pub(crate) token_env: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) source: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) role: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) agent: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) health: Vec<Health>,
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(rename = "for")]
    pub(crate) lasted: Option<Seconds>,
    pub(crate) repeat: Option<Seconds>,
    pub(crate) group_wait: Option<Seconds>,
    pub(crate) recovered_for: Option<Seconds>,
    pub(crate) flap_window: Option<Seconds>,
    pub(crate) refresh: Option<Seconds>,
    pub(crate) max_alerts: Option<usize>,
}

/// `[deadman]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeadmanConfig {
    pub(crate) url: Option<String>,
    pub(crate) url_env: Option<String>,
    pub(crate) url_file: Option<PathBuf>,
    pub(crate) every: Option<Seconds>,
}

// An untagged enum would hide why a word was refused.
fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    struct Visitor<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or a list of strings")
        }

        fn visit_str<E: de::Error>(self, one: &str) -> Result<Vec<T>, E> {
            T::deserialize(one.into_deserializer()).map(|one| vec![one])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, many: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(many))
        }
    }

    from.deserialize_any(Visitor(PhantomData))
}
