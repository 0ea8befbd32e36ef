use std::fs;

use tenko_harness::Hub;

use crate::hub::each;

#[tokio::test]
async fn something_hangs_and_nothing_is_left_behind() {
    let temporary = tempfile::tempdir().unwrap();
    let mut hub = Hub::builder().args(&["--demo"]).env("TMPDIR", temporary.path().to_str().unwrap()).start().await;
    let hung = hub.wait_for_health("demo-coders/builder", "hung").await;
    let time = |field: &str| hung[field].as_str().unwrap().parse::<tenko_schemas::Time>().unwrap().0;
    assert!(time("since") > time("first_seen") && hung["silent_after"] == 9, "{hung}");

    let fleet = hub.get("/v1/agents").await;
    let fleet = fleet["agents"].as_array().unwrap();
    assert!(fleet.iter().all(|agent| agent["labels"]["simulated"] == "true"));
    assert!(each(fleet, "health").contains(&"blocked"));
    assert!(hub.get("/v1/sources").await["sources"].as_array().unwrap().iter().all(|source| source["refused"] == 0));
    hub.stop().await;
    assert!(!hub.data().exists() && fs::read_dir(temporary.path()).unwrap().next().is_none());
}
