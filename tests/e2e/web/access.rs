use reqwest::Method;
use serde_json::json;
use tenko_harness::{Browser, Hub, HubBuilder, http_client};

use super::hung;

fn guarded() -> HubBuilder {
    Hub::builder().env("TENKO_TOKEN", "all-91").env("TENKO_READ_TOKEN", "read-92").env("TENKO_WRITE_TOKEN", "write-93")
}

#[tokio::test]
async fn signing_in_leads_on_to_the_link_and_keeps_the_token_out_of_addresses() {
    let mut hub = guarded().start().await;
    hub.post(hung("a/b")).await;
    let browser = Browser::open(&(hub.url() + "/agents/mesh/a%2Fb")).await;
    let sign_in = async |token: &str| browser.type_in("#token", &format!("{token}{}", Browser::ENTER)).await;

    sign_in("wrong").await;
    browser.sees("#problem", "That token is wrong").await;
    sign_in("write-93").await;
    browser.sees("#problem", "only sends events").await;
    sign_in("read-92").await;
    browser.sees("#top", "read only").await;
    assert_eq!(browser.eval("[$('h1').textContent, $$('main form').length]").await, json!(["a/b", 0]));
    let forget =
        "fetch('/forget', {method: 'POST', body: new URLSearchParams({source: 'mesh'})}).then(it => it.status)";
    assert_eq!(browser.eval(forget).await, 403);

    browser.click("[action='/sign-out'] button").await;
    sign_in("all-91").await;
    browser.sees("h1", "1 needs you").await;
    hub.restart().await;
    browser.wait_until("$('#lost').hidden", true).await;
    browser.click("#attention [name=only]").await;
    browser.sees("h1", "Nothing needs you now").await;
    let seen = "[document.cookie, document.documentElement.outerHTML, ...performance.getEntries().map(it => it.name)]";
    let seen = browser.eval(seen).await.to_string();
    assert!(!seen.contains("all-91") && !seen.contains("tenko_session"), "{seen}");

    // An open page whose session ends does not go on showing the fleet.
    browser.eval("void fetch('/sign-out', {method: 'POST'})").await;
    browser.wait_until("location.pathname", "/sign-in").await;
}

#[tokio::test]
async fn the_read_token_only_reads_and_the_write_token_only_sends() {
    let (hub, http) = (guarded().start().await, http_client());
    let routes = [
        (Method::GET, "/v1/agents", [200, 200, 403]),
        (Method::GET, "/", [200, 200, 403]),
        (Method::POST, "/v1/events", [200, 403, 200]),
        (Method::POST, "/v1/metrics", [415, 403, 415]),
        (Method::POST, "/v1/acks", [400, 403, 403]),
        (Method::DELETE, "/v1/sources/mesh", [200, 403, 403]),
    ];
    for (method, path, statuses) in routes {
        let request = || http.request(method.clone(), hub.url() + path).body(hung("ada").to_string());
        for (token, status) in ["all-91", "read-92", "write-93"].into_iter().zip(statuses) {
            assert_eq!(request().bearer_auth(token).send().await.unwrap().status(), status, "{token} {method} {path}");
        }
        assert_eq!(request().send().await.unwrap().status(), 401, "{method} {path}");
    }

    let form = http.post(hub.url() + "/forget").bearer_auth("all-91").form(&[("source", "mesh")]);
    assert_eq!(form.header("origin", "http://127.0.0.1:1").send().await.unwrap().status(), 403);
}

#[tokio::test]
async fn tokens_that_would_guard_nothing_are_refused() {
    assert!(Hub::builder().env("TENKO_READ_TOKEN", "a").refusal().await.contains("needs TENKO_TOKEN"));
    let twice = Hub::builder().env("TENKO_TOKEN", "a").env("TENKO_WRITE_TOKEN", "a");
    assert!(twice.refusal().await.contains("are the same"));
}
