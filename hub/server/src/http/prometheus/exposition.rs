//! `/metrics`: the present, for a Prometheus to scrape.

use std::fmt::Write;

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tenko_fold::View;
use tenko_promql::{Budget, Error, Labels, NAME, Need, Selection, Selector, Steps};
use tenko_schemas::api::Receiver;
use tenko_store::Lookback;

use super::{
    catalog::{METRICS, type_of},
    series::History,
};
use crate::{
    Hub, heavy,
    http::{ApiError, HubState, Params, Route, history::status_of, readiness},
};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn route() -> Route {
    Route::get("/metrics", "The fleet's and the hub's own series", scrape).params::<Scope>().answers_as("text/plain")
}

#[derive(Deserialize, JsonSchema)]
struct Scope {
    /// Adds the series of each agent.
    #[serde(default)]
    agents: bool,
}

async fn scrape(State(hub): HubState, Params(Scope { agents }): Params<Scope>) -> Result<Response, ApiError> {
    let (own_hub, now) = (hub.clone(), super::now(&hub));
    let write = move |lookback: &Lookback, budget: &Budget| {
        let mut text = Text::default();
        text.hub(&own_hub, &lookback.view);
        // Until then the fold is somewhere in the past.
        if own_hub.progress.borrow().started {
            text.fleet(lookback, now.max(lookback.view.now().0), agents, budget)?;
        }
        Ok(text.0)
    };
    // The hub's own health does not queue behind heavy queries.
    let text = match agents {
        true => heavy::run(&hub, heavy::TIME_LIMIT, write).await,
        false => hub.glance(move |it| write(&it.lookback(), &Budget::new(heavy::TIME_LIMIT))).await,
    };
    let text = text.map_err(|cause: Error| ApiError::new(status_of(&cause), cause))?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response())
}

#[derive(Default)]
struct Text(String);

impl Text {
    fn metric(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let text = &mut self.0;
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {}", type_of(name));
        for (labels, value) in series {
            text.push_str(name);
            let mut before = '{';
            for (name, value) in labels.iter().filter(|(name, _)| *name != NAME) {
                let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
                let _ = write!(text, "{}{name}=\"{value}\"", std::mem::replace(&mut before, ','));
            }
            let _ = writeln!(text, "{} {value}", if before == ',' { "}" } else { "" });
        }
    }

    fn hub(&mut self, hub: &Hub, view: &View) {
        let (summary, core) = (view.summary(), &view.core);
        let is_ready = readiness(hub).is_ok();
        let is_watching = view.deadlines_may_fire() && !hub.intake.is_turning_away() && hub.fault.borrow().is_none();
        let lag = hub.lag.borrow().as_secs_f64();
        let (behind, leads) = (hub.progress.borrow().behind as f64, *hub.leads.borrow());
        for (name, help, value) in [
            ("tenko_ready", "1 if the hub has caught up with the log and NATS answers.", is_ready.into()),
            ("tenko_watching", "0 in a blind spell and the 10 s after it, when no deadline fires.", is_watching.into()),
            ("tenko_nats_connected", "1 if the hub is connected to NATS.", hub.log.is_connected().into()),
            ("tenko_leader", "1 if this hub publishes changes and notifies.", leads.into()),
            ("tenko_lag_seconds", "How long the oldest record that is not yet folded has waited.", lag),
            ("tenko_lag_records", "Records of the log that are not yet folded.", behind),
            ("tenko_events_folded_total", "Events folded since the log began.", core.events as f64),
            ("tenko_events_refused_total", "Events in the log that were invalid or past a limit.", core.refused as f64),
            ("tenko_changes_total", "Changes since the log began.", core.last_change.number as f64),
            ("tenko_findings", "Findings that are open.", summary.findings as f64),
        ] {
            self.metric(name, help, [(Labels::default(), value)]);
        }
        let version = Labels::from_iter([("version", env!("CARGO_PKG_VERSION"))]);
        self.metric("tenko_build_info", "1, with the hub's version.", [(version, 1.0)]);

        let receivers = hub.settings.receivers.get();
        let mut of_receivers = |name, help, value: fn(&Receiver) -> u64| {
            let series = receivers.iter().map(|it| (Labels::from_iter([("receiver", &*it.name)]), value(it) as f64));
            self.metric(name, help, series);
        };
        of_receivers("tenko_receiver_failing", "1 if the latest attempt failed.", |it| {
            it.failing_since.is_some().into()
        });
        of_receivers("tenko_receiver_delivered_total", "Messages that the receiver took.", |it| it.delivered);
        of_receivers("tenko_receiver_failures_total", "Attempts that failed.", |it| it.failures);
        of_receivers("tenko_receiver_dropped_total", "Messages that were given up.", |it| it.dropped);
    }

    fn fleet(&mut self, lookback: &Lookback, now: i64, with_agents: bool, budget: &Budget) -> Result<(), Error> {
        let need = Need::Steps(Steps::instant(now));
        let selection = Selection { selector: &Selector::default(), from: now, to: now, need };
        for metric in METRICS.iter().filter(|metric| with_agents || !metric.is_per_agent()) {
            let series = History::new(lookback).select_of(metric, selection, budget)?.into_iter();
            self.metric(metric.name, metric.help, series.filter_map(|it| Some((it.labels, it.spans.last()?.value))));
        }
        Ok(())
    }
}
