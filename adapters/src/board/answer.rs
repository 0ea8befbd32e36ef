//! The board's envelopes: a list, or why there is none.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tenko_schemas::client::LONGEST_ASKED_WAIT;

use crate::{files::decode, loose};

const WAIT_WHEN_NOT_TOLD: f64 = 60.0;

/// A fetch that tells nothing about any agent.
#[derive(Debug, PartialEq)]
pub struct Failure {
    pub reason: String,
    /// How long the board wants to be left alone.
    pub retry_after: Option<Duration>,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, retry_after: None }
    }
}

#[derive(Deserialize)]
struct List<'a> {
    ok: Option<bool>,
    #[serde(borrow, alias = "agents", alias = "messages")]
    items: Vec<&'a RawValue>,
}

/// The items of an answer that `read` can read. `retry_header` is its `Retry-After`.
pub fn items<T>(
    status: u16,
    retry_header: Option<Duration>,
    body: &[u8],
    read: impl Fn(Value) -> Option<T>,
) -> Result<Vec<T>, Failure> {
    let body = decode(body);
    let body = body.trim();
    let items = match (status, body.bytes().next()) {
        (200, Some(b'[')) => serde_json::from_str(body).ok(),
        (200, _) => {
            serde_json::from_str::<List>(body).ok().filter(|list| list.ok != Some(false)).map(|list| list.items)
        }
        _ => None,
    };
    let items: Vec<&RawValue> = items.ok_or_else(|| failure(status, retry_header, body))?;
    // One at a time, because a tree of the whole answer takes many times its size.
    let readable: Vec<T> = items.iter().filter_map(|item| read(serde_json::from_str(item.get()).ok()?)).collect();
    if readable.is_empty() && !items.is_empty() {
        return Err(format!("answered with {} items, and none has the expected fields", items.len()).into());
    }
    Ok(readable)
}

fn failure(status: u16, retry_header: Option<Duration>, body: &str) -> Failure {
    let parsed: Option<Value> = serde_json::from_str(body).ok();
    let json = parsed.as_ref().unwrap_or(&Value::Null);
    let error = &json["error"];
    let said: Vec<_> =
        [&error["code"], &error["message"], error].iter().filter_map(|it| loose::text(it, 200)).collect();
    let in_body = [&json["retryAfter"], &error["retryAfter"]].into_iter().find_map(loose::number);
    let asked = in_body.or(retry_header.map(|wait| wait.as_secs_f64()));
    let wait = asked
        .or((status == 429).then_some(WAIT_WHEN_NOT_TOLD))
        .map(|seconds| seconds.min(LONGEST_ASKED_WAIT.as_secs_f64()));
    let meaning = match status {
        200..300 if body.is_empty() => " with an empty body".to_owned(),
        200..300 if parsed.is_none() => " with a body that is not JSON".to_owned(),
        200..300 => " with no list of items".to_owned(),
        300..=399 => ", a redirect, which is not followed; give the final address".to_owned(),
        401 | 403 => "; check the token, and that --board-agent is the name it was minted for".to_owned(),
        404 => "; check --board-url".to_owned(),
        _ => wait.map(|seconds| format!("; waiting {seconds} s before the next call")).unwrap_or_default(),
    };
    let said = if said.is_empty() { String::new() } else { format!(" ({})", said.join(": ")) };
    Failure { reason: format!("answered {status}{said}{meaning}"), retry_after: wait.map(Duration::from_secs_f64) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::board::row::Row;

    fn rows(status: u16, header: Option<Duration>, body: &str) -> Result<usize, Failure> {
        items(status, header, body.as_bytes(), |row| Row::read(&row)).map(|rows| rows.len())
    }

    #[test]
    fn a_list_may_come_in_any_likely_envelope_and_a_bad_row_spoils_no_other() {
        for body in [
            r#"{"ok":true,"items":[{"agent":"a"},7,{"agent":null}],"count":3}"#,
            "\u{feff} {\"agents\":[{\"agent\":\"a\"}]}\r\n",
            r#"[{"agent":"a"}]"#,
        ] {
            assert_eq!(rows(200, None, body), Ok(1), "{body}");
        }
    }

    #[test]
    fn anything_else_is_a_failure_that_says_why() {
        for (status, body, why) in [
            (200, " \n", "empty body"),
            (204, "", "empty body"),
            (200, "<html>", "not JSON"),
            (200, r#"{"ok":true,"items":[{"agent":"a"}"#, "not JSON"),
            (200, "{}", "no list"),
            (200, r#"{"ok":false,"items":[],"error":{"code":"E_X","message":"broken"}}"#, "E_X: broken"),
            (200, r#"{"ok":true,"items":[{"name":"a"}]}"#, "expected fields"),
            (302, "", "redirect"),
            (401, r#"{"ok":false,"error":{"code":"E_AUTH","message":"no"}}"#, "401 (E_AUTH: no); check the token"),
            (404, r#"{"ok":true,"items":[]}"#, "404; check --board-url"),
        ] {
            let failure = rows(status, None, body).unwrap_err();
            assert!(failure.reason.contains(why) && failure.retry_after.is_none(), "{failure:?}");
        }
    }

    #[test]
    fn retry_after_is_found_wherever_it_is() {
        for (header, body, seconds) in [
            (None, r#"{"retryAfter":7}"#, 7),
            (None, r#"{"error":{"retryAfter":"8"}}"#, 8),
            (Some(Duration::from_secs(9)), "", 9),
            (None, "", 60),
            (None, r#"{"retryAfter":1e300}"#, 3600),
        ] {
            assert_eq!(rows(429, header, body).unwrap_err().retry_after, Some(Duration::from_secs(seconds)));
        }
    }
}
