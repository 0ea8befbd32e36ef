//! The config's tables as typed. None is `Debug`, because they hold secrets.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use tenko_schemas::{Health, Seconds, saved::one_or_several};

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
    #[serde(deserialize_with = "one_or_several")]
    pub(crate) source: Vec<String>,
    #[serde(deserialize_with = "one_or_several")]
    pub(crate) role: Vec<String>,
    #[serde(deserialize_with = "one_or_several")]
    pub(crate) agent: Vec<String>,
    #[serde(deserialize_with = "one_or_several")]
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
