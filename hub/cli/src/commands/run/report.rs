//! Tells the hub about the command. Nothing here ever holds the command up.

use std::{
    collections::VecDeque,
    convert::Infallible,
    fs::File,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use tenko_adapters::{
    boxmaker::Turn,
    command::{Ending, Run},
};
use tenko_schemas::Event;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::{client::Client, outbox::Outbox};

/// Progress is reported at most this often.
const PACE: Duration = Duration::from_secs(1);
const REQUEST_LIMIT: Duration = Duration::from_secs(10);
/// How long the end of the command may wait for the hub.
const LAST_WORD_LIMIT: Duration = Duration::from_secs(1);
/// The most events that wait for a hub that is away. The oldest go first.
const UNSENT: usize = 2000;

/// What the threads that carry the output have seen.
pub struct Journal(Mutex<Entries>);

struct Entries {
    run: Run,
    turn: Option<Turn>,
    /// Numbered, with when each happened.
    unsent: VecDeque<(u64, Instant, Event<'static>)>,
    count: u64,
    last_output: Option<Instant>,
}

impl Journal {
    pub fn new(run: Run, is_boxmaker: bool) -> Self {
        let (first, turn) = (run.status.clone(), is_boxmaker.then(|| Turn::new(&run)));
        let mut entries = Entries { run, turn, unsent: VecDeque::new(), count: 0, last_output: None };
        entries.add([first]);
        Self(Mutex::new(entries))
    }

    pub fn note_output(&self) {
        self.0.lock().last_output = Some(Instant::now());
    }

    pub fn hear(&self, bytes: &[u8]) {
        let entries = &mut *self.0.lock();
        let Some(turn) = &mut entries.turn else { return };
        let heard = turn.hear(&mut entries.run, bytes);
        entries.add(heard.events);
        if heard.output {
            entries.last_output = Some(Instant::now());
        }
    }
}

impl Entries {
    fn add(&mut self, events: impl IntoIterator<Item = Event<'static>>) {
        for event in events {
            self.count += 1;
            // A request that timed out may have arrived, and with an id it does no harm to repeat it.
            let id = format!("{}.{}", event.instance.as_deref().unwrap_or_default(), self.count);
            if self.unsent.len() == UNSENT {
                self.unsent.pop_front();
            }
            self.unsent.push_back((self.count, Instant::now(), Event { id: Some(id.into()), ..event }));
        }
    }

    fn aged(&self) -> Vec<Event<'static>> {
        self.unsent.iter().map(|(_, at, event)| Event { age: Some(at.elapsed().into()), ..event.clone() }).collect()
    }
}

pub struct Reporter {
    client: Client,
    outbox: Outbox,
    journal: Arc<Journal>,
    every: Duration,
    last_beat: Instant,
    /// The latest output that the hub has heard of, and when it was told.
    reported_output: Option<(Instant, Instant)>,
}

impl Reporter {
    pub fn new(client: Client, journal: Arc<Journal>, every: Duration) -> Self {
        let outbox = Outbox::new(client.clone());
        Self { client, outbox, journal, every, last_beat: Instant::now(), reported_output: None }
    }

    /// `terminals` are those that the command writes to directly.
    pub async fn keep_reporting(&mut self, terminals: Vec<File>) -> Infallible {
        let last_writes =
            || terminals.iter().map(|it| it.metadata().ok()?.modified().ok()).collect::<Vec<Option<SystemTime>>>();
        let mut written = last_writes();
        let mut ticks = interval(PACE.min(self.every / 2));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            if std::mem::replace(&mut written, last_writes()) != written {
                self.journal.note_output();
            }
            // What fails stays in the journal for the next tick.
            let _ = timeout(REQUEST_LIMIT, self.report(ticks.period())).await;
        }
    }

    async fn report(&mut self, next_chance: Duration) -> anyhow::Result<()> {
        let now = Instant::now();
        let (events, count, output, beats) = {
            let entries = self.journal.0.lock();
            let mut events = entries.aged();
            let beats = now - self.last_beat + next_chance > self.every;
            events.extend(beats.then(|| entries.run.status.clone()));
            let is_news =
                |at: &Instant| self.reported_output.is_none_or(|(last, told)| *at > last && now - told >= PACE);
            let output = entries.last_output.filter(is_news);
            events.extend(output.map(|at| Event { age: Some(at.elapsed().into()), ..entries.run.progress() }));
            (events, entries.count, output, beats)
        };
        if events.is_empty() {
            return Ok(());
        }
        // How an earlier run of this agent ended belongs before this run. An outbox that fails must not silence it.
        let _ = self.outbox.drain(LAST_WORD_LIMIT).await;
        self.client.post_events(serde_json::to_vec(&events)?).await?;
        self.journal.0.lock().unsent.retain(|(number, ..)| *number > count);
        self.reported_output = output.map(|at| (at, now)).or(self.reported_output);
        if beats {
            self.last_beat = now;
        }
        Ok(())
    }

    /// Sends how it ended, or keeps that in the outbox.
    pub async fn finish(self, ending: &Ending) -> anyhow::Result<()> {
        let events = {
            let entries = &mut *self.journal.0.lock();
            let last = match &mut entries.turn {
                Some(turn) => turn.end(&mut entries.run, ending),
                None => vec![entries.run.end(ending)],
            };
            entries.add(last);
            entries.aged()
        };
        self.outbox.post(events, LAST_WORD_LIMIT).await
    }
}
