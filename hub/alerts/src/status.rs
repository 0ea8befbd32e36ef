//! How each receiver is doing, for the API, the page and the metrics.

use std::sync::Arc;

use parking_lot::Mutex;
use tenko_schemas::{Time, api};

use crate::http::Failure;

#[derive(Clone)]
pub(crate) struct Status(Arc<Mutex<api::Receiver>>);

impl Status {
    pub fn new(name: &str, kind: &str) -> Self {
        Self(Arc::new(Mutex::new(api::Receiver { name: name.into(), kind: kind.into(), ..Default::default() })))
    }

    pub fn get(&self) -> api::Receiver {
        self.0.lock().clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut api::Receiver)) {
        change(&mut self.0.lock());
    }

    /// Takes over what a hub recorded in NATS.
    pub fn adopt(&self, recorded: api::Receiver) {
        self.change(|own| *own = api::Receiver { name: own.name.clone(), kind: own.kind.clone(), ..recorded });
    }

    /// Notes how an attempt went, and logs only when things turn.
    pub fn record(&self, outcome: &Result<(), Failure>) {
        let mut status = self.0.lock();
        match outcome {
            Ok(()) => {
                if status.failing_since.take().is_some() {
                    tracing::info!("receiver {} works again", status.name);
                }
                (status.error, status.last_success) = (None, Some(Time::now()));
            }
            Err(Failure { cause, .. }) => {
                if status.error.as_ref() != Some(cause) {
                    tracing::warn!("receiver {} is failing, and will be tried again: {cause}", status.name);
                }
                status.failing_since.get_or_insert_with(Time::now);
                status.error = Some(cause.clone());
                status.failures += 1;
            }
        }
    }
}

/// A live view of every receiver, and of the dead man's switch.
#[derive(Clone, Default)]
pub struct Statuses(Arc<[Status]>);

impl Statuses {
    pub fn get(&self) -> Vec<api::Receiver> {
        self.0.iter().map(Status::get).collect()
    }
}

impl FromIterator<Status> for Statuses {
    fn from_iter<I: IntoIterator<Item = Status>>(statuses: I) -> Self {
        Self(statuses.into_iter().collect())
    }
}
