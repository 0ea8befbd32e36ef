//! One request for a view: who asks, in which time zone, and whether they already have it.

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use tenko_fold::View;
use tenko_schemas::{Time, api};
use tenko_server::{
    Hub,
    http::{self, Access, ApiError, Params, Right, session},
    turns,
};
use tenko_store::{AgentPaging, Filter, Lookback};
use tokio::sync::Semaphore;

use crate::{
    address::Address,
    layout::{self, Page},
    needs::Needs,
};

/// With no change, a view is made again this often, for its ages and totals.
const FRESH_MILLIS: i64 = 2000;
const FRESH_MILLIS_OF_THE_PAST: i64 = 10_000;
/// The parameters that hold a moment.
const MOMENTS: [&str; 3] = ["at", "since", "until"];

pub struct Visit {
    pub hub: Arc<Hub>,
    pub access: Access,
    pub headers: HeaderMap,
    pub address: Address,
    pub view: View,
    pub now: Time,
    pub zone: TimeZone,
    /// Whether to offer what changes something.
    pub may_act: bool,
    /// Why the hub's own knowledge may be out of date.
    pub fault: Option<String>,
    needs: OnceLock<Needs>,
}

impl FromRequestParts<Arc<Hub>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self, Infallible> {
        let access = parts.extensions.get::<Access>().expect("`pages` adds it").clone();
        let zone = session::cookie(&parts.headers, "tenko_zone").and_then(|name| TimeZone::get(name).ok());
        Ok(Self {
            hub: hub.clone(),
            address: Address::of(&parts.uri),
            view: hub.projection.view(),
            now: Time::now(),
            zone: zone.unwrap_or(TimeZone::UTC),
            may_act: access.right(&parts.headers).is_ok_and(|right| right == Right::All),
            fault: http::readiness(hub).err().map(|fault| fault.to_string()),
            headers: parts.headers.clone(),
            access,
            needs: OnceLock::new(),
        })
    }
}

impl Visit {
    pub async fn show(self, make: impl FnOnce(&Self) -> Result<Page, ApiError> + Send + 'static) -> Response {
        match self.lasting_address() {
            Ok(address) if address != self.address => return Redirect::to(&address.to_string()).into_response(),
            Ok(_) => {}
            Err(problem) => return self.refuse(problem),
        }
        let version = self.version();
        if self.headers.get(header::IF_NONE_MATCH).is_some_and(|held| *held == version) {
            return StatusCode::NOT_MODIFIED.into_response();
        }
        // A page of the past keeps its turn while it queues for history.
        static TURNS: [Semaphore; 2] = [turns(), turns()];
        let hub = self.hub.clone();
        hub.in_turn(&TURNS[usize::from(self.past().is_some())], move |_| {
            let response = match make(&self) {
                Ok(page) => layout::frame(&self, page).into_response(),
                Err(problem) => self.refuse(problem),
            };
            ([(header::ETAG, version)], response).into_response()
        })
        .await
    }

    pub fn refuse(&self, problem: ApiError) -> Response {
        (problem.status, layout::frame(self, layout::problem(self, &problem))).into_response()
    }

    pub fn needs(&self) -> &Needs {
        self.needs.get_or_init(|| Needs::of(self))
    }

    pub fn params<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        Params::parse(&self.address.query())
    }

    pub fn moment(&self, name: &str) -> Option<Time> {
        self.address.get(name)?.parse().ok()
    }

    /// The moment that the visitor has gone back to.
    pub fn past(&self) -> Option<Time> {
        self.moment("at").filter(|at| *at <= self.now)
    }

    /// The agents as they are, or were at the moment gone back to.
    pub fn agents(&self, filter: &Filter, paging: &AgentPaging) -> Result<api::Agents, ApiError> {
        let Some(at) = self.past() else { return Ok(self.hub.projection.agents(filter, paging)?) };
        let (filter, paging) = (filter.clone(), paging.clone());
        self.look_back(move |past| past.agents_at(at, &filter, &paging))
    }

    /// For a read whose cost grows with history, so that it shares the API's limits.
    pub fn look_back<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Lookback) -> tenko_store::Result<T> + Send + 'static,
    ) -> Result<T, ApiError> {
        tokio::runtime::Handle::current().block_on(http::look_back(&self.hub, read))
    }

    /// `time` in the visitor's zone, in a `strftime` format.
    pub fn clock(&self, time: Time, format: &str) -> String {
        self.zone.to_datetime(time.timestamp()).strftime(format).to_string()
    }

    /// The address with no blank parameter, and with moments that mean the same to whoever is sent the link.
    fn lasting_address(&self) -> Result<Address, ApiError> {
        MOMENTS.iter().try_fold(self.address.without(&[]), |address, name| match address.get(name) {
            Some(typed) if typed.parse::<Time>().is_err() => match Time::parse_typed(typed, self.now, &self.zone) {
                Ok(time) => Ok(address.with_time(name, time)),
                Err(cause) => Err(ApiError::bad_request(format!("`{name}`: {cause}"))),
            },
            _ => Ok(address),
        })
    }

    /// Differs once there is something new to see.
    fn version(&self) -> String {
        let (core, is_current) = (&self.view.core, self.fault.is_none());
        if self.address.path == "/runs/entry" || self.past().is_some() {
            return format!("W/\"{is_current}-{}\"", self.now.0 / FRESH_MILLIS_OF_THE_PAST);
        }
        // An operation leaves no note. Elsewhere, counting every event would redraw the page for each heartbeat.
        let news = if self.address.path == "/runs" { core.events } else { core.last_note };
        format!("W/\"{is_current}-{}-{}-{news}\"", self.now.0 / FRESH_MILLIS, core.last_change)
    }
}
