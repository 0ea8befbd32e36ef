//! Copies the command's output to where it was meant to go.

use std::{
    fs::File,
    io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    process::{Command, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};

use super::report::Journal;

const BUFFER_BYTES: usize = 256 * 1024;
/// The most that a pipe holds, and so the most that the command itself can have left in it.
const PIPE_BYTES: usize = 1024 * 1024;
/// After so much output the pipes are made their largest. A user has only 64 MiB for all pipes, so not before.
const BULK_BYTES: usize = 64 * 1024 * 1024;
/// Lets bulk output gather, since waking three processes for each small write costs more than passing it on.
const GATHER: Duration = Duration::from_micros(50);

pub struct Link {
    pub from: Arc<File>,
    pub to: File,
    /// What passes is read for events, and is not progress by itself.
    pub is_read: bool,
}

pub struct Relays {
    threads: Vec<JoinHandle<io::Result<()>>>,
    /// Closing it tells the threads that the command has ended.
    running: PipeWriter,
}

impl Relays {
    pub fn start(links: Vec<Link>, journal: &Arc<Journal>) -> io::Result<Self> {
        let (ended, running) = io::pipe()?;
        let start = |link: Link| {
            let (ended, journal, is_a_terminal) = (ended.try_clone()?, journal.clone(), link.to.is_terminal());
            thread::Builder::new().spawn(move || match link.copy(&ended, &journal) {
                // The link is closed by now, so the command learns it as it would have without us.
                Err(cause) if cause.kind() == ErrorKind::BrokenPipe || (is_a_terminal && is_a_hang_up(&cause)) => {
                    Ok(())
                }
                outcome => outcome,
            })
        };
        Ok(Self { threads: links.into_iter().map(start).collect::<io::Result<_>>()?, running })
    }

    /// Returns once all that the command wrote has been passed on.
    pub fn finish(self) -> io::Result<()> {
        drop(self.running);
        let outcomes: Vec<_> = self.threads.into_iter().map(JoinHandle::join).collect();
        outcomes.into_iter().try_for_each(|outcome| outcome.unwrap_or_else(|_| Err(ErrorKind::Other.into())))
    }
}

impl Link {
    fn copy(self, ended: &PipeReader, journal: &Journal) -> io::Result<()> {
        widen(&self.from, BUFFER_BYTES);
        let (mut buffer, mut passed, mut after_the_end) = (vec![0; BUFFER_BYTES], 0, 0);
        let between_pipes = self.to.metadata()?.file_type().is_fifo();
        loop {
            let mut both = [self.from.as_fd(), ended.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            wait(&mut both, PollTimeout::NONE)?;
            let has_ended = both[1].any().unwrap_or(true);
            if has_ended {
                // The first look at the output may have come just before the command's last write.
                wait(&mut both[..1], PollTimeout::ZERO)?;
            }
            if both[0].any() == Some(false) || after_the_end > PIPE_BYTES {
                return self.hand_over();
            }
            match self.pass(&mut buffer, between_pipes, journal) {
                Ok(0) => return Ok(()),
                Ok(count) if has_ended => after_the_end += count,
                Ok(count) if passed < BULK_BYTES => {
                    passed += count;
                    if passed >= BULK_BYTES {
                        widen(&self.from, PIPE_BYTES);
                        widen(&self.to, PIPE_BYTES);
                    }
                }
                Ok(count) if count < BUFFER_BYTES / 4 => thread::sleep(GATHER),
                Ok(_) => {}
                Err(cause) => wait_for_room(&self.to, cause)?,
            }
        }
    }

    /// Passes on what is there, and says how much that was.
    fn pass(&self, buffer: &mut [u8], between_pipes: bool, journal: &Journal) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        if between_pipes && !self.is_read {
            // The kernel moves the pages, where copying them twice would halve the speed.
            let count =
                nix::fcntl::splice(&*self.from, None, &self.to, None, buffer.len(), nix::fcntl::SpliceFFlags::empty())?;
            if count > 0 {
                journal.note_output();
            }
            return Ok(count);
        }
        let count = (&*self.from).read(buffer)?;
        match &buffer[..count] {
            [] => {}
            bytes if self.is_read => journal.hear(bytes),
            _ => journal.note_output(),
        }
        write_all(&self.to, &buffer[..count]).map(|()| count)
    }

    /// The command left a process behind that can still write. It must neither keep us nor lose its output.
    fn hand_over(self) -> io::Result<()> {
        Command::new("/bin/cat").stdin(self.from.try_clone()?).stdout(self.to).stderr(Stdio::null()).spawn().map(drop)
    }
}

/// For fewer, larger reads. What is no pipe refuses, and so may a system that is short of pipe memory.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn widen(pipe: &File, bytes: usize) {
    #[cfg(target_os = "linux")]
    let _ = nix::fcntl::fcntl(pipe, nix::fcntl::FcntlArg::F_SETPIPE_SZ(bytes as i32));
}

fn write_all(mut to: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match to.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            Err(cause) => wait_for_room(to, cause)?,
        }
    }
    Ok(())
}

/// Succeeds if a write that failed for this `cause` is worth another try. Any process can make `to` non-blocking.
fn wait_for_room(to: &File, cause: io::Error) -> io::Result<()> {
    match cause.kind() {
        ErrorKind::WouldBlock => wait(&mut [PollFd::new(to.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE),
        ErrorKind::Interrupted => Ok(()),
        _ => Err(cause),
    }
}

fn wait(files: &mut [PollFd], timeout: PollTimeout) -> io::Result<()> {
    loop {
        match poll(files, timeout) {
            Err(Errno::EINTR) => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
}

/// What a terminal says when its other side has closed.
fn is_a_hang_up(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(Errno::EIO as i32)
}
