//! Parsing is half of the work on a record, and needs nothing of the fold. So when records wait, two threads take them
//! in turn, and each parses its next while the other folds. Handing parsed events from one core to another costs as much
//! as it saves.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use tenko_schemas::record::{Group, Message};

use crate::{Record, Result};

/// For less, starting a thread would cost more than it saves.
const LEAST_BYTES: usize = 48 * 1024;
const LEAST_BYTES_EACH: usize = 2048;
/// Some 2 MB of events. The rest of a larger record is parsed as it is folded.
const GROUPS_AHEAD: usize = 128;

/// Hands each record to `fold` in order, with its items, until that fails.
pub fn each(
    records: &[Record<'_>],
    fold: impl Fn(&Record<'_>, &mut dyn Iterator<Item = Group<'_>>) -> Result<()> + Sync,
) -> Result<()> {
    let bytes: usize = records.iter().map(|record| record.payload.len()).sum();
    if records.len() < 2 || bytes < LEAST_BYTES.max(records.len() * LEAST_BYTES_EACH) {
        return records.iter().try_for_each(|it| fold(it, &mut Message::unpack(it.subject, it.payload).groups()));
    }
    // A runner that fails drops its sender, which ends the other's wait.
    let run = |first: usize, own_turn: Receiver<()>, others_turn: Sender<()>| -> Result<()> {
        for (number, record) in records.iter().enumerate().skip(first).step_by(2) {
            let message = Message::unpack(record.subject, record.payload);
            let mut groups = message.groups();
            let ahead: Vec<_> = groups.by_ref().take(GROUPS_AHEAD).collect();
            if number > 0 && own_turn.recv().is_err() {
                break;
            }
            fold(record, &mut ahead.into_iter().chain(groups))?;
            let _ = others_turn.send(());
        }
        Ok(())
    };
    let ((to_even, even_turn), (to_odd, odd_turn)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        let odd = thread::Builder::new().name("fold".into()).spawn_scoped(scope, || run(1, odd_turn, to_even))?;
        let even = run(0, even_turn, to_odd);
        even.and(odd.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
