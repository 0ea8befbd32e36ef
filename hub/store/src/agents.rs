//! Listing agents: filter, order and page.

use std::{borrow::Borrow, fmt::Write};

use redb::ReadableTable;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};
use tenko_fold::{Agent, Page, View};
use tenko_schemas::{Health, Text, api, clip};

use crate::{Error, Filter, Limit, Projection, Result, Sieve, Subject, codec, past::ARCHIVE};

/// With fewer agents to a page than this, reading them costs less than choosing among the pages.
const WORTH_CHOOSING: u64 = 16;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentPaging {
    /// One of `health` (the default), `name`, `since`, `last_seen`, `tokens` and `cost`. A `-` before it reverses.
    pub sort: Sort,
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Lists the archived agents in place of the live ones.
    pub archived: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Sort {
    by: By,
    reversed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum By {
    #[default]
    Health,
    Name,
    Since,
    LastSeen,
    Tokens,
    Cost,
}

impl<'de> Deserialize<'de> for Sort {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let typed = Text::deserialize(from)?.trim().to_ascii_lowercase();
        let word = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(typed.trim_start_matches('-'));
        Ok(Self { by: By::deserialize(word).map_err(D::Error::custom)?, reversed: typed.starts_with('-') })
    }
}

/// An agent's place in the order: its rank, source and name.
type Key<'a> = (i64, &'a str, &'a str);

fn health_rank(health: Health, is_unanswered: bool) -> i64 {
    (health as usize + if is_unanswered { 0 } else { Health::ALL.len() }) as i64
}

fn tokens_rank(tokens: u64) -> i64 {
    tokens.try_into().unwrap_or(i64::MAX)
}

fn cost_rank(cost_usd: f64) -> i64 {
    (cost_usd * 1e6) as i64
}

impl Sort {
    /// Whether an agent's latest change tells its place.
    pub(crate) fn goes_by_verdicts(self) -> bool {
        matches!(self.by, By::Health | By::Name | By::Since)
    }

    #[inline]
    fn key<'a>(self, view: &'a View, agent: &'a Agent) -> Key<'a> {
        let told = &agent.told;
        let rank = match self.by {
            By::Health => health_rank(told.health, told.is_unanswered()),
            By::Name => 0,
            By::Since => told.since.0,
            By::LastSeen => agent.last_seen_at.0,
            By::Tokens => tokens_rank(agent.totals.tokens()),
            By::Cost => cost_rank(agent.totals.cost_usd),
        };
        (rank, &view.source(agent.source).name, &agent.name)
    }

    /// No agent of `page` with one of `healths` comes before the first of these, or after the second.
    fn span<'a>(self, view: &'a View, page: &'a Page, healths: &[Health]) -> Option<[Key<'a>; 2]> {
        let present = || healths.iter().copied().filter(|health| page.has(*health));
        let least = present().map(|health| health_rank(health, health.needs_attention())).min()?;
        let (least, most) = match self.by {
            By::Health => (least, present().map(|health| health_rank(health, false)).max()?),
            By::Name => (0, 0),
            By::Since | By::LastSeen => (i64::MIN, i64::MAX),
            By::Tokens => (0, tokens_rank(page.bounds.most_tokens)),
            By::Cost => (0, cost_rank(page.bounds.most_cost_usd)),
        };
        let [first, last] = view.names_in(page);
        let (least, most) = ((least, &*first.0, &*first.1), (most, &*last.0, &*last.1));
        Some(if self.reversed { [most, least] } else { [least, most] })
    }

    #[inline]
    fn compare(self, a: Key, b: Key) -> std::cmp::Ordering {
        if self.reversed { b.cmp(&a) } else { a.cmp(&b) }
    }
}

/// Keeps the first agents after a cursor, of all that it is offered.
pub(crate) struct Shortlist<'a, A> {
    view: &'a View,
    paging: &'a AgentPaging,
    after: Option<(i64, String, String)>,
    /// Once `is_cut`, no agent after the one at `limit` can be on the page.
    kept: Vec<A>,
    is_cut: bool,
    offered: u64,
}

impl<'a, A: Borrow<Agent>> Shortlist<'a, A> {
    pub fn new(view: &'a View, paging: &'a AgentPaging) -> Result<Self> {
        let after = paging.cursor.as_deref().map(read_cursor).transpose()?;
        Ok(Self { view, paging, after, kept: Vec::new(), is_cut: false, offered: 0 })
    }

    #[inline]
    pub fn offer(&mut self, agent: A) {
        let key = self.paging.sort.key(self.view, agent.borrow());
        self.offered += 1;
        if self.is_too_early(key) || self.is_too_late(key) {
            return;
        }
        self.kept.push(agent);
        let limit = self.paging.limit.0;
        if self.kept.len() > 2 * limit + 256 {
            let order = self.order();
            self.kept.select_nth_unstable_by(limit, order);
            self.kept.truncate(limit + 1);
            self.is_cut = true;
        }
    }

    #[inline]
    fn is_too_early(&self, key: Key) -> bool {
        let sort = self.paging.sort;
        self.after.as_ref().is_some_and(|(rank, source, name)| sort.compare(key, (*rank, source, name)).is_le())
    }

    #[inline]
    fn is_too_late(&self, key: Key) -> bool {
        let (sort, limit) = (self.paging.sort, self.paging.limit.0);
        self.is_cut && sort.compare(key, sort.key(self.view, self.kept[limit].borrow())).is_gt()
    }

    fn order(&self) -> impl Fn(&A, &A) -> std::cmp::Ordering + use<'a, A> {
        let (view, sort) = (self.view, self.paging.sort);
        move |a, b| sort.compare(sort.key(view, a.borrow()), sort.key(view, b.borrow()))
    }

    pub fn into_kept(self) -> Vec<A> {
        self.kept
    }

    pub fn has_more_than_a_page(&self) -> bool {
        self.kept.len() > self.paging.limit.0
    }

    pub fn into_page(mut self, total: Option<u64>) -> api::Agents {
        let (order, has_more) = (self.order(), self.has_more_than_a_page());
        self.kept.sort_unstable_by(order);
        self.kept.truncate(self.paging.limit.0);
        let last = self.kept.last().filter(|_| has_more);
        api::Agents {
            agents: self.kept.iter().map(|agent| self.view.describe(agent.borrow())).collect(),
            total: total.unwrap_or(self.offered),
            next: last.map(|last| write_cursor(self.paging.sort.key(self.view, last.borrow()))),
            seq: self.view.core.seq,
        }
    }
}

impl<'a> Shortlist<'a, &'a Agent> {
    /// Offers the agents of only those pages that can have a place on the list, so it does not count them all.
    fn offer_likely(&mut self, sieve: &Sieve, healths: &[Health]) {
        let (view, sort) = (self.view, self.paging.sort);
        let spans = view.pages().filter_map(|page| Some((sort.span(view, page, healths)?, page)));
        let mut pages: Vec<_> =
            spans.filter(|([_, last], _)| !self.is_too_early(*last)).map(|([first, _], page)| (first, page)).collect();
        pages.sort_unstable_by(|(a, _), (b, _)| sort.compare(*a, *b));
        for (first, page) in pages {
            if self.is_too_late(first) {
                return;
            }
            sieve.each_passing(view, page.agents(healths), |agent| self.offer(agent));
        }
    }
}

/// The name is in hex, so that a cursor can go into a URL as it is.
fn write_cursor((rank, source, name): Key) -> String {
    name.bytes().fold(format!("{rank}.{source}."), |mut cursor, byte| {
        let _ = write!(cursor, "{byte:02x}");
        cursor
    })
}

fn read_cursor(cursor: &str) -> Result<(i64, String, String)> {
    let parts = || {
        let (rank, rest) = cursor.split_once('.')?;
        let (source, hex) = rest.split_once('.')?;
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
        Some((rank.parse().ok()?, source.to_owned(), String::from_utf8(bytes.collect::<Option<_>>()?).ok()?))
    };
    parts().ok_or_else(|| Error::Query(format!("`cursor`: {:?} is not the `next` of a page", clip(cursor, 64))))
}

impl Projection {
    pub fn agents(&self, filter: &Filter, paging: &AgentPaging) -> Result<api::Agents> {
        let sieve = filter.compile()?;
        if paging.archived {
            let archive = self.history_with_archive()?.transaction.open_table(ARCHIVE)?;
            let view = self.view();
            let mut shortlist = Shortlist::new(&view, paging)?;
            for row in archive.iter()? {
                let agent: Agent = codec::decode(row?.1.value())?;
                if sieve.passes(Subject::of_agent(&view, &agent)) {
                    shortlist.offer(agent);
                }
            }
            return Ok(shortlist.into_page(None));
        }
        let view = self.view();
        let (total, healths) = (sieve.count(&view), sieve.healths());
        let mut shortlist = Shortlist::new(&view, paging)?;
        // In the default order, a page that the worse healths fill spares a look at the many who are well.
        let may_stop_early = total.is_some() && paging.sort == Sort::default();
        for healths in healths.chunk_by(|a, b| !may_stop_early || (a.needs_attention() && b.needs_attention())) {
            if shortlist.has_more_than_a_page() {
                break;
            }
            if total.is_some() && view.count(healths) > WORTH_CHOOSING * view.pages().len() as u64 {
                shortlist.offer_likely(&sieve, healths);
            } else {
                let pages = view.pages().filter(|page| sieve.may_pass_in(page));
                sieve.each_passing(&view, pages.flat_map(|page| page.agents(healths)), |agent| shortlist.offer(agent));
            }
        }
        Ok(shortlist.into_page(total))
    }

    pub fn agent(&self, source: &str, name: &str) -> Result<Option<api::Agent>> {
        self.with_agent(source, name, View::describe)
    }
}
