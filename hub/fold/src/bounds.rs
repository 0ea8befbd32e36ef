//! What can be said of a page of agents with none of them read, so that a sorted list can pass over most pages.

use std::sync::OnceLock;

use compact_str::CompactString;

use crate::{Agent, Page, Totals, View};

/// A source's name, and an agent's.
pub type FullName = (CompactString, CompactString);

#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// Worked out when it is asked for. Only an agent that comes or goes changes it.
    names: OnceLock<[FullName; 2]>,
    /// No agent of the page has more.
    pub most_tokens: u64,
    pub most_cost_usd: f64,
}

impl Bounds {
    #[inline]
    pub(crate) fn allow_for(&mut self, totals: &Totals) {
        self.most_tokens = self.most_tokens.max(totals.tokens());
        self.most_cost_usd = self.most_cost_usd.max(totals.cost_usd);
    }

    pub(crate) fn of<'a>(agents: impl Iterator<Item = &'a Agent>) -> Self {
        let mut bounds = Self::default();
        agents.for_each(|agent| bounds.allow_for(&agent.totals));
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
