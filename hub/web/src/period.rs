//! The stretch of time that a chart shows, and its axis.

use maud::{Markup, html};
use tenko_schemas::Time;
use tenko_server::http::ApiError;

use crate::visit::Visit;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// Each one's name, its length, and the time between the marks on its axis.
const CHOICES: [(&str, i64, i64); 4] =
    [("15m", 15 * MINUTE, 3 * MINUTE), ("3h", 3 * HOUR, 30 * MINUTE), ("24h", DAY, 4 * HOUR), ("7d", 7 * DAY, DAY)];
/// A period has this many steps, each on a round time, so that bars keep their shape as it moves on.
pub const STEPS: i64 = 90;

pub struct Period {
    name: &'static str,
    between_marks: i64,
    pub from: Time,
    /// The end of the last step, which may be still to come.
    pub to: Time,
}

impl Period {
    /// The last hours, or minutes if `first_seen` is recent. It moves back to take in the moment that is looked at.
    pub fn of(visit: &Visit, first_seen: Time) -> Result<Self, ApiError> {
        let usual = CHOICES[usize::from(visit.now.0 - first_seen.0 > CHOICES[0].1)].0;
        let wanted = visit.address.get("range").unwrap_or(usual);
        let (name, length, between_marks) = (CHOICES.into_iter().find(|(name, ..)| *name == wanted))
            .ok_or_else(|| ApiError::bad_request(format!("`range` is one of {}", CHOICES.map(|it| it.0).join(", "))))?;
        let step = length / STEPS;
        let ending_after = |time: i64| (time.div_euclid(step) + 1) * step;
        let far_back = visit.past().filter(|at| at.0 < ending_after(visit.now.0) - length);
        let to = ending_after(far_back.map_or(visit.now.0, |at| at.0 + length / 2));
        Ok(Self { name, between_marks, from: Time(to - length), to: Time(to) })
    }

    pub fn length(&self) -> i64 {
        self.to.0 - self.from.0
    }

    /// How far across the chart `time` is.
    pub fn x(&self, time: Time) -> String {
        per_cent(time.0 - self.from.0, self.length())
    }

    pub fn switch(&self, visit: &Visit) -> Markup {
        html! {
            nav.switch aria-label="Period" {
                @for (name, ..) in CHOICES {
                    a href=(visit.address.with("range", name)) aria-current=[(name == self.name).then_some("true")] data-stay {
                        (name)
                    }
                }
            }
        }
    }

    pub fn axis(&self, visit: &Visit) -> Markup {
        let offset = i64::from(visit.zone.to_offset(self.to.timestamp()).seconds()) * 1000;
        // A label nearer to an edge would be cut.
        let margin = self.length() / 16;
        let first = self.from.0 + margin + (-self.from.0 - margin - offset).rem_euclid(self.between_marks);
        let marks = (first..self.to.0 - margin).step_by(self.between_marks as usize);
        html! {
            svg.axis aria-hidden="true" {
                @for mark in marks.map(Time) {
                    line x1=(self.x(mark)) x2=(self.x(mark)) y2="4" {}
                    text x=(self.x(mark)) y="16" {
                        // From noon, so that a change to or from summer time cannot name the day before.
                        @if self.between_marks == DAY { (visit.clock(Time(mark.0 + DAY / 2), "%a")) }
                        @else { (visit.clock(mark, "%R")) }
                    }
                }
            }
        }
    }
}

pub fn per_cent(part: i64, whole: i64) -> String {
    format!("{:.2}%", part as f64 * 100.0 / whole as f64)
}
