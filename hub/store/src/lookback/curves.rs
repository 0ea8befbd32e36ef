//! What agents and sources had spent at past moments.

use foldhash::HashMap;
use redb::ReadableTable;
use tenko_fold::{Account, MINUTE, Recorded, Totals};
use tenko_schemas::{Health, Time};

use super::{
    Lookback,
    spend::{self, HOUR, HOURS, MINUTES, number_of},
};
use crate::{Error, Result};

/// Each takes about a hundred bytes.
const MOST_RISES: usize = 4_000_000;

/// Totals were `before` from `since`, rose between `start` and `end`, and count as `after` from `end`.
#[derive(Clone, Copy, Debug)]
pub struct Rise {
    pub since: Time,
    pub start: Time,
    pub end: Time,
    pub before: Totals,
    pub after: Totals,
}

/// The rises of one account that tell its totals at the moments that were wanted, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Curve(pub Vec<Rise>);

impl Curve {
    pub fn at(&self, moment: Time) -> Totals {
        let (past, later) = self.0.split_at(self.0.partition_point(|rise| rise.end <= moment));
        match (past.last(), later.first()) {
            (Some(last), next) if next.is_none_or(|next| next.since > moment) => last.after,
            (_, next) => next.map(|next| next.before).unwrap_or_default(),
        }
    }
}

/// The search for one account's rises.
struct Search {
    curve: Curve,
    /// The first moment whose totals are not yet known. The first spend that ends at or after it tells them.
    wanted: Option<Time>,
    /// For one that is live: what history has, what it has spent by now, and when at the latest.
    present: Option<(Recorded, Totals, Time)>,
}

impl Search {
    /// As `wanted`, unless no stored spend is that late.
    fn wanted_of_history(&self) -> Option<Time> {
        self.wanted.filter(|wanted| self.present.is_none_or(|(recorded, ..)| recorded.time >= *wanted))
    }

    fn add(&mut self, start: Time, end: Time, before: Totals, after: Totals) {
        let earliest = self.curve.0.last().map_or(Time(i64::MIN), |last| last.end);
        let start = start.max(earliest);
        let since = self.wanted.map_or(start, |wanted| wanted.min(start));
        // Most have one rise, and a first push would make room for four.
        self.curve.0.reserve_exact(usize::from(self.curve.0.is_empty()));
        self.curve.0.push(Rise { since, start, end: end.max(start), before, after });
    }
}

impl Lookback<'_> {
    /// One curve for each account. `wanted` gives, for the account at an index, the first moment of interest at
    /// or after a time. The spending between those moments is mostly left unread.
    pub fn curves(&self, accounts: &[Account], wanted: impl Fn(usize, Time) -> Option<Time>) -> Result<Vec<Curve>> {
        let places: HashMap<u64, usize> = accounts.iter().map(|account| number_of(*account)).zip(0..).collect();
        let search = |place| Search { curve: Curve::default(), wanted: wanted(place, Time(i64::MIN)), present: None };
        let mut searches: Vec<_> = (0..accounts.len()).map(search).collect();
        let now = self.view.now();
        let has_agents = accounts.iter().any(|account| matches!(account, Account::Agent(_)));
        let sources = self.view.sources().map(|(id, it)| (Account::Source(id), (it.recorded, it.totals, now)));
        let agents = self.view.agents(if has_agents { Health::OF_AGENTS } else { &[] }).map(|it| {
            // Just after its last report, so that what a new agent brings is a rise within its life.
            let by = Time(it.last_seen_at.max(it.first_change.time).0 + 1).min(now);
            (Account::Agent(it.first_change.number), (it.recorded, it.totals, by))
        });
        for (account, (mut recorded, totals, by)) in sources.chain(agents) {
            if let Some(place) = places.get(&number_of(account)) {
                recorded.time = spend::stored_end(recorded.time, now);
                searches[*place].present = Some((recorded, totals, by));
            }
        }
        if searches.iter().any(|search| search.wanted_of_history().is_some()) {
            self.search_spends(&mut searches, places, wanted)?;
        }
        let minute = Time(now.0.div_euclid(MINUTE) * MINUTE);
        for search in searches.iter_mut().filter(|search| search.wanted.is_some()) {
            if let Some((recorded, totals, by)) = search.present {
                search.add(minute.max(recorded.time.min(now)), by, recorded.totals, totals);
            }
        }
        Ok(searches.into_iter().map(|search| search.curve).collect())
    }

    fn search_spends(
        &self,
        searches: &mut [Search],
        places: HashMap<u64, usize>,
        wanted: impl Fn(usize, Time) -> Option<Time>,
    ) -> Result<()> {
        let mut accounts: Vec<(u64, usize)> = places.into_iter().collect();
        accounts.sort_unstable();
        let (now, mut rises) = (self.view.now().0, 0);
        for (table, length) in [(HOURS, HOUR), (MINUTES, MINUTE)] {
            let table = self.history()?.transaction.open_table(table)?;
            let mut read_to = i64::MIN;
            // Each round jumps to the next moment that is wanted, and reads enough to be worth the next look for it.
            while let Some(next) = searches.iter().filter_map(Search::wanted_of_history).min() {
                let from = next.0.max(read_to + 1);
                if from > now || table.last()?.is_none_or(|(key, _)| key.value().0 < from) {
                    break;
                }
                let (mut lines_read, mut rows) = (0, table.range((from, 0)..=(now, u64::MAX))?);
                loop {
                    let Some((key, row)) = rows.next().transpose()? else {
                        read_to = now;
                        break;
                    };
                    let end = key.value().0;
                    if end != read_to && lines_read >= searches.len() {
                        break;
                    }
                    (read_to, lines_read) = (end, lines_read + 1);
                    self.work(64)?;
                    let (head, lines) = spend::read(row.value())?;
                    let mut ahead = &accounts[accounts.partition_point(|(it, _)| *it < head.first_account)..];
                    for line in lines {
                        let (account, amounts) = line?;
                        lines_read += 1;
                        ahead = &ahead[ahead.iter().take_while(|(it, _)| *it < account).count()..];
                        let place = match ahead.first() {
                            Some((next, place)) if *next == account => *place,
                            Some((next, _)) if *next <= head.last_account => continue,
                            _ => break,
                        };
                        let (search, end) = (&mut searches[place], Time(end));
                        if search.wanted.is_some_and(|wanted| wanted <= end)
                            || search.curve.0.last().is_some_and(|last| last.end == end)
                        {
                            let (before, after) = spend::read_amounts(amounts)?;
                            search.add(Time(spend::start_of(end.0, length)), end, before, after);
                            search.wanted = wanted(place, Time(end.0 + 1));
                            rises += 1;
                        }
                    }
                    if rises > MOST_RISES {
                        let advice = "narrow it with labels, a shorter range or a longer step";
                        return Err(Error::Query(format!("the query reads more than {MOST_RISES} spends; {advice}")));
                    }
                }
            }
        }
        Ok(())
    }
}
