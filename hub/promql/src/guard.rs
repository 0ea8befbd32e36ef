//! Checks on a query's text. They come before the parser, which has no limit of depth and trusts its durations.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Error, limits};

const CENTURY_MILLIS: f64 = 100.0 * 366.0 * 86_400_000.0;
const UNITS: [f64; 7] = [31_536_000_000.0, 604_800_000.0, 86_400_000.0, 3_600_000.0, 60_000.0, 1000.0, 1.0];

static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    let parts = ["y", "w", "d", "h", "m", "s", "ms"].map(|unit| format!("(?:([0-9]{{1,9}}){unit})?"));
    Regex::new(&format!("^{}$", parts.concat())).expect("a fixed pattern")
});

/// Strings, comments, words, and any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#[^\r\n]*|[0-9A-Za-z_.]+|[=!]~|[=!<>]=|\S"#)
        .expect("a fixed pattern")
});

/// Milliseconds, from seconds or from Prometheus's spelling, such as `1h30m`.
pub fn parse_duration(typed: &str) -> Result<i64, Error> {
    let spelled = || {
        let parts = DURATION.captures(typed)?;
        let amounts = parts.iter().skip(1).map(|part| part.and_then(|part| part.as_str().parse().ok()).unwrap_or(0.0));
        Some(amounts.zip(UNITS).map(|(amount, unit)| amount * unit).sum())
    };
    match typed.parse::<f64>().ok().map(|seconds| (seconds * 1000.0).round()).or_else(spelled) {
        Some(millis) if (1.0..=CENTURY_MILLIS).contains(&millis) => Ok(millis as i64),
        _ => Err(Error::BadData(format!(
            "{:?} is not a duration from 1ms to 100y; write seconds, or such as 90s, 5m or 1h30m",
            &typed[..typed.floor_char_boundary(64)]
        ))),
    }
}

pub fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::BadData(format!("{what} is not supported"))
}

pub fn check(query: &str) -> Result<(), Error> {
    let past = |what: &str, limit: usize| Err(Error::BadData(format!("the query has more than {limit} {what}")));
    if query.len() > limits::QUERY_BYTES {
        return past("bytes", limits::QUERY_BYTES);
    }
    let (mut nesting, mut operators, mut patterns) = (0usize, 0, 0);
    let (mut in_matchers, mut in_range, mut after_offset) = (false, false, false);
    for token in TOKEN.find_iter(query).map(|token| token.as_str()).filter(|token| !token.starts_with('#')) {
        let is = |word: &str| token.eq_ignore_ascii_case(word);
        let is_number = token.starts_with(|c: char| c.is_ascii_digit() || c == '.') || is("inf") || is("nan");
        if is_number && (in_range || after_offset) {
            parse_duration(token)?;
        }
        after_offset = !in_matchers && (is("offset") || after_offset && matches!(token, "+" | "-"));
        match token {
            "(" => nesting += 1,
            ")" => nesting = nesting.saturating_sub(1),
            "{" | "}" => in_matchers = token == "{",
            "[" | "]" => in_range = token == "[",
            ":" if in_range => return Err(unsupported("a subquery")),
            "@" => return Err(unsupported("the @ modifier")),
            "=~" | "!~" => patterns += 1,
            "+" | "-" | "*" | "/" | "%" | "^" | "<" | ">" | "<=" | ">=" | "==" => operators += 1,
            "!=" if !in_matchers => operators += 1,
            // The lexer also reads `1or` as a number and a word.
            _ if token.starts_with(['"', '\'', '`']) => {}
            _ => {
                let word = token.to_ascii_lowercase();
                let is_keyword = |keyword: &str| word == keyword || is_number && word.contains(keyword);
                operators += usize::from(["and", "or", "unless", "atan2"].into_iter().any(is_keyword));
            }
        }
        if nesting > limits::NESTING {
            return past("levels of parentheses", limits::NESTING);
        }
        if operators > limits::OPERATORS {
            return past("operators", limits::OPERATORS);
        }
        if patterns > limits::PATTERNS {
            return past("regular expressions", limits::PATTERNS);
        }
    }
    Ok(())
}
