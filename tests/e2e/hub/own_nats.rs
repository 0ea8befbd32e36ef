use std::{fs, net::TcpListener, os::unix::process::CommandExt};

use tenko_harness::{Hub, Nats, Process, Signal, children_of, free_port, is_alive, signal, tenko, wait_for};

use super::{published, status};

async fn all_end(processes: &[u32]) {
    assert!(!processes.is_empty());
    wait_for("the hub's children to end", async || !processes.iter().copied().any(is_alive)).await;
}

#[tokio::test]
async fn a_server_that_dies_comes_back_with_the_log() {
    let hub = Hub::start().await;
    hub.post(status("ada", "working")).await;
    let first = hub.nats_server_id().unwrap();
    signal(first, Signal::SIGKILL);
    wait_for("another server", async || hub.nats_server_id().is_some_and(|id| id != first)).await;
    wait_for("a write", async || hub.try_post("/v1/events", status("bob", "idle")).await.0 == 200).await;
    hub.wait_for("/v1/summary", |summary| summary["agents"] == 2 && summary["attention"] == 0).await;
    assert_eq!(published(&hub).await, hub.changes().await);
}

#[tokio::test]
async fn nothing_outlives_a_killed_hub_not_even_a_frozen_server() {
    for frozen in [false, true] {
        let mut hub = Hub::start().await;
        let children = children_of(hub.process.id());
        if frozen {
            signal(hub.nats_server_id().unwrap(), Signal::SIGSTOP);
        }
        hub.kill();
        all_end(&children).await;
    }
}

#[tokio::test]
async fn ctrl_c_reaches_only_the_hub_which_ends_its_server_last() {
    let data = tempfile::tempdir().unwrap();
    let [http, nats] = [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
    let mut serve = tenko(&["serve", "--listen", &http, "--nats-listen", &nats, "--data"]);
    serve.arg(data.path()).process_group(0);
    let mut hub = Process::spawn(serve);
    let ready =
        async || tenko_harness::http_client().get(format!("http://{http}/readyz")).send().await?.error_for_status();
    wait_for("the hub to be ready", ready).await;
    let children = children_of(hub.id());
    nix::sys::signal::killpg(nix::unistd::Pid::from_raw(hub.id().cast_signed()), Signal::SIGINT).unwrap();
    let output = hub.wait().await;
    assert!(output.status.success() && !output.stderr.contains("nats-server ended"), "{output:#?}");
    assert!(!children.is_empty() && !children.into_iter().any(is_alive));
}

#[tokio::test]
async fn the_hub_stops_if_its_port_is_taken_while_the_server_is_down() {
    let mut hub = Hub::start().await;
    let server = hub.nats_server_id().unwrap();
    hub.process.pause();
    signal(server, Signal::SIGKILL);
    let address = hub.nats_url().replace("nats://", "");
    let _taken = wait_for("the port", async || TcpListener::bind(&address)).await;
    hub.process.resume();
    let output = hub.process.wait().await;
    assert!(!output.status.success() && output.stderr.contains("already in use"), "{output:#?}");
}

#[tokio::test]
async fn a_newer_server_takes_the_config_too() {
    let hub = Hub::builder().env("TENKO_NATS_SERVER", Nats::newer_program().to_str().unwrap()).start().await;
    hub.post(status("ada", "working")).await;
    assert!(!hub.nats().await.server_info().version.starts_with("2.9."));
    assert_eq!(published(&hub).await, hub.changes().await);
}

#[tokio::test]
async fn its_password_is_required_and_shown_nowhere() {
    let password = "s3cret \"$word\"";
    let hub = Hub::builder().env("TENKO_NATS_USER", "ops").env("TENKO_NATS_PASSWORD", password).start().await;
    hub.post(status("ada", "working")).await;
    async_nats::connect(hub.nats_url()).await.unwrap_err();
    let options = async_nats::ConnectOptions::with_user_and_password("ops".into(), password.into());
    options.connect(hub.nats_url()).await.unwrap();
    let command_line = fs::read_to_string(format!("/proc/{}/cmdline", hub.nats_server_id().unwrap())).unwrap();
    assert!(!command_line.contains("s3cret") && !hub.logs().contains("s3cret"));
    let config = command_line.split('\0').find(|argument| argument.ends_with(".conf")).unwrap();
    assert!(!fs::exists(config).unwrap());
}
