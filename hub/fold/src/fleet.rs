//! Where the live agents are kept: in shared pages, so that a reader's copy of a million costs microseconds.

use std::{collections::BTreeSet, hash::BuildHasher};

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use tenko_schemas::{Health, State};

use crate::{Agent, CopyOnWrite, Shared, SourceId, bounds::Bounds};

const PAGE_SLOTS: usize = 256;

/// An agent's place among the live ones. An archived agent gives it up.
pub type Slot = u32;

/// Agents by state and health.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts([[u32; Health::OF_AGENTS.len()]; State::ALL.len()]);

impl Counts {
    pub fn add(&mut self, state: State, health: Health, amount: i32) {
        let count = &mut self.0[state as usize][health as usize];
        *count = count.wrapping_add_signed(amount);
    }

    /// Every pair, also those with no agent.
    pub fn iter(&self) -> impl Iterator<Item = (State, Health, u64)> {
        let rows = State::ALL.iter().zip(&self.0);
        rows.flat_map(|(state, row)| {
            Health::OF_AGENTS.iter().zip(row).map(|(health, n)| (*state, *health, (*n).into()))
        })
    }

    pub fn total(&self) -> u64 {
        self.iter().map(|(.., count)| count).sum()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    agents: Vec<Option<Agent>>,
    /// One bit a slot for each health, so that finding the hung reads no other agent.
    by_health: [[u64; PAGE_SLOTS / 64]; Health::OF_AGENTS.len()],
    #[serde(skip)]
    pub bounds: Bounds,
}

impl Page {
    /// A checkpoint has a copy of what agents share for each of them.
    pub fn share(mut self, shared: &mut Shared) -> Self {
        self.agents.iter_mut().flatten().for_each(|agent| shared.dedupe(agent));
        self
    }

    /// Those with one of `healths`. The others cost next to nothing.
    #[inline]
    pub fn agents(&self, healths: &[Health]) -> impl Iterator<Item = &Agent> + use<'_> {
        self.slots_with(healths).filter_map(|index| self.agents[index].as_ref())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().flatten()
    }

    pub fn has(&self, health: Health) -> bool {
        self.by_health.get(health as usize).is_some_and(|words| words.iter().any(|word| *word != 0))
    }

    #[inline]
    fn slots_with(&self, healths: &[Health]) -> impl Iterator<Item = usize> + use<> {
        let mut words = [0; PAGE_SLOTS / 64];
        for marks in healths.iter().filter_map(|health| self.by_health.get(*health as usize)) {
            words.iter_mut().zip(marks).for_each(|(word, more)| *word |= more);
        }
        words.into_iter().enumerate().flat_map(|(index, word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|rest| *rest != 0).map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        })
    }
}

fn place(slot: Slot) -> (usize, usize) {
    (slot as usize / PAGE_SLOTS, slot as usize % PAGE_SLOTS)
}

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    pub pages: Vec<CopyOnWrite<Page>>,
    /// Which pages have changed since the last checkpoint.
    pub dirty: Vec<bool>,
}

impl Fleet {
    /// As a checkpoint holds them.
    pub fn of(mut pages: Vec<Page>) -> Self {
        pages.iter_mut().for_each(|page| page.bounds = Bounds::of(page.all()));
        Self { dirty: vec![false; pages.len()], pages: pages.into_iter().map(CopyOnWrite::new).collect() }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&Agent> {
        self.place(slot)?.as_ref()
    }

    /// It does not read the agent.
    #[inline]
    pub fn place(&self, slot: Slot) -> Option<&Option<Agent>> {
        let (page, index) = place(slot);
        self.pages.get(page)?.agents.get(index)
    }

    #[inline]
    fn page_mut(&mut self, page: usize) -> &mut Page {
        // Not written needlessly: two cores take turns at folding, and would pass its cache line to and fro.
        if !self.dirty[page] {
            self.dirty[page] = true;
        }
        CopyOnWrite::make_mut(&mut self.pages[page])
    }

    #[inline]
    pub fn entry(&mut self, slot: Slot) -> &mut Option<Agent> {
        let (page, index) = place(slot);
        &mut self.page_mut(page).agents[index]
    }

    /// To be called when an agent's totals have risen, or it has named a parent.
    #[inline]
    pub fn widen_bounds(&mut self, slot: Slot) {
        let (page, index) = place(slot);
        let Page { agents, bounds, .. } = self.page_mut(page);
        agents[index].iter().for_each(|agent| bounds.allow_for(agent));
    }

    fn replace(&mut self, slot: Slot, agent: Option<Agent>) -> Option<Agent> {
        let before = std::mem::replace(self.entry(slot), agent);
        self.page_mut(place(slot).0).bounds.forget_names();
        self.widen_bounds(slot);
        before
    }

    /// Files a slot under `health`, or under none.
    pub fn mark(&mut self, slot: Slot, health: Option<Health>) {
        let (page, index) = place(slot);
        let (marks, bit) = (&mut self.page_mut(page).by_health, 1 << (index % 64));
        marks.iter_mut().for_each(|words| words[index / 64] &= !bit);
        if let Some(health) = health {
            marks[health as usize][index / 64] |= bit;
        }
    }

    /// In order of slot.
    pub fn with_health(&self, healths: &[Health]) -> impl Iterator<Item = (Slot, &Agent)> {
        self.pages.iter().enumerate().flat_map(move |(number, page)| {
            let found = move |index: usize| Some(((number * PAGE_SLOTS + index) as Slot, page.agents[index].as_ref()?));
            page.slots_with(healths).filter_map(found)
        })
    }

    fn slots(&self) -> Slot {
        self.pages.last().map_or(0, |last| (self.pages.len() - 1) * PAGE_SLOTS + last.agents.len()) as Slot
    }

    fn grow(&mut self) -> Slot {
        let slot = self.slots();
        let (page, _) = place(slot);
        if page == self.pages.len() {
            self.pages.push(CopyOnWrite::new(Page { agents: Vec::with_capacity(PAGE_SLOTS), ..Page::default() }));
            self.dirty.push(true);
        }
        self.page_mut(page).agents.push(None);
        slot
    }
}

/// Finds an agent's slot by its name.
#[derive(Default)]
pub struct Index {
    by_source: Vec<HashTable<Slot>>,
    hasher: foldhash::fast::RandomState,
    /// The lowest is taken first, so that slots depend on the log alone.
    free: BTreeSet<Slot>,
}

impl Index {
    pub fn of(fleet: &Fleet) -> Self {
        let mut index = Self::default();
        for slot in 0..fleet.slots() {
            match fleet.get(slot) {
                Some(agent) => index.file(fleet, agent, slot),
                None => drop(index.free.insert(slot)),
            }
        }
        index
    }

    #[inline]
    pub fn find(&self, fleet: &Fleet, source: SourceId, name: &str) -> Option<Slot> {
        let is_named = |slot: &Slot| fleet.get(*slot).is_some_and(|agent| agent.name == name);
        self.by_source.get(source as usize)?.find(self.hasher.hash_one(name), is_named).copied()
    }

    /// Nearly always what [`Self::find`] gives, with no agent read.
    #[inline]
    pub fn guess(&self, source: SourceId, name: &str) -> Option<Slot> {
        self.by_source.get(source as usize)?.find(self.hasher.hash_one(name), |_| true).copied()
    }

    /// In no order.
    pub fn of_source(&self, source: SourceId) -> impl Iterator<Item = Slot> {
        self.by_source.get(source as usize).into_iter().flatten().copied()
    }

    pub fn count(&self, fleet: &Fleet) -> usize {
        fleet.slots() as usize - self.free.len()
    }

    pub fn insert(&mut self, fleet: &mut Fleet, agent: Agent) -> Slot {
        let slot = self.free.pop_first().unwrap_or_else(|| fleet.grow());
        self.file(fleet, &agent, slot);
        fleet.replace(slot, Some(agent));
        slot
    }

    fn file(&mut self, fleet: &Fleet, agent: &Agent, slot: Slot) {
        let source = agent.source as usize;
        self.by_source.resize_with(self.by_source.len().max(source + 1), HashTable::new);
        let rehash = |slot: &Slot| self.hasher.hash_one(fleet.get(*slot).map_or("", |agent| &agent.name));
        self.by_source[source].insert_unique(self.hasher.hash_one(agent.name.as_str()), slot, rehash);
    }

    pub fn remove(&mut self, fleet: &mut Fleet, slot: Slot) -> Option<Agent> {
        let agent = fleet.replace(slot, None)?;
        fleet.mark(slot, None);
        let hash = self.hasher.hash_one(agent.name.as_str());
        self.by_source[agent.source as usize].find_entry(hash, |filed| *filed == slot).ok()?.remove();
        self.free.insert(slot);
        Some(agent)
    }
}
