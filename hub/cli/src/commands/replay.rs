use std::{
    cell::Cell,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use tenko_fold::{Entry, Fold, MemoryPast};
use tenko_schemas::{ChangeKind, HubEvent, Policy, export::Line, limits, record::Item, saved::without_bom};

use crate::{
    config::{Config, HubFlags},
    terminal,
};

const LINE_BYTES: usize = limits::MESSAGE_BYTES + 1024;
/// Bad lines that get a message each.
const SHOWN: u64 = 20;

/// Fold an exported log with no server, and print its changes as JSON Lines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko replay log.jsonl
  tenko replay log.jsonl --config stricter.toml    What other thresholds would have raised")]
pub struct Args {
    /// What `tenko export` printed, or - for standard input
    file: PathBuf,
    /// Use this config's thresholds in place of those in the log
    #[arg(long, value_name = "FILE", env = "TENKO_REPLAY_CONFIG")]
    config: Option<PathBuf>,
    /// What to print, of change, update and finding
    #[arg(long, value_delimiter = ',', default_value = "change", value_name = "KINDS", env = "TENKO_REPLAY_KIND")]
    kind: Vec<ChangeKind>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.map(|file| Config::load(HubFlags { config: Some(file), ..HubFlags::default() }));
    let policy = config.transpose()?.map(|config| config.policy);
    let input: Box<dyn Read> = match args.file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?),
    };
    let mut lines =
        Lines { input: BufReader::with_capacity(1 << 18, input), text: Vec::new(), number: 0, skipped: Cell::new(0) };
    let mut out = terminal::stdout();
    let outcome = replay(&mut lines, policy, |entry| match entry {
        Entry::Change(change) if args.kind.contains(&change.kind) => {
            serde_json::to_writer(&mut out, &change.to_change())?;
            writeln!(out)
        }
        _ => Ok(()),
    });
    out.flush()?;
    outcome.with_context(|| args.file.display().to_string())?;
    Ok(if lines.skipped.get() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn replay(
    lines: &mut Lines<impl BufRead>,
    policy: Option<Policy>,
    mut print: impl FnMut(Entry) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut past = MemoryPast::default();
    let (overridden, mut policy) = (policy.is_some(), policy.map(|policy| HubEvent::Policy { policy }));
    lines.advance_past_blanks()?;
    let mut fold = resume(lines, &mut past).context("cannot go on from the snapshot that it begins with")?;
    while !lines.text.is_empty() {
        let Some((seq, time)) = lines.parse().map(|line| (line.seq, line.time)) else {
            lines.advance()?;
            continue;
        };
        let mut step = fold.begin(seq.unwrap_or(lines.number), time, &mut past);
        if let Some(policy) = policy.take() {
            step.apply(Item::Hub(&policy));
        }
        while !lines.text.is_empty() {
            match lines.parse() {
                Some(line) if (line.seq, line.time) != (seq, time) => break,
                Some(line) => {
                    let read = line.read(|item| match item {
                        Item::Hub(HubEvent::Policy { .. }) if overridden => {}
                        item => step.apply(item),
                    });
                    read.unwrap_or_else(|cause| lines.skip(cause));
                }
                None => {}
            }
            lines.advance()?;
            if seq.is_none() {
                break;
            }
        }
        step.end();
        past.entries.drain(..).try_for_each(&mut print)?;
    }
    Ok(())
}

/// The fold as of the snapshot that the lines begin with, if they do.
fn resume(lines: &mut Lines<impl BufRead>, past: &mut MemoryPast) -> anyhow::Result<Fold> {
    let mut snapshot = None;
    // A line that is bad is left for the replay to tell of.
    while let Ok(Line { snapshot: Some(part), .. }) = serde_json::from_slice(lines.json()) {
        let file = match &mut snapshot {
            Some(file) => file,
            None => snapshot.insert(tempfile::tempfile()?),
        };
        file.write_all(&STANDARD.decode(&*part)?)?;
        lines.advance_past_blanks()?;
    }
    let Some(mut snapshot) = snapshot else { return Ok(Fold::default()) };
    snapshot.rewind()?;
    Ok(tenko_store::resume(snapshot, past)?)
}

struct Lines<R> {
    input: R,
    /// Empty at the end.
    text: Vec<u8>,
    number: u64,
    skipped: Cell<u64>,
}

impl<R: BufRead> Lines<R> {
    fn advance(&mut self) -> anyhow::Result<()> {
        self.text.clear();
        self.number += 1;
        (&mut self.input).take(LINE_BYTES as u64).read_until(b'\n', &mut self.text)?;
        ensure!(self.text.len() < LINE_BYTES, "line {} is over the limit of {LINE_BYTES} bytes", self.number);
        let is_utf16 = self.number == 1 && self.text.iter().take(4).any(|byte| *byte == 0);
        ensure!(!is_utf16, "it is not UTF-8 text; if it is UTF-16 or compressed, convert it first");
        Ok(())
    }

    fn advance_past_blanks(&mut self) -> anyhow::Result<()> {
        self.advance()?;
        while !self.text.is_empty() && self.json().is_empty() {
            self.advance()?;
        }
        Ok(())
    }

    fn json(&self) -> &[u8] {
        without_bom(&self.text).trim_ascii()
    }

    /// `None` for a line that is blank or bad.
    fn parse(&self) -> Option<Line<'_>> {
        let json = self.json();
        let parsed = (!json.is_empty()).then(|| serde_json::from_slice(json))?;
        parsed.map_err(|cause| self.skip(cause.to_string().replace(" at line 1 ", " at "))).ok()
    }

    fn skip(&self, cause: String) {
        self.skipped.set(self.skipped.get() + 1);
        match self.skipped.get() {
            ..=SHOWN => terminal::note(format_args!("line {} is skipped: {cause}", self.number)),
            count if count == SHOWN + 1 => terminal::note("more lines are skipped"),
            _ => {}
        }
    }
}
