//! Run leases, and the registry of leases with scopes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenko_schemas::Time;

use crate::files::{lenient_time, parse_json};

/// How often a supervisor renews its lease.
pub const RENEWAL_MS: i64 = 30_000;

#[derive(Serialize, Deserialize)]
pub struct Lease {
    pub run_id: String,
    pub owner_instance_id: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    #[serde(default, deserialize_with = "lenient_time")]
    pub started_at: Option<Time>,
    #[serde(default, deserialize_with = "lenient_time")]
    pub last_heartbeat_at: Option<Time>,
    #[serde(deserialize_with = "lenient_time")]
    pub lease_expires_at: Option<Time>,
    pub feature_sessions: Option<BTreeMap<String, Option<Sessions>>>,
}

#[derive(Serialize, Deserialize)]
pub struct Sessions {}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Renewed,
    /// Not expired yet, but its supervisor counts as hung.
    Neglected,
    Expired,
    Released,
}

impl Standing {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Renewed | Self::Neglected)
    }
}

impl Lease {
    /// `None` for the placeholder that AOP writes when there is no run. `folder` is the one that holds the file.
    pub fn parse(text: &str, folder: &str) -> Result<Option<Self>, String> {
        let mut lease: Self = parse_json(text)?;
        lease.owner_instance_id.get_or_insert_with(|| folder.to_owned());
        Ok(Some(lease).filter(|lease| !matches!(&*lease.run_id, "none" | "")))
    }

    pub fn supervisor(&self) -> String {
        format!("supervisor:{}", self.owner_instance_id.as_deref().unwrap_or_default())
    }

    pub fn renewed(&self) -> Time {
        self.last_heartbeat_at.or(self.started_at).unwrap_or_default()
    }

    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.feature_sessions.iter().flatten().map(|(feature, _)| feature.as_str())
    }

    pub fn standing(&self, now: Time) -> Standing {
        match self.lease_expires_at.unwrap_or_default() {
            // The first day of 1970, in whatever zone it was written.
            Time(..86_400_000) => Standing::Released,
            expires if expires <= now => Standing::Expired,
            _ if now.0 - self.renewed().0 >= 3 * RENEWAL_MS => Standing::Neglected,
            _ => Standing::Renewed,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Registry {
    pub leases: Vec<Claim>,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub run_id: String,
    #[serde(default, deserialize_with = "lenient_time")]
    pub lease_expires_at: Option<Time>,
    /// `None` is the whole repository.
    pub scope: Option<Scope>,
}

#[derive(Serialize, Deserialize)]
pub struct Scope {
    paths: Option<Vec<String>>,
    plan_section_ids: Option<Vec<String>>,
}

impl Registry {
    pub fn in_force(&self, now: Time) -> impl Iterator<Item = &Claim> {
        self.leases.iter().filter(move |claim| claim.lease_expires_at.is_none_or(|expires| expires > now))
    }
}

impl Claim {
    /// What both hold, in words.
    pub fn clash(&self, other: &Self) -> Option<String> {
        let (Some(ours), Some(theirs)) = (&self.scope, &other.scope) else {
            return Some("one of them holds the whole repository".to_owned());
        };
        let path = pairs(&ours.paths, &theirs.paths).find(|(a, b)| steps(a).zip(steps(b)).all(|(a, b)| a == b));
        let section = || pairs(&ours.plan_section_ids, &theirs.plan_section_ids).find(|(a, b)| a == b);
        path.map(|(a, b)| format!("both hold {}", if a.len() > b.len() { a } else { b }))
            .or_else(|| section().map(|(section, _)| format!("both hold the plan section {section}")))
    }
}

fn pairs<'a>(a: &'a Option<Vec<String>>, b: &'a Option<Vec<String>>) -> impl Iterator<Item = (&'a String, &'a String)> {
    a.iter().flatten().flat_map(|a| b.iter().flatten().map(move |b| (a, b)))
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/', '\\']).filter(|step| !matches!(*step, "" | "."))
}
