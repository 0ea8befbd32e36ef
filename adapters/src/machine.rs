//! This machine's name, processes and disk, for adapters and commands alike.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use nix::{errno::Errno, sys::signal::kill, unistd::Pid};
use tempfile::NamedTempFile;

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// No shell expands the `~` of a quoted path or of one in the config.
pub fn with_home(path: &str) -> String {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest).display().to_string(),
        _ => path.to_owned(),
    }
}

pub fn is_alive(pid: u32) -> bool {
    // With no signal, `kill` only asks whether the process exists.
    let exists = i32::try_from(pid).is_ok_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH));
    // A dead process exists until its parent collects it, which a container's first process may never do.
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    exists && !stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with('Z'))
}

/// Makes `folder` and the folders above it, where they are missing, for this user alone.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// `file`, locked until it is dropped or the process ends. `None` if another has the lock.
pub fn try_lock(file: File) -> io::Result<Option<File>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Puts `file` at `path`, in its own folder. After a crash or a power cut, `path` is either as it was or whole.
pub fn put_in_place(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let folder = File::open(file.path().parent().ok_or(io::ErrorKind::NotFound)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    folder.sync_all()
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_has_ended_is_dead_before_it_is_collected() {
    use nix::sys::wait::{Id, WaitPidFlag, waitid};

    let mut child = std::process::Command::new("true").spawn().unwrap();
    waitid(Id::Pid(Pid::from_raw(child.id().cast_signed())), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
    assert!(!is_alive(child.id()) && is_alive(std::process::id()));
    child.wait().unwrap();
}
