//! The far end of a shell that has no NATS.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde_json::Value;
use tenko_schemas::split_events;
use tokio::sync::Notify;

use super::message::Message;

/// What a [collecting](super::Shell::collecting) shell has flushed, its words about the source included.
#[derive(Clone, Default)]
pub struct Collected(Arc<(Mutex<VecDeque<Value>>, Notify)>);

impl Collected {
    /// The events that have come since the last call.
    pub fn take(&self) -> Vec<Value> {
        self.events().drain(..).collect()
    }

    /// Waits for one event.
    pub async fn next(&self) -> Value {
        loop {
            if let Some(event) = self.events().pop_front() {
                return event;
            }
            self.0.1.notified().await;
        }
    }

    pub(super) fn add(&self, lines: &[u8]) {
        self.events().extend(split_events(lines).filter_map(|piece| serde_json::from_slice(piece.json).ok()));
        self.0.1.notify_one();
    }

    pub(super) async fn receive(&self, messages: &mut VecDeque<Message>) {
        messages.drain(..).for_each(|message| self.add(&message.lines));
        // A reader on the same task gets its turn, so that a long backfill does not pile up here.
        tokio::task::yield_now().await;
    }

    fn events(&self) -> MutexGuard<'_, VecDeque<Value>> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
