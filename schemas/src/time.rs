use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use jiff::{Span, SpanRelativeTo, Timestamp, Unit};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Text, clip, limits};

/// Milliseconds since 1970. In JSON it is RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }

    /// Reads a moment as people type it: RFC 3339, Unix seconds, `now`, `2h ago`, or a date and time in `zone`.
    pub fn parse_typed(typed: &str, now: Self, zone: &jiff::tz::TimeZone) -> Result<Self, String> {
        let typed = typed.trim();
        if typed.eq_ignore_ascii_case("now") {
            return Ok(now);
        }
        if let Some(span) = typed.to_ascii_lowercase().strip_suffix("ago") {
            return Ok(Self(now.0 - span.parse::<Seconds>()?.millis()));
        }
        if let Ok(seconds) = typed.parse::<f64>()
            && (0.0..1e11).contains(&seconds)
            // 20270102 is a date, and not a moment in 1970.
            && typed.parse::<jiff::civil::Date>().is_err()
        {
            return Ok(Self(Seconds(seconds).millis()));
        }
        let local = || Some(zone.to_timestamp(typed.parse().ok()?).ok()?.into());
        typed.parse().or_else(|cause| local().ok_or_else(|| format!("{cause}, or a span such as \"2h ago\"")))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        typed.trim().parse::<Timestamp>().map(Self::from).map_err(|_| {
            format!("{:?} is not a time; write RFC 3339 with a zone, such as 2027-01-02T10:00:00Z", clip(typed, 64))
        })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { to.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            Text::deserialize(from)?.parse().map_err(de::Error::custom)
        } else {
            i64::deserialize(from).map(Self)
        }
    }
}

impl JsonSchema for Time {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}

/// A length of time: a number of seconds, or text such as `90s`, `5m` or `7d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Seconds(pub f64);

impl Seconds {
    pub fn from_millis(millis: i64) -> Self {
        Self(millis as f64 / 1000.0)
    }

    #[inline]
    pub fn millis(self) -> i64 {
        (self.0 * 1000.0 + 0.5) as i64
    }

    pub fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0).unwrap_or_default()
    }

    #[inline]
    fn checked(seconds: f64) -> Result<Self, String> {
        if (0.0..=limits::SECONDS).contains(&seconds) {
            Ok(Self(seconds))
        } else {
            Err(format!("{seconds:?} seconds is out of range; give from 0 to a hundred years"))
        }
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64())
    }
}

impl FromStr for Seconds {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let typed = typed.trim();
        let of_span = || {
            let span = typed.to_ascii_lowercase().parse::<Span>().ok()?;
            span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok()
        };
        let unread = || format!("{:?} is not a duration; write seconds, or such as 90s, 5m, 2h or 7d", clip(typed, 64));
        Self::checked(typed.parse().ok().or_else(of_span).ok_or_else(unread)?)
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 && self.0 >= 0.0 { to.serialize_u64(self.0 as u64) } else { to.serialize_f64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Seconds;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number of seconds")
            }

            fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Seconds, E> {
                Seconds::checked(seconds).map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Seconds, E> {
                self.visit_f64(seconds as f64)
            }

            fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Seconds, E> {
                self.visit_f64(seconds as f64)
            }

            fn visit_str<E: de::Error>(self, typed: &str) -> Result<Seconds, E> {
                typed.parse().map_err(E::custom)
            }
        }

        from.deserialize_any(Visitor)
    }
}

impl JsonSchema for Seconds {
    fn schema_name() -> Cow<'static, str> {
        "Seconds".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["number", "string"], "minimum": 0, "description": "Seconds, or text such as 5m" })
    }
}

/// A duration for people: `0.5 s`, `90 s`, `15 min`, `3 h 5 min`, `2 d 4 h`.
pub fn spoken_duration(millis: i64) -> String {
    let millis = millis.max(0);
    let seconds = millis / 1000;
    let two = |large: i64, large_unit: &str, small: i64, small_unit: &str| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match seconds {
        0..10 => format!("{} s", (millis / 100) as f64 / 10.0),
        10..120 => format!("{seconds} s"),
        120..3600 => format!("{} min", seconds / 60),
        3600..172_800 => two(seconds / 3600, "h", seconds % 3600 / 60, "min"),
        _ => two(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}
