use reqwest::{Method, Response};
use serde_json::{Value, json};
use tenko_harness::Hub;

use super::{each, freezing, status};

async fn open(hub: &Hub, query: &str, last: Option<&Value>) -> Response {
    let mut request = hub.request(Method::GET, &format!("/v1/stream{query}"));
    if let Some(change) = last {
        request = request.header("Last-Event-ID", change["id"].as_str().unwrap());
    }
    let response = request.send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    response
}

/// At least `count` changes. Each must have been sent under its own id.
async fn read(mut stream: Response, count: usize) -> Vec<Value> {
    let (mut text, mut seen) = (String::new(), 0);
    while seen < count || !text.ends_with("\n\n") {
        let chunk = String::from_utf8(stream.chunk().await.unwrap().expect("more events").into()).unwrap();
        let from = text.len().saturating_sub("}\n".len() - 1);
        text += &chunk;
        seen += text[from..].matches("}\n").count();
    }
    let field = |name| text.lines().filter_map(move |line| Some(line.strip_prefix(name)?.trim()));
    let changes: Vec<Value> = field("data:").map(|data| data.parse().unwrap()).collect();
    assert_eq!(each(&changes, "id"), field("id:").collect::<Vec<_>>());
    changes
}

#[tokio::test]
async fn a_hang_reaches_the_stream_and_a_plain_subscriber() {
    let hub = Hub::start().await;
    hub.post(status("earlier", "failed")).await;
    let stream = open(&hub, "?attention=true", None).await;
    let mut subscriber = hub.subscribe("tenko.changes.hung.>").await;
    hub.post(freezing("ada 1.0")).await;
    let (subject, change) = subscriber.next().await;
    assert_eq!(
        (subject.as_str(), &change["task"]),
        ("tenko.changes.hung.mesh.ada%201%2E0", &json!("review the parser"))
    );
    assert_eq!(read(stream, 1).await, [change]);
}

#[tokio::test]
async fn the_stream_resumes_with_no_gap_and_no_repeat() {
    let mut hub = Hub::start().await;
    hub.post((0..3000).map(|n| status(&n.to_string(), "idle")).collect::<Value>()).await;
    hub.stop().await;
    hub.restart().await;
    let stream = open(&hub, "", Some(&hub.changes().await[9])).await;
    hub.post(status("0", "done")).await;
    assert_eq!(each(&read(stream, 2991).await, "id"), each(&hub.changes().await[10..], "id"));
}

#[tokio::test]
async fn an_open_stream_does_not_keep_the_hub_from_stopping() {
    let mut hub = Hub::start().await;
    let _stream = open(&hub, "", None).await;
    hub.stop().await;
}
