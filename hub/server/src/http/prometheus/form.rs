//! The parameters of a Prometheus request, from its form and its URL.

use std::{sync::Arc, time::Duration};

use axum::extract::{FromRequest, Request};
use tenko_promql::{Error, parse_duration};
use tenko_schemas::{Time, clip};

use super::Failure;
use crate::{Hub, heavy, http::Body};

/// From the year 9999 on, sums of times could overflow.
const LATEST_SECOND: f64 = 253_402_300_799.0;
const FORM_BYTES: usize = 1 << 20;

pub struct Form(Vec<(String, String)>);

impl FromRequest<Arc<Hub>> for Form {
    type Rejection = Failure;

    /// Also waits until the hub has caught up with its log.
    async fn from_request(request: Request, hub: &Arc<Hub>) -> Result<Self, Failure> {
        let url = request.uri().clone();
        let body = Body::from_request(request, hub).await.map_err(Failure)?;
        if body.bytes.len() > FORM_BYTES {
            return Err(Error::BadData(format!("the form has more than {FORM_BYTES} bytes")).into());
        }
        hub.reach(0).await.map_err(|cause| Failure(cause.into()))?;
        let parts = [&body.bytes[..], url.query().unwrap_or_default().as_bytes()];
        Ok(Self(parts.into_iter().flat_map(|part| url::form_urlencoded::parse(part).into_owned()).collect()))
    }
}

impl Form {
    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, value)| own == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &'static str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn required<T>(
        &self,
        name: &'static str,
        read: impl Fn(&Self, &'static str) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        read(self, name)?.ok_or_else(|| Error::BadData(format!("the parameter {name:?} is missing")))
    }

    fn read<T>(&self, name: &'static str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, Error> {
        let invalid = |cause| Error::BadData(format!("invalid parameter {name:?}: {cause}"));
        self.get(name).map(|typed| parse(typed.trim())).transpose().map_err(invalid)
    }

    /// In milliseconds since 1970.
    pub fn time(&self, name: &'static str) -> Result<Option<i64>, Error> {
        self.read(name, |typed| match typed.parse::<f64>() {
            Ok(seconds) if seconds.abs() <= LATEST_SECOND => Ok((seconds * 1000.0).round() as i64),
            _ => typed.parse().map(|Time(millis)| millis).map_err(|cause| format!("{cause}, or seconds since 1970")),
        })
    }

    /// In milliseconds.
    pub fn duration(&self, name: &'static str) -> Result<Option<i64>, Error> {
        self.read(name, |typed| parse_duration(typed).map_err(|cause| cause.to_string()))
    }

    pub fn time_limit(&self) -> Result<Duration, Error> {
        let asked = self.duration("timeout")?.map(|millis| Duration::from_millis(millis.unsigned_abs()));
        Ok(asked.unwrap_or(Duration::MAX).min(heavy::TIME_LIMIT))
    }

    /// How many items a list may have.
    pub fn limit(&self) -> Result<usize, Error> {
        let count = |typed: &str| typed.parse().map_err(|_| format!("{:?} is not a count", clip(typed, 64)));
        Ok(self.read("limit", count)?.filter(|limit| *limit > 0).unwrap_or(usize::MAX))
    }
}
