//! The time before which history, ids and archived agents are forgotten.
//!
//! It follows from the log alone, so every hub forgets an id at the same record, whenever it clears its disk.

use serde::{Deserialize, Serialize};
use tenko_schemas::{Seconds, Time};

use crate::health::{DAY, HOUR};

const KEPT: i64 = 90 * DAY;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Horizon {
    /// Follows the log's clock by at most an hour a minute, so that a clock that is years ahead erases next to nothing.
    date: Option<Time>,
    pub(crate) time: Time,
}

impl Horizon {
    /// To be called once in each minute that has a record.
    pub(crate) fn advance(&mut self, now: Time, kept: Option<Seconds>) {
        let date = self.date.map_or(now.0, |date| now.0.min(date.0.saturating_add(HOUR)));
        self.date = Some(Time(date));
        let kept = kept.map_or(KEPT, Seconds::millis);
        // It moves in steps, because each one sends the store through its tables.
        let step = (kept / 10).clamp(1, DAY);
        self.time = self.time.max(Time(date.saturating_sub(kept).div_euclid(step).saturating_mul(step)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minute_of_a_clock_that_is_years_ahead_costs_no_history() {
        let mut horizon = Horizon::default();
        for now in [1000 * DAY, 1000 * DAY + 60_000, 9000 * DAY, 9000 * DAY + 60_000, 1000 * DAY + 180_000] {
            horizon.advance(Time(now), None);
        }
        assert_eq!(horizon.time, Time(910 * DAY));
    }
}
