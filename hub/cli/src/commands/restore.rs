use std::{
    fs::File,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use tempfile::TempPath;
use tenko_server::files;
use tenko_store::{Mark, Projection};

use crate::{
    config::{Config, HubFlags},
    data_folder, terminal,
};

const TAKE_UP_WAIT: Duration = Duration::from_secs(30);

/// Give a hub on this machine, running or not, what a backup knows
///
/// The hub sets its own projection aside, and folds on from the backup with all that its log has since.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko restore tenko.backup
  tenko restore tenko.backup --data /var/lib/tenko")]
pub struct Args {
    /// What `tenko backup` wrote
    file: PathBuf,
    /// The hub's config, if that names its data folder
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The hub's data folder [default: tenko, in the user's data folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

pub fn run(Args { file, config, data }: Args) -> anyhow::Result<ExitCode> {
    let data = Config::load(HubFlags { config, data, ..HubFlags::default() })?.flags.data_folder()?;
    let backup = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
    data_folder::check_owner(&data)?;
    let is_running = data_folder::try_lock(&data)?.is_none();

    let (part, restored) = (TempPath::try_from_path(data.join("restore.part"))?, data.join(files::RESTORED));
    let bar = terminal::progress::of_bytes("restoring", backup.metadata()?.len());
    let mark = tenko_store::unpack(bar.wrap_read(backup), &part);
    let mark = mark.with_context(|| format!("cannot restore {}", file.display()))?;
    let projection = Projection::open(&part)?;
    projection.set_mark(Mark { is_chosen: true, ..mark });
    projection.checkpoint()?;
    drop(projection);
    part.persist(&restored)?;

    let start = Instant::now();
    while is_running && restored.exists() {
        let late = "the hub has not taken the backup up yet, and will when it can; its own log says why";
        ensure!(start.elapsed() < TAKE_UP_WAIT, late);
        std::thread::sleep(Duration::from_millis(20));
    }
    drop(bar);
    let (time, when) =
        (terminal::local_time(mark.position.time()), if is_running { "now" } else { "at its next start" });
    let data = data.display();
    terminal::report(
        false,
        &(),
        format_args!("Restored the backup of {time} to {data}; the hub goes on from it {when}"),
    )
}
