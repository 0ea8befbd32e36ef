//! Agents that say the same hold one copy of it, which in a pool of like workers halves their memory.

use std::sync::Arc;

use crate::{Agent, Profile, Status};

const KEPT: usize = 4;

/// The latest values that were new.
#[derive(Default)]
pub struct Shared {
    statuses: [Arc<Status>; KEPT],
    profiles: [Arc<Profile>; KEPT],
}

impl Shared {
    pub(crate) fn dedupe(&mut self, agent: &mut Agent) {
        dedupe(&mut self.statuses, &mut agent.status);
        dedupe(&mut self.profiles, &mut agent.profile);
    }
}

#[inline]
fn dedupe<T: PartialEq>(latest: &mut [Arc<T>; KEPT], value: &mut Arc<T>) {
    if Arc::strong_count(value) > 1 {
        return;
    }
    match latest.iter().find(|kept| *kept == value) {
        Some(kept) => *value = kept.clone(),
        None => {
            latest.rotate_right(1);
            latest[0] = value.clone();
        }
    }
}
