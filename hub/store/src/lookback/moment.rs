//! One past moment, and the summary as it was then.

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};
use tenko_fold::{Account, Totals};
use tenko_schemas::{Text, Time, api};

use super::{Lookback, Tallied};
use crate::{Error, Result};

/// A moment in a URL: RFC 3339, Unix seconds, a date and time in UTC, `now`, or such as `2h ago`.
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct When(pub Time);

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Time::parse_typed(&Text::deserialize(from)?, Time::now(), &TimeZone::UTC).map(Self).map_err(D::Error::custom)
    }
}

impl When {
    /// For a field that holds the time itself.
    pub(crate) fn optional<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Time>, D::Error> {
        Ok(Option::<Self>::deserialize(from)?.map(|when| when.0))
    }
}

/// For a read that wants one moment.
pub(super) fn only(moment: Time) -> impl Fn(Time) -> Option<Time> + Copy {
    move |from| (moment >= from).then_some(moment)
}

impl Lookback<'_> {
    pub(super) fn ensure_kept(&self, at: Time) -> Result<()> {
        match self.kept_from(at)? {
            start if start > at => Err(Error::Query(format!("`at`: the history that is kept begins at {start}"))),
            _ => Ok(()),
        }
    }

    /// Its `seq` is that of the last change by then.
    pub fn summary_at(&self, at: Time) -> Result<api::Summary> {
        let mut summary = self.view.summary();
        if self.is_present(at) {
            return Ok(summary);
        }
        self.ensure_kept(at)?;
        let wanted = only(at);
        (summary.agents, summary.attention, summary.sources_down, summary.findings) = (0, 0, 0, 0);
        (summary.by_state, summary.by_health) = Default::default();
        for (what, points) in self.tally(|_, what| Some(what), wanted)? {
            let Some(&(_, count)) = points.last() else { continue };
            match what {
                Tallied::Agents(state, health) => {
                    *summary.by_state.entry(state).or_default() += count;
                    *summary.by_health.entry(health).or_default() += count;
                    summary.agents += count;
                    summary.attention += count * u64::from(health.needs_attention());
                }
                Tallied::Findings => summary.findings = count,
                Tallied::NeedsAttention => summary.sources_down = count,
                Tallied::Down | Tallied::Forgotten => {}
            }
        }
        let sources: Vec<_> = self.view.sources().map(|(id, _)| Account::Source(id)).collect();
        let mut totals = Totals::default();
        self.curves(&sources, |_, time| wanted(time))?.iter().for_each(|curve| totals.add(&curve.at(at)));
        (summary.tokens_in, summary.tokens_out) = (totals.tokens_in, totals.tokens_out);
        summary.cost_usd = totals.cost_usd;
        let last = self.history()?.changes()?.get(self.first_change_after(at)? - 1)?;
        (summary.seq, summary.last_change) = last.map_or((0, None), |change| (change.seq, Some(change.id)));
        Ok(summary)
    }
}
