//! The checks that a guardian runs on a board, as findings.

use std::collections::HashSet;

use tenko_schemas::{Event, Seconds, Time};

use super::{
    status::state_of,
    translate::{Seat, Seats},
};
use crate::findings::finding;

pub fn run(seats: &Seats, dead_after: Seconds) -> Vec<Event<'static>> {
    let has_left = |seat: &Seat| has_left(seat, seats.now, dead_after);
    let in_live_hands: HashSet<&str> = (seats.by_name.values().filter(|seat| !has_left(seat)))
        .flat_map(|seat| seat.row.holding.iter().map(|held| held.id.as_str()))
        .collect();
    let mut sorted: Vec<&Seat> = seats.by_name.values().collect();
    sorted.sort_unstable_by_key(|seat| &seat.row.agent);

    let mut found = Vec::new();
    for seat in sorted {
        // The items of a handover wait for the successor, and have their own check.
        if has_left(seat) && (seat.word != "handing-over" || seat.renamed) {
            let orphans = seat.row.holding.iter().filter(|held| held.is_in_progress());
            for held in orphans.filter(|held| !in_live_hands.contains(held.id.as_str())) {
                let how = if state_of(&seat.word).is_ended() { &seat.word } else { "gone" };
                let message = format!("{} is in progress, but its holder {} is {how}", held.id, seat.row.agent);
                found.push(finding("orphaned_item", &held.id, &message));
            }
        }
        if !seat.renamed {
            found.extend(check_agent(seat, seats.now, dead_after, &in_live_hands));
        }
    }
    found
}

/// The label alone is not enough: the board has called running agents gone.
fn has_left(seat: &Seat, now: Time, dead_after: Seconds) -> bool {
    let is_gone = seat.row.label.as_deref() == Some("gone") && seat.row.silence(now) >= dead_after.0;
    seat.renamed || is_gone || state_of(&seat.word).is_ended()
}

fn check_agent(seat: &Seat, now: Time, dead_after: Seconds, in_live_hands: &HashSet<&str>) -> Option<Event<'static>> {
    let row = seat.row;
    let raise = |name, what: &str| finding(name, &row.agent, &format!("{} {what}", row.agent));
    let inform = |name, what| Event { attention: Some(false), ..raise(name, what) };
    let was_taken_over = || row.item.as_deref().is_some_and(|item| in_live_hands.contains(item));
    Some(match seat.word.as_str() {
        "working" if row.holding.is_empty() && !row.watches_for_a_living() && !has_left(seat, now, dead_after) => {
            inform("working_with_nothing", "is working, but has taken no item")
        }
        "up" if row.silence(now) > row.window() => inform("up_but_silent", "said it was up, and has been silent since"),
        "handing-over" if row.silence(now) > dead_after.0 && !was_taken_over() => {
            raise("open_handover", "began a handover, and nobody has followed it or taken its item")
        }
        "warning" => raise("warning", &format!("warns: {}", row.text.as_deref().unwrap_or("(no text)"))),
        word @ ("stopped" | "paused") if row.has_role("dispatcher") => {
            raise("dispatcher_stopped", &format!("is a dispatcher, and is {word}"))
        }
        _ => return None,
    })
}
