//! Room on the disk of the data folder.

use std::path::Path;

/// Left for the projection and for NATS, which both take a failed write badly.
pub const RESERVE: u64 = 64 << 20;

/// The bytes that are free beyond the reserve.
pub fn room(folder: &Path) -> u64 {
    free(folder).saturating_sub(RESERVE)
}

/// A file system that does not say is taken to have room.
pub fn free(folder: &Path) -> u64 {
    let Some(disk) = nix::sys::statvfs::statvfs(folder).ok().filter(|disk| disk.blocks() > 0) else { return u64::MAX };
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    (disk.blocks_available() as u64).saturating_mul(disk.fragment_size() as u64)
}
