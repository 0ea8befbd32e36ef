//! The connection to one server: registering, subscribing, and a round of questions every poll.

use std::{collections::HashSet, convert::Infallible, io, mem, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use tenko_schemas::{Time, clip, printable};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    mesh::{Heard, Listing, Questions},
    wire::{self, Line, Push, Row, SUBSCRIPTIONS},
};
use crate::shell::Backoff;

/// How long a server may say nothing while it owes an answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LIST_EVERY: Duration = Duration::from_secs(30);
/// The longest nick that a server takes makes an event of about half this.
const LINE_BYTES: u64 = 256 * 1024;
const ROWS: usize = 1_000_000;
const WHOIS_AT_ONCE: usize = 32;
const NICK_TRIES: usize = 100;
const NO_PRESENCE: &str = "this server has no PRESENCE; it needs agentirc 9.12 or later";

pub(super) enum Report {
    Heard(Heard, Time),
    /// All that the server knew when the round began has been reported.
    CaughtUp(oneshot::Sender<Questions>),
    RoundOver {
        began: Instant,
    },
}

/// Where the server with this index sends its reports.
pub(super) struct Reporter(pub usize, pub mpsc::Sender<(usize, Report)>);

impl Reporter {
    async fn report(&self, report: Report) {
        // The receiver goes only when this task is being ended too.
        let _ = self.1.send((self.0, report)).await;
    }

    async fn heard(&self, heard: Heard) {
        self.report(Report::Heard(heard, Time::now())).await;
    }
}

pub(super) async fn keep_connected(address: String, poll: Duration, reporter: Reporter) -> Infallible {
    let mut backoff = Backoff::up_to(LONGEST_WAIT);
    loop {
        let Err(cause) = Connection::serve(&address, poll, &reporter, &mut backoff).await;
        reporter.heard(Heard::Down(format!("{address}: {cause:#}"))).await;
        sleep(backoff.next_wait()).await;
    }
}

struct Connection<'a> {
    stream: BufReader<TcpStream>,
    partial: Vec<u8>,
    is_overlong: bool,
    reporter: &'a Reporter,
    /// The list that is coming in.
    listing: Option<Listing>,
    wants_list: bool,
    unread: u64,
}

impl Connection<'_> {
    async fn serve(
        address: &str,
        poll: Duration,
        reporter: &Reporter,
        backoff: &mut Backoff,
    ) -> anyhow::Result<Infallible> {
        let stream = patiently(TcpStream::connect(address)).await.context("cannot connect")?;
        stream.set_nodelay(true)?;
        let stream = BufReader::with_capacity(64 * 1024, stream);
        let mut connection = Connection {
            stream,
            partial: Vec::new(),
            is_overlong: false,
            reporter,
            listing: None,
            wants_list: true,
            unread: 0,
        };
        let name = timeout(PATIENCE, connection.register()).await.context("it did not answer as an IRC server")??;
        // Subscribing first leaves no gap between the list and the pushes.
        for kind in SUBSCRIPTIONS {
            connection.subscribe(kind).await?;
        }
        reporter.heard(Heard::Connected(name)).await;
        let mut next_list = Instant::now();
        loop {
            let began = Instant::now();
            if connection.wants_list || began >= next_list {
                connection.list().await?;
                next_list = began + LIST_EVERY;
            }
            connection.round(began).await?;
            backoff.reset();
            while !connection.wants_list && Instant::now() < began + poll {
                let Ok(line) = timeout_at(began + poll, connection.read()).await else { break };
                connection.take(&line?).await?;
            }
        }
    }

    /// Returns the server's name.
    async fn register(&mut self) -> anyhow::Result<String> {
        self.write("CAP REQ :agentirc.io/bot\r\nCAP END\r\nNICK tenko\r\nUSER tenko 0 * :Tenko, which only watches")
            .await?;
        let mut tries = 0;
        loop {
            let text = self.read().await?;
            match Line::parse(&text) {
                Line { command: "001", prefix, .. } => return Ok(prefix.to_owned()),
                // A nick must begin with the server's name, and another Tenko may be here already.
                Line { command: "432" | "433", prefix, params } => {
                    tries += 1;
                    ensure!(tries < NICK_TRIES, "it takes no nick: {}", clip(params, 200));
                    let number = if tries > 1 { tries.to_string() } else { String::new() };
                    self.write(&format!("NICK {prefix}-tenko{number}")).await?;
                }
                Line { command: "PING" | "ERROR", .. } => self.take(&text).await?,
                _ => {}
            }
        }
    }

    async fn subscribe(&mut self, kind: &str) -> anyhow::Result<()> {
        self.write(&format!("EVENTSUB {kind} type={kind}")).await
    }

    async fn list(&mut self) -> anyhow::Result<()> {
        loop {
            self.wants_list = false;
            self.listing = Some(Listing { rows: Vec::new(), pushed: HashSet::new(), is_whole: true });
            self.write("PRESENCE LIST").await?;
            self.answer(&["PRESENCEEND"]).await?;
            // If a link dropped or pushes were lost meanwhile, its rows tell of different moments.
            if let Some(listing) = self.listing.take().filter(|_| !self.wants_list) {
                self.reporter.heard(Heard::Listed(listing)).await;
                return Ok(());
            }
        }
    }

    async fn round(&mut self, began: Instant) -> anyhow::Result<()> {
        self.write("PING :tenko").await?;
        self.answer(&["PONG"]).await?;
        let (asker, asked) = oneshot::channel();
        self.reporter.report(Report::CaughtUp(asker)).await;
        let Questions { nicks, list } = asked.await?;
        self.wants_list |= list;
        for nicks in nicks.chunks(WHOIS_AT_ONCE) {
            self.whois(nicks).await?;
        }
        // A round that knows it has missed something proves nothing.
        if !self.wants_list {
            self.reporter.report(Report::RoundOver { began }).await;
        }
        Ok(())
    }

    async fn whois(&mut self, nicks: &[String]) -> anyhow::Result<()> {
        // A linked server can list any text as a nick, and it must not become a command.
        let can_ask = |nick: &str| nick.len() <= 8000 && !nick.contains(['\r', '\n']);
        let asks: Vec<_> = nicks.iter().filter(|nick| can_ask(nick)).map(|nick| format!("WHOIS :{nick}")).collect();
        self.write(&asks.join("\r\n")).await?;
        for nick in nicks {
            // Answers are matched by their order, because a nick with a space in it cannot be read back.
            let mut is_present = true;
            while can_ask(nick) && self.answer(&["401", "318"]).await? == "401" {
                is_present = false;
            }
            self.reporter.heard(Heard::Whois { nick: nick.clone(), is_present }).await;
        }
        Ok(())
    }

    /// Takes lines until one has one of these commands.
    async fn answer(&mut self, commands: &[&'static str]) -> anyhow::Result<&'static str> {
        loop {
            let text = patiently(self.read()).await?;
            let command = Line::parse(&text).command;
            match commands.iter().find(|wanted| **wanted == command) {
                Some(command) => return Ok(command),
                None => self.take(&text).await?,
            }
        }
    }

    async fn take(&mut self, text: &str) -> anyhow::Result<()> {
        let Line { command, params, .. } = Line::parse(text);
        match command {
            "PING" => self.write(&format!("PONG {params}")).await?,
            "EVENT" => match wire::pushed(params) {
                Ok(push) => self.take_push(push).await,
                Err(cause) => self.skip(&format!("an event: {cause}")),
            },
            "PRESENCELIST" => match wire::listed(params) {
                Ok(row) => self.take_row(row)?,
                Err(cause) => self.skip(&format!("a row: {cause}")),
            },
            "EVENTERR" => {
                let kind = params.strip_suffix(" :backpressure-overflow");
                self.subscribe(kind.with_context(|| format!("it refuses to push: {}", clip(params, 200)))?).await?;
                tracing::info!("IRC: a subscription fell behind, so the list is read again");
                self.wants_list = true;
            }
            "421" => bail!(NO_PRESENCE),
            "ERROR" => bail!("it says {}", clip(params.trim_start_matches(':'), 200)),
            _ => {}
        }
        Ok(())
    }

    async fn take_push(&mut self, push: Push) {
        match (&push, &mut self.listing) {
            (Push::Presence(row), Some(listing)) => drop(listing.pushed.insert(row.nick.clone())),
            (Push::Link { .. }, _) => self.wants_list = true,
            _ => {}
        }
        self.reporter.heard(Heard::Pushed(push)).await;
    }

    fn take_row(&mut self, row: Row) -> anyhow::Result<()> {
        if let Some(listing) = &mut self.listing {
            ensure!(listing.rows.len() < ROWS, "its list is over the limit of {ROWS} rows");
            listing.rows.push(row);
        }
        Ok(())
    }

    fn skip(&mut self, what: &str) {
        if let Some(listing) = &mut self.listing {
            listing.is_whole = false;
        }
        self.unread += 1;
        if self.unread.is_power_of_two() {
            tracing::warn!("IRC: skipped {} ({} so far)", printable(clip(what, 200)), self.unread);
        }
    }

    /// Dropping this future loses nothing.
    async fn read(&mut self) -> io::Result<String> {
        loop {
            let room = LINE_BYTES - self.partial.len() as u64;
            (&mut self.stream).take(room).read_until(b'\n', &mut self.partial).await?;
            let line = mem::take(&mut self.partial);
            let is_whole = line.ends_with(b"\n");
            if !is_whole && (line.len() as u64) < LINE_BYTES {
                return Err(io::Error::other("it closed the connection"));
            }
            match (mem::replace(&mut self.is_overlong, !is_whole), is_whole) {
                (false, true) => return Ok(String::from_utf8_lossy(&line).into_owned()),
                (false, false) => self.skip(&format!("a line of over {LINE_BYTES} bytes")),
                (true, _) => {}
            }
        }
    }

    async fn write(&mut self, lines: &str) -> anyhow::Result<()> {
        patiently(self.stream.write_all([lines, "\r\n"].concat().as_bytes())).await
    }
}

async fn patiently<T>(work: impl Future<Output = io::Result<T>>) -> anyhow::Result<T> {
    Ok(timeout(PATIENCE, work).await.map_err(|_| anyhow!("no answer for {} s", PATIENCE.as_secs()))??)
}
