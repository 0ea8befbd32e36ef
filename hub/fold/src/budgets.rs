//! Spending against budgets, by calendar period in UTC.

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use tenko_schemas::{Budget, Finding, Period, Time};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Agent, Slot, Step, Totals, View,
    findings::{Raised, home_of},
    rules::{Pattern, bits, describe},
};

pub const FINDING: &str = "budget";
const WARN_AT_PER_CENT: f64 = 80.0;

/// A budget, ready to apply.
#[derive(Debug)]
pub struct Allowance {
    pub pattern: Pattern,
    /// Leaves out the amounts, so that raising a budget keeps what was spent.
    pub key: u64,
    budget: Budget,
}

/// What was spent under one budget in the period that ends at `until`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spent {
    pub key: u64,
    from: Time,
    until: Time,
    tokens: u64,
    cost_usd: f64,
    /// 1 past the warning and 2 past the whole, as last told.
    level: u8,
}

impl Spent {
    pub fn new(key: u64) -> Self {
        Self { key, ..Self::default() }
    }

    pub fn untold(&self) -> Self {
        Self { level: 0, ..*self }
    }

    fn covers(&self, time: Time) -> bool {
        (self.from..self.until).contains(&time)
    }
}

impl Allowance {
    /// Budgets that differ only in their amounts are told apart by their order.
    pub fn all(budgets: &[Budget]) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for mut allowance in budgets.iter().map(Self::new) {
            while all.iter().any(|other| other.key == allowance.key) {
                allowance.key = allowance.key.wrapping_add(1);
            }
            all.push(allowance);
        }
        all
    }

    pub fn is_as(&self, other: &Self) -> bool {
        self.key == other.key && self.budget == other.budget
    }

    fn new(budget: &Budget) -> Self {
        let amounts = [budget.tokens.is_some(), budget.cost_usd.is_some()];
        let name = format!("{} {} {} {amounts:?}", describe(&budget.selector()), budget.per, budget.each);
        Self { pattern: Pattern::new(&budget.selector()), key: xxh3_64(name.as_bytes()), budget: budget.clone() }
    }

    /// Per cent of the tokens, and of the money.
    fn used(&self, spent: &Spent) -> [f64; 2] {
        let tokens = self.budget.tokens.map_or(0.0, |limit| 100.0 * spent.tokens as f64 / limit as f64);
        [tokens, self.budget.cost_usd.map_or(0.0, |limit| 100.0 * spent.cost_usd / limit)]
    }

    fn per_cent(&self, spent: &Spent) -> f64 {
        let [tokens, cost] = self.used(spent);
        // Ten times 0.1 must use up a budget of 1.
        (tokens.max(cost) * 1e6).round() / 1e6
    }

    fn finding(&self, spent: &Spent, agent: Option<&Agent>) -> Finding {
        let (Budget { tokens, cost_usd, per, .. }, [of_tokens, of_cost]) = (&self.budget, self.used(spent));
        let amount = match (tokens, cost_usd) {
            (Some(limit), _) if of_tokens >= of_cost => format!("{} of {limit} tokens", spent.tokens),
            (_, limit) => format!("${:.2} of ${:.2}", spent.cost_usd, limit.unwrap_or_default()),
        };
        let subject = agent.map(|agent| agent.name.to_string());
        let who = subject.clone().unwrap_or_else(|| describe(&self.budget.selector()));
        Finding {
            key: prefix(self.key) + &who,
            name: FINDING.to_owned(),
            message: format!("{who}: {:.0}% of this {per}'s budget is spent ({amount})", self.per_cent(spent).floor()),
            subject,
        }
    }
}

/// How the keys of one budget's findings begin.
pub fn prefix(key: u64) -> String {
    format!("{FINDING}:{key:x}:")
}

fn period_around(now: Time, per: Period) -> Option<(Time, Time)> {
    const HOUR: i64 = 3_600_000;
    let today = now.timestamp().to_zoned_datetime(TimeZone::UTC).date();
    let (first, length) = match per {
        Period::Hour => return Some((Time(now.0.div_euclid(HOUR) * HOUR), Time((now.0.div_euclid(HOUR) + 1) * HOUR))),
        Period::Day => (today, 1.day()),
        Period::Week => (today.checked_sub(today.weekday().to_monday_zero_offset().days()).ok()?, 1.week()),
        Period::Month => (today.first_of_month(), 1.month()),
    };
    let midnight = |date: Date| TimeZone::UTC.to_timestamp(date.into()).ok().map(Time::from);
    Some((midnight(first)?, midnight(first.checked_add(length).ok()?)?))
}

impl Step<'_> {
    pub(crate) fn charge_budgets(&mut self, slot: Slot, amount: &Totals, age: i64) {
        let budgets = self.fold.view.fleet.get(slot).map_or(0, |agent| agent.budgets);
        bits(budgets).for_each(|budget| self.charge(slot, budget, amount, age));
    }

    fn charge(&mut self, slot: Slot, budget: usize, amount: &Totals, age: i64) {
        let View { core, fleet, rules } = &mut self.fold.view;
        let (Some(agent), allowance, now) = (fleet.entry(slot), &rules.allowances[budget], core.clock.now) else {
            return;
        };
        let each = allowance.budget.each;
        if each && agent.spent.iter().all(|spent| spent.key != allowance.key) {
            let current = agent.spent.iter().filter(|spent| spent.covers(now)).copied();
            agent.spent = current.chain([Spent::new(allowance.key)]).collect();
        }
        let own = agent.spent.iter_mut().find(|spent| spent.key == allowance.key);
        let spent = own.unwrap_or(&mut core.spent[budget]);
        if !spent.covers(now) {
            let (from, until) = period_around(now, allowance.budget.per).unwrap_or_default();
            *spent = Spent { from, until, ..Spent::new(allowance.key) };
        }
        if spent.covers(Time(now.0 - age)) {
            spent.tokens = spent.tokens.saturating_add(amount.tokens());
            spent.cost_usd += amount.cost_usd;
        }
        let used = allowance.per_cent(spent);
        let level = u8::from(used >= WARN_AT_PER_CENT) + u8::from(used >= 100.0);
        if level > spent.level {
            spent.level = level;
            let spent = *spent;
            let selector = allowance.budget.selector();
            let source = if each { &core.sources[agent.source as usize].name } else { home_of(&selector) }.to_owned();
            let finding = allowance.finding(&spent, each.then_some(agent));
            let expires = Some(core.clock.elapsed + (spent.until.0 - now.0));
            self.raise_finding(&source, Raised { finding, expires, ..Raised::default() }, level == 2, 0);
        }
    }
}

impl View {
    /// Per cent used of the fullest budget that covers an agent.
    pub(crate) fn budget_used(&self, agent: &Agent) -> Option<f64> {
        let used = bits(agent.budgets).filter_map(|budget| {
            let allowance = self.rules.allowances.get(budget)?;
            let mut kept = agent.spent.iter().chain(&self.core.spent);
            let spent = kept.find(|spent| spent.key == allowance.key && spent.covers(self.now()));
            Some(spent.map_or(0.0, |spent| allowance.per_cent(spent)))
        });
        used.reduce(f64::max).filter(|_| !agent.archived)
    }
}
