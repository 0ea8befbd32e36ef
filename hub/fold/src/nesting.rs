//! Of amounts that lie inside one another, only one level counts: the innermost, unless an outer one came first.

use tenko_schemas::{Event, Kind, Nesting};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::Step;

/// What is known of a piece of work. Marks are kept among the ids, and for as long.
#[derive(Clone, Copy)]
enum Mark {
    /// Its amount is in the totals, by itself or as part of an outer one.
    Counted,
    /// An amount within it is in the totals.
    Covered,
}

impl Step<'_> {
    /// Passes marks along the link that `event` states. True if its amounts are to be added.
    pub(crate) fn settle_nesting(&mut self, event: &Event, Nesting { key, within }: &Nesting) -> bool {
        let (seed, now, horizon) = (xxh3_64(event.source.as_bytes()), self.fold.view.now(), self.fold.view.horizon());
        let marks = |work: &str| {
            let hash = xxh3_128_with_seed(work.as_bytes(), seed) << 1;
            move |mark: Mark| hash | mark as u128
        };
        let (own, outer) = (marks(key), within.as_deref().map(marks));
        if outer.is_some_and(|outer| self.past.has_id(outer(Mark::Counted), horizon)) {
            self.past.note_id(own(Mark::Counted), now, horizon);
            return false;
        }
        let is_covered = self.past.has_id(own(Mark::Covered), horizon);
        let counts = event.kind() == Kind::Usage && !is_covered && self.past.note_id(own(Mark::Counted), now, horizon);
        if let Some(outer) = outer.filter(|_| is_covered || counts) {
            self.past.note_id(outer(Mark::Covered), now, horizon);
        }
        counts
    }
}
