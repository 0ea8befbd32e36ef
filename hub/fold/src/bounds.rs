//! What can be said of a page of agents with none of them read, so that a list can pass over most pages.

use std::sync::OnceLock;

use compact_str::CompactString;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Agent, Page, View};

/// A source's name, and an agent's.
pub type FullName = (CompactString, CompactString);

#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// Worked out when it is asked for. Only an agent that comes or goes changes it.
    names: OnceLock<[FullName; 2]>,
    /// No agent of the page has more.
    pub most_tokens: u64,
    pub most_cost_usd: f64,
    /// One bit, chosen by its hash, for each parent that an agent of the page has named.
    parents: [u64; 4],
}

fn bit_of(parent: &str) -> (usize, u64) {
    let hash = xxh3_64(parent.as_bytes()) as u8;
    (usize::from(hash / 64), 1 << (hash % 64))
}

impl Bounds {
    #[inline]
    pub(crate) fn allow_for(&mut self, Agent { totals, profile, .. }: &Agent) {
        if totals.tokens() > self.most_tokens {
            self.most_tokens = totals.tokens();
        }
        if totals.cost_usd > self.most_cost_usd {
            self.most_cost_usd = totals.cost_usd;
        }
        if let Some((word, bit)) = profile.parent.as_deref().map(bit_of) {
            self.parents[word] |= bit;
        }
    }

    /// False only if no agent of the page names `parent` in just these words.
    pub fn may_have_parent(&self, parent: &str) -> bool {
        let (word, bit) = bit_of(parent);
        self.parents[word] & bit != 0
    }

    pub(crate) fn of<'a>(agents: impl Iterator<Item = &'a Agent>) -> Self {
        let mut bounds = Self::default();
        agents.for_each(|agent| bounds.allow_for(agent));
        bounds
    }

    pub(crate) fn forget_names(&mut self) {
        self.names.take();
    }
}

impl View {
    pub fn pages(&self) -> impl ExactSizeIterator<Item = &Page> {
        self.fleet.pages.iter().map(|page| &**page)
    }

    /// The first and the last of a page, by source and then by name.
    pub fn names_in<'a>(&self, page: &'a Page) -> &'a [FullName; 2] {
        page.bounds.names.get_or_init(|| {
            let names = || page.all().map(|agent| (&self.source(agent.source).name, &agent.name));
            [names().min(), names().max()].map(|it| it.map(|(a, b)| (a.clone(), b.clone())).unwrap_or_default())
        })
    }
}
