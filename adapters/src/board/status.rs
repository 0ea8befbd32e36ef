//! The board's words and rules, as one of our statuses.

use tenko_schemas::{Event, Seconds, State, Time, WaitingOn};

use super::row::Row;
use crate::loose::owned;

const QUESTION_MARKER: &str = "**** PLEASE ANSWER:";
/// What a chat promises when it ends its turn.
const END_OF_TURN_EVERY: f64 = 3600.0;
/// The board concludes `gone` no sooner than this after the last post, in milliseconds.
const GONE_AFTER: i64 = 3_600_000;
/// How far apart the board may stamp a status and the call that carried it, in milliseconds.
const SAME_CALL: i64 = 2000;

pub fn state_of(word: &str) -> State {
    match word {
        "up" => State::Starting,
        "idle" | "paused" => State::Idle,
        "waiting" => State::Waiting,
        "stuck" => State::Blocked,
        "done" | "handing-over" => State::Done,
        "stopped" | "gone" => State::Offline,
        "dead" | "declared-dead" => State::Failed,
        _ => State::Working,
    }
}

/// The agent's own last word, or a declaration of its death. The board's `quiet` and `gone` are not its own.
pub fn own_word<'a>(row: &'a Row, remembered: Option<&'a str>, now: Time) -> &'a str {
    let label = row.label.as_deref();
    if let Some(word) = label.filter(|label| !matches!(*label, "quiet" | "gone")).or(row.posted.as_deref()) {
        return word;
    }
    let last_call_was_a_fresh_post = (row.posted_at.zip(row.last_seen))
        .is_some_and(|(posted, seen)| now.0 - posted.0 < GONE_AFTER && seen.0 - posted.0 <= SAME_CALL);
    if label == Some("gone") && last_call_was_a_fresh_post {
        return "gone";
    }
    // With nothing to go on, only a chat or a name that never posted gets the benefit of the doubt, if it holds nothing.
    let has_never_posted = label.is_none() && row.posted_at.is_none();
    let is_a_chat = row.started_by.is_some() && row.starter().is_none() && !row.watches_for_a_living();
    remembered.unwrap_or(if (is_a_chat || has_never_posted) && row.holding.is_empty() { "idle" } else { "quiet" })
}

/// The status of a row whose own word is `word`. `escalation` is what the private channel asks about it.
pub fn status(row: &Row, word: &str, escalation: Option<&str>, dead_after: Seconds) -> Event<'static> {
    let state = state_of(word);
    let text = row.text.as_deref().unwrap_or_default();
    let (task, question) = text.split_once(QUESTION_MARKER).unwrap_or((text, ""));
    let [task, question] = [task, question].map(|part| Some(part.trim()).filter(|part| !part.is_empty()));
    let mut status = Event {
        native: owned(Some(word)),
        task: owned(task.or(row.item.as_deref())),
        step: owned(row.step.as_deref()),
        link: owned(row.chat.as_deref()),
        context: row.context,
        holding: Some(row.holding.iter().map(|held| held.id.clone().into()).collect()),
        role: owned(row.role.as_deref()),
        ..Event::status(row.agent.clone(), state)
    };
    if state.is_ended() {
        return status;
    }
    if !has_ended_its_turn(row, state) {
        let every = row.promised_every();
        status.every = Some(Seconds(every));
        status.late_after = Some(Seconds(row.window()));
        status.silent_after = Some(Seconds(dead_after.0.max(3.0 * every)));
        status.stall_after = row.watches_for_a_living().then_some(Seconds(0.0));
    }
    if state == State::Waiting {
        let waits_on_you = row.waits_on_someone && row.starter().is_none();
        let waits_on_an_agent = row.starter().is_some() || row.polls;
        status.waiting_on =
            if waits_on_you { Some(WaitingOn::Person) } else { waits_on_an_agent.then_some(WaitingOn::Agent) };
    }
    status.question = owned(question.or(escalation));
    if escalation.is_some() {
        (status.state, status.waiting_on) = (Some(State::Waiting), Some(WaitingOn::Person));
    }
    status
}

/// Such a chat rightly says nothing until its person writes.
fn has_ended_its_turn(row: &Row, state: State) -> bool {
    let promises_nothing = row.every.map_or(!row.watches_for_a_living(), |every| every >= END_OF_TURN_EVERY);
    matches!(state, State::Idle | State::Waiting)
        && promises_nothing
        && row.starter().is_none()
        && row.holding.is_empty()
        && !row.polls
}
