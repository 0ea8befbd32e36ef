//! Prometheus's query API, as Grafana's data source and `promtool` call it.

mod catalog;
mod counters;
mod exposition;
mod form;
mod series;

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    extract::{Path, State, rejection::PathRejection},
    handler::Handler,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use catalog::{METRICS, Metric};
use form::Form;
use serde::Serialize;
use serde_json::{Value, json};
use series::History;
use tenko_promql::{Error, Labels, NAME, Need, Query, Selection, Selector, Steps, Storage};
use tenko_schemas::Time;

use super::{ApiError, HubState, Json, Route, history::status_of, readiness};
use crate::{Hub, heavy};

/// Grafana picks the calls that it makes by this version. From 2.24 it asks for label values with `match[]`.
const API_VERSION: &str = "2.42.0";
const MOST_SELECTORS: usize = 64;

pub fn routes() -> Vec<Route> {
    fn both<T: 'static>(path: &'static str, summary: &'static str, handler: impl Handler<T, Arc<Hub>>) -> Vec<Route> {
        vec![Route::get(path, summary, handler.clone()), Route::post(path, summary, handler)]
    }
    let build =
        async || success(json!({ "version": API_VERSION, "revision": concat!("tenko-", env!("CARGO_PKG_VERSION")) }));
    [
        both("/api/v1/query", "Prometheus: evaluates `query` at `time`", instant),
        both("/api/v1/query_range", "Prometheus: evaluates `query` from `start` to `end` by `step`", range),
        both("/api/v1/series", "Prometheus: lists the series that `match[]` selects", list_series),
        both("/api/v1/labels", "Prometheus: lists the names of labels", label_names),
        both("/api/v1/query_exemplars", "Prometheus: there are no exemplars", async || success(json!([]))),
        vec![
            Route::get("/api/v1/label/{name}/values", "Prometheus: lists a label's values", label_values),
            Route::get("/api/v1/metadata", "Prometheus: describes the metrics", metadata),
            Route::get("/api/v1/rules", "Prometheus: there are no rules", async || success(json!({ "groups": [] }))),
            Route::get("/api/v1/status/buildinfo", "Prometheus: the version whose API this is", build),
            exposition::route(),
        ],
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// An error in Prometheus's shape.
pub struct Failure(ApiError);

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self(ApiError::new(status_of(&cause), cause))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let ApiError { status, message } = self.0;
        let kind = match status {
            StatusCode::UNPROCESSABLE_ENTITY => "execution",
            StatusCode::SERVICE_UNAVAILABLE => "timeout",
            StatusCode::INTERNAL_SERVER_ERROR => "internal",
            _ => "bad_data",
        };
        let message = tenko_schemas::clip(&message, 2000);
        (status, Json(json!({ "status": "error", "errorType": kind, "error": message }))).into_response()
    }
}

fn success(data: impl Serialize) -> Response {
    #[derive(Serialize)]
    struct Success<T> {
        status: &'static str,
        data: T,
    }
    Json(Success { status: "success", data }).into_response()
}

/// The log's clock may be ahead of this machine's.
fn now(hub: &Hub) -> i64 {
    Time::now().max(hub.projection.peek(|view| view.now())).0
}

async fn instant(State(hub): HubState, form: Form) -> Result<Response, Failure> {
    let steps = Steps::instant(form.time("time")?.unwrap_or_else(|| now(&hub)));
    evaluate(hub, form, steps).await
}

async fn range(State(hub): HubState, form: Form) -> Result<Response, Failure> {
    let (start, end) = (form.required("start", Form::time)?, form.required("end", Form::time)?);
    let steps = Steps::range(start, end, form.required("step", Form::duration)?)?;
    evaluate(hub, form, steps).await
}

async fn evaluate(hub: Arc<Hub>, form: Form, steps: Steps) -> Result<Response, Failure> {
    let time_limit = form.time_limit()?;
    // Read before it queues, so that a mistake is told at once.
    let query = hub.blocking(move |_| Query::parse(form.get("query").unwrap_or_default())).await?;
    // Grafana marks the panel, so that the last known health does not pass for the present one.
    let warning = readiness(&hub).err().map(|fault| format!("Tenko may be out of date: {fault}"));
    let json = heavy::run(&hub, time_limit, move |lookback, budget| {
        let mut json = br#"{"status":"success","data":"#.to_vec();
        let answer = query.evaluate(&History::new(lookback), steps, budget)?;
        answer.write_json(&mut json).map_err(|cause| Error::Storage(cause.to_string()))?;
        if let Some(warning) = warning {
            json.extend(format!(r#","warnings":{}"#, json!([warning])).bytes());
        }
        json.push(b'}');
        Ok(json)
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], json.await?).into_response())
}

/// Answers with all that `take` finds in the labels of the series that `match[]`, or else `otherwise`, selects.
async fn list<T: Ord + Serialize + 'static>(
    hub: Arc<Hub>,
    form: Form,
    otherwise: Option<&'static Metric>,
    take: impl Fn(Labels, &mut BTreeSet<T>) + Send + 'static,
) -> Result<Response, Failure> {
    let (from, to) = (form.time("start")?.unwrap_or(0), form.time("end")?.unwrap_or_else(|| now(&hub)));
    let (limit, time_limit) = (form.limit()?, form.time_limit()?);
    let texts: Vec<_> = form.all("match[]").map(String::from).collect();
    if texts.len() > MOST_SELECTORS {
        return Err(Error::BadData(format!("there are more than {MOST_SELECTORS} of match[]")).into());
    }
    let answer = heavy::run(&hub, time_limit, move |lookback, budget| {
        let mut found = BTreeSet::new();
        let otherwise = otherwise.filter(|_| texts.is_empty()).map(|metric| metric.name);
        for text in texts.iter().map(String::as_str).chain(otherwise) {
            let selection = Selection { selector: &Selector::parse(text)?, from, to, need: Need::Labels };
            for series in History::new(lookback).select(selection, budget)? {
                if series.spans.iter().any(|span| span.from <= to && span.to > from) {
                    take(series.labels, &mut found);
                }
            }
        }
        Ok(success(Vec::from_iter(found.into_iter().take(limit))))
    });
    Ok(answer.await?)
}

async fn list_series(State(hub): HubState, form: Form) -> Result<Response, Failure> {
    form.required("match[]", |form, name| Ok(form.get(name).map(drop)))?;
    list(hub, form, None, |labels, found| found.extend([labels])).await
}

async fn label_names(State(hub): HubState, form: Form) -> Result<Response, Failure> {
    if form.get("match[]").is_none() {
        return Ok(success(BTreeSet::from_iter(METRICS.iter().flat_map(|metric| metric.labels).chain([&NAME]))));
    }
    list(hub, form, None, |labels, found| found.extend(labels.iter().map(|(name, _)| name.to_owned()))).await
}

async fn label_values(
    State(hub): HubState,
    name: Result<Path<String>, PathRejection>,
    form: Form,
) -> Result<Response, Failure> {
    let Path(name) = name.map_err(|cause| Error::BadData(cause.body_text()))?;
    if name == NAME && form.get("match[]").is_none() {
        return Ok(success(BTreeSet::from_iter(METRICS.iter().map(|metric| metric.name))));
    }
    let cheapest = METRICS.iter().find(|metric| metric.labels.contains(&&*name));
    list(hub, form, cheapest, move |labels, found| {
        found.extend(Some(labels.get(&name)).filter(|value| !value.is_empty()).map(String::from));
    })
    .await
}

async fn metadata(form: Form) -> Result<Response, Failure> {
    let wanted = METRICS.iter().filter(|metric| form.get("metric").is_none_or(|name| name == metric.name));
    let describe = |metric: &Metric| {
        (metric.name, json!([{ "type": catalog::type_of(metric.name), "help": metric.help, "unit": "" }]))
    };
    Ok(success(Value::from_iter(wanted.take(form.limit()?).map(describe))))
}
