use std::{
    fs::File,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use reqwest::Method;
use tenko_adapters::machine;

use crate::{client::HubArgs, runtime, terminal};

/// Save all that a running hub knows to a file, for `tenko restore`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko backup /srv/backups/tenko-$(date +%F).backup")]
pub struct Args {
    /// An earlier backup of this name is replaced, once the new one is whole
    file: PathBuf,
    #[command(flatten)]
    hub: HubArgs,
}

pub fn run(Args { file, hub }: Args) -> anyhow::Result<ExitCode> {
    let shown = file.display();
    let is_replaceable = |found: std::fs::Metadata| {
        found.is_file() && (found.len() == 0 || File::open(&file).is_ok_and(tenko_store::is_snapshot))
    };
    ensure!(file.metadata().map_or(true, is_replaceable), "{shown} exists, and is not a backup; name a new file");
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let unwritable = || format!("cannot write {shown}");
    let mut part = tempfile::Builder::new().prefix(".tenko-backup-").tempfile_in(folder).with_context(unwritable)?;
    let bytes = runtime::brief(async {
        // The hub says nothing while it copies and verifies its projection, which may be large.
        let client = hub.client_with_no_timeout()?;
        let bar = terminal::progress::of_bytes("backing up", 0);
        let mut response = client.send(client.request(Method::GET, "/v1/backup")).await?;
        bar.set_length(response.content_length().unwrap_or(0));
        let broke_off = |cause: reqwest::Error| anyhow!("the backup broke off: {}", cause.without_url());
        while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
            part.write_all(&chunk).with_context(unwritable)?;
            bar.inc(chunk.len() as u64);
        }
        part.rewind()?;
        ensure!(tenko_store::is_snapshot(&part), "{} did not answer with a backup; check --url", client.address());
        Ok(bar.position())
    })?;
    machine::put_in_place(part, &file).with_context(unwritable)?;
    let answer = serde_json::json!({ "file": shown.to_string(), "bytes": bytes });
    terminal::report(hub.json, &answer, format_args!("Wrote {shown}, of {}", ByteSize(bytes)))
}
