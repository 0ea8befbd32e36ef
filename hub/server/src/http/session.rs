//! A browser's sign-in: a cookie with the time that it ends, signed with the token.
//!
//! Nothing is stored, so a session outlives a restart, holds on every hub with that token, and ends when it changes.

use axum::http::{HeaderMap, HeaderValue, header, uri::Authority};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::hmac;
use tenko_schemas::Time;

const LIFE_SECONDS: i64 = 30 * 86_400;

/// The value of the request's cookie called `name`.
pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // As bytes, because another program on this host may have set a cookie that is not ASCII.
    let pairs = headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|it| *it == b';'));
    pairs.filter_map(|pair| str::from_utf8(pair).ok()).find_map(|it| it.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The `Set-Cookie` that signs a browser out.
pub fn end(headers: &HeaderMap) -> HeaderValue {
    set(headers, "", 0)
}

pub(super) fn begin(headers: &HeaderMap, token: &str, now: Time) -> HeaderValue {
    let until = now.0 / 1000 + LIFE_SECONDS;
    let signature = hmac::sign(&key(token), &claim(until));
    set(headers, &format!("{until}.{}", BASE64.encode(signature)), LIFE_SECONDS)
}

pub(super) fn is_signed(headers: &HeaderMap, token: &str, now: Time) -> bool {
    let parts = || {
        let (until, signature) = cookie(headers, &name(headers))?.split_once('.')?;
        until.parse::<i64>().ok().zip(BASE64.decode(signature).ok())
    };
    parts().is_some_and(|(until, signature)| {
        now.0 / 1000 < until && hmac::verify(&key(token), &claim(until), &signature).is_ok()
    })
}

fn key(token: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes())
}

fn claim(until: i64) -> Vec<u8> {
    format!("tenko session 1 until {until}").into()
}

/// Browsers share cookies between a host's ports, so two hubs on one host need two names.
fn name(headers: &HeaderMap) -> String {
    let port = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()?.port_u16());
    format!("tenko_session_{}", port.unwrap_or_default())
}

/// `Lax`, so that a link in a chat message opens signed in.
fn set(headers: &HeaderMap, value: &str, seconds: i64) -> HeaderValue {
    let is_tls = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_tls { "; Secure" } else { "" };
    let cookie = format!("{}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}", name(headers));
    cookie.try_into().expect("every part is ASCII")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_back(cookie: &str) -> HeaderMap {
        HeaderMap::from_iter([(header::COOKIE, format!("other=é; {cookie}").into_bytes().try_into().unwrap())])
    }

    #[test]
    fn a_session_holds_for_its_token_and_its_time_alone() {
        let set = begin(&HeaderMap::new(), "secret", Time(0));
        let (cookie, last) = (set.to_str().unwrap().split(';').next().unwrap(), Time(LIFE_SECONDS * 1000 - 1));
        assert!(is_signed(&sent_back(cookie), "secret", last));
        assert!(!is_signed(&sent_back(cookie), "secret", Time(last.0 + 1)));
        assert!(!is_signed(&sent_back(cookie), "changed", last));
        assert!(!is_signed(&sent_back(&cookie.replacen('=', "=9", 1)), "secret", last));
    }

    #[test]
    fn a_session_begun_over_tls_stays_on_it() {
        let headers = HeaderMap::from_iter([(header::ORIGIN, HeaderValue::from_static("https://hub.example"))]);
        assert!(begin(&headers, "secret", Time(0)).to_str().unwrap().ends_with("; Secure"));
    }
}
