//! How each run stands. `run_history` stays `active` after most ends, so it is believed only when it tells of one.

use tenko_schemas::{Event, Kind, State, Time};

use super::{
    lease::Standing,
    project::{Project, SeenLease, Turn, Work, name, prose},
};
use crate::findings::digest;

impl Project {
    pub(super) fn report_runs(&mut self, events: &mut Vec<Event<'static>>) {
        for (id, run) in &mut self.runs {
            for (feature, work) in &mut run.features {
                let Some(word) = work.word(run.is_open, run.lease.as_ref()) else { continue };
                let digest = digest(&word);
                if std::mem::replace(&mut work.told, digest) != digest {
                    events.push(Event { run: name(id), subject: name(feature), ..word });
                }
            }
        }
    }
}

impl Work {
    /// `None` if nothing dates it.
    fn word(&self, is_open: bool, lease: Option<&SeenLease>) -> Option<Event<'static>> {
        let history = self.history.as_ref();
        let first = self.span.map(|(first, _)| first);
        let started = history.and_then(|entry| entry.started_at).or(lease.and_then(|lease| lease.started)).or(first);
        let started = started.or(history.and_then(|entry| entry.ended_at))?;
        let word = Event { run_started: Some(started), ..Event::new(Kind::Run) };
        if is_open {
            return Some(Event { state: Some(State::Working), at: Some(started), ..word });
        }

        let recorded = history.and_then(|entry| entry.status.as_deref()).map(|status| status.trim().to_lowercase());
        let recorded = recorded.filter(|status| status != "active");
        let is_cut_short = self.roles.values().any(|worker| worker.turn == Turn::Open);
        let last = self.roles.values().max_by_key(|worker| worker.turn_since);
        let failure = last.filter(|worker| worker.turn == Turn::Failed).and_then(|worker| worker.failure.as_ref());
        let standing = lease.map(|lease| lease.standing).filter(|standing| !standing.is_open());
        let status = match (recorded.as_deref(), standing, failure) {
            (Some(status), ..) => status,
            (_, Some(Standing::Expired), _) => "interrupted",
            _ if is_cut_short => "interrupted",
            (_, None, Some(failure)) if failure.timed_out => "timeout",
            (_, None, Some(_)) => "failed",
            _ => "completed",
        };
        let state = match status {
            "completed" => State::Done,
            "interrupted" => State::Offline,
            _ => State::Failed,
        };
        let error = match (state, standing) {
            (State::Offline, Some(Standing::Expired)) => prose("its supervisor stopped renewing the lease"),
            _ => failure.and_then(|failure| prose(&failure.error)),
        };
        let last_sign: Time = self.span.map(|(_, last)| last).max(lease.map(|lease| lease.renewed)).unwrap_or(started);
        Some(Event {
            state: Some(state),
            native: name(status),
            at: history.and_then(|entry| entry.ended_at).or(Some(last_sign.max(started))),
            inferred: (recorded.is_none() && standing.is_none()).then_some(true),
            error,
            ..word
        })
    }
}
