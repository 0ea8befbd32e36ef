use tenko_harness::{free_port, run, tenko};

#[tokio::test]
async fn with_no_hub_each_command_says_how_to_get_one() {
    let url = format!("http://127.0.0.1:{}", free_port());
    for command in ["agents", "show a/b", "watch", "sources", "findings", "send --agent a --state idle"] {
        let mut tenko = tenko(&command.split(' ').collect::<Vec<_>>());
        tenko.env("TENKO_URL", &url);
        let line = run(tenko).await.failure();
        assert!(line.contains(&url) && line.contains("tenko serve"), "{line}");
    }
}

#[tokio::test]
async fn a_mistyped_flag_exits_with_2_and_a_hint() {
    for (args, hint) in [
        (&["agnets"][..], "agents"),
        (&["agents", "--health", "hnug"], "hung"),
        (&["agents", "--at", "teatime"], "2h ago"),
        (&["send", "--label", "colour"], "NAME=VALUE"),
    ] {
        let output = run(tenko(args)).await;
        assert!(output.status.code() == Some(2) && output.stderr.contains(hint), "{output:#?}");
    }
}

#[tokio::test]
async fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(tenko(&["completions", shell])).await.success().contains("silent-after"));
    }
}
