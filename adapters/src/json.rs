//! JSON text as other programs write it.

use serde::Deserialize;

/// Parses a JSON object, with the error in the form that the readers of files want.
pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    // serde would also fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err("not a JSON object".to_owned());
    }
    serde_json::from_str(text).map_err(|cause| cause.to_string())
}

/// Valid JSON without its white space. Half a surrogate pair, which JavaScript leaves when it cuts a string and
/// which many readers refuse, becomes U+FFFD.
pub fn tidy(json: &str) -> String {
    let bytes = json.as_bytes();
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut tidied = String::with_capacity(json.len());
    let (mut at, mut copied, mut in_string) = (0, 0, false);
    let mut replace = |at: usize, length: usize, with: &str| {
        tidied.extend([&json[copied..at], with]);
        copied = at + length;
        length
    };
    while let Some(byte) = bytes.get(at) {
        at += match byte {
            b'"' => {
                in_string = !in_string;
                1
            }
            b'\\' => match (unit(at), unit(at + 6)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
                (Some(0xd800..0xe000), _) => replace(at, 6, "\u{fffd}"),
                _ => 2,
            },
            _ if in_string => memchr::memchr2(b'"', b'\\', &bytes[at..]).unwrap_or(bytes.len()),
            b' ' | b'\t' | b'\r' | b'\n' => replace(at, 1, ""),
            _ => 1,
        };
    }
    tidied + &json[copied..]
}

#[test]
fn only_white_space_and_half_pairs_change() {
    let json = "{\r\n  \"a b\": [1, \"\\\" \\\\\", \"\\ud83d\\ude00 \\uD83D é\\ude00\\\\ud83d\"]\n}";
    assert_eq!(tidy(json), "{\"a b\":[1,\"\\\" \\\\\",\"\\ud83d\\ude00 \u{fffd} é\u{fffd}\\\\ud83d\"]}");
}
