//! Configuring receivers, trying them, and keeping their secrets.

use std::fs;

use reqwest::Method;
use tenko_harness::{Hub, free_port, run, tenko};

use super::{StandIn, notify, status};

#[tokio::test]
async fn notify_test_tries_each_receiver_with_no_hub() {
    let (sound, broken, folder) = (StandIn::start().await, StandIn::start().await, tempfile::tempdir().unwrap());
    broken.answer(404);
    // As Notepad saves it.
    fs::write(folder.path().join("url.txt"), format!("\u{feff}{}/hush\r\n", sound.url)).unwrap();
    let config = folder.path().join("tenko.toml");
    let from_file = "[[notify]]\ntype = 'Slack'\nurl_file = 'url.txt'\n";
    fs::write(&config, notify("ntfy", &format!("{}/hush", broken.url), "name = 'phone'") + from_file).unwrap();
    let test = async |names: &[&str]| {
        run(tenko(&[&["notify", "test", "--config", config.to_str().unwrap()], names].concat())).await
    };

    assert!(test(&["slack"]).await.success().contains("slack: delivered"));
    let message = sound.taken(1).await.remove(0);
    assert!(message.uri == "/hush" && message.text.contains("This is a test"));
    let both = test(&[]).await;
    assert!(!both.status.success() && both.stdout.contains("phone: answered 404") && both.stdout.contains("delivered"));
    assert!(!format!("{both:?}").contains("hush"));
    assert!(test(&["phon"]).await.failure().contains("phone, slack"));
}

#[tokio::test]
async fn a_wrong_receiver_is_refused_by_its_cause_and_without_its_secret() {
    for (keys, cause) in [
        ("type = 'slak'\nurl = 'http://127.0.0.1:9/hush'", "did you mean \"slack\""),
        ("type = 'slack'", "give url, url_env or url_file"),
        ("type = 'slack'\nurl = 'hooks.example/hush'", "begins with http"),
        ("type = 'slack'\nurl = 'http://127.0.0.1:9/hush", "line 3"),
        ("type = 'slack'\nurl_env = 'TENKO_TEST_UNSET'", "TENKO_TEST_UNSET is not set"),
        ("type = 'slack'\nurl_env = 'http://127.0.0.1:9/hush'", "bare name of a variable"),
        ("type = 'slack'\nurl_file = 'absent'", "cannot read"),
        ("type = 'slack'\nurl_file = 'http://127.0.0.1:9/hush'", "path of a file"),
        ("type = 'slack'\nurl = 'http://127.0.0.1:9/hush'\nrepaet = 60", "repeat"),
        ("type = 'slack'\nurl = 'http://127.0.0.1:9/hush'\nhealth = 'late'", "never notifies"),
        ("type = 'slack'\nurl = 'http://127.0.0.1:9/hush'\nhealth = ['hunk']", "hung"),
        ("type = 'ntfy'\nurl = 'http://127.0.0.1:9'", "must end in a topic"),
        ("type = 'webhook'\nurl = 'http://127.0.0.1:9'\nsecret = 'hush!'", "base64"),
    ] {
        let refusal = Hub::builder().config(format!("[[notify]]\n{keys}\n")).refusal().await;
        assert!(refusal.contains(cause) && !refusal.contains("hush"), "{keys}: {refusal}");
    }
}

#[tokio::test]
async fn failing_receivers_are_shown_and_their_secrets_are_not() {
    let hook = StandIn::start().await;
    hook.answer(403);
    let unreachable = format!("http://me:hush@127.0.0.1:{}/hush", free_port());
    let config = format!(
        "[[notify]]\ntype = 'webhook'\nurl_env = 'HOOK'\nsecret_env = 'KEY'\ntoken = 'hush'\ngroup_wait = 0\n{}\
         [deadman]\nurl = '{unreachable}'",
        notify("slack", &unreachable, ""),
    );
    let hub = Hub::builder().config(config).env("HOOK", hook.url.clone() + "/hush").env("KEY", "hushhush");
    let hub = hub.env("TENKO_LOG", "debug").start().await;
    hub.post(status("ada", "failed")).await;
    let failing = |answer: &serde_json::Value| (0..3).all(|number| answer["receivers"][number]["error"].is_string());
    let answer = hub.wait_for("/v1/receivers", failing).await;
    let text = async |path| hub.request(Method::GET, path).send().await.unwrap().text().await.unwrap();
    let (metrics, page) = (text("/metrics").await, text("/").await);
    let (listed, log) = (hub.run(&["notify", "status"]).await.success(), hub.run(&["export"]).await.success());
    assert!(listed.contains("403 Forbidden") && hub.logs().contains("403 Forbidden"));
    for shown in [answer.to_string(), metrics, page, listed, log, hub.logs()] {
        assert!(!shown.contains("hush"), "{shown}");
    }
}
