use serde_json::json;
use tenko_harness::{Hub, Nats};

use super::{NAMES, assert_no_errors, hung, open, status, with};

#[tokio::test]
async fn changes_appear_and_leave_focus_selection_scroll_and_ticks_alone() {
    let hub = Hub::start().await;
    let browser = open(&hub, "/").await;
    browser.sees("h1", "Connect your first agent").await;

    let agents = (10..50).map(|number| with(status(&format!("a{number}"), "working"), json!({"task": "parse it"})));
    hub.post(json!(Vec::from_iter(agents))).await;
    browser.sees("h1", "All is well").await;
    assert_eq!(browser.eval("document.title").await, "Fleet · Tenko");

    hub.post(hung("zed")).await;
    browser.sees("#attention", "zed").await;
    browser.click("[name=ticked]").await;
    browser.eval("[$('[href$=a30]').focus(), getSelection().selectAllChildren($('tr:focus-within .task')), 0]").await;
    let (place, is_scrolled) = ("Math.round(document.activeElement.getBoundingClientRect().top)", "scrollY > 0");
    let before = browser.eval(place).await;
    assert_eq!(browser.eval(is_scrolled).await, true);

    let question = json!({"waiting_on": "person", "question": "May I?", "link": "http://127.0.0.1/answer"});
    hub.post(json!([hung("bob"), with(status("ann", "waiting"), question)])).await;
    browser.wait_until("document.title", "(3) Fleet · Tenko").await;
    browser.sees("[id='needs-agent.mesh.ann']", "May I?").await;
    browser.sees("[id='needs-agent.mesh.ann']", "Answer at http://127.0.0.1/answer").await;
    assert!(browser.eval(place).await.as_i64().unwrap().abs_diff(before.as_i64().unwrap()) <= 1);
    assert_eq!(
        browser.eval("$$('#attention :checked').map(it => it.parentNode.id)").await,
        json!(["needs-agent.mesh.zed"])
    );

    // Now the row that has both moves to the top.
    hub.post(with(status("a30", "failed"), json!({"task": "parse it"}))).await;
    browser.wait_until(&format!("{NAMES}.slice(0, 19)"), "a30 bob zed ann a10").await;
    let kept = browser.eval("[document.activeElement.textContent, getSelection().toString().trim()]").await;
    assert_eq!(kept, json!(["a30", "parse it"]));
    assert_no_errors(&browser).await;
}

#[tokio::test]
async fn a_hub_that_is_dead_frozen_or_cut_off_from_its_log_does_not_pass_for_healthy() {
    let mut nats = Nats::start().await;
    let mut hub = Hub::builder().nats(nats.url()).start().await;
    hub.post(status("ada", "idle")).await;
    let browser = open(&hub, "/").await;
    let (is_grey, calm) = ("getComputedStyle($('#page')).filter == 'grayscale(1)'", "Fleet · Tenko");

    hub.kill();
    browser.sees("#lost", "The hub cannot be reached").await;
    assert_eq!(browser.eval(&format!("[document.title, {is_grey}]")).await, json!(["Hub unreachable · Tenko", true]));
    hub.restart().await;
    browser.wait_until(&format!("[document.title, {is_grey}]"), json!([calm, false])).await;

    hub.process.pause();
    browser.sees("#lost", "The hub cannot be reached").await;
    hub.process.resume();
    browser.wait_until("document.title", calm).await;

    nats.kill();
    browser.sees("#fault", "NATS is away").await;
    assert_eq!(browser.eval("document.title").await, "Out of date · Fleet · Tenko");
}
