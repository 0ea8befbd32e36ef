//! Snapshots, which are also backups: the projection's file as of a checkpoint, verified, compacted and compressed.
//!
//! It is copied page for page, so it has every table there is.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use redb::{CompactionMode, ReadableDatabase, ReadableTable};
use tenko_fold::{Agent, Fold, Past};
use tenko_schemas::Time;

use crate::{
    Error, Mark, Projection, Result, checkpoint, codec, file,
    past::{ARCHIVE, CURSORS, IDS},
};

/// Followed by the version of this wrapping, and one LZ4 frame.
const MAGIC: &[u8; 15] = b"tenko snapshot\n";
const VERSION: u8 = 1;

pub struct Snapshot {
    pub mark: Mark,
    /// It has no name, and is at its start.
    pub file: File,
    pub bytes: u64,
}

impl Projection {
    /// History cannot be read or written while the file is copied; the rest holds up nobody.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let folder = file::folder_of(&self.path);
        let mut copy = tempfile::tempfile_in(folder)?;
        let mark = self.at_checkpoint(|| Ok(io::copy(&mut File::open(&self.path)?, &mut copy).map(drop)?))?;
        // The log is trimmed on the strength of it, so damage must not slip through.
        let tidied = file::warily(|| {
            let mut database = file::open(copy.try_clone()?, true)?;
            database.compact(CompactionMode::Balanced)?;
            Ok(database.close()?)
        });
        if let Err(cause @ Error::Damaged(_)) = &tidied {
            self.fail(cause);
        }
        tidied?;

        let mut file = tempfile::tempfile_in(folder)?;
        file.write_all(&[&MAGIC[..], &[VERSION]].concat())?;
        let info = FrameInfo::new().block_size(BlockSize::Max256KB).content_checksum(true);
        let mut frame = FrameEncoder::with_frame_info(info.content_size(Some(copy.metadata()?.len())), &mut file);
        copy.rewind()?;
        io::copy(&mut copy, &mut frame)?;
        frame.finish().map_err(io::Error::from)?;
        let bytes = file.stream_position()?;
        file.rewind()?;
        Ok(Snapshot { mark, file, bytes })
    }
}

/// By its first bytes.
pub fn is_snapshot(mut file: impl Read) -> bool {
    let mut head = [0; MAGIC.len()];
    file.read_exact(&mut head).is_ok() && head == *MAGIC
}

fn decompress(mut snapshot: impl Read, to: &mut File) -> Result<()> {
    let mut head = Vec::new();
    snapshot.by_ref().take(MAGIC.len() as u64 + 1).read_to_end(&mut head)?;
    match head.strip_prefix(MAGIC) {
        Some([VERSION]) => {}
        Some([later]) if *later > VERSION => return Err(Error::Format((*later).into())),
        _ => return Err(Error::damaged("it does not begin as a backup of Tenko does")),
    }
    match io::copy(&mut FrameDecoder::new(snapshot), to) {
        // redb would take an empty file for a new one.
        Ok(0) => Err(Error::damaged("it is cut short")),
        Ok(_) => Ok(()),
        Err(cause) if cause.raw_os_error().is_none() => Err(Error::damaged(cause)),
        Err(cause) => Err(cause.into()),
    }
}

/// Writes a snapshot out as a projection's file, and verifies it.
pub fn unpack(snapshot: impl Read, path: &Path) -> Result<Mark> {
    let mut file = file::for_writing(path)?;
    file.set_len(0)?;
    decompress(snapshot, &mut file)?;
    file.sync_all()?;
    file::warily(|| Ok(checkpoint::load(&file::open(file, true)?.begin_write()?)?.0))
}

/// The fold that a snapshot holds. What it looks up goes into `past`.
pub fn resume(snapshot: impl Read, past: &mut impl Past) -> Result<Fold> {
    let mut file = tempfile::tempfile()?;
    decompress(snapshot, &mut file)?;
    file::warily(|| {
        let database = file::open(file, true)?;
        let (_, fold) = checkpoint::load(&database.begin_write()?)?;
        let tables = database.begin_read()?;
        for row in tables.open_table(IDS)?.iter()? {
            let (id, seen) = row?;
            past.note_id(id.value(), Time(seen.value()), Time::default());
        }
        for row in tables.open_table(CURSORS)?.iter()? {
            let (cursor, position) = row?;
            past.advance_cursor(cursor.value(), position.value());
        }
        for row in tables.open_table(ARCHIVE)?.iter()? {
            let agent: Agent = codec::decode(row?.1.value())?;
            past.archive(&fold.view().source(agent.source).name, agent);
        }
        Ok(fold)
    })
}
