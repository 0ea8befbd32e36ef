//! What the servers say, as events. No socket and no clock.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem,
};

use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, Kind, Seconds, Text, Time, limits};

use super::{
    resident::{Out, Resident, Standing, Terms},
    wire::{Origin, Push, Row},
};

/// Checks for ghosts in one round, beside those that a verdict waits for.
const ROUTINE_CHECKS: usize = 256;
/// When this many busy residents of a linked server all miss a beat, and no other beats, the link is the suspect.
const SILENT_TOGETHER: usize = 3;
/// After this many milliseconds a server that cannot be seen counts as retired.
const RETIRED_AFTER: i64 = 86_400_000;
/// The least silence, in milliseconds, at which agentirc presumes a hang unless it is told otherwise.
const PRESUMED_HUNG: i64 = 90_000;

pub(super) enum Heard {
    /// With the server's name.
    Connected(String),
    Pushed(Push),
    Listed(Listing),
    Whois {
        nick: String,
        is_present: bool,
    },
    Down(String),
}

pub(super) struct Listing {
    pub rows: Vec<Row>,
    /// The nicks that were pushed while it came in. Their rows may be out of date.
    pub pushed: HashSet<String>,
    /// False if a line was skipped, so that a missing nick proves nothing.
    pub is_whole: bool,
}

pub(super) struct Questions {
    pub nicks: Vec<String>,
    pub list: bool,
}

/// The mesh as one connection shows it.
#[derive(Default)]
struct View {
    /// The server's name, while it is connected.
    name: Option<String>,
    /// The linked servers whose residents it shows.
    linked: HashSet<String>,
    wants_list: bool,
}

/// What outlives a restart: a server forgets how a connection ended.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory {
    residents: BTreeMap<String, Resident>,
    /// The servers that have an open finding, and since when.
    unseen: BTreeMap<String, Time>,
}

pub(super) struct Mesh {
    pub memory: Memory,
    pub out: Out,
    views: Vec<View>,
    /// Servers whose links look well and may be dead. agentirc never tests a link, so only a push clears one.
    doubted: HashSet<String>,
    /// How far each server's clock is behind ours, in seconds.
    clocks: HashMap<String, f64>,
}

impl Mesh {
    pub fn new(servers: usize, terms: Terms, memory: Memory) -> Self {
        let out = Out { terms, now: Time::default(), events: Vec::new(), changed: false, must_save: false };
        let views = (0..servers).map(|_| View::default()).collect();
        Self { memory, out, views, doubted: HashSet::new(), clocks: HashMap::new() }
    }

    pub fn hear(&mut self, view: usize, heard: Heard, now: Time) {
        self.out.now = now;
        match heard {
            Heard::Connected(name) => {
                self.doubted.remove(&name);
                self.views[view] = View { name: Some(name), ..View::default() };
            }
            Heard::Pushed(Push::Presence(row)) => self.take_push(view, row),
            Heard::Pushed(Push::Link { peer, is_up: true }) => self.see(view, &peer),
            Heard::Pushed(Push::Link { peer, is_up: false }) => self.lose_link(view, &peer),
            Heard::Pushed(Push::Dropped { nick, at }) => {
                self.memory.residents.get_mut(&nick).into_iter().for_each(|resident| resident.take_drop(at));
            }
            Heard::Listed(listing) => self.take_list(view, listing),
            Heard::Whois { nick, is_present } => {
                let reader = self.memory.residents.get(&nick).and_then(|resident| self.reader(&resident.home));
                if let Some(resident) = self.memory.residents.get_mut(&nick).filter(|_| reader == Some(view)) {
                    resident.take_whois(&nick, is_present, self.views[view].is(&resident.home), &mut self.out);
                }
            }
            Heard::Down(_) => self.lose_connection(view),
        }
    }

    /// The one connection whose word counts for a server's residents: its own if there is one.
    fn reader(&self, home: &str) -> Option<usize> {
        reader(&self.views, &self.doubted, home)
    }

    fn see(&mut self, view: usize, home: &str) {
        let view = &mut self.views[view];
        if !view.is(home) && !view.linked.contains(home) {
            view.linked.insert(home.to_owned());
        }
        // What was passed over while it was doubted is in the list.
        view.wants_list |= self.doubted.remove(home);
    }

    fn lose_link(&mut self, view: usize, peer: &str) {
        if self.reader(peer) == Some(view) {
            let behind = self.memory.residents.values_mut().filter(|resident| resident.home == peer);
            behind.for_each(Resident::doubt_listed_offline);
            self.list_elsewhere(view);
        }
        self.views[view].linked.remove(peer);
    }

    fn lose_connection(&mut self, view: usize) {
        if self.views[view].name.is_some() {
            for resident in self.memory.residents.values_mut() {
                if reader(&self.views, &self.doubted, &resident.home) == Some(view) {
                    resident.checked = None;
                }
            }
            let name = mem::take(&mut self.views[view]).name;
            self.doubted.extend(name.filter(|_| self.views.len() > 1));
            self.list_elsewhere(view);
        }
    }

    fn list_elsewhere(&mut self, lost: usize) {
        self.views.iter_mut().enumerate().for_each(|(index, view)| view.wants_list |= index != lost);
    }

    fn take_push(&mut self, view: usize, row: Row) {
        self.see(view, &row.home);
        if self.reader(&row.home) == Some(view) {
            if let Origin::Pushed { sent } = row.origin {
                self.clocks.insert(row.home.clone(), self.out.now.0 as f64 / 1000.0 - sent);
            }
            self.take_row(row);
        }
    }

    fn take_list(&mut self, view: usize, Listing { rows, pushed, is_whole }: Listing) {
        // A lost link turns every row behind it `offline`, and this may be all that is left to tell of it.
        let shown = rows.iter().filter(|row| !row.is_offline() || pushed.contains(&row.nick));
        let mut linked: HashSet<&str> = shown.map(|row| &*row.home).collect();
        let residents = &self.memory.residents;
        let being_decided = residents.iter().filter(|(nick, it)| it.is_leaving() || pushed.contains(*nick));
        linked.extend(being_decided.map(|(_, it)| &*it.home).filter(|home| self.views[view].linked.contains(*home)));
        self.views[view].linked = linked.into_iter().map(str::to_owned).collect();

        let listed: HashSet<&str> = rows.iter().map(|row| &*row.nick).collect();
        let Self { memory, out, views, doubted, .. } = self;
        memory.residents.retain(|nick, resident| {
            let is_listed = !is_whole || listed.contains(&**nick) || pushed.contains(nick);
            let is_gone = !is_listed && reader(views, doubted, &resident.home) == Some(view);
            if is_gone {
                resident.vanish(nick, out);
            }
            !is_gone
        });

        for row in rows {
            // The `offline` that a lost link left on a row stays there if the far server has since restarted.
            let is_cut_off = |resident: &Resident| resident.standing == Standing::CutOff;
            let is_leftover = row.is_offline()
                && !self.views[view].is(&row.home)
                && self.memory.residents.get(&row.nick).is_some_and(is_cut_off);
            if !is_leftover && !pushed.contains(&row.nick) && self.reader(&row.home) == Some(view) {
                self.take_row(row);
            }
        }
    }

    fn take_row(&mut self, row: Row) {
        let seen = Time(self.out.now.0 - self.age(&row));
        match self.memory.residents.get_mut(&row.nick) {
            Some(resident) => resident.take(row, seen, &mut self.out),
            None => drop(self.memory.residents.insert(row.nick.clone(), Resident::new(row, seen, &mut self.out))),
        }
    }

    /// How long ago a row was refreshed, in milliseconds, whatever its server's clock says.
    fn age(&self, row: &Row) -> i64 {
        let millis = |seconds: f64| Seconds(seconds.clamp(0.0, limits::SECONDS)).millis();
        let Terms { every, silent_after } = self.out.terms;
        let presumed_hung = match row.origin {
            Origin::Pushed { sent } => return if row.is_live() { 0 } else { millis(sent - row.refreshed) },
            Origin::Listed { presumed_hung } => presumed_hung,
        };
        // A list drops the fraction of a second, and the resident gets the benefit of it.
        let by_our_clock = self.out.now.0 as f64 / 1000.0 - (row.refreshed + 1.0);
        match self.clocks.get(&row.home) {
            Some(behind) => millis(by_our_clock - behind),
            None if presumed_hung => millis(by_our_clock).max(silent_after.millis().min(PRESUMED_HUNG)),
            None if matches!(&*row.presence.state, "idle" | "offline") => millis(by_our_clock),
            // The server sees no hang, and a clock that is off must not make one.
            None => millis(by_our_clock).min(every.millis()),
        }
    }

    /// What to ask a server that has caught up.
    pub fn questions(&mut self, view: usize, now: Time) -> Questions {
        let (mut nicks, mut routine) = (Vec::new(), Vec::new());
        for (nick, resident) in &self.memory.residents {
            let is_connected = resident.standing == Standing::Connected;
            let is_awaited = resident.is_leaving() || (is_connected && resident.checked.is_none());
            let is_due = is_awaited || (is_connected && resident.is_due_a_check(now, self.out.terms));
            if is_due && self.reader(&resident.home) == Some(view) {
                if is_awaited { nicks.push(nick.clone()) } else { routine.push((resident.checked, nick)) }
            }
        }
        routine.sort_unstable();
        nicks.extend(routine.into_iter().take(ROUTINE_CHECKS).map(|(_, nick)| nick.clone()));
        Questions { nicks, list: mem::take(&mut self.views[view].wants_list) }
    }

    /// Draws the conclusions that need every server's word. Call it when each has finished a round or is down.
    pub fn settle(&mut self, now: Time) {
        self.out.now = now;
        self.doubt_silent_links();
        let Self { memory: Memory { residents, unseen }, out, views, doubted, .. } = self;
        let mut cut_off: BTreeMap<String, usize> = BTreeMap::new();
        residents.retain(|nick, resident| {
            if reader(views, doubted, &resident.home).is_some() {
                resident.review(out);
                return true;
            }
            if resident.standing == Standing::Connected {
                resident.cut_off(nick, out);
                *cut_off.entry(resident.home.clone()).or_default() += 1;
            }
            resident.hung || now.0 - resident.seen.0 < 7 * RETIRED_AFTER
        });
        for (home, count) in cut_off {
            let residents = if count == 1 { "resident is" } else { "residents are" };
            let message = format!("server {home} cannot be seen, so its {count} {residents} not watched");
            out.events.push(Event { message: Some(Text::clipped(&message, limits::TEXT_BYTES)), ..finding(&home) });
            unseen.insert(home, now);
        }
        unseen.retain(|home, since| {
            let is_open = reader(views, doubted, home).is_none() && now.0 - since.0 < RETIRED_AFTER;
            if !is_open {
                out.events.push(Event { open: Some(false), ..finding(home) });
                out.must_save = true;
            }
            is_open
        });
    }

    fn doubt_silent_links(&mut self) {
        let Terms { every, silent_after } = self.out.terms;
        let mut homes: HashMap<&str, (usize, Time)> = HashMap::new();
        for resident in self.memory.residents.values() {
            if !self.views.iter().any(|view| view.is(&resident.home)) {
                let (beating, latest) = homes.entry(&resident.home).or_default();
                let is_hung =
                    resident.hung || self.out.now.0 - resident.seen.0 > silent_after.millis() + every.millis();
                *beating += usize::from(resident.standing == Standing::Connected && resident.is_busy() && !is_hung);
                *latest = resident.seen.max(*latest);
            }
        }
        homes.retain(|_, (beating, latest)| {
            *beating >= SILENT_TOGETHER && self.out.now.0 - latest.0 > every.millis() * 3 / 2
        });
        self.doubted.extend(homes.into_keys().map(str::to_owned));
    }
}

impl View {
    fn is(&self, home: &str) -> bool {
        self.name.as_deref() == Some(home)
    }
}

fn reader(views: &[View], doubted: &HashSet<String>, home: &str) -> Option<usize> {
    let through_a_link = || views.iter().position(|view| view.linked.contains(home) && !doubted.contains(home));
    views.iter().position(|view| view.is(home)).or_else(through_a_link)
}

fn finding(home: &str) -> Event<'static> {
    let home = Text::clipped(home, limits::NAME_BYTES);
    let key = Some(format!("unreachable:{home}").into());
    Event { name: Some("server_unreachable".into()), key, subject: Some(home), ..Event::new(Kind::Finding) }
}
