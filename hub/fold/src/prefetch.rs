//! In a large fleet, most of a report's time is spent waiting for its agent to come from memory. Asking for agents
//! before they are needed makes those waits overlap. Nothing here has a say in what the fold concludes.

use tenko_schemas::Event;

use crate::{Agent, Step};

/// Events between asking for an agent and using it.
const AHEAD: usize = 8;
const CACHE_LINE: usize = 64;
/// Of a longer text, the processor fetches the rest by itself.
const MOST_BYTES: usize = 512;

#[inline]
fn fetch<T: ?Sized>(value: &T) {
    let (start, size) = (std::ptr::from_ref(value).cast::<u8>(), size_of_val(value).min(MOST_BYTES));
    for offset in (0..size).step_by(CACHE_LINE).chain(size.checked_sub(1)) {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(offset));
    }
}

impl Step<'_> {
    /// Finds the agents of the events that come next.
    pub(crate) fn expect(&mut self, events: &[Event]) {
        let mut coming = std::mem::take(&mut self.coming);
        coming.clear();
        coming.extend(
            events
                .iter()
                .rev()
                .map(|event| self.fold.index.guess(self.known_source(&event.source)?, event.agent.as_deref()?)),
        );
        coming.extend([None; AHEAD]);
        self.coming = coming;
        (0..AHEAD).for_each(|_| self.look_ahead());
    }

    /// To be called before each event. It asks for an agent, and later, when that has come, for what it points to.
    #[inline]
    pub(crate) fn look_ahead(&mut self) {
        self.coming.pop();
        let at = |distance: usize| self.coming.get(self.coming.len().wrapping_sub(distance)).copied().flatten();
        let fleet = &self.fold.view.fleet;
        if let Some(slot) = at(AHEAD) {
            fleet.place(slot).into_iter().for_each(fetch);
            self.fold.timers.of(slot).into_iter().for_each(fetch);
        }
        at(AHEAD / 2).and_then(|slot| fleet.get(slot)).into_iter().for_each(fetch_parts);
        at(AHEAD / 4).and_then(|slot| fleet.get(slot)).into_iter().for_each(fetch_words);
    }
}

/// Asks for what lists filter and sort by.
#[inline]
pub fn fetch_keys(Agent { name, source, told, totals, .. }: &Agent) {
    fetch(name);
    fetch(source);
    fetch(told);
    fetch(totals);
}

/// Asks for what agents point to, which lies all over the heap.
pub fn fetch_texts<'a>(agents: impl Iterator<Item = &'a Agent> + Clone) {
    agents.clone().for_each(fetch_parts);
    agents.for_each(fetch_words);
}

#[inline]
fn fetch_parts(Agent { name, status, profile, .. }: &Agent) {
    fetch(name.as_str());
    fetch(&**status);
    fetch(&**profile);
}

#[inline]
fn fetch_words(Agent { status, profile, .. }: &Agent) {
    let texts = [&status.task, &status.step, &status.native, &profile.role, &profile.instance];
    texts.into_iter().flatten().for_each(|text| fetch(&**text));
    fetch(&*profile.labels);
}
