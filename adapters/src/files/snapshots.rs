//! Files that are replaced whole.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::Path,
};

use serde::{Deserialize, Serialize};
use tenko_schemas::{Time, clip, printable};
use xxhash_rust::xxh3::xxh3_64;

use super::{Stamp, decode, folder::open};

pub const FILE_BYTES: u64 = 1 << 30;
/// A file that cannot be parsed is taken for half written until it has stayed so for this long.
const WRITING_MS: i64 = 2000;

#[derive(Debug, PartialEq, Eq)]
pub enum Reading<T> {
    /// New content, and when it was written.
    Changed(T, Time),
    /// As before, or half written, or broken: the last good reading stands.
    Same,
    /// It was there, and is not.
    Gone,
}

/// What was last read of each file, by a name of the caller's choice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshots(BTreeMap<String, Seen>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Seen {
    stamp: Option<Stamp>,
    /// Of the last content that parsed.
    hash: Option<u64>,
    problem: Option<String>,
}

impl Snapshots {
    /// Hands the file's text to `parse` if it has changed. An unchanged file costs one `stat`.
    pub fn read<T>(
        &mut self,
        name: &str,
        path: &Path,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> io::Result<Reading<T>> {
        let stamp = Stamp::of(path)?;
        if stamp.is_some() && self.0.get(name).is_some_and(|seen| seen.stamp == stamp) {
            return Ok(Reading::Same);
        }
        let Some((stamp, file)) = stamp.zip(open(path)?) else {
            return Ok(self.0.remove(name).map_or(Reading::Same, |_| Reading::Gone));
        };
        // Judged before the read, so that a write during a long one is not missed.
        let settled = stamp.settled();
        let seen = self.0.entry(name.to_owned()).or_default();
        let parsed = if stamp.bytes > FILE_BYTES {
            Err(format!("{} bytes is over the limit of {FILE_BYTES}", stamp.bytes))
        } else {
            let mut bytes = Vec::with_capacity(stamp.bytes as usize + 1);
            file.take(FILE_BYTES).read_to_end(&mut bytes)?;
            let hash = Some(xxh3_64(&bytes));
            if seen.hash == hash { Ok(None) } else { parse(&decode(&bytes)).map(|value| Some((value, hash))) }
        };
        match parsed {
            Ok(changed) => {
                (seen.stamp, seen.problem) = (settled, None);
                let Some((value, hash)) = changed else { return Ok(Reading::Same) };
                seen.hash = hash;
                return Ok(Reading::Changed(value, stamp.modified()));
            }
            Err(_) if (Time::now().0 - stamp.modified().0).abs() < WRITING_MS => seen.stamp = None,
            Err(problem) => {
                let problem = printable(clip(&problem, 400)).into_owned();
                if seen.problem.as_ref() != Some(&problem) {
                    tracing::warn!(file = ?path, "{problem}; the last good reading stands");
                }
                (seen.stamp, seen.problem) = (settled, Some(problem));
            }
        }
        Ok(Reading::Same)
    }

    /// The files that were there at their last reading.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The files that have stayed unreadable, and why.
    pub fn problems(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, seen)| Some((name.as_str(), seen.problem.as_deref()?)))
    }
}
