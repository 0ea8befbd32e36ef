use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::Context;
use reqwest::{Method, Response};
use tenko_adapters::shell::Backoff;
use tenko_schemas::{Change, ChangeId, ChangeKind, api};

use crate::{
    client::{Client, HubArgs, Refusal},
    filters::Filters,
    runtime,
    terminal::{self, Styled},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Print changes as they happen. If the hub goes away, it waits, and misses none
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko watch
  tenko watch --source mesh --health hung,stalled
  tenko watch --attention --json | jq --unbuffered -r .reason")]
pub struct Args {
    /// Begin after the change with this id, and not with the next one to come
    #[arg(long, value_name = "ID")]
    after: Option<ChangeId>,
    /// What to print, of change, finding and update (acknowledged, silenced or archived)
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "change,finding",
        value_name = "KINDS",
        env = "TENKO_WATCH_KIND"
    )]
    kind: Vec<ChangeKind>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    hub: HubArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    runtime::brief(async {
        // With a starting point, nothing is missed even if the connection breaks before the first change.
        let summary: api::Summary = client.get("/v1/summary", &()).await?;
        let mut last = args.after.or(summary.last_change).unwrap_or_default();
        let mut stream = open(&client, &args, last).await?;
        terminal::note(format_args!("watching {}; Ctrl-C stops", client.address()));
        loop {
            follow(stream, &mut last, args.hub.json).await?;
            terminal::note("lost the hub; waiting for it");
            stream = reopen(&client, &args, last).await?;
            terminal::note("the hub is back");
        }
    })
}

async fn open(client: &Client, args: &Args, last: ChangeId) -> anyhow::Result<Response> {
    let kinds = args.kind.iter().map(|kind| kind.as_str()).collect::<Vec<_>>().join(",");
    let request = client.request(Method::GET, "/v1/stream").query(&args.filters).query(&[("kind", kinds)]);
    client.send(request.header("Last-Event-ID", last.to_string())).await
}

async fn reopen(client: &Client, args: &Args, last: ChangeId) -> anyhow::Result<Response> {
    let is_final = |refusal: &Refusal| refusal.status.is_client_error() && refusal.status != 429;
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    loop {
        tokio::time::sleep(backoff.next_wait()).await;
        match open(client, args, last).await {
            Err(cause) if !cause.downcast_ref().is_some_and(is_final) => {}
            outcome => return outcome,
        }
    }
}

/// Prints the stream's changes until it breaks or ends.
async fn follow(mut stream: Response, last: &mut ChangeId, json: bool) -> anyhow::Result<()> {
    let (mut out, mut events) = (terminal::stdout(), Events::default());
    while let Ok(Some(chunk)) = stream.chunk().await {
        for data in events.feed(&chunk) {
            let change: Change = serde_json::from_slice(&data).context("the hub sent something that is no change")?;
            if json {
                out.write_all(&data)?;
                writeln!(out)?;
            } else {
                print(&change, &mut out)?;
            }
            *last = change.id;
        }
        out.flush()?;
    }
    Ok(())
}

fn print(change: &Change, out: &mut impl Write) -> std::io::Result<()> {
    let time = Styled::new(terminal::local_time(change.time)).dim();
    let health = Styled::from(change.health).muted(change.acknowledged, change.silenced);
    let name = match &change.agent {
        Some(agent) => format!("{}/{agent}", change.source),
        None => change.source.clone(),
    };
    write!(out, "{time}  {health:<7}  {}  {}", Styled::new(name).bold(), Styled::new(&change.reason))?;
    if let Some(was) = change.was.filter(|was| was.health != change.health) {
        write!(out, "  {}", Styled::new(format!("(was {})", was.health)).dim())?;
    }
    writeln!(out)
}

/// Reads server-sent events from chunks that may end anywhere.
#[derive(Default)]
struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
}

impl Events {
    /// The data of each event that `chunk` completes.
    fn feed(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut complete = Vec::new();
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(part);
            if !part.ends_with(b"\n") {
                break;
            }
            if let Some(data) = self.line.strip_prefix(b"data:") {
                self.data.extend_from_slice(data.trim_ascii());
            } else if self.line.trim_ascii().is_empty() && !self.data.is_empty() {
                complete.push(std::mem::take(&mut self.data));
            }
            self.line.clear();
        }
        complete
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_wherever_the_chunks_end() {
        let stream = ": alive\n\nid: 1\ndata: [\"é\"]\n\ndata:[1,\r\ndata: 2]\r\n\r\ndata: cut short\n".as_bytes();
        for size in 1..=stream.len() {
            let mut events = Events::default();
            let data: Vec<_> = stream.chunks(size).flat_map(|chunk| events.feed(chunk)).collect();
            assert_eq!(data, ["[\"é\"]".as_bytes(), b"[1,2]"]);
        }
    }
}
