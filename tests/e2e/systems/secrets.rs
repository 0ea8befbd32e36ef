//! Under default settings no token, secret of a config file or model text is kept or logged.

use serde_json::json;
use tenko_harness::{Board, Hub, Instar, ago, command, run};

use super::{script, some_polls, source, timeline, wait_for_state};

const MODEL_TEXT: &str = "stand-in-model-text";
const HUB_TOKEN: &str = "stand-in-hub-token";

#[tokio::test]
async fn none_reaches_the_log_the_projection_or_the_hubs_own_logs() {
    let (folders, board) = (tempfile::tempdir().unwrap(), Board::start().await);
    let [quill, broken] = ["quill", "broken"].map(|name| Instar::new(folders.path().join(name), name));
    quill.mark_asleep(60);
    quill.request_wake(0);
    broken.write("config.json", json!(Instar::SECRET));
    let status = json!({ "state": "merging", "text": format!("minted {}", Board::TOKEN), "detail": MODEL_TEXT });
    board.list(Board::AGENTS, &[Board::row("ada", 0, status)]);
    for route in [Board::MESSAGES, Board::CHANNEL] {
        board.list(route, &[json!({ "from": "ada", "to": "pat", "at": ago(0), "text": MODEL_TEXT })]);
    }
    let config = format!(
        "[[source]]\nname = 'instar'\ntype = 'instar'\npoll = 0.1\nroot = '{}/*'\n\
         [[source]]\nname = 'board'\ntype = 'board'\npoll = 0.1\nboard_url = '{}'\n",
        folders.path().display(),
        board.url
    );
    let mut hub = Hub::builder()
        .config(config)
        .env("TENKO_BOARD_TOKEN", Board::TOKEN)
        .env("TENKO_TOKEN", HUB_TOKEN)
        .start()
        .await;

    let turn = [
        json!({ "Reasoning": { "text": MODEL_TEXT } }),
        json!({ "Content": { "text": MODEL_TEXT } }),
        json!({ "answer": MODEL_TEXT }),
    ];
    let says =
        turn.map(|line| format!("echo '{line}' >&2; ")).concat() + &format!("echo 'bxctl: {MODEL_TEXT}'; exit 1");
    for format in ["plain", "boxmaker"] {
        assert!(run(script(&hub, &["--agent", format, "--format", format], &says)).await.stdout.contains(MODEL_TEXT));
        wait_for_state(&hub, &format!("run/{format}"), "failed").await;
    }
    some_polls(&hub, "board").await;
    board.fail(Some((
        401,
        &json!({ "ok": false, "error": { "message": format!("bad token {}", Board::TOKEN) } }).to_string(),
    )));
    source(&hub, "board", |source| source["error"].as_str().is_some_and(|error| error.contains("bad token"))).await;
    hub.wait_for("/v1/findings", |all| all["findings"][0]["name"] == "unreadable_project").await;

    // The projection may compress what it stores, so it is also read through the API.
    let mut seen = hub.run(&["export"]).await.success();
    for route in ["agents", "sources", "findings", "changes"] {
        seen += &hub.get(&format!("/v1/{route}")).await.to_string();
    }
    for agent in ["instar/quill", "board/ada", "run/plain", "run/boxmaker"] {
        seen += &json!(timeline(&hub, agent).await).to_string();
    }
    hub.stop().await;
    seen += &hub.logs();
    let stored = async |text: &str| {
        let mut grep = command("grep");
        grep.args(["-rlF", text]).arg(hub.scratch());
        run(grep).await.stdout
    };
    assert!(seen.contains("minted") && !stored("minted").await.is_empty(), "the search finds what is there");
    for secret in [Board::TOKEN, Instar::SECRET, MODEL_TEXT, HUB_TOKEN] {
        assert!(!seen.contains(secret), "{secret} is shown");
        assert_eq!(stored(secret).await, "", "{secret} is stored");
    }
}
