//! The way in for fuzz tests.

use std::path::Path;

use tenko_schemas::{Event, Time};

use super::{
    default_turn_timeout,
    feature::Feature,
    lease::Lease,
    project::{Options, Project},
};
use crate::files::{Tails, parse_json};

/// Reads each text as every kind of file in turn. `scratch` is a file that it may write.
pub fn read<'a>(texts: impl Iterator<Item = &'a str>, scratch: &Path, now: Time) -> Vec<Event<'static>> {
    let options = Options { turn_timeout: default_turn_timeout(), keep_stderr: true, ..Options::default() };
    let mut project = Project { options, imported: true, ..Project::default() };
    let (mut tails, mut events) = (Tails::default(), Vec::new());
    for text in texts {
        if let Ok(feature) = Feature::parse(text) {
            project.take_feature("search", Some((feature, now)));
        }
        if let Ok(lease) = Lease::parse(text, "one") {
            project.take_lease("lease", lease);
        }
        if let Ok(registry) = parse_json(text) {
            project.registry = registry;
        }
        let _ = project.take_ledger("run", text, now, &mut events);
        std::fs::write(scratch, text).expect("a scratch file");
        tails.read("log", scratch, |line| project.take_line("run", line, now, &mut events)).expect("a scratch file");
        project.weigh_leases(now);
        project.report(now, &mut events);
        project.report_findings(Vec::new(), now, &mut events);
    }
    events
}
