//! What stops the start, each with one line that says what to do.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use tenko_harness::{Hub, HubBuilder, Nats, free_port};

use super::status;

async fn refuses(hub: HubBuilder, words: &[&str]) {
    let line = hub.refusal().await;
    assert!(words.iter().all(|word| line.contains(word)), "{line} lacks one of {words:?}");
}

#[tokio::test]
async fn a_secret_without_its_quotes_is_not_repeated() {
    for config in ["token = 8675309", "[[notify]]\ntype = 'ntfy'\nurl = 'http://127.0.0.1:1/t'\ntoken = 8675309"] {
        let refusal = Hub::builder().config(config).refusal().await;
        assert!(refusal.contains("quotes") && refusal.contains("token") && !refusal.contains("8675309"), "{refusal}");
    }
}

#[tokio::test]
async fn a_wrong_config() {
    for (config, words) in [
        ("lisen = \"127.0.0.1:1\"", &["lisen", "listen"][..]),
        ("\nlisten = ", &["tenko.toml", "line 2"]),
        ("[defaults]\nevery = 30\nsilent_after = 20", &["silent_after", "every"]),
        ("[[rule]]\nsource = \"mesh\"\nevrey = 30", &["evrey", "every"]),
        ("[[source]]\nname = \"mesh\"\ntype = \"ircc\"", &["ircc", "irc"]),
        ("[[source]]\nname = \"mesh\"\ntype = \"irc\"\nserver = \"127.0.0.1:x\"", &["source mesh", "HOST:PORT"]),
        ("[[source]]\nname = \"d2\"\ntype = \"board\"\nboard_url = \"http://127.0.0.1:1\"", &["TENKO_BOARD_TOKEN"]),
    ] {
        refuses(Hub::builder().config(config), words).await;
    }
    refuses(Hub::builder().args(&["--config", "no-such.toml"]), &["no-such.toml"]).await;
}

#[tokio::test]
async fn a_tilde_that_could_mean_two_folders() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("~/fleet")).unwrap();
    std::fs::write(folder.path().join("tenko.toml"), "data = '~/fleet'").unwrap();
    let mut serve = tenko_harness::tenko(&["serve", "--config", "tenko.toml"]);
    serve.current_dir(&folder).env("HOME", folder.path().join("home"));
    assert!(tenko_harness::run(serve).await.failure().contains("write ./~/fleet"));
}

#[tokio::test]
async fn a_taken_http_port() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    refuses(Hub::builder().args(&["--listen", &address]), &[&address, "--listen"]).await;
}

#[tokio::test]
async fn another_nats_server_on_the_port_of_its_own() {
    let other = Nats::start().await;
    let address = format!("127.0.0.1:{}", other.port);
    refuses(Hub::builder().args(&["--nats-listen", &address]), &[&address, "--nats-listen"]).await;
    let jetstream = async_nats::jetstream::new(other.client().await);
    jetstream.get_stream(tenko_schemas::subjects::LOG_STREAM).await.unwrap_err();
}

#[tokio::test]
async fn a_missing_or_wrong_nats_server() {
    refuses(Hub::builder().env("TENKO_NATS_SERVER", "/no/such/file"), &["/no/such/file", "install"]).await;
    refuses(Hub::builder().env("TENKO_NATS_SERVER", "true"), &["is not nats-server", "install"]).await;
}

#[tokio::test]
async fn a_nats_server_that_cannot_start() {
    let data = tempfile::tempdir().unwrap();
    fs::create_dir(data.path().join("nats")).unwrap();
    fs::write(data.path().join("nats/jetstream"), "a file where its folder belongs").unwrap();
    refuses(Hub::builder().args(&["--data", data.path().to_str().unwrap()]), &["did not start", "directory"]).await;
}

#[tokio::test]
async fn a_data_folder_in_use() {
    let first = Hub::start().await;
    let data = first.data().display().to_string();
    refuses(Hub::builder().args(&["--data", &data]), &[&data, "--data"]).await;
    first.post(status("ada", "idle")).await;
}

#[tokio::test]
async fn an_open_address_with_no_secret() {
    let everywhere = format!("0.0.0.0:{}", free_port());
    refuses(Hub::builder().args(&["--listen", &everywhere]), &["TENKO_TOKEN"]).await;
    refuses(Hub::builder().args(&["--listen", &everywhere]).env("TENKO_TOKEN", ""), &["TENKO_TOKEN"]).await;
    refuses(Hub::builder().args(&["--nats-listen", &everywhere]), &["TOKEN"]).await;
}

#[tokio::test]
async fn the_data_folder_is_private_even_if_it_was_there_before() {
    let existing = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
    let _hub = Hub::builder().args(&["--data", existing.path().to_str().unwrap()]).start().await;
    let is_private = |path: &std::path::Path| fs::metadata(path).unwrap().mode() & 0o077 == 0;
    let parts_are = ["projection.redb", "nats"].iter().all(|part| is_private(&existing.path().join(part)));
    assert!(is_private(existing.path()) || parts_are);
    let fresh = Hub::start().await;
    assert!(is_private(&fresh.data()));
}
