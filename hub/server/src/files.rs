//! What a hub keeps in its data folder.

pub const PROJECTION: &str = "projection.redb";
/// A projection that the hub is to take in place of its own, as soon as it sees it.
pub const RESTORED: &str = "restored.redb";
/// A snapshot that is being unpacked.
pub(crate) const INCOMING: &str = "incoming.part";
/// The policy that this hub logged last.
pub(crate) const POLICY: &str = "policy.json";
pub(crate) const ID: &str = "hub-id";
