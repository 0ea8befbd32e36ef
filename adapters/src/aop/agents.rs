//! The state of each supervisor, feature and worker.

use std::collections::{BTreeMap, HashSet};

use tenko_schemas::{Event, Seconds, State, Time, WaitingOn};

use super::{
    feature::Feature,
    lease::{Lease, RENEWAL_MS, Standing},
    project::{GLOBAL, Options, Project, Run, Turn, Worker, dated, name, prose},
};
use crate::{findings::digest, labels};

/// A worker in the run that speaks for it: an open one, or else the latest.
pub type Posting<'a> = (&'a str, &'a Run, &'a Worker);

impl Project {
    /// By feature and role.
    pub(super) fn workers(&self) -> BTreeMap<(&str, &str), Posting<'_>> {
        let mut workers = BTreeMap::<_, Posting>::new();
        for (id, run) in &self.runs {
            for (feature, work) in &run.features {
                for (role, worker) in &work.roles {
                    let best = workers.entry((&**feature, &**role)).or_insert((id, run, worker));
                    if (run.is_open, worker.seen) > (best.1.is_open, best.2.seen) {
                        *best = (id, run, worker);
                    }
                }
            }
        }
        workers
    }

    pub(super) fn report_agents(&mut self, now: Time, events: &mut Vec<Event<'static>>) {
        let mut leases: Vec<_> = self.leases.values().collect();
        leases.sort_by_key(|lease| lease.renewed());
        let supervisors: BTreeMap<_, _> = leases.into_iter().map(|lease| (lease.supervisor(), lease)).collect();
        let open_runs = self.runs.iter().filter(|(_, run)| run.is_open);
        let run_of: BTreeMap<_, _> =
            open_runs.flat_map(|(id, run)| run.features.keys().map(move |it| (it, id))).collect();

        let mut statuses: Vec<_> =
            supervisors.values().map(|lease| supervisor_status(&self.options, lease, now)).collect();
        for (id, feature) in &self.features {
            let run = run_of.get(id).and_then(|run| name(run));
            statuses.push(Event { run, ..feature_status(&self.options, id, feature) });
        }
        let agent = |status: &Event| status.agent.as_deref().unwrap_or_default().to_owned();
        let present: HashSet<_> = statuses.iter().map(agent).collect();
        let unended = statuses.iter().filter(|status| status.state.is_some_and(|state| !state.is_ended())).map(agent);
        for gone in std::mem::replace(&mut self.unended, unended.collect()).difference(&present) {
            statuses.push(Event { native: name("its file is gone"), ..Event::status(gone.clone(), State::Offline) });
        }
        for ((feature, role), (id, run, worker)) in self.workers() {
            let status = worker_status(&self.options, (id, run), feature, (role, worker));
            statuses.push(after_its_run(status, run, worker));
        }

        for status in statuses {
            let digest = digest(&status);
            if self.told.insert(agent(&status), digest) != Some(digest) {
                events.push(match status.at {
                    Some(at) => dated(status, at, now),
                    None => status,
                });
            }
        }
    }
}

/// A dead one stays `working`, so that the hub finds it hung.
fn supervisor_status(options: &Options, lease: &Lease, now: Time) -> Event<'static> {
    let status = Event {
        agent: name(&lease.supervisor()),
        role: name("supervisor"),
        run: name(&lease.run_id),
        task: prose(&lease.features().collect::<Vec<_>>().join(", ")).filter(|task| !task.is_empty()),
        at: Some(lease.renewed()),
        labels: Some(labels([
            ("provider", lease.provider.as_ref()),
            ("model", lease.model.as_ref()),
            ("root", Some(&options.root)),
        ])),
        ..Event::default()
    };
    if lease.standing(now) == Standing::Released {
        return Event { state: Some(State::Done), native: name("released"), ..status };
    }
    let (every, stall_after) = (Some(Seconds::from_millis(RENEWAL_MS)), Some(Seconds(0.0)));
    Event { state: Some(State::Working), every, stall_after, ..status }
}

fn feature_status(options: &Options, id: &str, feature: &Feature) -> Event<'static> {
    let reason = feature.status_reason.as_deref().and_then(prose);
    let status = Event {
        agent: name(id),
        role: name("feature"),
        native: name(&feature.status),
        at: feature.last_updated,
        labels: Some(labels([("feature", Some(id)), ("root", Some(&options.root))])),
        ..Event::default()
    };
    let waiting =
        |on, question| Event { state: Some(State::Waiting), waiting_on: Some(on), question, ..status.clone() };
    match &*feature.status {
        "awaiting_input" => {
            let asked = feature.human_input.as_ref().and_then(|input| prose(input.prompt_summary.as_deref()?));
            waiting(WaitingOn::Person, asked.or(reason))
        }
        "ready_to_merge" => waiting(WaitingOn::Person, prose("Ready to merge")),
        "blocked" => Event { state: Some(State::Blocked), error: reason, ..status },
        "failed" => Event { state: Some(State::Failed), error: reason, ..status },
        "merged" => Event { state: Some(State::Done), ..status },
        _ => waiting(WaitingOn::Agent, None),
    }
}

/// As its own lines have it.
pub fn worker_status(
    options: &Options,
    (run_id, run): (&str, &Run),
    feature: &str,
    (role, worker): (&str, &Worker),
) -> Event<'static> {
    let supervisor = run.lease.as_ref().map(|lease| &*lease.supervisor);
    let status = Event {
        agent: name(&format!("{feature}/{role}")),
        role: name(role),
        run: name(run_id),
        task: prose(feature),
        parent: if feature == GLOBAL { supervisor.and_then(name) } else { name(feature) },
        at: Some(if worker.turn == Turn::Between { worker.seen } else { worker.turn_since }),
        labels: Some(labels([("feature", Some(feature)), ("root", Some(&options.root))])),
        ..Event::default()
    };
    let allowed = Some(options.turn_timeout);
    match worker.turn {
        Turn::Open => Event { state: Some(State::Working), silent_after: allowed, stall_after: allowed, ..status },
        Turn::Between => Event { state: Some(State::Idle), ..status },
        Turn::Failed => {
            let error = worker.failure.as_ref().and_then(|failure| prose(&failure.error));
            Event { state: Some(State::Failed), error, ..status }
        }
    }
}

/// Workers die with their supervisor. They go offline as it is found hung, which leaves one incident.
fn after_its_run(status: Event<'static>, run: &Run, worker: &Worker) -> Event<'static> {
    let is_neglected = run.lease.as_ref().is_some_and(|lease| lease.standing == Standing::Neglected);
    let (state, native) = match worker.turn {
        Turn::Open if !run.is_open => (State::Offline, "its run ended in mid-turn"),
        Turn::Open if is_neglected => (State::Offline, "its supervisor is silent"),
        _ if !run.is_open => (State::Done, "its run is over"),
        _ => return status,
    };
    let at = Some(worker.seen).max(run.lease.as_ref().map(|lease| lease.renewed));
    Event { state: Some(state), native: name(native), at, silent_after: None, stall_after: None, ..status }
}
