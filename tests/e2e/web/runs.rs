use serde_json::json;
use tenko_harness::Hub;
use tenko_schemas::runs::ResponsePart;

use super::{assert_no_errors, hung, open, with};

#[tokio::test]
async fn a_failed_calls_error_is_three_clicks_from_the_fleet() {
    let hub = Hub::start().await;
    let call = |run: &str, name, more| {
        with(
            json!({"source": "mesh", "kind": "operation", "run": run, "subject": "ada", "name": name, "ok": true}),
            more,
        )
    };
    let mut events = Vec::from_iter(
        (0..49).map(|run| call(&format!("old-{run}"), "read", json!({"at": format!("2019-01-01T00:{run:02}:00Z")}))),
    );
    let failure = json!({"ok": false, "error": "2 tests failed", "key": "op-7", "took": 1.5, "detail": {"exit": 101}});
    events.extend([call("r1", "read", json!({"at": "2020-01-02T00:00:00Z"})), call("r1", "test", failure)]);
    let large = json!({"lines": vec!["a line of a large diff"; 45_000]}).to_string();
    let parts = ResponsePart::split(&large).into_iter();
    events.extend(parts.map(|part| call("r1", "diff", json!({"key": "op-8", "response_part": part}))));
    events.push(with(hung("ada"), json!({"run": "r1"})));
    events.push(json!({"source": "mesh", "agent": "ada", "kind": "activity", "name": "edit", "ok": false, "error": "no such file", "age": 2000}));
    hub.post(json!(events)).await;
    let browser = open(&hub, "/").await;

    browser.click("#attention .name").await;
    browser.sees("#timeline .failure", "no such file").await;
    browser.click("#work a").await;
    browser.click("#entries .failure summary").await;
    for text in ["2 tests failed", "op-7", "1.5 s", "{\n  \"exit\": 101\n}"] {
        browser.sees("#entries .failure .inside", text).await;
    }
    assert_eq!(browser.eval("[$$('#run-list a').length, $('#run-list code').textContent]").await, json!([50, "r1"]));

    browser.click("#entries details:has([data-load]) summary").await;
    let is_loaded = "$('[data-load] pre')?.textContent.match(/large diff/g).length == 45000";
    browser.wait_until(is_loaded, true).await;
    hub.post(json!([call("r1", "plan", json!({})), call("r2", "plan", json!({}))])).await;
    let names = "$$('#entries .what b').map(it => it.textContent).join(' ')";
    browser.wait_until(names, "plan diff test read").await;
    assert_eq!(browser.eval(&format!("[$$('#entries [open]').length, {is_loaded}]")).await, json!([2, true]));

    browser.click("#filter-outcome [value=failed]").await;
    browser.wait_until(names, "test").await;
    assert_eq!(browser.eval("new URL(location).searchParams.get('outcome')").await, "failed");
    browser.go(&(hub.url() + "/runs?source=mesh&run=r1&until=2020-01-02T09:00")).await;
    browser.wait_until(names, "read").await;
    assert_eq!(browser.eval("new URL(location).searchParams.get('until')").await, "2020-01-02T00:00:00Z");
    browser.click("#tab-events").await;
    browser.sees("#entries", "Data not found: this run has no events").await;
    browser.go(&(hub.url() + "/runs?source=mesh&run=gone")).await;
    browser.sees("h1", "Data not found").await;
    assert_no_errors(&browser).await;
}
