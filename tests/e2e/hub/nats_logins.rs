//! Each way of logging in to NATS, and what `deploy/nats-users.conf` lets each user do.

use std::fs;

use async_nats::{ConnectOptions, Event};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use nkeys::KeyPair;
use serde_json::{Value, json};
use tenko_harness::{Aop, Hub, Nats, Process, repository, wait_for};

use super::{each, operators_nats::certificate, status};

/// An adapter of one feature, `search`.
fn adapter(hub: &Hub, name: &str, login: &[&str]) -> Process {
    let aop = Aop::new(hub.scratch().join("repository"));
    aop.feature("search", "building", "");
    let mut command = hub.command(&["adapter", "aop", "--name", name, "--nats", &hub.nats_url()]);
    command.args(login).arg("--root").arg(&aop.root).arg("--data").arg(hub.scratch().join("adapter"));
    Process::spawn(command)
}

async fn hub_and_adapter_need(nats: &Nats, flag: &str, secret: &str, wrong_secret: &str) {
    let folder = tempfile::tempdir().unwrap();
    let [right, wrong] = [("right", secret), ("wrong", wrong_secret)].map(|(name, text)| {
        let file = format!("{}/{name}", folder.path().display());
        fs::write(&file, format!("\u{feff}{text}\n").replace('\n', "\r\n")).unwrap();
        file
    });
    assert!(Hub::builder().nats(nats.url()).args(&[flag, &wrong]).refusal().await.contains(flag));
    let hub = Hub::builder().nats(nats.url()).args(&[flag, &right]).start().await;
    assert!(adapter(&hub, "shop", &[]).wait().await.failure().contains(flag));
    let _adapter = adapter(&hub, "shop", &[flag, &right]);
    hub.wait_for_health("shop/search", "ok").await;
}

#[tokio::test]
async fn an_nkey_lets_a_hub_and_an_adapter_in() {
    let user = KeyPair::new_user();
    let nats = Nats::builder().config(format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()));
    let seeds = [user, KeyPair::new_user()].map(|key| key.seed().unwrap());
    hub_and_adapter_need(&nats.start().await, "--nats-nkey", &seeds[0], &seeds[1]).await;
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = 2.into();
    let claims =
        json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "name": "test", "nats": nats });
    let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
async fn a_credentials_file_lets_a_hub_and_an_adapter_in() {
    let (operator, system, account) = (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": -1, "mem_storage": -1,
        "streams": -1, "consumer": -1 });
    let config = format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {}: {:?}, {}: {:?} }}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        system.public_key(),
        system.public_key(),
        jwt(&operator, &system, json!({ "type": "account" })),
        account.public_key(),
        jwt(&operator, &account, json!({ "type": "account", "limits": limits })),
    );
    let credentials = |account: &KeyPair| {
        let user = KeyPair::new_user();
        let jwt = jwt(account, &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
        let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
        block("NATS USER JWT", jwt) + &block("USER NKEY SEED", user.seed().unwrap())
    };
    let nats = Nats::builder().config(config).start().await;
    hub_and_adapter_need(&nats, "--nats-creds", &credentials(&account), &credentials(&KeyPair::new_account())).await;
}

#[tokio::test]
async fn an_adapter_speaks_only_for_its_own_source_and_reads_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (authority, key) = certificate(folder.path(), "server").await;
    let passwords =
        ["hub", "shop", "listener"].map(|user| format!("NATS_{}_PASSWORD: {user}pw\n", user.to_uppercase()));
    let example = fs::read_to_string(repository().join("deploy/nats-users.conf")).unwrap();
    let config = format!("NATS_CERT: {authority:?}\nNATS_KEY: {key:?}\n{}{example}", passwords.concat());
    let nats = Nats::builder().config(config).start().await;
    let login = |user, password| ["--nats-ca", &authority, "--nats-user", user, "--nats-password", password];
    let hub = Hub::builder().nats(nats.url()).args(&login("hub", "hubpw")).start().await;
    let (refusals, mut refused) = tokio::sync::mpsc::unbounded_channel();
    let connect = async |user: &str| {
        let refusals = refusals.clone();
        let note = move |event| {
            if let Event::ServerError(error) = event {
                refusals.send(error.to_string()).unwrap();
            }
            async {}
        };
        let options = ConnectOptions::with_user_and_password(user.into(), format!("{user}pw")).event_callback(note);
        options.add_root_certificates(authority.clone().into()).connect(nats.url()).await.unwrap()
    };

    let _own = adapter(&hub, "shop", &login("shop", "shoppw"));
    hub.wait_for_health("shop/search", "ok").await;
    adapter(&hub, "bank", &login("shop", "shoppw")).wait_for_log("Permissions Violation").await;

    let (shop, listener) = (connect("shop").await, connect("listener").await);
    let forged = json!({ "source": "bank", "agent": "teller", "state": "failed" }).to_string();
    let mut is_refused = async |subject: &str| {
        let refusal = wait_for("a refusal", async || refused.try_recv()).await;
        assert!(refusal.contains("Permissions Violation") && refusal.contains(subject), "{refusal}");
    };
    for subject in ["tenko.events.bank", "tenko.hub.posted", "$JS.API.STREAM.DELETE.TENKO_LOG"] {
        shop.publish(subject, forged.clone().into()).await.unwrap();
        is_refused(subject).await;
    }
    let _all = shop.subscribe("_INBOX.>").await.unwrap();
    is_refused("_INBOX.>").await;
    let heard = listener.subscribe("tenko.changes.failed.>").await.unwrap();
    listener.publish("tenko.events.shop", forged.clone().into()).await.unwrap();
    is_refused("tenko.events.shop").await;

    // Permissions do not cover where an acknowledgement is sent, so a stream can be made to hold one.
    for reply in ["tenko.hub.control", "tenko.changes.ok.bank", "tenko.alerts.x", "tenko.snapshots.x"] {
        shop.publish_with_reply("tenko.events.shop", reply, forged.clone().into()).await.unwrap();
    }
    let sources = hub.wait_for("/v1/sources", |all| all["sources"][0]["refused"] == 4).await;
    assert_eq!(each(sources["sources"].as_array().unwrap(), "source"), ["shop"]);
    hub.post(status("ada", "failed")).await;
    assert_eq!(tenko_harness::Subscription(heard).next().await.1["agent"], "ada");
}
