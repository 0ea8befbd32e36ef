use std::{fs, path::Path, process::ExitCode};

use anyhow::Context;
use tenko_server::{Hub, Settings, files};
use tenko_store::Projection;
use tokio_util::sync::CancellationToken;

use super::serve::own_nats;
use crate::{
    config::{Config, HubFlags},
    data_folder, runtime, terminal,
};

/// Make a stopped hub's projection anew, from the latest snapshot and the log
///
/// Give it the flags or the config of `tenko serve`. The old projection is set aside once the new one is whole.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko rebuild
  tenko rebuild --config tenko.toml")]
pub struct Args {
    #[command(flatten)]
    hub: HubFlags,
    /// Go on even if the log has lost its beginning and no snapshot holds it
    #[arg(long, help_heading = None)]
    accept_loss: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::load(args.hub)?;
    let data = config.flags.data_folder()?;
    let is_hubs = data.join("hub.lock").exists() || data.join(files::PROJECTION).exists();
    anyhow::ensure!(is_hubs || config.flags.nats.nats.is_some(), "no hub has run in {}; check --data", data.display());
    data_folder::check_owner(&data)?;
    let _lock = data_folder::lock(&data)?;
    let work = data.join("rebuild");
    // An earlier try may have left it.
    let _ = fs::remove_dir_all(&work);
    fs::create_dir(&work).with_context(|| format!("cannot make {}", work.display()))?;
    let outcome = runtime::service(async |stop| {
        let settings = Settings { accepts_loss: args.accept_loss, ..config.hub_settings(&work, Default::default()) };
        let child = own_nats(&config.flags, &data).await?;
        let nats = child.iter().fold(config.flags.nats, |nats, child| nats.at(&child.url()));
        let folded = async { fold(nats.connect("tenko rebuild").await?, settings, stop).await }.await;
        if let Some(child) = child {
            child.stop().await;
        }
        folded
    });
    let outcome = outcome.and_then(|()| put_in_place(&work, &data));
    let _ = fs::remove_dir_all(&work);
    terminal::report(false, &(), outcome?)
}

async fn fold(client: async_nats::Client, settings: Settings, stop: CancellationToken) -> anyhow::Result<()> {
    let opening = Hub::open(client, settings, stop.clone(), |_| {});
    let hub = stop.run_until_cancelled(opening).await.context("it was interrupted")??;
    let (bar, mut progress, mut first) = (terminal::progress::of_records("rebuilding"), hub.progress.subscribe(), None);
    let shown = async {
        while let Ok(at) = progress.changed().await.map(|()| *progress.borrow()) {
            if at.joined {
                let done = at.seq.saturating_sub(*first.get_or_insert(at.seq));
                bar.set_length(done + at.behind);
                bar.set_position(done);
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        outcome = hub.catch_up() => outcome,
        never = shown => never,
    }
}

fn put_in_place(work: &Path, data: &Path) -> anyhow::Result<String> {
    let had_one = data.join(files::PROJECTION).exists();
    let projection = Projection::open(&data.join(files::PROJECTION))?;
    projection.replace(&work.join(files::PROJECTION), had_one.then_some("a rebuilt one takes its place"))?;
    let (seq, events) = projection.peek(|view| (view.core.seq, view.core.events));
    Ok(format!("Rebuilt the projection up to record {seq}, with {events} events in all"))
}
