//! What is wrong beyond one agent's health: leases that clash, and workers that go in circles.

use std::collections::BTreeMap;

use tenko_schemas::{Event, Time};

use super::project::{Project, dated};
use crate::findings::finding;

/// As long as an ended agent stays in the lists.
const ATTENTION_MS: i64 = 24 * 3_600_000;

impl Project {
    /// Takes what the reader of the files has found, too.
    pub fn report_findings(&mut self, mut found: Vec<Event<'static>>, now: Time, events: &mut Vec<Event<'static>>) {
        found.extend(self.clashes(now).into_iter().chain(self.circles(now)));
        let first = events.len();
        self.findings.update(found, events);
        for event in &mut events[first..] {
            if let Some(at) = event.at {
                *event = dated(std::mem::take(event), at, now);
            }
        }
    }

    fn clashes(&self, now: Time) -> Vec<Event<'static>> {
        let mut claims: Vec<_> = self.registry.in_force(now).collect();
        claims.sort_by_key(|claim| &claim.run_id);
        let mut found = Vec::new();
        for (index, one) in claims.iter().enumerate() {
            for other in claims[index + 1..].iter().filter(|other| other.run_id != one.run_id) {
                if let Some(shared) = one.clash(other) {
                    let runs = format!("{} and {}", one.run_id, other.run_id);
                    found.push(finding("lease_clash", &runs, &format!("the leases of {runs} clash: {shared}")));
                }
            }
        }
        found
    }

    /// A turn that succeeds in the same run clears one, and so does the end of the feature.
    fn circles(&self, now: Time) -> Vec<Event<'static>> {
        let mut latest = BTreeMap::new();
        for (id, run) in &self.runs {
            for (feature, work) in &run.features {
                for (role, worker) in &work.roles {
                    for (kind, (at, action)) in &worker.circles {
                        let sighting = Some((*at, id, run.is_open, action));
                        let known = latest.entry((&**feature, &**role, &**kind)).or_insert(sighting);
                        *known = sighting.max(*known);
                    }
                }
            }
        }
        latest.retain(|(feature, ..), _| self.features.get(*feature).is_none_or(|feature| !feature.is_finished()));
        let workers = if latest.is_empty() { BTreeMap::new() } else { self.workers() };
        let found = latest.into_iter().filter_map(|((feature, role, kind), sighting)| {
            let (at, run, is_open, action) = sighting?;
            let (kind, how) = match kind {
                "worker_output_loop" => ("worker_output_loop", "gave the same output turn after turn"),
                _ => ("worker_plan_conformance_stall", "kept changing files that its plan does not name"),
            };
            let has_moved_on = workers.get(&(feature, role))?.2.succeeded > Some(at);
            let mut message = format!("{feature}/{role} goes in circles: it {how} in {run}");
            message.extend((!action.is_empty()).then(|| format!(", and AOP chose {action}")));
            message.extend(has_moved_on.then_some("; a later run has had a good turn"));
            let attention = !has_moved_on && (is_open || now.0 - at.0 < ATTENTION_MS);
            let finding = finding(kind, &format!("{feature}/{role}"), &message);
            Some(Event { at: Some(at), attention: Some(attention), ..finding })
        });
        found.collect()
    }
}
