//! Reads JSON whose exact shape another program decides. A field of an odd type is absent, and spoils no other.

use serde_json::Value;
use tenko_schemas::{Labels, Seconds, Text, Time, clip, limits};

use crate::files;

/// Text that is not blank, or a number as it is spelled, cut to `bytes`.
pub fn text(value: &Value, bytes: usize) -> Option<String> {
    match value {
        Value::String(text) => Some(clip(text.trim(), bytes).to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// An identifier. One that is too long ends in a digest, so that two stay two.
pub fn name(value: &Value) -> Option<String> {
    text(value, usize::MAX).map(fit_name)
}

pub fn fit_name(name: String) -> String {
    if name.len() <= limits::NAME_BYTES {
        return name;
    }
    format!("{}~{:016x}", clip(&name, limits::NAME_BYTES - 17), xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
}

/// A word of a vocabulary, in lower case and with hyphens.
pub fn word(value: &Value) -> Option<String> {
    text(value, 64).map(|word| word.to_ascii_lowercase().replace(['_', ' '], "-"))
}

/// A number of 0 or more, quoted or not.
pub fn number(value: &Value) -> Option<f64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|number| number.is_finite() && *number >= 0.0)
}

/// A time in any usual spelling. Programs write 0 for "never".
pub fn time(value: &Value) -> Option<Time> {
    files::lenient_time(value).ok().flatten().filter(|time| time.0 > 0)
}

/// How old evidence from `then` is. What claims to be from the future is new.
pub fn age(then: Time, now: Time) -> Seconds {
    Seconds(Seconds::from_millis(now.0 - then.0).0.clamp(0.0, limits::SECONDS))
}

/// An activity's or a finding's `detail`, without the fields that are `null`.
pub fn detail(mut fields: Value) -> Option<Box<serde_json::value::RawValue>> {
    fields.as_object_mut()?.retain(|_, value| !value.is_null());
    serde_json::value::to_raw_value(&fields).ok()
}

/// The labels that have a value, each cut to the limit.
pub fn labels<const N: usize>(labels: [(&'static str, Option<impl AsRef<str>>); N]) -> Labels<'static> {
    let fit = |value: &str| Text::clipped(value, limits::LABEL_BYTES);
    labels.into_iter().filter_map(|(name, value)| Some((name, fit(value?.as_ref())))).collect()
}

pub fn owned(text: Option<&str>) -> Option<Text<'static>> {
    text.map(|text| text.to_owned().into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_time_has_many_spellings() {
        let noon = Time(1_789_387_200_000);
        for spelled in
            [json!("2026-09-14T12:00:00Z"), json!("2026-09-14 14:00+02:00"), json!(noon.0), json!(noon.0 / 1000)]
        {
            assert_eq!(time(&spelled), Some(noon), "{spelled}");
        }
        for odd in [json!(0), json!(-1), json!(1e300), json!("soon"), json!({})] {
            assert_eq!(time(&odd), None, "{odd}");
        }
    }

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [one, two] = ["1", "2"].map(|end| fit_name("é".repeat(200) + end));
        assert!(one != two && one.len() <= limits::NAME_BYTES);
    }
}
