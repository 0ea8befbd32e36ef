//! Who may ask for what.

use std::{net::IpAddr, sync::Arc};

use anyhow::ensure;
use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use subtle::ConstantTimeEq;
use tenko_schemas::{Time, subjects};

use super::{ApiError, session};

/// Where a browser with no session is sent. `next` says where it was going.
pub const SIGN_IN: &str = "/sign-in";

/// What a token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    All,
    Read,
    /// Sending events. An agent that holds it cannot see the others, or silence its own alarm.
    Write,
}

impl Right {
    fn allows(self, method: &Method, path: &str) -> Result<(), &'static str> {
        // Grafana sends its queries as forms.
        let reads = method.is_safe() || path.starts_with("/api/v1/");
        let sends = method == Method::POST && matches!(path, "/v1/events" | "/v1/logs" | "/v1/traces" | "/v1/metrics");
        match self {
            Self::Read if !reads => Err("the read token cannot change anything"),
            Self::Write if !sends => Err("the write token only sends events"),
            _ => Ok(()),
        }
    }
}

/// The hub's tokens. With none, all is allowed from this machine.
#[derive(Clone)]
pub struct Access(Arc<[(Right, String)]>);

impl Access {
    /// A blank token counts as none.
    pub fn new(all: Option<&str>, read: Option<&str>, write: Option<&str>) -> anyhow::Result<Self> {
        let mut tokens: Vec<(Right, String)> = Vec::new();
        for (right, token) in [(Right::All, all), (Right::Read, read), (Right::Write, write)] {
            let Some(token) = token.map(str::trim).filter(|token| !token.is_empty()) else { continue };
            ensure!(right == Right::All || !tokens.is_empty(), "a read or write token needs TENKO_TOKEN beside it");
            ensure!(tokens.iter().all(|(_, other)| other != token), "two of the hub's tokens are the same");
            tokens.push((right, token.to_owned()));
        }
        Ok(Self(tokens.into()))
    }

    /// The token that allows everything.
    pub fn token(&self) -> Option<&str> {
        self.0.first().map(|(_, token)| token.as_str())
    }

    /// What the request's bearer token, or else its session, allows.
    pub fn right(&self, headers: &HeaderMap) -> Result<Right, ApiError> {
        let refuse = |message| ApiError::new(StatusCode::UNAUTHORIZED, message);
        if self.0.is_empty() {
            return Ok(Right::All);
        }
        let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        if let Some((_, given)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            return self.find(given).map(|(right, _)| *right).ok_or_else(|| refuse("the token is wrong"));
        }
        let signer = self.0.iter().find(|(_, token)| session::is_signed(headers, token, Time::now()));
        signer.map(|(right, _)| *right).ok_or_else(|| refuse("send the hub's token as `Authorization: Bearer TOKEN`"))
    }

    /// The `Set-Cookie` that signs a browser in.
    pub fn sign_in(&self, given: &str, headers: &HeaderMap) -> Result<HeaderValue, &'static str> {
        match self.find(given) {
            None => Err("That token is wrong."),
            Some((Right::Write, _)) => Err("That token only sends events. Use the hub's token, or its read token."),
            Some((_, token)) => Ok(session::begin(headers, token, Time::now())),
        }
    }

    fn find(&self, given: &str) -> Option<&(Right, String)> {
        self.0.iter().find(|(_, token)| given.trim().as_bytes().ct_eq(token.as_bytes()).into())
    }

    fn check(&self, request: &Request) -> Result<(), ApiError> {
        let forbid = |message| ApiError::new(StatusCode::FORBIDDEN, message);
        let (headers, path) = (request.headers(), request.uri().path());
        let host = text(headers, header::HOST).or_else(|| request.uri().authority().map(Authority::as_str));
        // Any page that the user has open can make the browser call a loopback address, or send the session.
        if let Some(origin) = text(headers, header::ORIGIN)
            && !origin.split_once("://").zip(host).is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(host))
        {
            return Err(forbid("the request's Origin is another site"));
        }
        // Such a page can also point a name of its own at that address.
        if self.0.is_empty() && !host.is_none_or(is_loopback) {
            return Err(forbid("the request's Host is not this machine; to use another name, set TENKO_TOKEN"));
        }
        if is_public(path) {
            return Ok(());
        }
        self.right(headers)?.allows(request.method(), path).map_err(forbid)
    }
}

pub(super) async fn admit(State(access): State<Access>, request: Request, next: Next) -> Response {
    let Err(refusal) = access.check(&request) else { return next.run(request).await };
    let is_browser = text(request.headers(), header::ACCEPT).is_some_and(|types| types.contains("text/html"));
    if refusal.status != StatusCode::UNAUTHORIZED || !is_browser {
        return refusal.into_response();
    }
    let wanted = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
    let wanted = subjects::token(wanted.map_or("/", |wanted| wanted.as_str()));
    Redirect::to(&format!("{SIGN_IN}?next={wanted}")).into_response()
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_public(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz" | SIGN_IN | "/sign-out") || path.starts_with("/static/")
}

fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(name, _)| name);
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    address.is_ok_and(|address| address.is_loopback()) || name.trim_end_matches('.').eq_ignore_ascii_case("localhost")
}
