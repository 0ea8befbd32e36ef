//! Logging and async runtimes. Each command sets up only what it needs, so that short ones start fast.

use std::io;

use anyhow::Context;
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::terminal;

/// What shells report for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Sends the log to standard error, at the levels that `TENKO_LOG` names.
pub fn log_to_stderr() -> anyhow::Result<()> {
    let levels = std::env::var("TENKO_LOG").ok().filter(|levels| !levels.is_empty());
    // The NATS client's own log repeats, on every retry, what its callbacks and errors already tell.
    let filter = EnvFilter::try_new(levels.as_deref().unwrap_or("info,async_nats=off"))
        .context("TENKO_LOG takes a level, such as warn or debug")?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(terminal::takes_colour(&io::stderr()))
        .with_target(false)
        .log_internal_errors(false)
        .init();
    Ok(())
}

/// Runs a long-lived command on all cores, with a log. Ctrl-C or SIGTERM cancels its token; a second one exits.
pub fn service<T>(work: impl AsyncFnOnce(CancellationToken) -> anyhow::Result<T>) -> anyhow::Result<T> {
    log_to_stderr()?;
    Builder::new_multi_thread().enable_all().build()?.block_on(async {
        let stop = CancellationToken::new();
        let stopper = stop.clone();
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::spawn(async move {
            loop {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                if stopper.is_cancelled() {
                    std::process::exit(INTERRUPTED);
                }
                stopper.cancel();
            }
        });
        work(stop).await
    })
}

/// Runs a command that has nothing to tidy up on this thread, with no log. Ctrl-C ends it at once.
pub fn brief<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup that has timed out may still be running.
    runtime.shutdown_background();
    outcome
}
