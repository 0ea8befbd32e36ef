//! A stand-in for an Agents board, written from its agent guide.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    Router,
    body::Bytes,
    extract::Request,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

pub struct Board {
    pub url: String,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    lists: HashMap<&'static str, Bytes>,
    fault: Option<(u16, String)>,
    calls: Vec<(Instant, String)>,
}

impl Board {
    pub const TOKEN: &str = "stand-in-board-token";
    pub const AGENTS: &str = "/api/v2/monitor/agents";
    pub const MESSAGES: &str = "/api/v2/agents/messages";
    pub const CHANNEL: &str = "/api/v2/monitor/messages";

    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let routes = Router::new().fallback(async move |request: Request| shared.lock().unwrap().answer(&request));
        let board = Self { url, state, server: tokio::spawn(async { axum::serve(listener, routes).await.unwrap() }) };
        [Self::AGENTS, Self::MESSAGES, Self::CHANNEL].into_iter().for_each(|route| board.list(route, &[]));
        board
    }

    /// The row of an agent that posted `status`, `seconds` ago, and has made no call since.
    pub fn row(agent: &str, seconds: i64, status: Value) -> Value {
        json!({
            "agent": agent, "role": status["role"], "state": status["state"], "lastSeen": crate::ago(seconds),
            "context": status["context"], "holding": Vec::from_iter(status.get("item").map(|id| json!({ "id": id, "status": "in-progress" }))),
            "startedBy": status["startedBy"], "lastStatus": status,
        })
    }

    pub fn list(&self, route: &'static str, items: &[Value]) {
        self.answer(route, json!({ "ok": true, "items": items, "count": items.len() }).to_string());
    }

    pub fn answer(&self, route: &'static str, body: String) {
        self.state.lock().unwrap().lists.insert(route, body.into());
    }

    /// Gives this status and body on every route, or with `None` stops doing so.
    pub fn fail(&self, fault: Option<(u16, &str)>) {
        self.state.lock().unwrap().fault = fault.map(|(status, body)| (status, body.to_owned()));
    }

    /// When each call came, and its path and query.
    pub fn calls(&self) -> Vec<(Instant, String)> {
        self.state.lock().unwrap().calls.clone()
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        self.calls.push((Instant::now(), request.uri().to_string()));
        let refuse = |status: StatusCode, code: &str| {
            (status, json!({ "ok": false, "error": { "code": code, "message": "refused" } }).to_string())
                .into_response()
        };
        let sent = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        if let Some((status, body)) = &self.fault {
            let status = StatusCode::from_u16(*status).unwrap();
            return (status, [(header::LOCATION, "/elsewhere")], body.clone()).into_response();
        }
        if sent("authorization") != Some(&format!("Bearer {}", Board::TOKEN)) || sent("d2-agent").is_none() {
            return refuse(StatusCode::UNAUTHORIZED, "E_AUTH");
        }
        match self.lists.get(request.uri().path()).filter(|_| request.method() == Method::GET) {
            Some(list) => list.clone().into_response(),
            None => refuse(StatusCode::NOT_FOUND, "E_NOT_FOUND"),
        }
    }
}
