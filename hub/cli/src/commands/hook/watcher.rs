//! One small process a session, for what fires no hook: an interrupt, an answered prompt, a kill, a hub's return.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tenko_adapters::{
    claude_code::{self, Presence, Session},
    machine::is_alive,
};
use tenko_schemas::Time;

use super::memory::Memory;
use crate::{client::HubArgs, outbox::Outbox};

const POLL: Duration = Duration::from_secs(1);
const SEND_LIMIT: Duration = Duration::from_secs(10);
/// How long it goes on trying to deliver, once there is nothing left to watch.
const LINGER: Duration = Duration::from_secs(600);
/// Without Claude Code's process id, this is all that ends the watch over a session that was killed.
const LONGEST_SILENCE_MS: i64 = 86_400_000;
const TRANSCRIPT_TAIL_BYTES: u64 = 256 * 1024;

pub fn is_needed(session: &Session, now: Time) -> bool {
    let may_be_interrupted = !session.is_at_rest() && now.0 - session.last_hook().0 < LONGEST_SILENCE_MS;
    !session.has_ended() && (session.pid().is_some() || may_be_interrupted)
}

/// Starts the session's watcher, unless it has one.
pub fn start(memory: &Memory, session: &str, hub: &HubArgs) -> io::Result<()> {
    if memory.claim()?.is_none() {
        return Ok(());
    }
    let mut watcher = Command::new(env::current_exe()?);
    watcher.args(["hook", "claude-code", &format!("--watch-session={session}")]);
    watcher.env("TENKO_URL", &hub.url).envs(hub.token.iter().map(|token| ("TENKO_TOKEN", token)));
    // Claude Code waits until a hook's output is closed, and Ctrl-C reaches a whole process group.
    watcher.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    watcher.current_dir("/").spawn().map(drop)
}

pub async fn watch(memory: &Memory, outbox: &Outbox) -> anyhow::Result<()> {
    let Some(claim) = memory.claim()? else { return Ok(()) };
    memory.forget_old_sessions();
    let (mut transcripts, mut last_needed) = (Transcripts::default(), Instant::now());
    while memory.exists() {
        let owes = outbox.drain(SEND_LIMIT).await.is_err();
        let mut page = memory.open()?;
        let Some(mut session) = page.read() else { break };
        let now = Time::now();
        if is_needed(&session, now) {
            last_needed = Instant::now();
        } else if outbox.is_empty() || (owes && last_needed.elapsed() > LINGER) {
            // Before the page, so that the next hook call finds that it has to start a watcher.
            drop(claim);
            break;
        }
        let events = if session.pid().is_some_and(|pid| !is_alive(pid)) {
            session.take_death(now)
        } else if session.is_at_rest() {
            Vec::new()
        } else {
            let presence = session.presence_file().and_then(|file| Presence::parse(&fs::read(file).ok()?));
            session.take_evidence(presence, |file| transcripts.interrupted_at(file), now)
        };
        if events.is_empty() {
            drop(page);
            tokio::time::sleep(POLL).await;
        } else {
            let delivery = outbox.post(events, SEND_LIMIT);
            page.write(&session)?;
            drop(page);
            // What fails is in the outbox for the next round.
            let _ = delivery.await;
        }
    }
    Ok(())
}

/// What each transcript said at the length that it last had.
#[derive(Default)]
struct Transcripts(HashMap<PathBuf, (u64, Option<Time>)>);

impl Transcripts {
    fn interrupted_at(&mut self, path: &Path) -> Option<Time> {
        let length = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
        let known = self.0.entry(path.to_owned()).or_default();
        if known.0 != length {
            let (mut file, mut tail) = (File::open(path).ok()?, Vec::new());
            file.seek(SeekFrom::Start(length.saturating_sub(TRANSCRIPT_TAIL_BYTES))).ok()?;
            file.read_to_end(&mut tail).ok()?;
            *known = (length, claude_code::interrupted_at(&tail));
        }
        known.1
    }
}
