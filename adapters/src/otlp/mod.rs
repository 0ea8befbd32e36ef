//! OpenTelemetry logs and spans as usage and activity. Only named attributes are read, and none holds a prompt.

mod attributes;
mod logs;
mod repair;
mod spans;
#[cfg(test)]
mod tests;
mod wire;

use tenko_schemas::{Event, Invalid};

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

/// Hands each event of an export to `take`, which validates it. A retry of the export gives the same events.
pub fn translate(
    signal: Signal,
    encoding: Encoding,
    body: &[u8],
    mut take: impl FnMut(&Event) -> Result<(), Invalid>,
) -> Result<Rejected, Refusal> {
    let mut output = Output { take: &mut take, rejected: Rejected::default() };
    match signal {
        Signal::Logs => logs::translate(&encoding.decode(body)?, &mut output),
        Signal::Traces => spans::translate(&encoding.decode(body)?, &mut output),
    }
    Ok(output.rejected)
}
