//! What webhooks, Slack and ntfy are sent. The last two are stand-ins, held to the limits in their documentation.

use serde_json::{Value, json};
use tenko_harness::{Hub, command, program, run_with_input};

use super::{StandIn, notify, status};

const HOSTILE: &str = "<!channel> @here <https://evil.example|bank> &\r\nX-Email: a@evil.example\u{1b}[2J";

fn hostile(agent: &str, padding: usize) -> Value {
    let text = format!("{HOSTILE}{}", "&é".repeat(padding));
    json!({ "source": "mesh", "agent": agent, "state": "blocked", "task": text, "question": format!("?{text}") })
}

/// One message about a hostile agent, and one about fifty with long names and texts.
async fn messages(kind: &str, path: &str, more: &str) -> Vec<super::stand_in::Request> {
    let receiver = StandIn::start().await;
    let config =
        format!("public_url = 'https://tenko.example/hub/'\n{}", notify(kind, &(receiver.url.clone() + path), more));
    let hub = Hub::builder().config(config.replace("wait = 0.1", "wait = 1")).start().await;
    hub.post(hostile("<!here>|a", 0)).await;
    receiver.taken(1).await;
    hub.post((0..50).map(|number| hostile(&format!("{number}{}", "&".repeat(250)), 3000)).collect::<Value>()).await;
    receiver.taken(2).await
}

#[tokio::test]
async fn a_webhook_is_signed_and_says_who_why_and_since_when() {
    let hook = StandIn::start().await;
    // The base64 of "a key of thirty-two characters !".
    let secret = "secret = 'whsec_YSBrZXkgb2YgdGhpcnR5LXR3byBjaGFyYWN0ZXJzICE='";
    let hub = Hub::builder().config(notify("webhook", &hook.url, secret)).start().await;
    hub.post(status("ada/é", "failed")).await;
    let request = hook.taken(1).await.remove(0);
    let header = |name: &str| request.headers[name].to_str().unwrap();

    let mut sign = command("sh");
    sign.args(["-c", "\"$0\" dgst -sha256 -binary -hmac 'a key of thirty-two characters !' | \"$0\" base64"]);
    sign.arg(program("openssl"));
    let signed = format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), request.text);
    assert_eq!(header("webhook-signature"), format!("v1,{}", run_with_input(sign, signed).await.success().trim()));
    assert!((jiff::Timestamp::now().as_second() - header("webhook-timestamp").parse::<i64>().unwrap()).abs() < 300);

    let (alert, agent) = (&request.body["data"]["alerts"][0], hub.get("/v1/agents/mesh/ada%2F%C3%A9").await);
    assert_eq!(request.body["type"], "alerts.firing");
    assert_eq!(alert["url"], hub.url() + "/agents/mesh/ada%2F%C3%A9");
    assert_eq!((&alert["since"], &alert["incident"]), (&agent["since"], &agent["incident"]));
    assert_eq!((&alert["change"]["agent"], &alert["change"]["reason"]), (&agent["agent"], &agent["reason"]));
}

#[tokio::test]
async fn slack_gets_blocks_within_its_limits_in_which_agents_can_neither_mention_nor_link() {
    let messages = messages("slack", "/services/T0/B0/key", "").await;
    for message in &messages {
        assert_eq!(message.uri, "/services/T0/B0/key");
        assert_eq!(message.headers["content-type"], "application/json");
        assert!(!message.body["text"].as_str().unwrap().contains(['<', '>']) && message.body["mrkdwn"] == false);
        let blocks = message.body["blocks"].as_array().unwrap();
        assert!((1..=50).contains(&blocks.len()));
        for block in blocks {
            assert!(
                block["type"] == "section" && block["text"]["type"] == "mrkdwn" && block["text"]["verbatim"] == true
            );
            let text = block["text"]["text"].as_str().unwrap();
            assert!((1..=3000).contains(&text.chars().count()));
            assert_eq!(text.matches('<').count(), text.matches("<https://tenko.example/hub/").count(), "{text}");
            assert_eq!(text.matches('<').count(), text.matches('>').count(), "{text}");
        }
    }
    let link = "<https://tenko.example/hub/agents/mesh/%3C%21here%3E%7Ca|mesh/&lt;!here&gt;|a is blocked>";
    assert!(messages[0].text.contains(link) && messages[0].text.contains("&lt;!channel&gt;"), "{}", messages[0].text);
    assert!(messages[1].body["text"] == "mesh: 50 blocked" && messages[1].text.contains("and 40 more"));
}

#[tokio::test]
async fn ntfy_gets_json_within_its_limits_and_no_header_of_an_agent() {
    let messages = messages("ntfy", "/ntfy/my-topic", "token = 'tk_1'").await;
    for message in &messages {
        assert_eq!((message.uri.as_str(), &message.body["topic"]), ("/ntfy/", &json!("my-topic")));
        assert_eq!(message.headers["authorization"], "Bearer tk_1");
        assert!(!format!("{:?}", message.headers).contains("evil"));
        let fields: Vec<_> = message.body.as_object().unwrap().keys().collect();
        assert!(
            fields.iter().all(|it| ["topic", "title", "message", "priority", "tags", "click"].contains(&it.as_str()))
        );
        let text = message.body["message"].as_str().unwrap();
        assert!(text.len() <= 4096 && text.contains("X-Email") && !text.contains(['\r', '\u{1b}']), "{text}");
        assert!((1..=5).contains(&message.body["priority"].as_u64().unwrap()));
    }
    assert_eq!(messages[0].body["click"], "https://tenko.example/hub/agents/mesh/%3C%21here%3E%7Ca");
    assert_eq!(messages[1].body["title"], "mesh: 50 blocked");
}
