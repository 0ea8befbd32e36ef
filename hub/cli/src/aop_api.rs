//! The routes that Agentic Orchestrator's dashboard reads, answered from the projection.

use std::collections::{BTreeMap, BTreeSet};

use axum::{
    extract::{RawQuery, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tenko_schemas::{
    Outcome, clip,
    runs::{Entries, Entry, Run, Section},
};
use tenko_server::http::{ApiError, HubState, Json, Params, Route};
use tenko_store::{EntryQuery, History, Limit, List, Projection, RunQuery};

pub fn routes() -> Vec<Route> {
    vec![
        route("/api/runtime/runs", "An AOP feature's runs", "feature_state", runs),
        route("/api/runtime/events", "A run's worker events, for AOP", "runtime_events", events).params::<Page>(),
        route("/api/runtime/operations", "A run's ledger, for AOP", "runtime_ledger", operations).params::<Page>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    feature_id: String,
    /// The source's name. Needed only if several have the feature.
    project: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Page {
    /// The default is the latest run.
    run_id: Option<String>,
    limit: Limit,
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
struct NoFilter {}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct EventFilter {
    /// Types, with commas between them.
    event_type: List<String>,
    /// Roles, with commas between them.
    role: List<String>,
    /// `true`, `false` or `all`.
    valid: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct OperationFilter {
    /// Tools, with commas between them.
    tool_name: List<String>,
    /// `success` (which takes in `partial`), `partial`, `failed` or `all`.
    status: Option<String>,
}

/// An object whose large fields are passed on as the text that they were stored as.
type Fields = BTreeMap<String, Box<RawValue>>;

#[derive(Serialize)]
struct Envelope {
    ok: bool,
    data: Data,
    meta: Value,
    /// AOP's code says `meta`, and its design document says `metadata`.
    metadata: Value,
}

#[derive(Serialize)]
struct Data {
    #[serde(flatten)]
    about: Value,
    #[serde(flatten)]
    list: BTreeMap<&'static str, Vec<Fields>>,
}

fn route<F: DeserializeOwned + JsonSchema + 'static>(
    path: &'static str,
    summary: &'static str,
    origin: &'static str,
    read: fn(&Feature, Page, F) -> Result<Data, Refusal>,
) -> Route {
    let answer = move |projection: &Projection, query: &str| -> Result<Response, Refusal> {
        let (named, page, filter) = (Params::parse(query)?, Params::parse(query)?, Params::parse(query)?);
        let data = read(&Feature::find(projection, named)?, page, filter)?;
        let [meta, metadata] = ["artifact", origin].map(|source| json!({ "stale": false, "source": source }));
        Ok(Json(Envelope { ok: true, data, meta, metadata }).into_response())
    };
    let handler = async move |State(hub): HubState, RawQuery(query): RawQuery| {
        hub.blocking(move |projection| answer(projection, &query.unwrap_or_default())).await
    };
    Route::get(path, summary, handler).params::<Named>().params::<F>()
}

struct Feature {
    history: History,
    source: String,
    id: String,
}

impl Feature {
    fn find(projection: &Projection, Named { feature_id, project }: Named) -> Result<Self, Refusal> {
        let (history, id) = (projection.history()?, feature_id.trim().to_owned());
        if id.is_empty() {
            return Err(Refusal::invalid("`feature_id` is required"));
        }
        let all = || projection.peek(|view| view.sources().map(|(_, source)| source.name.to_string()).collect());
        let (candidates, mut fitting) = (project.map_or_else(all, |project| vec![project]), BTreeSet::new());
        for source in &candidates {
            let is_feature =
                projection.with_agent(source, &id, |_, it| it.profile.role.as_deref() == Some("feature"))?;
            fitting.extend((is_feature == Some(true)).then(|| source.clone()));
        }
        // A feature with no state file, such as `global`, is known by its runs alone.
        if fitting.is_empty() {
            fitting.extend(runs_of(&history, candidates, &id, usize::MAX)?.into_iter().map(|run| run.source));
        }
        if fitting.len() > 1 {
            return Err(Refusal::invalid(format!("several projects have this feature; give `project`: {fitting:?}")));
        }
        let missing = || Refusal::not_found("feature_not_found", format!("there is no feature {:?}", clip(&id, 300)));
        Ok(Self { source: fitting.pop_first().ok_or_else(missing)?, history, id })
    }

    fn runs(&self, most: usize) -> Result<Vec<Run>, Refusal> {
        runs_of(&self.history, vec![self.source.clone()], &self.id, most)
    }

    fn entries(
        &self,
        Page { run_id, limit, offset }: Page,
        section: Section,
        filter: EntryQuery,
    ) -> Result<Entries, Refusal> {
        let run = match run_id {
            Some(run) => run,
            None => self.runs(1)?.pop().ok_or_else(|| Refusal::not_found("run_not_found", "it has had no run"))?.run,
        };
        let query = EntryQuery { subject: Some(self.id.clone()), limit, offset, whole: true, ..filter };
        let missing = || Refusal::not_found("run_not_found", format!("it has had no run {:?}", clip(&run, 300)));
        let entries = self.history.run_entries(&self.source, &run, section, &query)?.ok_or_else(missing)?;
        if entries.names.is_empty() {
            let code = if section == Section::Events { "events_not_found" } else { "ledger_not_found" };
            return Err(Refusal::not_found(code, format!("{run} has no {} for this feature", section.as_str())));
        }
        Ok(entries)
    }
}

fn runs_of(history: &History, sources: Vec<String>, feature: &str, most: usize) -> Result<Vec<Run>, Refusal> {
    let (source, subject) = (List(sources), Some(feature.to_owned()));
    Ok(history.runs(&RunQuery { source, subject, limit: Limit(most), ..RunQuery::default() })?.runs)
}

fn runs(feature: &Feature, _: Page, _: NoFilter) -> Result<Data, Refusal> {
    let fields = |run: Run| {
        let (has_operations, has_events) = (run.operations.total > 0, run.events.total > 0);
        Fields::from([
            field("run_id", run.run),
            field("started_at", run.started_at),
            field("ended_at", run.ended_at),
            field("status", run.status),
            field("has_operations", has_operations),
            field("has_events", has_events),
        ])
    };
    let runs = feature.runs(usize::MAX)?.into_iter().map(fields).collect();
    Ok(Data { about: json!({ "feature_id": feature.id }), list: [("runs", runs)].into() })
}

fn events(feature: &Feature, page: Page, filter: EventFilter) -> Result<Data, Refusal> {
    let choices = [("true", &[Outcome::Ok, Outcome::Partial][..]), ("false", &[Outcome::Failed])];
    let outcome = outcomes("valid", filter.valid, &choices)?;
    let filter = EntryQuery { name: filter.event_type, role: filter.role, outcome, ..EntryQuery::default() };
    let page = feature.entries(page, Section::Events, filter)?;
    let mut about = about(&page);
    let [ok, partial, failed] = counts(&page);
    about["role_options"] = Value::from_iter(page.roles.into_keys());
    about["event_type_options"] = Value::from_iter(page.names.into_keys());
    about["summary"] = json!({ "valid_count": ok + partial, "invalid_count": failed });
    let events = page.entries.into_iter().map(|entry| event(&page.run, entry)).collect();
    Ok(Data { about, list: [("events", events)].into() })
}

/// The line's own fields, and those that the dashboard counts on where the line has none.
fn event(run: &Run, entry: Entry) -> Fields {
    let mut fields = Fields::from([
        field("ts", entry.time),
        field("run_id", &run.run),
        field("feature_id", &run.subject),
        field("role", entry.role.unwrap_or_default()),
        field("event_type", entry.name),
        field("valid", entry.outcome != Outcome::Failed),
        field("output_types", [""; 0]),
    ]);
    fields.extend(["patch_count", "plan_submission_count", "request_count", "note_count"].map(|name| field(name, 0)));
    fields.extend(entry.detail.and_then(|line| serde_json::from_str::<Fields>(line.get()).ok()).unwrap_or_default());
    fields
}

fn operations(feature: &Feature, page: Page, filter: OperationFilter) -> Result<Data, Refusal> {
    let success = &[Outcome::Ok, Outcome::Partial][..];
    let choices = [("success", success), ("partial", &[Outcome::Partial]), ("failed", &[Outcome::Failed])];
    let outcome = outcomes("status", filter.status, &choices)?;
    let filter = EntryQuery { name: filter.tool_name, outcome, ..EntryQuery::default() };
    let page = feature.entries(page, Section::Operations, filter)?;
    let mut about = about(&page);
    let [ok, partial, failed] = counts(&page);
    about["updated_at"] = json!(page.run.operations.latest);
    about["tool_names"] = Value::from_iter(page.names.into_keys());
    about["summary"] = json!({ "success_count": ok, "partial_count": partial, "failed_count": failed });
    Ok(Data { about, list: [("operations", page.entries.into_iter().map(operation).collect())].into() })
}

fn operation(entry: Entry) -> Fields {
    let (status, summary) = match entry.outcome {
        Outcome::Ok => ("success", "It succeeded."),
        Outcome::Partial => ("partial", "It succeeded, with warnings."),
        Outcome::Failed => ("failed", entry.error.as_deref().unwrap_or("It failed.")),
    };
    let is_left_out = entry.detail.is_none() && entry.detail_bytes > 0;
    let stand_in = || field("response", json!({ "ok": entry.outcome != Outcome::Failed }));
    Fields::from([
        field("operation_id", entry.key),
        field("tool_name", entry.name),
        field("request_hash", entry.fingerprint),
        field("timestamp", entry.time),
        field("status", status),
        field("response_summary", summary),
        field("response_bytes", entry.detail_bytes),
        field("response_cut", entry.cut),
        field("response_left_out", is_left_out),
        entry.detail.map_or_else(stand_in, |response| ("response".to_owned(), response)),
    ])
}

fn about(Entries { run, total, has_more, .. }: &Entries) -> Value {
    let run_info = json!({ "started_at": run.started_at, "ended_at": run.ended_at, "status": run.status });
    json!({ "run_id": run.run, "feature_id": run.subject, "run_info": run_info, "total_count": total, "has_more": has_more })
}

fn counts(page: &Entries) -> [u64; 3] {
    [Outcome::Ok, Outcome::Partial, Outcome::Failed].map(|outcome| page.outcomes.get(&outcome).copied().unwrap_or(0))
}

fn outcomes(name: &str, given: Option<String>, choices: &[(&str, &[Outcome])]) -> Result<List<Outcome>, Refusal> {
    let Some(given) = given.filter(|given| !given.eq_ignore_ascii_case("all")) else { return Ok(List::default()) };
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given));
    chosen.map(|(_, outcomes)| List(outcomes.to_vec())).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Refusal::invalid(format!("`{name}`: give {} or all", words.join(", ")))
    })
}

fn field(name: &str, value: impl Serialize) -> (String, Box<RawValue>) {
    (name.to_owned(), to_raw_value(&value).expect("a plain value is JSON"))
}

struct Refusal {
    code: &'static str,
    error: ApiError,
}

impl Refusal {
    fn invalid(message: impl ToString) -> Self {
        ApiError::bad_request(message).into()
    }

    fn not_found(code: &'static str, message: impl ToString) -> Self {
        Self { code, error: ApiError::not_found(message) }
    }
}

impl<E: Into<ApiError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let error = error.into();
        Self {
            code: if error.status == StatusCode::BAD_REQUEST { "invalid_argument" } else { "internal_error" },
            error,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let ApiError { status, message } = self.error;
        let error = json!({ "code": self.code, "message": message, "retryable": status.is_server_error() });
        (status, Json(json!({ "ok": false, "error": error }))).into_response()
    }
}
