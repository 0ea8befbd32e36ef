//! Who may ask.

use std::net::IpAddr;

use axum::{
    extract::Request,
    http::{StatusCode, header, uri::Authority},
};
use subtle::ConstantTimeEq;

use super::ApiError;

pub struct Access {
    pub token: Option<String>,
}

impl Access {
    pub(super) fn check(&self, request: &Request) -> Result<(), ApiError> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).or_else(|| request.uri().authority().map(Authority::as_str));
        // Any page that the user has open can make the browser call a loopback address.
        if let Some(origin) = text(header::ORIGIN)
            && !origin.split_once("://").zip(host).is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(host))
        {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "the request's Origin is another site"));
        }
        let Some(token) = &self.token else {
            // Such a page can also point a name of its own at that address.
            let refusal = "the request's Host is not this machine; to use another name, set TENKO_TOKEN";
            return if host.is_none_or(is_loopback) {
                Ok(())
            } else {
                Err(ApiError::new(StatusCode::FORBIDDEN, refusal))
            };
        };
        let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            _ if is_public(request.uri().path()) => Ok(()),
            Some((_, given)) if given.trim().as_bytes().ct_eq(token.as_bytes()).into() => Ok(()),
            Some(_) => Err(ApiError::new(StatusCode::UNAUTHORIZED, "the token is wrong")),
            None => {
                Err(ApiError::new(StatusCode::UNAUTHORIZED, "send the hub's token as `Authorization: Bearer TOKEN`"))
            }
        }
    }
}

fn is_public(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz")
}

fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(name, _)| name);
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    address.is_ok_and(|address| address.is_loopback()) || name.trim_end_matches('.').eq_ignore_ascii_case("localhost")
}
