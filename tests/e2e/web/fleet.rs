use serde_json::json;
use tenko_harness::{Browser, Hub, free_port};

use super::{NAMES, assert_no_errors, hung, open, status, with};

#[tokio::test]
async fn every_filter_lives_in_the_address() {
    let hub = Hub::start().await;
    let child = |name, parent| with(status(name, "working"), json!({"parent": parent, "task": "Review it"}));
    hub.post(json!([status("top", "idle"), child("mid", "top"), child("low", "mesh/mid"), hung("bob"), hung("cy")]))
        .await;
    let browser = open(&hub, "/").await;
    let shows = async |query: &str, names: &str| {
        browser.wait_until(&format!("[location.search, {NAMES}]"), json!([query, names])).await;
    };
    shows("", "bob cy low mid top").await;

    browser.press("/review").await;
    shows("?q=review", "low mid").await;
    assert_eq!(browser.eval("document.activeElement.value").await, "review");
    browser.click("th.by-name a").await;
    browser.click("th.by-name[aria-sort] a").await;
    shows("?q=review&sort=-name", "mid low").await;
    browser.click("#agents .switch a:last-child").await;
    shows("?q=review&sort=-name&view=tree", "top mid low").await;
    assert_eq!(browser.eval("$$('.context .name').map(it => it.textContent)").await, json!(["top"]));
    browser.back().await;
    shows("?q=review&sort=-name", "mid low").await;

    browser.go(&(hub.url() + "/?state=working,idle&limit=2")).await;
    assert_eq!(browser.eval("$('#filter-state').value").await, "working,idle");
    for (button, name) in [(4, "low mid"), (4, "top"), (3, "low mid"), (3, "bob cy")] {
        browser.click(&format!("#pager > :nth-child({button})")).await;
        browser.wait_until(NAMES, name).await;
    }
    browser.click("#filter-state [value=idle]").await;
    shows("?state=idle&limit=2", "top").await;
    browser.click(".tile:has(.hung)").await;
    browser.sees("#agents", "No agent matches").await;
    assert_eq!(browser.eval("$('#filter-health').value").await, "hung");

    browser.press(&format!("jj{}", Browser::ENTER)).await;
    browser.wait_until("location.pathname", "/agents/mesh/cy").await;
    browser.sees("#why", "hung after 30 min").await;
    assert_no_errors(&browser).await;

    browser.go(&(hub.url() + "/?health=hugn")).await;
    browser.sees("#problem", "did you mean \"hung\"?").await;
}

#[tokio::test]
async fn markup_from_an_agent_stays_text() {
    const MARKUP: &str = "\"'><img src=x onerror=\"document.title=1\"></textarea></title><script>1</script>";
    let hub = Hub::start().await;
    let texts = json!({
        "task": MARKUP, "step": MARKUP, "role": MARKUP, "run": MARKUP, "question": MARKUP, "error": MARKUP,
        "holding": [MARKUP], "labels": {MARKUP: MARKUP}, "waiting_on": "person", "link": "javascript:document.title=1",
    });
    let call = json!({"kind": "activity", "name": MARKUP, "ok": false, "error": MARKUP, "run": MARKUP, "detail": {MARKUP: MARKUP}});
    let source = json!({"source": "other", "kind": "source", "up": false, "error": MARKUP});
    let asking = with(status(MARKUP, "waiting"), texts);
    hub.post(json!([asking, with(status(MARKUP, "idle"), call), source, status("..", "idle")])).await;
    let browser = open(&hub, "/").await;
    let stays_text = async |selector: &str| {
        browser.sees(selector, MARKUP).await;
        assert_eq!(browser.eval("$$('main img, body script, [onerror], a[href^=javascript]').length").await, 0);
    };
    stays_text("#agents td.task").await;
    browser.click("[id^=needs-agent] .name").await;
    stays_text("#work").await;
    browser.click("#work a").await;
    browser.click("#entries summary").await;
    stays_text("#entries .inside").await;
    browser.click("#top [href='/sources']").await;
    stays_text("#sources").await;
    browser.click("#top .brand").await;
    browser.click("#agents tbody tr:last-child .name").await;
    browser.wait_until("$('h1').textContent", "..").await;
    assert_no_errors(&browser).await;

    browser
        .eval("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
        .await;
    assert_eq!(browser.eval("'ran' in window").await, false);
}

#[tokio::test]
async fn an_operator_acknowledges_silences_and_forgets() {
    let config = format!(
        "[[budget]]\nagent = 'ada'\ntokens = 1000\n\n\
         [[notify]]\nname = 'pager'\ntype = 'webhook'\nurl = 'http://127.0.0.1:{}'\nsource = 'paged'\ngroup_wait = 0.1",
        free_port()
    );
    let hub = Hub::builder().config(config).start().await;
    let usage = json!({"source": "mesh", "agent": "ada", "kind": "usage", "tokens_in": 420});
    hub.post(json!([usage, hung("a"), hung("b"), hung("c"), hung("d"), hung("e")])).await;
    let browser = open(&hub, "/").await;
    let listed = "$$('#attention .name').map(it => it.textContent).join(' ')";
    browser.sees("[id='agent.mesh.ada'] .budget", "42%").await;

    browser.click("[id='needs-agent.mesh.b'] button").await;
    browser.wait_until(listed, "a c d e").await;
    assert_eq!(hub.get("/v1/agents/mesh/b").await["acknowledged"], true);
    browser.click("[id='needs-agent.mesh.a'] input").await;
    browser.click("[id='needs-agent.mesh.d'] input").await;
    browser.click(".if-ticked").await;
    browser.wait_until(listed, "c e").await;

    // "All" is all that the page showed, and not what has come since.
    let seen = browser.eval("$('[name=all]').value").await;
    hub.post(hung("f")).await;
    let all = hub.request(reqwest::Method::POST, "/acknowledge").form(&[("all", seen)]);
    assert!(all.send().await.unwrap().status().is_success());
    browser.wait_until(listed, "f").await;

    browser.click("#attention .name").await;
    browser.click(".menu:nth-of-type(1) summary").await;
    browser.type_in("[name=note]", &format!("on it{}", Browser::ENTER)).await;
    browser.sees("#verdict", "silenced").await;
    assert_eq!(browser.eval("document.title").await, "f: hung · Tenko");
    browser.click("#top [href='/alerts']").await;
    browser.sees("#silences", "on it").await;
    browser.click("#new-silence button").await;
    browser.sees("#notice", "name a source, a role or an agent").await;
    assert_eq!(browser.errors().await.len(), 1, "the browser logs the refusal");
    browser.click("#silences [name=id]").await;
    browser.wait_until("document.title", "(1) Alerts · Tenko").await;
    browser.back().await;
    browser.click(".menu:nth-of-type(2) summary").await;
    browser.click(".danger").await;
    browser.sees("#verdict", "archived").await;

    browser.click("#top .brand").await;
    browser.sees("h1", "Nothing needs you now").await;
    hub.post(json!({"source": "paged", "agent": "p", "state": "failed"})).await;
    browser.sees("[id^=needs-receiver]", "Notifications do not reach it").await;
    assert_no_errors(&browser).await;
}
