//! Taking connections, up to a limit.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use tenko_schemas::limits;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{Instant, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::Door;

/// For the wait between requests too. It is longer than the 90 s for which common clients keep an idle connection.
const HEAD_WAIT: Duration = Duration::from_secs(100);
/// Left for the projection, NATS, adapters, receivers and refusals.
const OTHER_FILES: u64 = 512;
const REFUSALS_AT_ONCE: usize = 128;
const REFUSAL_WAIT: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Returns after `stop`, once the requests under way are answered.
pub async fn answer(mut listener: TcpListener, door: Door, stop: CancellationToken) {
    let most = most_connections();
    let (places, refusals) = (Arc::new(Semaphore::new(most)), Arc::new(Semaphore::new(REFUSALS_AT_ONCE)));
    let (open, mut warned) = (TaskTracker::new(), None::<Instant>);
    while let Some((stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        let Ok(place) = places.clone().try_acquire_owned() else {
            // It may have come with a heartbeat.
            door.turn_away();
            if warned.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
                tracing::warn!("all {most} connections are in use, so others are refused and no deadline fires");
                warned = Some(Instant::now());
            }
            if let Ok(turn) = refusals.clone().try_acquire_owned() {
                tokio::spawn(async move { (timeout(REFUSAL_WAIT, refuse(stream, most)).await, turn) });
            }
            continue;
        };
        let _ = stream.set_nodelay(true);
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_WAIT)
            .max_buf_size(limits::HEAD_BYTES)
            .max_header_size(limits::HEAD_BYTES)
            // The last tenth serve one request each, so that idle connections cannot keep senders out.
            .keep_alive(places.available_permits() >= most / 10)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(door.router()));
        // A token of its own, so that connections do not all take one lock each time that they are polled.
        let stop = stop.child_token();
        open.spawn(async move {
            let mut connection = pin!(connection);
            if stop.run_until_cancelled(&mut connection).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
            drop(place);
        });
    }
    drop(listener);
    open.close();
    open.wait().await;
}

/// Raises the process's limit on open files as far as it needs and may.
fn most_connections() -> usize {
    let wanted = limits::CONNECTIONS as u64 + OTHER_FILES;
    let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap_or((wanted, wanted));
    let raised = wanted.min(hard).max(soft);
    let files = setrlimit(RLIMIT_NOFILE, raised, hard).map_or(soft, |()| raised);
    let most = limits::CONNECTIONS.min(files.saturating_sub(OTHER_FILES).max(files / 2) as usize);
    if most < limits::CONNECTIONS {
        tracing::warn!("the limit of {files} open files allows {most} connections; raise it to {wanted} for all");
    }
    most
}

async fn refuse(mut stream: TcpStream, most: usize) -> std::io::Result<u64> {
    let body = format!(r#"{{"error":"the hub is at its limit of {most} connections; try again"}}"#);
    let head =
        "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-type: application/json";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with the request unread would reset the connection, and the answer might never be seen.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
