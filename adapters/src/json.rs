//! JSON text as other programs write it.

use serde::Deserialize;
use tenko_schemas::without_lone_surrogates;

/// Parses a JSON object, with the error in the form that the readers of files want.
pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    // serde would also fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err("not a JSON object".to_owned());
    }
    serde_json::from_str(text).map_err(|cause| cause.to_string())
}

/// Valid JSON without its white space, or halves of surrogate pairs.
pub fn tidy(json: &str) -> String {
    let (mut tidied, mut in_string, mut is_escaped) = (without_lone_surrogates(json), false, false);
    tidied.retain(|letter| {
        in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        in_string || !letter.is_ascii_whitespace()
    });
    tidied
}

#[test]
fn only_white_space_and_half_pairs_change() {
    let json = "{\r\n  \"a b\": [1, \"\\\" \\\\\", \"\\ud83d\\ude00 \\uD83D é\\ude00\\\\ud83d\"]\n}";
    assert_eq!(tidy(json), "{\"a b\":[1,\"\\\" \\\\\",\"\\ud83d\\ude00 \\ufffd é\\ufffd\\\\ud83d\"]}");
}
