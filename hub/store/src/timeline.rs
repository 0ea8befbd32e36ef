//! One agent's changes and notes, newest first.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use tenko_fold::{ChangeRecord, Note, NoteBody, View};
use tenko_schemas::{
    ChangeKind, Time,
    api::{Timeline, TimelineEntry, TimelineKind},
    clip,
};

use crate::{Error, Limit, Projection, Result};

/// A page ends early past this much `detail`.
const DETAIL_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TimelinePaging {
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Projection {
    /// `None` if there is no such agent.
    pub fn timeline(&self, source: &str, name: &str, paging: &TimelinePaging) -> Result<Option<Timeline>> {
        let found = self.with_agent(source, name, |_, agent| (agent.last_change, agent.last_note))?;
        let Some(heads) = found else { return Ok(None) };
        let (change, note) = paging.cursor.as_deref().map_or(Ok(heads), read_cursor)?;
        let history = self.history()?;
        let (mut changes, mut notes) = (history.changes()?, history.notes()?);
        let horizon = self.peek(View::horizon);
        let mut change_at = |number| changes.get(number).map(|change| change.filter(|it| it.id.time >= horizon));
        let mut note_at = |number| notes.get(number).map(|note| note.filter(|it| it.logged >= horizon));
        let (mut change, mut note) = (change_at(change)?, note_at(note)?);
        let (mut entries, mut detail_bytes) = (Vec::new(), 0);
        while entries.len() < paging.limit.0 && detail_bytes < DETAIL_BYTES {
            // Old news is announced at the end of its record, after the notes that it brought.
            let is_newer = |note: &mut Note| {
                change.as_ref().is_none_or(|it| note.after_change.max(it.agent_number) >= it.id.number)
            };
            let entry = if let Some(newest) = note.take_if(is_newer) {
                note = note_at(newest.previous)?;
                of_note(newest)
            } else if let Some(newest) = change.take() {
                change = change_at(newest.previous)?;
                of_change(&newest, change.as_ref())
            } else {
                break;
            };
            detail_bytes += entry.detail.as_ref().map_or(0, |detail| detail.get().len());
            entries.push(entry);
        }
        let rest = (change.map_or(0, |change| change.id.number), note.map_or(0, |note| note.number));
        Ok(Some(Timeline { entries, next: (rest != (0, 0)).then(|| format!("{}.{}", rest.0, rest.1)) }))
    }
}

fn read_cursor(cursor: &str) -> Result<(u64, u64)> {
    let numbers = cursor.split_once('.').and_then(|(change, note)| Some((change.parse().ok()?, note.parse().ok()?)));
    numbers.ok_or_else(|| Error::Query(format!("`cursor`: {:?} is not the `next` of a page", clip(cursor, 64))))
}

fn entry(kind: TimelineKind, seq: u64, time: Time, at: Option<Time>, summary: String) -> TimelineEntry {
    let (change, name, ok, error, run, detail, task, step, holding) = Default::default();
    TimelineEntry { kind, seq, time, at, summary, change, name, ok, error, run, detail, task, step, holding }
}

fn of_change(change: &ChangeRecord, before: Option<&ChangeRecord>) -> TimelineEntry {
    let (now, was) = (&change.told, before.map(|before| before.told.clone()).unwrap_or_default());
    let (time, summary) = match change.kind {
        ChangeKind::Change => (now.since, format!("{}: {}", now.health, now.reason)),
        _ if now.archived != change.was_archived => {
            (change.id.time, if now.archived { "archived" } else { "back from the archive" }.into())
        }
        _ if now.acknowledged && !was.acknowledged => (change.id.time, "acknowledged".into()),
        _ if now.silenced != was.silenced => {
            (change.id.time, if now.silenced { "silenced" } else { "no longer silenced" }.into())
        }
        _ => (change.id.time, format!("role: {}", change.profile.role.as_deref().unwrap_or("none"))),
    };
    TimelineEntry {
        change: Some(change.to_change()),
        ..entry(TimelineKind::Change, change.seq, time, change.at, summary)
    }
}

fn of_note(Note { seq, time, at, body, .. }: Note) -> TimelineEntry {
    match body {
        NoteBody::Activity { name, ok, error, run, detail } => {
            let summary = if ok == Some(false) { format!("{name} failed") } else { name.to_string() };
            TimelineEntry {
                name: Some(name.into()),
                ok,
                error: error.map(String::from),
                run: run.map(String::from),
                detail: detail.and_then(|json| RawValue::from_string(json.into()).ok()),
                ..entry(TimelineKind::Activity, seq, time, at, summary)
            }
        }
        NoteBody::Status(status) => {
            let holding = (!status.holding.is_empty()).then(|| status.holding.join(", "));
            let parts =
                [("task", status.task.as_deref()), ("step", status.step.as_deref()), ("holding", holding.as_deref())];
            let given: Vec<_> = parts.iter().filter_map(|(name, part)| Some(format!("{name}: {}", (*part)?))).collect();
            let summary = if given.is_empty() { "no task".to_owned() } else { given.join("; ") };
            TimelineEntry {
                task: status.task.as_deref().map(String::from),
                step: status.step.as_deref().map(String::from),
                holding: Some(status.holding.iter().map(ToString::to_string).collect()),
                ..entry(TimelineKind::Status, seq, time, at, summary)
            }
        }
    }
}
