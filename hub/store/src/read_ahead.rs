//! Parsing is half of the work on a record, and needs nothing of the fold. So when records wait, another thread does it.

use std::{
    sync::{OnceLock, mpsc},
    thread,
};

use tenko_schemas::record::{Group, Message};

use crate::{Record, Result};

/// For less, starting a thread would cost more than it saves.
const LEAST_BYTES: usize = 128 * 1024;
const LEAST_BYTES_EACH: usize = 2048;
const GROUPS_AHEAD: usize = 32;

/// Hands each record to `fold`, with its items, until that fails.
pub fn each(
    records: &[Record<'_>],
    mut fold: impl FnMut(&Record<'_>, &mut dyn Iterator<Item = Group<'_>>) -> Result<()>,
) -> Result<()> {
    let bytes: usize = records.iter().map(|record| record.payload.len()).sum();
    if bytes < LEAST_BYTES.max(records.len() * LEAST_BYTES_EACH) {
        return records.iter().try_for_each(|it| fold(it, &mut Message::unpack(it.subject, it.payload).groups()));
    }
    // The groups borrow from these.
    let messages: Vec<OnceLock<Message>> = records.iter().map(|_| OnceLock::new()).collect();
    thread::scope(|scope| {
        // `None` ends a record.
        let (send, parsed) = mpsc::sync_channel(GROUPS_AHEAD);
        let all = records.iter().zip(&messages);
        thread::Builder::new().name("parser".into()).spawn_scoped(scope, move || {
            for (record, message) in all {
                let groups = message.get_or_init(|| Message::unpack(record.subject, record.payload)).groups();
                if groups.map(Some).chain([None]).any(|group| send.send(group).is_err()) {
                    return;
                }
            }
        })?;
        let next = || parsed.recv().expect("the parser reads every record to its end");
        records.iter().try_for_each(|record| fold(record, &mut std::iter::from_fn(next)))
    })
}
