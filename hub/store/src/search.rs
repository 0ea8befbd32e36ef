//! Finding text in any letter case.

use std::hint::black_box;

use regex::{Regex, RegexBuilder};
use tenko_fold::Agent;

use crate::{Error, Result};

const SEARCH_BYTES: usize = 1024;
/// Up to here, comparing at each likely place beats starting the regex. Past it, only the regex stays linear.
const SHORT_BYTES: usize = 256;
const BATCH: usize = 64;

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

/// Visits agents in batches whose texts are already in the processor's cache.
///
/// The texts lie all over the heap, and a search would wait for each in turn. Short loops let the waits overlap.
pub fn warmed<'a>(mut agents: impl Iterator<Item = &'a Agent>, mut visit: impl FnMut(&[&'a Agent])) {
    fn touch(batch: &[&Agent], read: impl Fn(&Agent) -> usize) {
        black_box(batch.iter().map(|agent| read(agent)).sum::<usize>());
    }
    let length = |text: &Option<Box<str>>| text.as_deref().map_or(0, str::len);
    let ends = |text: &Option<Box<str>>| match text.as_deref().map(str::as_bytes) {
        Some([first, .., last]) => usize::from(first ^ last),
        _ => 0,
    };
    let mut batch = Vec::with_capacity(BATCH);
    loop {
        batch.clear();
        batch.extend(agents.by_ref().take(BATCH));
        if batch.is_empty() {
            return;
        }
        touch(&batch, |it| it.name.len() + it.source as usize + it.told.health as usize);
        touch(&batch, |it| length(&it.status.task) + length(&it.status.step));
        touch(&batch, |it| length(&it.profile.role) + it.profile.labels.len());
        touch(&batch, |it| ends(&it.status.task) + ends(&it.status.step) + ends(&it.profile.role));
        touch(&batch, |it| it.profile.labels.iter().map(|(_, value)| value.len()).sum());
        visit(&batch);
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
