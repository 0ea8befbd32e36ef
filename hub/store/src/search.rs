//! Finding text in any letter case.

use regex::{Regex, RegexBuilder};

use crate::{Error, Result};

const SEARCH_BYTES: usize = 1024;
/// Up to here, comparing at each likely place beats starting the regex. Past it, only the regex stays linear.
const SHORT_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Search {
    regex: Regex,
    /// In lower case, if it is all ASCII.
    ascii: Option<Box<[u8]>>,
}

impl Search {
    /// `None` for blank text.
    pub fn new(text: &str) -> Result<Option<Self>> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        let build = || RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok();
        let regex = (text.len() <= SEARCH_BYTES).then(build).flatten();
        let regex = regex.ok_or_else(|| Error::Query(format!("`q` is over its limit of {SEARCH_BYTES} bytes")))?;
        Ok(Some(Self { regex, ascii: text.is_ascii().then(|| text.as_bytes().to_ascii_lowercase().into()) }))
    }

    #[inline]
    pub fn is_in(&self, text: &str) -> bool {
        match &self.ascii {
            // Decided without reading the text, which is seldom in the cache.
            Some(wanted) if text.len() < wanted.len() => false,
            Some(wanted) if text.len() <= SHORT_BYTES && text.is_ascii() => {
                let (text, first) = (text.as_bytes(), wanted[0]);
                let mut starts =
                    memchr::memchr2_iter(first, first.to_ascii_uppercase(), &text[..=text.len() - wanted.len()]);
                starts.any(|start| {
                    text[start..].iter().zip(wanted).all(|(it, wanted)| it.to_ascii_lowercase() == *wanted)
                })
            }
            _ => self.regex.is_match(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn the_short_way_agrees_with_the_regex(wanted in "[aAk.é]{1,3}", text in "[aAk.É\u{212a}]{0,6}|[aAK.]{0,8}") {
            let search = Search::new(&wanted).unwrap().unwrap();
            prop_assert_eq!(search.is_in(&text), search.regex.is_match(&text));
        }
    }
}
