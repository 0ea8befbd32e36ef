//! In a large fleet, most of a report's time is spent waiting for its agent to come from memory. Asking for a group
//! of agents at once makes those waits overlap. Nothing here has a say in what the fold concludes.

use tenko_schemas::{Event, record::GROUP};

use crate::{Agent, Step};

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
    /// Each pass follows one more pointer, and reads only what the pass before has asked for.
    pub(crate) fn prefetch(&self, events: &[Event]) {
        let fleet = &self.fold.view.fleet;
        let mut slots = [None; GROUP];
        for (slot, event) in slots.iter_mut().zip(events) {
            let source = self.known_source(&event.source);
            *slot = source.zip(event.agent.as_deref()).and_then(|(source, name)| self.fold.index.guess(source, name));
        }
        let places = slots.map(|slot| slot.and_then(|slot| fleet.place(slot)));
        places.iter().flatten().for_each(|place| fetch(*place));
        slots.iter().flatten().filter_map(|slot| self.fold.timers.of(*slot)).for_each(fetch);
        fetch_texts(places.iter().flatten().filter_map(|place| place.as_ref()));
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
    for Agent { name, status, profile, .. } in agents.clone() {
        fetch(name.as_str());
        fetch(&**status);
        fetch(&**profile);
    }
    for Agent { status, profile, .. } in agents {
        let texts = [&status.task, &status.step, &status.native, &profile.role, &profile.instance];
        texts.into_iter().flatten().for_each(|text| fetch(&**text));
        fetch(&*profile.labels);
    }
}
