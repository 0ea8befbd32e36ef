//! Against the real Alertmanager.

use std::fs;

use serde_json::{Value, json};
use tenko_harness::{Hub, Process, command, free_port, http_client, program, wait_for};

use super::{hang, notify, status};

async fn wait_for_alerts(url: &str, condition: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let list = async || http_client().get(format!("{url}/api/v2/alerts")).send().await?.json::<Vec<Value>>().await;
    wait_for("alerts", async || match list().await {
        Ok(alerts) if condition(&alerts) => Ok(alerts),
        other => Err(other),
    })
    .await
}

#[tokio::test]
async fn alerts_are_raised_refreshed_replaced_and_ended() {
    let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    fs::write(folder.path().join("alertmanager.yml"), "route: {receiver: none}\nreceivers: [{name: none}]").unwrap();
    let start = || {
        let mut server = command(program("prometheus-alertmanager"));
        server.args(["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]);
        server.arg(format!("--web.listen-address={address}")).current_dir(folder.path());
        Process::spawn(server)
    };
    let (server, url) = (start(), format!("http://{address}"));
    wait_for_alerts(&url, <[_]>::is_empty).await;
    let hub = Hub::builder().config(notify("alertmanager", &url, "refresh = 1")).start().await;

    let mut event = hang("ada");
    event["role"] = json!("builder");
    hub.post(event).await;
    let first = wait_for_alerts(&url, |alerts| alerts.len() == 1).await.remove(0);
    let labels = json!({
        "alertname": "TenkoAgent", "severity": "critical", "health": "hung",
        "source": "mesh", "agent": "ada", "role": "builder",
    });
    assert_eq!(first["labels"], labels);
    assert_eq!(first["annotations"]["summary"], "mesh/ada is hung");
    assert_eq!(first["generatorURL"], hub.url() + "/agents/mesh/ada");
    wait_for_alerts(&url, |alerts| alerts.len() == 1 && alerts[0]["endsAt"].as_str() > first["endsAt"].as_str()).await;

    // It keeps alerts only in memory, so after a restart they come back by the refresh.
    drop(server);
    let _server = start();
    wait_for_alerts(&url, |alerts| alerts.len() == 1).await;

    // With a long refresh, nothing below can pass by expiring.
    let mut hub = hub;
    hub.stop().await;
    fs::write(hub.config_file(), notify("alertmanager", &url, "refresh = '1h'")).unwrap();
    hub.restart().await;
    hub.post(json!([status("ada", "failed"), status("bob", "blocked")])).await;
    let healths =
        |alerts: &[Value]| alerts.iter().map(|alert| alert["labels"]["health"].to_string()).collect::<String>();
    wait_for_alerts(&url, |alerts| alerts.len() == 2 && !healths(alerts).contains("hung")).await;
    hub.post(status("ada", "working")).await;
    hub.run(&["forget", "mesh/bob"]).await.success();
    wait_for_alerts(&url, <[_]>::is_empty).await;
}
