//! `features/<id>/state.md`.

use serde::{Deserialize, Serialize};
use tenko_schemas::Time;

use crate::files::lenient_time;

#[derive(Serialize, Deserialize)]
pub struct Feature {
    pub status: String,
    pub status_reason: Option<String>,
    pub human_input: Option<HumanInput>,
    #[serde(default, deserialize_with = "lenient_time")]
    pub last_updated: Option<Time>,
    pub run_history: Option<Vec<HistoryEntry>>,
}

#[derive(Serialize, Deserialize)]
pub struct HumanInput {
    pub prompt_summary: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub run_id: String,
    #[serde(default, deserialize_with = "lenient_time")]
    pub started_at: Option<Time>,
    #[serde(default, deserialize_with = "lenient_time")]
    pub ended_at: Option<Time>,
    pub status: Option<String>,
}

impl Feature {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.trim_start().lines();
        if lines.next().map(str::trim_end) != Some("---") {
            return Err("it does not begin with front matter (---)".to_owned());
        }
        // Without its closing line it may be half written, and still be good YAML.
        let length = lines.position(|line| line.trim_end() == "---").ok_or("its front matter has no closing ---")?;
        let yaml = text.trim_start().lines().take(1 + length).collect::<Vec<_>>().join("\n");
        let first_line = |cause: serde_saphyr::Error| cause.to_string().lines().next().unwrap_or_default().to_owned();
        let feature: Self = serde_saphyr::from_str(&yaml).map_err(first_line)?;
        Ok(Self { status: feature.status.trim().to_lowercase(), ..feature })
    }

    pub fn is_finished(&self) -> bool {
        matches!(&*self.status, "merged" | "ready_to_merge")
    }
}
