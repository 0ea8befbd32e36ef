//! Finding the projection's place in the log, whatever has happened to either.

use std::{fs, time::Duration};

use anyhow::{Context, ensure};
use async_nats::jetstream::stream::Stream;
use tenko_schemas::{HubEvent, Time, subjects};
use tenko_store::{Mark, Position};

use crate::{
    Hub, disk, files,
    log::{Fit, Kept, Shelf, first_record, fit, identity, stamp},
};

/// Several ticks of any other hub.
const OTHERS_WAIT: Duration = Duration::from_secs(4);

/// Trying again cannot help. The text says what an operator can do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stuck(String);

/// Returns the log, and the record to fold next. It blocks its thread.
pub async fn join(hub: &Hub) -> anyhow::Result<(Stream, u64)> {
    repair(hub)?;
    loop {
        let (mut log, mark) = (hub.log.events().await?, hub.projection.mark());
        let mut found = fit(&log, mark).await?;
        if matches!(found, Fit::Broken { .. }) && mark.log == identity(&log) {
            // A server that has just lost the lead in its cluster may tell of a shorter log. A write cannot mislead.
            let end = hub.log.control(&HubEvent::Tick { hub: hub.id.clone() }).await?;
            log = hub.log.events().await?;
            ensure!(log.cached_info().state.last_sequence >= end, "the servers disagree on the end of the log");
            found = fit(&log, mark).await?;
        }
        let (shelf, first) = (Shelf::open(&hub.log).await?, first_record(&log));
        let mut seam = mark.position.nanos.max(mark.seam + 1);
        // The snapshot that stands is damaged, if it is not adopted below, and has to be outranked.
        let outranking = |seam: i64| if shelf.seam(&log) > seam { shelf.seam(&log) + 1 } else { seam };
        let next = match found {
            _ if mark.is_chosen && mark.log != identity(&log) => {
                seam = seam.max(Time::now().0 * 1_000_000);
                tracing::info!("the backup is of another log; going on from it with what this log has since");
                if let Fit::Foreign { next } = found { next } else { first }
            }
            Fit::Foreign { .. } => return Err(foreign(hub).into()),
            _ if adopt_a_better(hub, &shelf, &log, found, seam).await? => continue,
            Fit::Continues => {
                hub.projection.set_mark(Mark {
                    log: identity(&log),
                    seam: outranking(mark.seam),
                    is_chosen: false,
                    ..mark
                });
                return Ok((log, mark.position.seq + 1));
            }
            Fit::Broken { next } => {
                let (seq, time) = (mark.position.seq, mark.position.time());
                tracing::warn!(
                    "the log was made anew or has lost its end: it lacks record {seq} of {time}, which the hub has \
                     folded. The hub keeps all that it knows, and goes on from record {next}"
                );
                next
            }
            Fit::Trimmed => {
                accept_the_gap(hub, &log, mark).await?;
                first
            }
        };
        let position = Position { seq: next - 1, nanos: stamp(&log, next - 1).await?.unwrap_or(mark.position.nanos) };
        hub.projection.set_mark(Mark { position, log: identity(&log), seam: outranking(seam), is_chosen: false });
        // A hub that was running must see to its policy again.
        hub.stand_down();
        return Ok((log, next));
    }
}

/// Mends a projection that has failed, and takes up one that `tenko restore` has left.
fn repair(hub: &Hub) -> anyhow::Result<()> {
    if let Some(failure) = hub.projection.failure() {
        hub.progress.send_modify(|progress| progress.joined = false);
        ensure!(disk::room(&hub.settings.data) > 0, "the projection waits for room on its disk: {failure}");
        tracing::warn!("opening the projection anew: {failure}");
        hub.stand_down();
        hub.projection.mend().context("cannot open the projection anew")?;
    }
    let restored = hub.settings.data.join(files::RESTORED);
    if restored.exists() {
        hub.stand_down();
        let _ = fs::remove_file(hub.settings.data.join(files::POLICY));
        let why = (!is_empty(hub.projection.mark())).then_some("a backup takes its place");
        hub.projection.replace(&restored, why).context("cannot take up the backup")?;
    }
    Ok(())
}

fn is_empty(mark: Mark) -> bool {
    mark.position == Position::default() && mark.seam == 0
}

/// Replaces the projection with a snapshot that knows more, if there is one. A break would give it `next_seam`.
async fn adopt_a_better(hub: &Hub, shelf: &Shelf, log: &Stream, found: Fit, next_seam: i64) -> anyhow::Result<bool> {
    let own = hub.projection.mark();
    let seam = if matches!(found, Fit::Broken { .. }) { next_seam } else { own.seam };
    let next = own.position.seq + 1;
    let is_at_a_hole =
        found == Fit::Continues && next < log.cached_info().state.last_sequence && stamp(log, next).await?.is_none();
    let is_better = |Kept { mark, .. }: &&Kept| {
        let is_later = (found == Fit::Trimmed || is_at_a_hole) && mark.position.nanos > own.position.nanos;
        is_empty(own) || (mark.log == identity(log) && (mark.seam > seam || is_later))
    };
    for kept in shelf.snapshots.iter().rev().filter(is_better) {
        if found != Fit::Continues {
            hub.stand_down();
        }
        let (mut file, Position { seq, .. }) = (tempfile::tempfile_in(&hub.settings.data)?, kept.mark.position);
        let incoming = tempfile::TempPath::try_from_path(hub.settings.data.join(files::INCOMING))?;
        let is_whole = shelf.download(kept, &mut file).await?;
        match is_whole.then(|| tenko_store::unpack(file, &incoming)) {
            Some(Ok(_)) => {}
            Some(Err(cause @ tenko_store::Error::Format(_))) => {
                return Err(Stuck(format!("the hub needs the snapshot in NATS, but {cause}")).into());
            }
            Some(Err(cause)) if !cause.is_damage() => return Err(cause).context("cannot unpack a snapshot"),
            _ => {
                tracing::warn!("the snapshot of record {seq} in NATS is damaged");
                continue;
            }
        }
        hub.stand_down();
        let is_superseded = is_empty(own) || (own.log, seam) == (kept.mark.log, kept.mark.seam);
        hub.projection.replace(&incoming, (!is_superseded).then_some("the snapshot in NATS has another past"))?;
        tracing::info!("going on from the snapshot of record {seq}, taken at {}", kept.mark.position.time());
        return Ok(true);
    }
    Ok(false)
}

/// Succeeds if nobody has the records that the log lacks, and going on without them is better than stopping.
async fn accept_the_gap(hub: &Hub, log: &Stream, mark: Mark) -> anyhow::Result<()> {
    hub.stand_down();
    let gap = format!(
        "the log begins at record {}, the hub has folded up to record {}, and no snapshot holds what lay between",
        first_record(log),
        mark.position.seq
    );
    if !hub.settings.owns_nats {
        let last_word =
            async || log.get_last_raw_message_by_subject(subjects::CONTROL).await.ok().map(|it| it.sequence);
        let before = last_word().await;
        tokio::time::sleep(OTHERS_WAIT).await;
        ensure!(last_word().await == before && hub.log.is_connected(), "{gap}; waiting for another hub to take one");
    }
    if is_empty(mark) && !hub.settings.accepts_loss {
        let advice = "start a hub that has them, or run `tenko restore FILE` with a backup, or run `tenko rebuild \
                      --accept-loss` to go on with only what the log has";
        return Err(Stuck(format!("{gap}; {advice}")).into());
    }
    tracing::error!("{gap}, so those records are lost. The hub keeps all that it knows, and goes on");
    Ok(())
}

fn foreign(hub: &Hub) -> Stuck {
    Stuck(format!(
        "the projection in {} is of another log than this NATS has, and both have gone on since they parted; check \
         --nats and --data, or run `tenko rebuild` to set the projection aside and follow this log",
        hub.settings.data.display()
    ))
}
