//! Files of JSON Lines that grow at the end, and now and then are cut, replaced or made again.
//!
//! A line's `cursor` and `position` come from the file's content alone: its first line, and each line's own
//! time. So reading it again with no checkpoint gives the same ones, and the hub drops the repeats.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use tenko_schemas::{Time, clip, printable, saved::without_bom};
use xxhash_rust::xxh3::xxh3_64;

use super::{Stamp, decode, folder::open, parse_json};

pub const LINE_BYTES: usize = 16 << 20;
/// A line's events take the positions from [`Line::position`] up to one less than this above it.
pub const EVENTS_PER_LINE: u64 = 4;
const POSITIONS_PER_MS: u64 = 1024;
/// One call reads about this much, so that a long file does not have to fit in memory.
const CHUNK_BYTES: usize = 1 << 20;
/// The bytes before the offset whose hash proves that the file is still the one that was read.
const PROOF_BYTES: u64 = 1024;
/// The latest lines, by which the place is found again in a rewritten file.
const ANCHORS: usize = 8;
/// The latest files stay open, so that their last lines can still be read after a rename or a delete.
const HELD_FILES: usize = 32;
const LOGGED_BAD_LINES: u64 = 100;

/// How far each file has been read, by a name that stays the same if the watched folder moves.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tails {
    tails: BTreeMap<String, Tail>,
    #[serde(skip)]
    held: VecDeque<(String, File)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Tail {
    /// The file as it was when it had been read to its end.
    stamp: Option<Stamp>,
    place: Place,
    proof: u64,
    /// The hash of the first line, which tells this file from others that had its name.
    first: Option<u64>,
    anchors: VecDeque<u64>,
    mark: Mark,
    bad_lines: u64,
    last_bad: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Place {
    offset: u64,
    /// Line ends before the offset.
    lines: u64,
    /// The offset is inside a line that is over the limit.
    skipping: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Mark {
    position: u64,
    /// Positions up to here were given before the file was rewritten.
    floor: u64,
}

/// One line that is not blank, without its line end.
pub struct Line<'a> {
    pub text: &'a str,
    /// The `cursor` for its events.
    pub cursor: &'a str,
    mark: &'a mut Mark,
}

impl Line<'_> {
    /// The `position` of its first event, given the time that the line states. `None` for a line already read.
    pub fn position(&mut self, at: Time) -> Option<u64> {
        let by_time = at.0.clamp(0, 1 << 42) as u64 * POSITIONS_PER_MS;
        self.mark.position = by_time.max(self.mark.position + EVENTS_PER_LINE);
        Some(self.mark.position).filter(|position| *position > self.mark.floor)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub bytes: u64,
    /// Call again: the end has not been reached.
    pub more: bool,
}

impl Tails {
    /// Hands new lines to `each`. One that it refuses is counted and logged. An unchanged file costs one `stat`.
    pub fn read(
        &mut self,
        name: &str,
        path: &Path,
        mut each: impl FnMut(Line<'_>) -> Result<(), String>,
    ) -> io::Result<Progress> {
        let stamp = Stamp::of(path)?;
        if stamp.is_some() && self.tails.get(name).is_some_and(|tail| tail.stamp == stamp) {
            return Ok(Progress::default());
        }
        let held = self.held.iter().position(|held| held.0 == name).and_then(|index| self.held.remove(index));
        let file = match held {
            Some((_, file)) => Some(file),
            None if stamp.is_some() => open(path)?,
            None => None,
        };
        let Some(file) = file else { return Ok(Progress::default()) };
        let opened = Stamp::from(&file.metadata()?);
        let settled = opened.settled();
        let tail = self.tails.entry(name.to_owned()).or_default();
        let progress = tail.read(name, path, &file, opened.bytes, &mut each)?;
        let is_current = stamp.is_some_and(|stamp| stamp.inode == opened.inode);
        tail.stamp = settled.filter(|_| is_current && !progress.more);
        if is_current || progress.more {
            let index = if progress.bytes > 0 { 0 } else { self.held.len() };
            self.held.insert(index, (name.to_owned(), file));
            self.held.truncate(HELD_FILES);
        }
        Ok(Progress { more: progress.more || (!is_current && stamp.is_some()), ..progress })
    }

    /// How much of a file of this size has not been read.
    pub fn unread(&self, name: &str, bytes: u64) -> u64 {
        bytes.saturating_sub(self.tails.get(name).map_or(0, |tail| tail.place.offset))
    }

    /// The files that are held open. Read them even if they are no longer listed.
    pub fn held(&self) -> impl Iterator<Item = &str> {
        self.held.iter().map(|held| held.0.as_str())
    }

    /// Each file with skipped lines: how many, and the number and fault of the last.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, u64, &str)> {
        self.tails.iter().filter_map(|(name, tail)| Some((&**name, tail.bad_lines, tail.last_bad.as_deref()?)))
    }
}

impl Tail {
    fn read(
        &mut self,
        name: &str,
        path: &Path,
        file: &File,
        bytes: u64,
        each: &mut impl FnMut(Line<'_>) -> Result<(), String>,
    ) -> io::Result<Progress> {
        if self.place.offset > 0 && (bytes < self.place.offset || proof(file, self.place.offset)? != self.proof) {
            // A rewrite in place passes through an empty file, which says nothing yet.
            if !self.find_place(file, bytes)? {
                return Ok(Progress::default());
            }
        }
        let (start, mut place, mut cursor) = (self.place.offset, self.place, None);
        let more = read_chunk(file, bytes, &mut place, |line, after| {
            let outcome = line.and_then(|line| {
                let hash = xxh3_64(line);
                let first = *self.first.get_or_insert(hash);
                if self.anchors.len() == ANCHORS {
                    self.anchors.pop_front();
                }
                self.anchors.push_back(hash);
                let cursor = cursor.get_or_insert_with(|| format!("{:016x}{first:016x}", xxh3_64(name.as_bytes())));
                each(Line { text: &decode(line), cursor, mark: &mut self.mark })
            });
            if let Err(problem) = outcome {
                self.refuse(path, after.lines + 1, &problem);
            }
        })?;
        self.place = place;
        self.proof = proof(file, place.offset)?;
        Ok(Progress { bytes: place.offset - start, more })
    }

    /// Moves to the end of what a rewritten file has kept. False if it has no whole line yet.
    fn find_place(&mut self, file: &File, bytes: u64) -> io::Result<bool> {
        let (mut place, mut first, mut anchored) = (Place::default(), None, None);
        while read_chunk(file, bytes, &mut place, |line, after| {
            let Ok(hash) = line.map(xxh3_64) else { return };
            first.get_or_insert(hash);
            if self.anchors.contains(&hash) {
                anchored = Some(after);
            }
        })? {}
        if first.is_none() {
            return Ok(false);
        }
        if first != self.first {
            self.mark = Mark::default();
        } else if anchored.is_none() {
            self.mark = Mark { position: 0, floor: self.mark.position.max(self.mark.floor) };
        }
        if anchored.is_none() {
            (self.bad_lines, self.last_bad) = (0, None);
        }
        (self.first, self.place) = (first, anchored.unwrap_or_default());
        Ok(true)
    }

    fn refuse(&mut self, path: &Path, line: u64, problem: &str) {
        let problem = printable(clip(problem, 400)).replace(" at line 1 column", " at column");
        self.bad_lines += 1;
        if self.bad_lines <= LOGGED_BAD_LINES || self.bad_lines.is_power_of_two() {
            tracing::warn!(skipped = self.bad_lines, "{path:?} line {line} is skipped: {problem}");
        }
        self.last_bad = Some(format!("line {line}: {problem}"));
    }
}

/// Hands over the whole lines of the next chunk, each with the place of its line end. True if more follows.
fn read_chunk(
    file: &File,
    bytes: u64,
    place: &mut Place,
    mut each: impl FnMut(Result<&[u8], String>, Place),
) -> io::Result<bool> {
    let (start, left) = (place.offset, bytes.saturating_sub(place.offset));
    let mut chunk = read_at(file, start, left.min(CHUNK_BYTES as u64))?;
    if chunk.len() == CHUNK_BYTES && memchr::memchr2(b'\n', b'\r', &chunk).is_none() {
        chunk = read_at(file, start, left.min(LINE_BYTES as u64 + 1))?;
    }
    if start == 0 && matches!(*chunk, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        each(Err("the file is UTF-16; save it as UTF-8".to_owned()), *place);
        place.offset = bytes;
        return Ok(false);
    }
    let mut from = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', &chunk) {
        let line = trimmed(&chunk[from..end]);
        if !std::mem::take(&mut place.skipping) && !line.is_empty() {
            each(Ok(line), Place { offset: start + end as u64, ..*place });
        }
        let ends_line = chunk[end] == b'\n' || chunk.get(end + 1).is_some_and(|next| *next != b'\n');
        place.lines += u64::from(ends_line);
        from = end + 1;
    }
    let (rest, at_end) = (&chunk[from..], chunk.len() as u64 == left);
    let after = Place { offset: start + chunk.len() as u64, ..*place };
    if place.skipping || rest.len() > LINE_BYTES {
        if !place.skipping {
            each(Err(format!("over the limit of {LINE_BYTES} bytes")), after);
        }
        *place = Place { skipping: true, ..after };
    } else if at_end && trimmed(rest).ends_with(b"}") && parse_json::<IgnoredAny>(&decode(trimmed(rest))).is_ok() {
        // A whole object cannot be half a line, so it need not wait for a line end that may never come.
        each(Ok(trimmed(rest)), after);
        *place = after;
    } else {
        place.offset = start + from as u64;
    }
    Ok(!at_end && place.offset > start)
}

fn trimmed(line: &[u8]) -> &[u8] {
    without_bom(line).trim_ascii()
}

fn proof(file: &File, offset: u64) -> io::Result<u64> {
    let bytes = offset.min(PROOF_BYTES);
    Ok(xxh3_64(&[read_at(file, 0, bytes)?, read_at(file, offset - bytes, bytes)?].concat()))
}

/// Gives less if the file has been cut meanwhile.
fn read_at(file: &File, offset: u64, bytes: u64) -> io::Result<Vec<u8>> {
    let (mut buffer, mut filled) = (vec![0; bytes as usize], 0);
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64)? {
            0 => break,
            read => filled += read,
        }
    }
    buffer.truncate(filled);
    Ok(buffer)
}
