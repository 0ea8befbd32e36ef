//! Reading an event's fields in place. An event has many and gives few, and a derived reader pays for all of them.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor},
};

use crate::Event;

/// Fills in an empty event.
pub struct Filling<'e, 'a>(pub &'e mut Event<'a>);

macro_rules! fields {
    ($($field:ident)+; $($count:ident)+) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Deserialize)]
        #[serde(field_identifier)]
        enum Field { $($field,)+ $($count,)+ #[serde(other)] Unknown }

        const NAMES: &[&str] = &[$(stringify!($field),)+ $(stringify!($count),)+];

        #[inline]
        fn read<'de: 'a, 'a, M: MapAccess<'de>>(field: Field, event: &mut Event<'a>, map: &mut M) -> Result<(), M::Error> {
            // With no `..`, a field that is missing from the list does not compile.
            let Event { $($field,)+ $($count,)+ } = event;
            match field {
                $(Field::$field => *$field = map.next_value()?,)+
                $(Field::$count => *$count = map.next_value::<Option<Count>>()?.map(|count| count.0),)+
                Field::Unknown => drop(map.next_value::<IgnoredAny>()?),
            }
            Ok(())
        }
    };
}

fields! {
    source kind agent id at age instance via cursor state native task step run waiting_on question link context
    holding every late_after silent_after stall_after role parent labels name ok detail progress cost_usd model up
    starting error subject key open message attention run_started inferred took fingerprint response_part nesting;
    position tokens_in tokens_out tokens_cached
}

impl<'de: 'a, 'a> Visitor<'de> for Filling<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    #[inline]
    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        const { assert!(NAMES.len() < u128::BITS as usize) };
        let mut given = 0_u128;
        while let Some(field) = map.next_key::<Field>()? {
            let bit = 1 << field as u32;
            if given & bit != 0
                && let Some(name) = NAMES.get(field as usize)
            {
                return Err(M::Error::duplicate_field(name));
            }
            given |= bit;
            read(field, self.0, &mut map)?;
        }
        if given & 1 << Field::source as u32 == 0 { Err(M::Error::missing_field("source")) } else { Ok(()) }
    }
}

impl<'de: 'a, 'a> DeserializeSeed<'de> for Filling<'_, 'a> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Event<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut event = Self::default();
        Filling(&mut event).deserialize(from).map(|()| event)
    }
}

/// Takes `1200.0` too, which is how several languages write a count.
struct Count(u64);

impl<'de> Deserialize<'de> for Count {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let number = serde_json::Number::deserialize(from)?;
        let whole = || number.as_f64().filter(|n| *n >= 0.0 && n.fract() == 0.0).map(|n| n as u64);
        let refusal = || D::Error::custom(format_args!("{number} is not a whole number of 0 or more"));
        number.as_u64().or_else(whole).map(Self).ok_or_else(refusal)
    }
}
