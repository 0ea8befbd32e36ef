//! Who may talk to the hub.

use reqwest::Method;
use tenko_harness::{Hub, http_client};

use super::status;

async fn with_header(hub: &Hub, method: Method, path: &str, name: &str, value: &str) -> u16 {
    hub.answer(hub.request(method, path).header(name, value).body(status("ada", "idle").to_string())).await.0
}

#[tokio::test]
async fn another_sites_page_can_neither_write_nor_read() {
    let hub = Hub::start().await;
    let port = hub.port();
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", &format!("http://127.0.0.1.example:{port}")] {
        assert_eq!(with_header(&hub, Method::POST, "/v1/events", "origin", origin).await, 403, "{origin}");
        assert_eq!(with_header(&hub, Method::GET, "/v1/agents", "origin", origin).await, 403, "{origin}");
    }
    for host in ["other.example", &format!("localhost.example:{port}"), &format!("127.0.0.1.example:{port}")] {
        assert_eq!(with_header(&hub, Method::POST, "/v1/events", "host", host).await, 403, "{host}");
        assert_eq!(with_header(&hub, Method::GET, "/v1/agents", "host", host).await, 403, "{host}");
    }
    hub.post(status("bob", "idle")).await;
    assert_eq!(hub.get("/v1/summary").await["agents"], 1);

    assert_eq!(with_header(&hub, Method::POST, "/v1/events", "origin", &hub.url()).await, 200);
    for host in [format!("localhost:{port}"), format!("[::1]:{port}"), "LOCALHOST".into()] {
        assert_eq!(with_header(&hub, Method::GET, "/v1/agents", "host", &host).await, 200, "{host}");
    }
}

#[tokio::test]
async fn a_token_guards_all_but_the_probes() {
    let hub = Hub::builder().env("TENKO_TOKEN", "open-sesame-1234").start().await;
    let ask = async |method, path: &str, token: Option<&str>| {
        let request = http_client().request(method, hub.url() + path);
        token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await.unwrap().status()
    };
    for token in [None, Some("open-sesame-123"), Some("open-sesame-12345")] {
        for path in ["/v1/agents", "/v1/agents/a/b", "/v1/changes", "/v1/stream", "/v1/summary", "/openapi.json"] {
            assert_eq!(ask(Method::GET, path, token).await, 401, "{path}");
        }
        assert_eq!(ask(Method::POST, "/v1/events", token).await, 401);
    }
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(ask(Method::GET, probe, None).await, 200);
    }
    assert_eq!(with_header(&hub, Method::GET, "/v1/agents", "host", "hub.example").await, 200);
    assert_eq!(with_header(&hub, Method::GET, "/v1/agents", "origin", "https://other.example").await, 403);

    hub.run(&["agents"]).await.success();
    assert!(hub.run(&["agents", "--token", "wrong"]).await.failure().contains("TENKO_TOKEN"));
    assert!(!hub.logs().contains("sesame"));
}
