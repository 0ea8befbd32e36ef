//! What the other tests rely on.

use tenko_harness::{Nats, Process, command, is_alive};

#[test]
fn a_dropped_process_is_gone() {
    let mut sleep = command("sleep");
    sleep.arg("600");
    let process = Process::spawn(sleep);
    let id = process.id();
    assert!(is_alive(id));
    drop(process);
    assert!(!is_alive(id));
}

#[tokio::test]
async fn nats_restarts_with_its_streams() {
    let mut nats = Nats::start().await;
    async_nats::jetstream::new(nats.client().await).create_stream("KEPT").await.unwrap();
    nats.restart().await;
    async_nats::jetstream::new(nats.client().await).get_stream("KEPT").await.unwrap();

    let mut heard = nats.subscribe("news.>").await;
    let client = nats.client().await;
    client.publish("news.today", "7".into()).await.unwrap();
    assert_eq!(heard.next().await, ("news.today".to_owned(), 7.into()));
}
