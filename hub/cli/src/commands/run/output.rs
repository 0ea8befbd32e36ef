//! Chooses how each of the command's outputs is watched, so that the command cannot tell.

use std::{
    fs::{self, File},
    io::{self, IsTerminal},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    process::Command,
    sync::{Arc, Weak},
};

use nix::{
    pty::openpty,
    sys::termios::{OutputFlags, tcgetattr},
    unistd::{getpgrp, tcgetpgrp},
};
use rustix::termios::{tcgetwinsize, tcsetwinsize};
use tenko_schemas::Seconds;

use super::{
    relay::{Link, Relays},
    report::Journal,
};

/// Linux stamps a terminal's last write only this finely, to hide the rhythm of typing.
const TERMINAL_CLOCK_STEP: Seconds = Seconds(8.0);

#[derive(Default)]
pub struct Output {
    /// Terminals that the command writes to itself. Their time of last write shows its output.
    shared: Vec<File>,
    links: Vec<Link>,
}

/// A terminal of our making, and the real one that it stands for.
pub struct Screen {
    /// Weak, so that it hangs up when the real one does.
    ours: Weak<File>,
    real: File,
}

impl Screen {
    pub fn resize(&self) {
        let Some(ours) = self.ours.upgrade() else { return };
        // A terminal that has hung up has no size to pass on.
        let _ = tcgetwinsize(&self.real).and_then(|size| tcsetwinsize(ours, size));
    }
}

impl Output {
    /// With `reads_stderr`, standard error always passes through us, and apart from standard output.
    pub fn attach(command: &mut Command, reads_stderr: bool) -> io::Result<Self> {
        let (stdout, stderr) = (duplicate(io::stdout())?, duplicate(io::stderr())?);
        let mut output = Self::default();
        // After `2>&1` the two must stay in the order in which they were written.
        let are_one = !reads_stderr && identity(&stdout.metadata()?) == identity(&stderr.metadata()?);
        if let Some(end) = output.watch(stdout, false)? {
            if are_one {
                command.stderr(end.try_clone()?);
            }
            command.stdout(end);
        }
        if !are_one && let Some(end) = output.watch(stderr, reads_stderr)? {
            command.stderr(end);
        }
        Ok(output)
    }

    /// Returns what the command is to write to in place of `target`, if anything.
    fn watch(&mut self, target: File, is_read: bool) -> io::Result<Option<OwnedFd>> {
        if !is_read && has_to_itself(&target) {
            self.shared.push(target);
            return Ok(None);
        }
        let (from, end) = if target.is_terminal() { terminal_like(&target)? } else { pipe()? };
        self.links.push(Link { from: Arc::new(from), to: target, is_read });
        Ok(Some(end))
    }

    /// How much later than it happened output may be noticed.
    pub fn lag(&self) -> Seconds {
        if self.shared.is_empty() { Seconds(0.0) } else { TERMINAL_CLOCK_STEP }
    }

    pub fn shared_terminals(&mut self) -> Vec<File> {
        std::mem::take(&mut self.shared)
    }

    pub fn screens(&self) -> io::Result<Vec<Screen>> {
        let screen = |link: &Link| Ok(Screen { ours: Arc::downgrade(&link.from), real: link.to.try_clone()? });
        self.links.iter().filter(|link| link.to.is_terminal()).map(screen).collect()
    }

    pub fn relay(self, journal: &Arc<Journal>) -> io::Result<Relays> {
        Relays::start(self.links, journal)
    }
}

/// Whether this is the terminal's foreground job, and not one of several that a script started with `&`, whose
/// output would pass for each other's.
fn has_to_itself(terminal: &File) -> bool {
    let has_no_input =
        || io::Result::Ok(identity(&duplicate(io::stdin())?.metadata()?) == identity(&fs::metadata("/dev/null")?));
    tcgetpgrp(terminal) == Ok(getpgrp()) && !has_no_input().unwrap_or(false)
}

fn identity(file: &fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// The copy is closed when a program is started.
fn duplicate(file: impl AsFd) -> io::Result<File> {
    Ok(file.as_fd().try_clone_to_owned()?.into())
}

fn terminal_like(real: &File) -> io::Result<(File, OwnedFd)> {
    let mut modes = tcgetattr(real)?;
    // The real terminal translates line ends, and twice would be wrong.
    modes.output_flags.remove(OutputFlags::OPOST);
    let pair = openpty(None, &modes)?;
    tcsetwinsize(&pair.master, tcgetwinsize(real)?)?;
    Ok((duplicate(pair.master)?, duplicate(pair.slave)?.into()))
}

fn pipe() -> io::Result<(File, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((OwnedFd::from(reader).into(), writer.into()))
}
