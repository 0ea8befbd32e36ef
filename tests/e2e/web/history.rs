use serde_json::json;
use tenko_harness::{Hub, wait_for};

use super::{NAMES, assert_no_errors, hung, open, status};

#[tokio::test]
async fn the_chart_and_the_band_lead_back_to_the_fleet_as_it_was() {
    let hub = Hub::start().await;
    hub.post(json!([hung("ada"), status("bob", "idle")])).await;
    let browser = open(&hub, "/").await;
    // The chart samples whole seconds, and the hang has to span one.
    let whole = (jiff::Timestamp::now().as_second() + 1) * 1000;
    wait_for("the next second", async || jiff::Timestamp::now().as_millisecond() > whole).await;
    hub.post(json!([status("ada", "done"), status("cy", "idle")])).await;
    browser.sees("h1", "All is well").await;

    browser.click("#chart a:has(.hung)").await;
    browser.sees("h1", "1 agent needed attention").await;
    browser.sees("#attention", "working, and silent for").await;
    assert_eq!(browser.eval("[location.search.slice(0, 4), $$('#attention button').length]").await, json!(["?at=", 0]));
    browser.click("#past a").await;
    browser.wait_until(&format!("[location.search, {NAMES}]"), json!(["", "ada bob cy"])).await;

    browser.click("#time-travel summary").await;
    browser.click(".steps a").await;
    browser.sees("#past", "5 min ago").await;
    browser.sees("#agents", "No agent").await;
    assert_eq!(browser.eval("location.search.includes('ago')").await, false);

    browser.go(&(hub.url() + "/agents/mesh/ada")).await;
    browser.sees("#band .share", "hung").await;
    browser.click("#band a:has(.hung) rect").await;
    browser.wait_until(&format!("[$('#past') != null, {NAMES}]"), json!([true, "ada bob"])).await;
    assert_no_errors(&browser).await;
}
