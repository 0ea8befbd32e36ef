//! The config, the data folder and the hub's own address.

use std::{os::unix::fs::PermissionsExt, path::Path, time::Duration};

use anyhow::{Context, ensure};
use indicatif::HumanBytes;
use nix::unistd::{AccessFlags, access};
use tenko_schemas::{api, saved::decode};
use tenko_server::disk;
use tokio::time::timeout;

use super::{Report, Verdict};
use crate::{
    client::{Client, HubArgs, Refusal},
    commands::serve,
    config::{Config, HubFlags},
    data_folder,
};

const LITTLE_ROOM: u64 = 1 << 30;
const HUB_WAIT: Duration = Duration::from_secs(5);

pub fn config(report: &mut Report, config: &Config) {
    let file = config.flags.config.as_deref();
    let said =
        file.map_or("none is given, so the defaults hold".to_owned(), |file| format!("{} is valid", file.display()));
    report.outcome("config", config.flags.access().map(|_| said));
    if let Some(file) = file.filter(|file| shows_a_secret(file)) {
        let advice = format!("any user can read the secrets in it; run chmod o-r {}", file.display());
        report.add("config", Verdict::Note, advice);
    }
}

fn shows_a_secret(file: &Path) -> bool {
    let is_secret = |line: &str| {
        let key = line.split_once('=').map_or("", |(key, _)| key.trim()).to_lowercase();
        !key.starts_with('#') && ["token", "password", "secret"].iter().any(|word| key.ends_with(word))
    };
    file.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
        && std::fs::read(file).is_ok_and(|text| decode(&text).lines().any(is_secret))
}

pub fn disk(report: &mut Report, flags: &HubFlags) {
    let look = || {
        let data = std::path::absolute(flags.data_folder()?)?;
        let nearest = data.ancestors().find(|folder| folder.exists()).unwrap_or(&data);
        let advice = "run as the hub's user, or name another data folder with --data";
        ensure!(nearest.is_dir(), "{} is not a folder; name another with --data", nearest.display());
        access(nearest, AccessFlags::W_OK | AccessFlags::X_OK)
            .with_context(|| format!("cannot write in {}; {advice}", nearest.display()))?;
        if nearest == data {
            data_folder::unshared_mode(&data)?;
        }
        let room = disk::room(nearest);
        ensure!(room > 0, "the disk of {} is full, so the hub takes no events; make room", data.display());
        Ok((data, room))
    };
    let Some((data, room)) = report.unless_failed("disk", look()) else { return };
    let said = format!("{} has room for {}", data.display(), HumanBytes(room));
    match room {
        LITTLE_ROOM.. => report.add("disk", Verdict::Ok, said),
        _ => report.add("disk", Verdict::Note, format!("{said}; make room, or lower --log-size and --keep-history")),
    }
}

/// The client of the hub, if one runs at the address that the flags name.
pub async fn hub(report: &mut Report, flags: &HubFlags) -> Option<Client> {
    let address = report.unless_failed("hub", flags.http_address())?;
    let Err(taken) = serve::listen(address).await else {
        report.add("hub", Verdict::Ok, format!("none runs at {address}, and the port is free"));
        return None;
    };
    let token = flags.token.as_ref().map(|token| token.0.clone());
    let url = crate::nats_child::on_this_machine(address).to_string();
    let client = report.unless_failed("hub", HubArgs { url, token, json: false }.client())?;
    if !matches!(timeout(HUB_WAIT, client.get::<api::Probe>("/healthz", &())).await, Ok(Ok(_))) {
        report.add("hub", Verdict::Fix, format!("no hub answers, and {taken}"));
        return None;
    }
    let ready = client.get::<api::Probe>("/readyz", &()).await.map(|_| format!("it runs at {address}, and is ready"));
    report
        .outcome("hub", ready.map_err(|cause| if cause.is::<Refusal>() { cause.context("not ready") } else { cause }));
    Some(client)
}
