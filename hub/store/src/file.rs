//! Opening the projection's file, and setting one aside.

use std::{
    fs::{self, File},
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use redb::{Database, backends::FileBackend};

use crate::{Error, Result};

const CACHE_BYTES: usize = 8 << 20;
const KEPT_ASIDE: usize = 3;

/// With `verify`, every page is read and held to its checksum.
pub fn open(file: File, verify: bool) -> Result<Database> {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(verify);
    Ok(builder.create_with_backend(FileBackend::new(file))?)
}

/// redb trusts the pages that it has not verified, and panics on nonsense in them.
pub fn warily<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(Error::damaged("redb cannot make sense of it")))
}

pub fn for_writing(path: &Path) -> Result<File> {
    Ok(File::options().read(true).write(true).create(true).truncate(false).open(path)?)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Moves a closed projection, if there is one, to the folder `aside`, which keeps the last few. Returns where it is.
pub fn set_aside(path: &Path) -> Result<Option<PathBuf>> {
    if !path.try_exists()? {
        return Ok(None);
    }
    let folder = folder_of(path).join("aside");
    fs::create_dir_all(&folder)?;
    let mut earlier = fs::read_dir(&folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    earlier.retain(|path| path.extension().is_some_and(|extension| extension == "redb"));
    earlier.sort();
    let place = folder.join(format!("{}.redb", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
    fs::rename(path, &place)?;
    earlier.iter().rev().skip(KEPT_ASIDE - 1).try_for_each(fs::remove_file)?;
    Ok(Some(place))
}
