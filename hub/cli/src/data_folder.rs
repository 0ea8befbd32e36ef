//! The hub's data folder: private to its user, and held by one process.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use tenko_adapters::machine;

const PRIVATE: u32 = 0o700;
/// Set on folders such as /tmp, which are everyone's.
const STICKY: u32 = 0o1000;

/// Makes the folder if it is missing. It is this process's until the file is dropped.
pub fn lock(folder: &Path) -> anyhow::Result<File> {
    try_lock(folder)?.with_context(|| {
        format!("the data folder {} is in use by another hub; stop it, or name another with --data", folder.display())
    })
}

/// A hub could not open the files that another user leaves in its folder.
pub fn check_owner(folder: &Path) -> anyhow::Result<()> {
    let is_anothers = folder.metadata().is_ok_and(|found| found.uid() != nix::unistd::geteuid().as_raw());
    ensure!(!is_anothers, "{} belongs to another user; run this as that user", folder.display());
    Ok(())
}

/// `None` if a hub has it.
pub fn try_lock(folder: &Path) -> anyhow::Result<Option<File>> {
    let unusable = || format!("cannot use {} as the data folder; name another with --data", folder.display());
    machine::make_private_folder(folder).with_context(unusable)?;
    if unshared_mode(folder)? & 0o077 != 0 {
        fs::set_permissions(folder, Permissions::from_mode(PRIVATE)).with_context(unusable)?;
    }
    File::create(folder.join("hub.lock")).and_then(machine::try_lock).with_context(unusable)
}

/// The folder's permissions, unless it is one that all users share.
pub fn unshared_mode(folder: &Path) -> anyhow::Result<u32> {
    let mode = fs::metadata(folder).with_context(|| format!("cannot read {}", folder.display()))?.permissions().mode();
    if mode & STICKY != 0 {
        bail!("{} is shared by all users; name a folder inside it with --data", folder.display());
    }
    Ok(mode)
}
