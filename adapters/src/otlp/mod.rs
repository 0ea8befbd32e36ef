//! OpenTelemetry logs and spans as usage and activity. Only named attributes are read, and none holds a prompt.

mod attributes;
mod logs;
mod nesting;
mod spans;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::{Mutex, PoisonError};

use tenko_schemas::Event;

use self::nesting::Nesting;
pub use self::wire::{BODY_BYTES, Encoding, Refusal, inflate};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Logs,
    Traces,
}

/// What one export comes to.
#[derive(Debug, Default)]
pub struct Translation {
    /// Valid events as JSON Lines. Each has an id that a retry of the export gives again.
    pub lines: Vec<u8>,
    /// Records that tell of usage or activity, but cannot be read.
    pub rejected: u64,
    pub first_problem: Option<String>,
}

impl Translation {
    fn add(&mut self, event: Result<Option<Event>, String>) {
        let written = event.and_then(|event| {
            let Some(event) = event else { return Ok(()) };
            event.validate().map_err(|invalid| invalid.to_string())?;
            serde_json::to_writer(&mut self.lines, &event).map_err(|cause| cause.to_string())?;
            self.lines.push(b'\n');
            Ok(())
        });
        if let Err(problem) = written {
            self.rejected += 1;
            self.first_problem.get_or_insert(problem);
        }
    }
}

/// Translates exports. It remembers recent spans, because a parent is often exported later than its children.
#[derive(Default)]
pub struct Translator {
    nesting: Mutex<Nesting>,
}

impl Translator {
    pub fn translate(&self, signal: Signal, encoding: Encoding, body: &[u8]) -> Result<Translation, Refusal> {
        Ok(match signal {
            Signal::Logs => logs::translate(&encoding.decode(body)?),
            Signal::Traces => spans::translate(&encoding.decode(body)?, |spans| {
                self.nesting.lock().unwrap_or_else(PoisonError::into_inner).settle(spans)
            }),
        })
    }
}
