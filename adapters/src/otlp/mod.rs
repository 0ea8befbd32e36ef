//! OpenTelemetry logs and spans as usage and activity. Only named attributes are read, and none holds a prompt.

mod attributes;
mod logs;
mod nesting;
mod spans;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::{Mutex, PoisonError};

use tenko_schemas::{Event, Invalid};

use self::nesting::Nesting;
pub use self::wire::{Encoding, Refusal, inflate};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Logs,
    Traces,
}

/// The records of one export that tell of usage or activity, but cannot be read.
#[derive(Debug, Default)]
pub struct Rejected {
    pub count: u64,
    pub first_problem: Option<String>,
}

struct Output<'a> {
    take: &'a mut dyn FnMut(&Event) -> Result<(), Invalid>,
    rejected: Rejected,
}

impl Output<'_> {
    fn add(&mut self, event: Result<Option<Event>, String>) {
        let take = |event: Event| (self.take)(&event).map_err(|invalid| invalid.to_string());
        if let Err(problem) = event.and_then(|event| event.map_or(Ok(()), take)) {
            self.rejected.count += 1;
            self.rejected.first_problem.get_or_insert(problem);
        }
    }
}

/// Translates exports. It remembers recent spans, because a parent is often exported later than its children.
#[derive(Default)]
pub struct Translator {
    nesting: Mutex<Nesting>,
}

impl Translator {
    /// Hands each event to `take`, which validates it. A retry of the export gives the same ids.
    pub fn translate(
        &self,
        signal: Signal,
        encoding: Encoding,
        body: &[u8],
        mut take: impl FnMut(&Event) -> Result<(), Invalid>,
    ) -> Result<Rejected, Refusal> {
        let mut output = Output { take: &mut take, rejected: Rejected::default() };
        match signal {
            Signal::Logs => logs::translate(&encoding.decode(body)?, &mut output),
            Signal::Traces => spans::translate(&encoding.decode(body)?, &mut output, |spans| {
                self.nesting.lock().unwrap_or_else(PoisonError::into_inner).settle(spans)
            }),
        }
        Ok(output.rejected)
    }
}
