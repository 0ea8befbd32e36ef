//! Finding the events in a message or a request body.

use serde_json::value::RawValue;

use crate::saved::without_bom;

/// The bytes of one event, not yet validated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// The line on which it begins, from 1.
    pub line: usize,
    pub json: &'a [u8],
}

/// Splits JSON Lines, an array, or objects printed over several lines. Blank lines and a BOM are skipped.
pub fn split_events(body: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let body = without_bom(body);
    let values = spread_values(body);
    let lines = values.is_none().then(|| lines(body));
    values.into_iter().flatten().chain(lines.into_iter().flatten())
}

/// Appends valid JSON, in which a line end can only be space between tokens.
#[inline]
pub fn push_on_one_line(to: &mut Vec<u8>, json: &[u8]) {
    let start = to.len();
    to.extend_from_slice(json);
    for end in memchr::memchr2_iter(b'\n', b'\r', json) {
        to[start + end] = b' ';
    }
}

fn lines(body: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', body).chain([body.len()]);
    ends.enumerate().filter_map(move |(index, end)| {
        let json = without_bom(&body[start..end]).trim_ascii();
        start = end + 1;
        (!json.is_empty()).then_some(Piece { line: index + 1, json })
    })
}

/// The values of a body that is valid JSON and not one object a line.
fn spread_values(body: &[u8]) -> Option<Vec<Piece<'_>>> {
    let first = lines(body).next()?;
    let values: Vec<&RawValue> = if first.json.starts_with(b"[") {
        match serde_json::from_slice(body) {
            Ok(values) => values,
            // A broken array is one bad piece, unless it is only the first of several lines.
            Err(cause) if cause.line() <= first.line + 1 && first.json.ends_with(b"]") => return None,
            Err(_) if lines(body).last()?.json.ends_with(b"}") => return None,
            Err(_) => return Some(vec![Piece { json: body.trim_ascii(), ..first }]),
        }
    } else if first.json.ends_with(b"}") && braces_balance(first.json) {
        return None;
    } else {
        serde_json::Deserializer::from_slice(body).into_iter().collect::<Result<_, _>>().ok()?
    };
    let (mut line, mut counted) = (1, 0);
    let pieces = values.into_iter().map(|value| {
        let start = value.get().as_ptr().addr() - body.as_ptr().addr();
        line += memchr::memchr_iter(b'\n', &body[counted..start]).count();
        counted = start;
        Piece { line, json: value.get().as_bytes() }
    });
    Some(pieces.collect())
}

/// Only a hint: a brace inside a string costs one more parse and changes no result.
fn braces_balance(line: &[u8]) -> bool {
    memchr::memchr_iter(b'{', line).count() == memchr::memchr_iter(b'}', line).count()
}
