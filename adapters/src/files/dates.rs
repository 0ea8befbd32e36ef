//! Timestamps as other programs and people write them.

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::{Deserializer, de};
use tenko_schemas::{Time, clip};

/// Reads RFC 3339 and its ISO relatives, RFC 2822, and Unix seconds or milliseconds. With no zone, it is UTC.
pub fn read_time(text: &str) -> Result<Time, String> {
    let text = text.trim();
    let unzoned = || {
        let civil = text.trim_end_matches("UTC").trim_end_matches("GMT").trim_end().replace('/', "-");
        Offset::UTC.to_timestamp(civil.parse::<DateTime>().ok()?).ok()
    };
    (text.parse::<Timestamp>().ok())
        .or_else(unzoned)
        .or_else(|| Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()))
        .map(Time::from)
        .or_else(|| unix_time(text.parse().ok()?))
        .ok_or_else(|| format!("{:?} is not a time such as 2027-01-02T10:00:00Z", clip(text, 64)))
}

fn unix_time(number: f64) -> Option<Time> {
    // 1e11 is the year 5138 as seconds, and 1973 as milliseconds.
    match number {
        0.0..1e11 => Some(Time((number * 1000.0).round() as i64)),
        1e11..1e14 => Some(Time(number as i64)),
        _ => None,
    }
}

/// For `#[serde(default, deserialize_with = "lenient_time")]` on an `Option<Time>`.
pub fn lenient_time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Time>, D::Error> {
    struct Visitor;

    impl de::Visitor<'_> for Visitor {
        type Value = Option<Time>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a time")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            if text.trim().is_empty() { Ok(None) } else { read_time(text).map(Some).map_err(E::custom) }
        }

        fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
            unix_time(number).map(Some).ok_or_else(|| E::custom(format_args!("{number} is not a Unix time")))
        }

        fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
            self.visit_f64(number as f64)
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
            self.visit_f64(number as f64)
        }

        fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(None)
        }
    }

    from.deserialize_any(Visitor)
}
