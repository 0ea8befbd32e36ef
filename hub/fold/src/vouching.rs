//! Vouches, outages, and telling of a source.

use std::sync::Arc;

use tenko_schemas::{ChangeKind, Event, Health, Seconds, clip};

use crate::{
    ChangeRecord, CopyOnWrite, Entry, Fold, Source, SourceId, Step, View,
    clock::{Clock, Gap},
    health::{NEVER, WEEK},
    source::Feed,
};

const EVERY: i64 = 10_000;
const HOSTS_KEPT: usize = 8;

impl Source {
    /// The feed of the adapter on `host`.
    fn feed_of(&mut self, host: &str, clock: &Clock) -> usize {
        if let Some(known) = self.feeds.iter().position(|feed| feed.host == host || host.is_empty()) {
            return known;
        }
        let is_rival = self.former_hosts.iter().any(|former| former == host) && self.feeds.len() < HOSTS_KEPT;
        let least_lately = (0..self.feeds.len()).min_by_key(|feed| self.feeds[*feed].heard);
        match least_lately.filter(|feed| !is_rival && (self.feeds.len() == 1 || self.feeds[*feed].down)) {
            // The adapter has moved, or its machine has a new name.
            Some(moved) => {
                self.former_hosts.truncate(HOSTS_KEPT);
                self.former_hosts.insert(0, std::mem::replace(&mut self.feeds[moved].host, host.into()));
                moved
            }
            None if self.feeds.len() >= HOSTS_KEPT => 0,
            None => {
                let (heard, heard_watched) = (clock.elapsed, clock.watched);
                self.feeds.push(Feed {
                    host: host.into(),
                    first_heard: heard,
                    heard,
                    heard_watched,
                    ..Feed::default()
                });
                self.feeds.len() - 1
            }
        }
    }
}

impl Step<'_> {
    pub(crate) fn hear_source(&mut self, id: SourceId, event: &Event) {
        let core = &mut self.fold.view.core;
        let (clock, source) = (&core.clock, CopyOnWrite::make_mut(&mut core.sources[id as usize]));
        let host = event.via.as_deref().or_else(|| event.labels.as_ref()?.get("host"));
        let feeds_before = source.feeds.len();
        let index = source.feed_of(host.unwrap_or_default(), clock);
        let is_new = source.feeds.len() > feeds_before;
        let feed = &mut source.feeds[index];
        let (was_down, has_vouched) = (feed.down, feed.last_vouch_at.is_some());
        let was_overdue = !is_new && clock.elapsed > feed.down_deadline(clock) && clock.deadlines_may_fire();
        let (is_vouch, is_starting) = (event.up == Some(true), event.starting == Some(true));
        feed.every = event.every.map(Seconds::millis).or((!is_new).then_some(feed.every)).unwrap_or(EVERY);
        if is_vouch || !is_starting {
            let words = event.error.as_deref().map(|error| clip(error, 1000).to_owned());
            (feed.error, feed.caveat) = if is_vouch { (None, words) } else { (words, None) };
        }
        let outage_from = (is_vouch && has_vouched && (was_down || was_overdue)).then_some(feed.heard_watched);
        if outage_from.is_some() {
            feed.outage = Some(Gap { from: feed.heard, to: clock.elapsed });
        }
        if is_vouch || (is_starting && !has_vouched) {
            (feed.heard, feed.heard_watched) = (clock.elapsed, clock.watched);
        }
        if is_vouch {
            (feed.down, feed.last_vouch_at) = (false, Some(clock.now));
            self.vouched.extend(Some((id, index)).filter(|vouch| !self.vouched.contains(vouch)));
        } else {
            feed.down |= !has_vouched && !is_starting;
        }
        let has_turned = is_new || feed.down != was_down;
        // A turn can also give another feed of the source a deadline.
        self.fold.chores_due = self.fold.chores_due.min(if has_turned { 0 } else { feed.down_deadline(clock) });
        if let Some(from) = outage_from {
            self.pause_progress(id, index, from);
        }
        if has_turned {
            self.due.extend(self.fold.index.of_source(id));
        }
        self.settle_source(id, false);
    }

    /// Takes an outage that began at `from`, on the watched clock, out of each agent's lack of progress.
    fn pause_progress(&mut self, source: SourceId, feed: usize, from: i64) {
        let Fold { view: View { core, fleet, .. }, index, .. } = self.fold;
        let (now, rivals) = (core.clock.watched, &core.sources[source as usize]);
        for slot in index.of_source(source) {
            if let Some(agent) = fleet.entry(slot)
                && rivals.feed_for(agent.host).is_some_and(|(own, _)| own == feed)
            {
                agent.progress = (agent.progress + (now - from)).min(now);
            }
        }
    }

    /// Marks down the feeds that have stopped vouching. Returns when to look again.
    pub(crate) fn expire_feeds(&mut self) -> i64 {
        let mut next = NEVER;
        for id in 0..self.core().sources.len() as SourceId {
            let core = &mut self.fold.view.core;
            let (clock, source) = (&core.clock, &mut core.sources[id as usize]);
            let has_rivals = source.feeds.len() > 1;
            let deadline = |feed: &Feed| match feed.down {
                false => feed.down_deadline(clock),
                // By then the rival's agents are archived.
                true if has_rivals => feed.heard + WEEK,
                true => NEVER,
            };
            let is_due = |feed: &Feed| deadline(feed) <= clock.elapsed;
            let has_turned = source.feeds.iter().any(is_due);
            if has_turned {
                let feeds = &mut CopyOnWrite::make_mut(source).feeds;
                if let Some(gone) = feeds.iter().position(|feed| feed.down && is_due(feed)) {
                    feeds.remove(gone);
                    self.vouched.retain(|(source, _)| *source != id);
                }
                for feed in feeds.iter_mut().filter(|feed| is_due(feed)) {
                    feed.down = true;
                }
            }
            next = source.feeds.iter().map(deadline).fold(next, i64::min);
            if has_turned {
                self.due.extend(self.fold.index.of_source(id));
                self.settle_source(id, false);
            }
        }
        next
    }

    /// Tells what is new of a source. With `always`, nothing new is told as an update.
    pub(crate) fn settle_source(&mut self, id: SourceId, always: bool) {
        let View { core, rules, .. } = &mut self.fold.view;
        let source = &core.sources[id as usize];
        let (told, archived) = (&source.told, source.told.archived);
        let health = if source.is_down() { Health::Down } else { Health::Ok };
        let attention = source.is_down() && !archived && !rules.is_intermittent(&source.name);
        let silenced = core.is_silenced(&source.name, None, None);
        let kind = if health != told.health {
            ChangeKind::Change
        } else if always || attention != told.attention || (attention && silenced != told.silenced) {
            ChangeKind::Update
        } else {
            return;
        };
        let reason = source.reason(&core.clock);
        let is_first_word = !source.announced && source.feeds.iter().all(|feed| feed.last_vouch_at.is_none());
        let was = (!is_first_word).then(|| told.was());
        let (change, seq) = (core.next_change(), core.seq);
        let source = core.source_mut(id);
        if kind == ChangeKind::Change {
            (source.told.reason, source.told.since) = (reason.into(), change.time);
        }
        source.told.turn(change, health, attention);
        (source.told.silenced, source.announced) = (silenced, true);
        let (source, told) = (source.name.clone(), source.told.clone());
        let record = ChangeRecord { id: change, kind, seq, source, told, was, ..ChangeRecord::default() };
        self.past.record(Entry::Change(Arc::new(record)));
    }
}
