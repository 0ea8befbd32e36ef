//! A real disk that fills: a small tmpfs, in a mount namespace of the test's own.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
};

use tenko_harness::{Hub, HubBuilder, Nats, Process, command, program, wait_for};

use super::{tokens_in, usage};
use crate::hub::{each, published, status};

struct Disk {
    path: PathBuf,
    _holder: (Process, tempfile::TempDir),
}

impl Disk {
    async fn new() -> Self {
        let (mut unshare, point) = (command(program("unshare")), tempfile::tempdir().unwrap());
        let script = r#"mount -t tmpfs -o size=128m tenko "$0" && echo mounted && exec sleep 600"#;
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(point.path());
        let holder = Process::spawn(unshare);
        holder.wait_for_log("mounted").await;
        Self { path: format!("/proc/{}/root{}", holder.id(), point.path().display()).into(), _holder: (holder, point) }
    }

    fn fill(&self) {
        let full = io::copy(&mut io::repeat(1).take(1 << 30), &mut File::create(self.path.join("filler")).unwrap());
        assert_eq!(full.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}

/// `sign` is what the hub logs when the full disk has done its worst.
async fn refuses_and_recovers(builder: HubBuilder, sign: &str) {
    let disk = Disk::new().await;
    let mut hub = builder.args(&["--data", disk.path.join("data").to_str().unwrap()]).start().await;
    let jetstream = async_nats::jetstream::new(hub.nats().await);
    let publish = async |lines: String| jetstream.publish("tenko.events.mesh", lines.into()).await.unwrap().await;
    hub.post(usage("before", 1000)).await;

    // The hub gets no chance to see it coming: it has a crowd to write, and NATS meets the full disk itself.
    hub.process.pause();
    publish((0..2000).map(|number| format!("{}\n", status(&number.to_string(), "idle"))).collect()).await.unwrap();
    disk.fill();
    let mut acknowledged = 0;
    while acknowledged < 20
        && publish(format!("{:1000}", usage(&acknowledged.to_string(), 1).to_string())).await.is_ok()
    {
        acknowledged += 1;
    }
    hub.process.resume();
    hub.process.wait_for_log(sign).await;
    wait_for("the probe to say so", async || hub.try_get("/readyz").await.1.to_string().contains("is full")).await;
    let (code, refusal) = hub.try_post("/v1/events", usage("refused", 10_000)).await;
    assert!(code == 503 && refusal.to_string().contains("disk of the hub's data folder is full"), "{refusal}");
    assert!(tokens_in(&hub).await >= 1000);

    fs::remove_file(disk.path.join("filler")).unwrap();
    hub.wait_until_ready().await;
    // Its sender repeats the one that was not acknowledged.
    hub.post(usage(&acknowledged.to_string(), 1)).await;
    let changes = hub.changes().await;
    assert_eq!((tokens_in(&hub).await, changes.len()), (1001 + acknowledged, 2001));
    assert_eq!(each(&published(&hub).await, "id"), each(&changes, "id"));

    hub.kill();
    fs::remove_file(disk.path.join("data/projection.redb")).unwrap();
    hub.restart().await;
    assert_eq!(tokens_in(&hub).await, 1001 + acknowledged, "the log is whole too");
}

#[tokio::test]
async fn a_full_disk_refuses_events_clearly_and_recovers_when_there_is_room() {
    let newer = Hub::builder().env("TENKO_NATS_SERVER", Nats::newer_program().to_str().unwrap());
    let elsewhere = Nats::start().await;
    tokio::join!(
        refuses_and_recovers(Hub::builder(), "nats-server ended"),
        refuses_and_recovers(newer, "nats-server ended"),
        refuses_and_recovers(Hub::builder().nats(elsewhere.url()), "the projection waits for room"),
    );
}
