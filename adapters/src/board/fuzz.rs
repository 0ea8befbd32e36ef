//! The way in for fuzz tests.

use tenko_schemas::{Event, Seconds, Time};

use super::{
    answer::items,
    row::Row,
    translate::{Board, Poll, Rules},
};

/// Reads each text as the answer to every call of one poll.
pub fn read<'a>(texts: impl Iterator<Item = &'a str>, now: Time) -> Vec<Event<'static>> {
    let (mut board, rules) = (Board::default(), Rules { dead_after: Seconds(1800.0), message_text: true });
    let poll = |text: &str| {
        let rows = items(200, None, text.as_bytes(), |row| Row::read(&row)).unwrap_or_default();
        let others = items(200, None, text.as_bytes(), Some).ok();
        board.translate(&Poll { now, rows, channel: others.clone(), messages: others }, rules).unwrap_or_default()
    };
    texts.flat_map(poll).collect()
}
