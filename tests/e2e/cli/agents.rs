use serde_json::{Value, json};
use tenko_harness::{Hub, Process, command, run};

use crate::hub::{each, freezing, status};

fn first_words(table: &str) -> Vec<&str> {
    table.lines().skip(1).map(|line| line.split("  ").next().unwrap()).collect()
}

#[tokio::test]
async fn the_table_leads_with_what_needs_attention() {
    let hub = Hub::builder().config("[[budget]]\nagent = \"bob\"\ntokens = 10000").start().await;
    assert!(hub.run(&["agents"]).await.stderr.contains("no agents"));
    let usage = json!({"source": "mesh", "agent": "bob", "kind": "usage", "tokens_in": 4250, "cost_usd": 1.5});
    hub.post(json!([status("bob", "idle"), usage, freezing("zed")])).await;
    hub.wait_for_health("mesh/zed", "hung").await;

    let table = hub.run(&["agents"]).await.success();
    assert_eq!(first_words(&table), ["mesh/zed", "mesh/bob"]);
    assert!(
        ["hung", "review the parser", "silent for", "4.2k", "$1.50", "42%"].iter().all(|text| table.contains(text)),
        "{table}"
    );
    for (flags, expected) in [
        (&["--attention"][..], &["mesh/zed"][..]),
        (&["--state", "Idle,done", "--source", "mesh,ci"], &["mesh/bob"]),
        (&["--health", "hung", "--health", "late"], &["mesh/zed"]),
        (&["-q", "parser"], &["mesh/zed"]),
        (&["--sort", "-tokens"], &["mesh/bob", "mesh/zed"]),
        (&["--role", "nobody"], &[]),
        (&["--archived"], &[]),
    ] {
        assert_eq!(first_words(&hub.run(&[&["agents"], flags].concat()).await.success()), expected, "{flags:?}");
    }
}

#[tokio::test]
async fn the_table_has_a_residents_server_and_its_own_word() {
    let hub = Hub::start().await;
    hub.post(json!({"source": "mesh", "agent": "ada", "state": "working", "native": "thinking",
        "labels": {"server": "alpha"}}))
        .await;
    let table = hub.run(&["agents"]).await.success();
    assert!(table.contains("mesh/ada  alpha   working  thinking  ok"), "{table}");
}

#[tokio::test]
async fn a_source_that_is_down_is_named_even_when_no_agent_needs_attention() {
    let hub = Hub::start().await;
    hub.post(json!({"source": "mesh", "kind": "source", "up": false, "error": "connection refused"})).await;
    let said = hub.run(&["agents", "--attention"]).await.stderr;
    assert!(said.contains("source mesh is down") && said.contains("connection refused"), "{said}");
    assert!(!hub.run(&["agents", "--source", "other"]).await.stderr.contains("down"));
}

#[tokio::test]
async fn all_goes_past_the_largest_page_and_a_closed_pipe_is_no_error() {
    let hub = Hub::start().await;
    hub.post((0..10_050).map(|n| status(&n.to_string(), "idle")).collect::<Value>()).await;
    let output = hub.run(&["agents"]).await;
    assert!(output.stderr.contains("showing 100 of 10050"), "{}", output.stderr);
    let answer = hub.run(&["agents", "--all", "--json"]).await.json();
    let names = each(answer["agents"].as_array().unwrap(), "agent");
    assert_eq!((names.len(), names.iter().collect::<std::collections::HashSet<_>>().len()), (10_050, 10_050));

    for args in [&["agents"][..], &["agents", "--json"], &["show", "7"], &["export"], &["watch", "--after", "0-0"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Process::spawn_into(hub.command(args), writer).wait().await;
        assert!(output.status.success() && !output.stderr.contains("pipe"), "{args:?}: {output:#?}");
    }
}

#[tokio::test]
async fn the_tree_crosses_sources_and_survives_a_cycle() {
    let hub = Hub::start().await;
    let child = |source, agent, parent| json!({"source": source, "agent": agent, "state": "idle", "parent": parent});
    hub.post(json!([child("a", "x", "b/y"), child("b", "y", "a/x"), child("b", "z", "y")])).await;
    let table = hub.run(&["agents", "--tree"]).await.success();
    let rows: Vec<_> = table.lines().skip(1).map(|line| line.split("idle").next().unwrap().trim_end()).collect();
    assert_eq!(rows, ["a/x", "└ b/y", "  └ b/z"]);
}

#[tokio::test]
async fn only_a_terminal_gets_colour_and_no_agent_can_steer_it() {
    let hub = Hub::start().await;
    let text = "\x1b]0;title\x07\nnext";
    hub.post(json!({"source": "mesh", "agent": text, "state": "blocked", "task": text, "question": text})).await;
    for args in [&["agents"][..], &["show", text]] {
        let shown = hub.run(args).await.success();
        assert!(shown.contains("\\nnext") && !shown.contains(['\x1b', '\x07']), "{shown:?}");
    }
    let on_a_terminal = async |no_colour| {
        let mut script = command("script");
        script.args(["-qec", "\"$TENKO\" agents", "/dev/null"]).env("TENKO", hub.command(&[]).get_program());
        script.envs([("TENKO_URL", &*hub.url()), ("TERM", "xterm"), ("SHELL", "/bin/sh"), ("NO_COLOR", no_colour)]);
        run(script).await.success()
    };
    let coloured = on_a_terminal("").await;
    assert!(coloured.contains("\x1b[35mblocked") && !coloured.contains("\x1b]"), "{coloured:?}");
    assert!(!on_a_terminal("1").await.contains('\x1b'));
}
