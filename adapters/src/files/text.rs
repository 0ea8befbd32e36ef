//! Text as editors and shells save it.

use std::borrow::Cow;

use serde::Deserialize;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// UTF-8 or, by its mark, UTF-16, without the mark. A byte that fits neither becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).into()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => {
            let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
            // The strict check is several times faster than the lossy one.
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
        }
    }
}

/// Parses a JSON object, in the form that the readers here want from their callers.
pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    // serde would also fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err("not a JSON object".to_owned());
    }
    serde_json::from_str(text).map_err(|cause| cause.to_string())
}
