//! Spending as it is stored: by the minute for two days, then by the hour. Who spent nothing takes no room.

use foldhash::HashMap;
use redb::{ReadableTable, Table, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};
use tenko_fold::{Account, MINUTE, Spend, Totals};
use tenko_schemas::{Time, limits};

use crate::{Error, Result, codec};

pub const HOUR: i64 = 60 * MINUTE;
const MINUTES_KEPT: i64 = 48 * HOUR;
/// A row and redb's own bytes then fit in one of its pages.
const ROW_BYTES: usize = 4096 - 192;

/// The time of a row's spends, and a serial number.
pub type Key = (i64, u64);
pub type Rows = TableDefinition<'static, Key, &'static [u8]>;
pub const MINUTES: Rows = Rows::new("spend_minutes");
pub const HOURS: Rows = Rows::new("spend_hours");

/// Sources come first.
pub fn number_of(account: Account) -> u64 {
    match account {
        Account::Source(id) => id.into(),
        Account::Agent(number) => limits::SOURCES as u64 + number,
    }
}

/// A row begins with this, and goes on with one [`Line`] for each spend, in order of account.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub first_account: u64,
    pub last_account: u64,
    is_last: bool,
}

/// How far its account is past the one before, and its [`Amounts`], which most reads skip.
type Line<'a> = (u64, &'a [u8]);
/// The totals before, and how far they rose. Most of these numbers are small.
type Amounts = ([u64; 4], [u64; 4]);

fn numbers(totals: Totals) -> [u64; 4] {
    [totals.tokens_in, totals.tokens_out, totals.tokens_cached, totals.cost_usd.to_bits()]
}

fn totals([tokens_in, tokens_out, tokens_cached, cost]: [u64; 4]) -> Totals {
    Totals { tokens_in, tokens_out, tokens_cached, cost_usd: f64::from_bits(cost) }
}

/// An account's number, and its totals before and after.
type Spent = (u64, Totals, Totals);

/// Each line comes with the whole number of its account.
pub fn read(row: &[u8]) -> Result<(Head, impl Iterator<Item = Result<Line<'_>>>)> {
    let (head, mut rest): (Head, _) = postcard::take_from_bytes(row).map_err(Error::damaged)?;
    let mut account = head.first_account;
    let lines = std::iter::from_fn(move || {
        let line = (!rest.is_empty()).then(|| postcard::take_from_bytes::<Line>(std::mem::take(&mut rest)))?;
        Some(line.map_err(Error::damaged).map(|((past, amounts), more)| {
            (account, rest) = (account + past, more);
            (account, amounts)
        }))
    });
    Ok((head, lines))
}

/// The totals before and after.
pub fn read_amounts(amounts: &[u8]) -> Result<(Totals, Totals)> {
    let (before, rise): Amounts = codec::decode(amounts)?;
    Ok((totals(before), totals(std::array::from_fn(|at| before[at].wrapping_add(rise[at])))))
}

fn append(table: &mut Table<Key, &[u8]>, time: i64, is_last: bool, mut spent: Vec<Spent>) -> Result<()> {
    let mut serial = table.last()?.map_or(0, |(key, _)| key.value().1) + 1..;
    let mut key = || (time, serial.next().unwrap_or_default());
    // If the log's clock has stepped back, what it stamped later counts as having been spent by now.
    let mut ahead = Vec::new();
    while table.last()?.is_some_and(|(key, _)| key.value().0 > time) {
        ahead.extend(table.pop_last()?.map(|(_, row)| row.value().to_vec()));
    }
    for row in ahead.iter().rev() {
        table.insert(key(), &**row)?;
    }
    spent.sort_by_key(|(account, ..)| *account);
    let mut spent = spent.into_iter().peekable();
    while let Some(&(first_account, ..)) = spent.peek() {
        let (mut head, mut lines) = (Head { first_account, last_account: first_account, is_last }, Vec::new());
        while let Some((account, before, after)) = spent.next_if(|_| lines.len() < ROW_BYTES) {
            let (before, after) = (numbers(before), numbers(after));
            let past = account - std::mem::replace(&mut head.last_account, account);
            let amounts: Amounts = (before, std::array::from_fn(|at| after[at].wrapping_sub(before[at])));
            let mut room = [0; 80];
            let line: Line = (past, postcard::to_slice(&amounts, &mut room).map_err(Error::damaged)?);
            lines = postcard::to_extend(&line, lines).map_err(Error::damaged)?;
        }
        table.insert(key(), &*[codec::encode(&head)?, lines].concat())?;
    }
    Ok(())
}

pub fn write(transaction: &WriteTransaction, spends: Vec<&Spend>) -> Result<()> {
    let mut table = transaction.open_table(MINUTES)?;
    for together in spends.chunk_by(|a, b| (a.time, a.is_last) == (b.time, b.is_last)) {
        let spent = together.iter().map(|spend| (number_of(spend.account), spend.before, spend.after));
        append(&mut table, together[0].time.0, together[0].is_last, spent.collect())?;
    }
    Ok(())
}

pub fn prune(transaction: &WriteTransaction, before: Time) -> Result<()> {
    for table in [MINUTES, HOURS] {
        transaction.open_table(table)?.retain_in(..(before.0, 0), |_, _| false)?;
    }
    Ok(())
}

/// Joins the minutes of each hour that ended two days before `now`.
pub fn coarsen_spending(transaction: &WriteTransaction, now: Time) -> Result<()> {
    let (mut minutes, mut hours) = (transaction.open_table(MINUTES)?, transaction.open_table(HOURS)?);
    loop {
        let hour_end = minutes.first()?.map(|(key, _)| start_of(key.value().0, HOUR) + HOUR);
        let Some(hour_end) = hour_end.filter(|end| *end <= now.0 - MINUTES_KEPT) else { return Ok(()) };
        let mut hour = HashMap::<u64, (Totals, Totals)>::default();
        for row in minutes.extract_if(..=(hour_end, u64::MAX), |_, _| true)? {
            let (key, row) = row?;
            let ((head, lines), mut archived) = (read(row.value())?, Vec::new());
            for line in lines {
                let (account, amounts) = line?;
                let (before, after) = read_amounts(amounts)?;
                // An agent's last spend keeps its own time, so that it stays within the agent's life.
                if head.is_last {
                    archived.push((account, hour.remove(&account).map_or(before, |(before, _)| before), after));
                } else {
                    hour.entry(account).or_insert((before, after)).1 = after;
                }
            }
            if head.is_last {
                append(&mut hours, key.value().0, true, archived)?;
            }
        }
        let spent = hour.into_iter().map(|(account, (before, after))| (account, before, after));
        append(&mut hours, hour_end, false, spent.collect())?;
    }
}

/// The time that history gives, by `now`, to a spend of the minute that ended at `end`.
pub fn stored_end(end: Time, now: Time) -> Time {
    let hour_end = start_of(end.0, HOUR) + HOUR;
    if hour_end <= now.0 - MINUTES_KEPT { Time(hour_end) } else { end }
}

/// When the minute or hour began that ends at `end`, or that `end` cuts short.
pub fn start_of(end: i64, length: i64) -> i64 {
    (end - 1).div_euclid(length) * length
}
