//! The projects of one adapter: which there are, what each is called, and one look at them all. It blocks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, State, Time};

use super::{
    folder::{self, Config},
    roots,
    sight::{Files, Probe},
    translate::{Project, Rules},
};
use crate::{
    files::Tails,
    findings::{Findings, finding},
    loose,
};

/// Of a long log of decisions, the timeline gets this many of the latest.
const DECISIONS: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub struct Fleet {
    /// By folder.
    members: BTreeMap<String, Member>,
    tails: Tails,
    findings: Findings,
    /// What the survey found wrong, and the agents that it found gone.
    #[serde(skip)]
    troubles: Vec<Event<'static>>,
    #[serde(skip)]
    farewells: Vec<Event<'static>>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    /// As last read whole.
    config: Config,
    project: Project,
    /// `None` while its folder is not there.
    #[serde(skip)]
    root: Option<PathBuf>,
    #[serde(skip)]
    surveys_missed: u8,
}

impl Fleet {
    /// Finds the projects and reads their configs. Returns the ports to probe.
    pub fn survey(&mut self, patterns: &[String]) -> anyhow::Result<BTreeSet<u16>> {
        self.troubles.clear();
        let mut found = BTreeSet::new();
        for pattern in patterns {
            let matches = roots::find(pattern);
            if matches.is_empty() {
                self.troubles.push(finding("no_project", pattern, &nothing_at(pattern)));
            }
            found.extend(matches);
        }
        // With no folder at all, a disk that is away is likelier than that every agent was removed.
        ensure!(!found.is_empty(), nothing_at(&patterns.join(", ")));

        self.members.values_mut().for_each(|member| member.root = None);
        let mut names: HashSet<_> = self.members.values().map(|member| member.project.agent.clone()).collect();
        for root in found {
            let key = root.display().to_string();
            match folder::config(&root) {
                Ok(config) => self.enrol(&key, config, &root, &mut names),
                Err(problem) => self.troubles.push(unreadable(&key, &problem)),
            }
            self.members.entry(key).and_modify(|member| member.root = Some(root));
        }
        let has_gone = |_: &String, member: &mut Member| {
            member.surveys_missed = if member.root.is_some() { 0 } else { member.surveys_missed + 1 };
            member.surveys_missed >= 2
        };
        let gone = self.members.extract_if(.., has_gone);
        self.farewells.extend(gone.map(|(_, member)| farewell(member.project.agent, "removed")));
        if let (true, Some(trouble)) = (self.members.is_empty(), self.troubles.last()) {
            bail!("{}", trouble.message.as_deref().unwrap_or_default());
        }
        Ok(self.members.values().filter(|member| member.root.is_some()).map(|member| member.config.port).collect())
    }

    /// A folder keeps its agent's name until its `projectName` changes.
    fn enrol(&mut self, key: &str, config: Config, root: &Path, names: &mut HashSet<String>) {
        if let Some(member) = self.members.get_mut(key).filter(|member| member.config.name == config.name) {
            member.config = config;
            return;
        }
        let qualified = [folder::folder_name(root), key.to_owned()].map(|place| format!("{}@{place}", config.name));
        let mut candidates = std::iter::once(config.name.clone()).chain(qualified).map(loose::fit_name);
        let agent = candidates.find(|name| !names.contains(name)).unwrap_or_else(|| loose::fit_name(key.to_owned()));
        names.insert(agent.clone());
        let project = match self.members.remove(key) {
            Some(Member { mut project, .. }) => {
                self.farewells.push(farewell(std::mem::replace(&mut project.agent, agent), "renamed"));
                project
            }
            None => Project::new(agent),
        };
        self.members.insert(key.to_owned(), Member { config, project, root: None, surveys_missed: 0 });
    }

    pub fn look(&mut self, probes: &HashMap<u16, Probe>, host: &str, now: Time, rules: Rules) -> Vec<Event<'static>> {
        let (mut events, mut troubles) = (std::mem::take(&mut self.farewells), std::mem::take(&mut self.troubles));
        let mut answering = BTreeMap::<u16, Vec<&str>>::new();
        for (key, Member { config, project, root, .. }) in &mut self.members {
            let (Some(root), Some(&probe)) = (root, probes.get(&config.port)) else { continue };
            let has_answered = matches!(probe, Probe::Booting | Probe::Up { .. });
            let files = folder::files(root).inspect_err(|problem| troubles.push(unreadable(key, problem)));
            // Without its files, a shut port could mean anything.
            let Some(files) = files.ok().or(has_answered.then(Files::default)) else { continue };
            let mut decisions = VecDeque::new();
            // They wait for a status, or the agent would first appear as idle.
            if (has_answered || project.is_reported())
                && let Err(cause) = read_decisions(&mut self.tails, key, root, project, now, &mut decisions)
            {
                troubles.push(unreadable(key, &format!("cannot read {}: {cause}", folder::DECISIONS)));
            }
            let labels =
                loose::labels([("host", Some(host)), ("root", Some(key)), ("port", Some(&config.port.to_string()))]);
            events.extend(project.look(probe, &files, labels, now, rules));
            events.extend(decisions);
            if has_answered {
                answering.entry(config.port).or_default().push(key);
            }
        }
        for (port, folders) in answering.into_iter().filter(|(_, folders)| folders.len() > 1) {
            let message = format!("one server's answers on port {port} count for all of {}", folders.join(", "));
            troubles.push(finding("shared_port", &port.to_string(), &message));
        }
        self.findings.update(troubles, &mut events);
        events
    }
}

fn read_decisions(
    tails: &mut Tails,
    key: &str,
    root: &Path,
    project: &mut Project,
    now: Time,
    decisions: &mut VecDeque<Event<'static>>,
) -> std::io::Result<()> {
    let mut each = |mut line: crate::files::Line| {
        let event = project.decision(line.text, now).ok_or("not a JSON object with a `decision`")?;
        if let Some(position) = line.position(event.at.unwrap_or(now)) {
            if decisions.len() == DECISIONS {
                decisions.pop_front();
            }
            decisions.push_back(Event {
                cursor: Some(line.cursor.to_owned().into()),
                position: Some(position),
                ..event
            });
        }
        Ok(())
    };
    while tails.read(key, &root.join(folder::DECISIONS), &mut each)?.more {}
    Ok(())
}

fn nothing_at(pattern: &str) -> String {
    format!("no instar project at {pattern}: --root takes a folder that holds .instar, or a pattern for many")
}

fn unreadable(root: &str, problem: &str) -> Event<'static> {
    finding("unreadable_project", root, &format!("{root}: {problem}"))
}

fn farewell(agent: String, why: &'static str) -> Event<'static> {
    Event { native: Some(why.into()), ..Event::status(agent, State::Offline) }
}
