//! A route with its description, from which both the router and the OpenAPI document are made.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    handler::Handler,
    http::Method,
    middleware::{self, Next},
    response::Response,
    routing::{MethodFilter, MethodRouter, on},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenko_schemas::{api, clip, nearest};

use super::{ApiError, Params, Router};
use crate::Hub;

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    method: Method,
    path: &'static str,
    summary: &'static str,
    handler: MethodRouter<Arc<Hub>>,
    params: Vec<Describe>,
    takes: Option<Describe>,
    answers: (&'static str, Option<Describe>),
}

#[derive(Deserialize, JsonSchema)]
struct Freshness {
    /// Waits, for up to 10 s, until the fold has reached this record of the log.
    #[serde(default)]
    min_seq: u64,
}

impl Route {
    /// A GET under `/v1/` also takes `min_seq`, and refuses a parameter that it was not told of.
    pub fn new<T: 'static>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<T, Arc<Hub>>,
    ) -> Self {
        let handler = on(MethodFilter::try_from(method.clone()).expect("a standard method"), handler);
        let route = Self {
            method,
            path,
            summary,
            handler,
            params: Vec::new(),
            takes: None,
            answers: ("application/json", None),
        };
        if route.reads_the_fold() { route.params::<Freshness>() } else { route }
    }

    pub fn get<T: 'static>(path: &'static str, summary: &'static str, handler: impl Handler<T, Arc<Hub>>) -> Self {
        Self::new(Method::GET, path, summary, handler)
    }

    pub fn post<T: 'static>(path: &'static str, summary: &'static str, handler: impl Handler<T, Arc<Hub>>) -> Self {
        Self::new(Method::POST, path, summary, handler)
    }

    /// The fields of `T` are parameters of its query string.
    pub fn params<T: JsonSchema>(mut self) -> Self {
        self.params.push(T::json_schema);
        self
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { takes: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn answers<T: JsonSchema>(self) -> Self {
        Self { answers: (self.answers.0, Some(SchemaGenerator::subschema_for::<T>)), ..self }
    }

    /// For an answer that is not JSON.
    pub fn answers_as(self, content_type: &'static str) -> Self {
        Self { answers: (content_type, self.answers.1), ..self }
    }

    fn reads_the_fold(&self) -> bool {
        self.method == Method::GET && self.path.starts_with("/v1/")
    }

    fn parameters(&self, generator: &mut SchemaGenerator) -> Map<String, Value> {
        let of = |describe: &Describe| describe(generator).get("properties").and_then(Value::as_object).cloned();
        self.params.iter().filter_map(of).flatten().collect()
    }

    pub(super) fn mount(self, router: Router, hub: &Arc<Hub>) -> Router {
        if !self.reads_the_fold() {
            return router.route(self.path, self.handler);
        }
        let known = self.parameters(&mut SchemaGenerator::default()).into_iter().map(|(name, _)| name).collect();
        router.route(self.path, self.handler.route_layer(middleware::from_fn_with_state((hub.clone(), known), prepare)))
    }
}

async fn prepare(
    State((hub, known)): State<(Arc<Hub>, Arc<[String]>)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let query = request.uri().query().unwrap_or_default();
    // A misspelt filter would otherwise answer for every agent. A name that begins with `_` is the caller's own.
    let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    if let Some(name) = names.find(|name| !name.starts_with('_') && known.iter().all(|known| known != name)) {
        let hint = nearest(&name, known.iter().map(String::as_str)).map(|word| format!(" (did you mean `{word}`?)"));
        let (name, hint, known) = (clip(&name, 64), hint.unwrap_or_default(), known.join(", "));
        return Err(ApiError::bad_request(format!("unknown parameter `{name}`{hint}; this route takes {known}")));
    }
    hub.reach(Params::<Freshness>::parse(query)?.min_seq).await?;
    Ok(next.run(request).await)
}

pub fn openapi(routes: &[Route]) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for route in routes {
        let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path =
            in_path.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let in_query = route.parameters(&mut generator).into_iter().map(|(name, schema)| {
            json!({ "name": name, "in": "query", "description": schema["description"].as_str().unwrap_or_default(), "schema": schema })
        });
        let mut content = |kind: &str, describe: Option<Describe>| json!({ kind: { "schema": describe.map_or(json!({}), |describe| describe(&mut generator).into()) } });
        let error = content("application/json", Some(SchemaGenerator::subschema_for::<api::Error>));
        let mut operation = json!({
            "summary": route.summary,
            "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
            "responses": {
                "200": { "description": "Success", "content": content(route.answers.0, route.answers.1) },
                "default": { "description": "The cause", "content": error },
            },
        });
        if route.takes.is_some() {
            operation["requestBody"] = json!({ "required": true, "content": content("application/json", route.takes) });
        }
        paths[route.path][route.method.as_str().to_lowercase()] = operation;
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Tenko", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "security": [{}, { "token": [] }],
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}
