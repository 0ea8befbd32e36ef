//! A message of events may be an LZ4 frame. NATS keeps the last seconds of the log in memory, and days of it on disk.

use std::{
    borrow::Cow,
    io::{Read, Write},
};

use lz4_flex::frame::{FrameDecoder, FrameEncoder};

use crate::limits;

/// No JSON begins so.
const MAGIC: &[u8] = &[0x04, 0x22, 0x4d, 0x18];
/// Smaller messages stay readable to NATS's own tools.
const LEAST_BYTES: usize = 32 * 1024;

/// `None` if compressing `lines` is not worth it.
pub fn pack(lines: &[u8]) -> Option<Vec<u8>> {
    if lines.len() < LEAST_BYTES {
        return None;
    }
    let mut encoder = FrameEncoder::new(Vec::with_capacity(lines.len() / 4));
    encoder.write_all(lines).ok()?;
    encoder.finish().ok().filter(|packed| packed.len() < lines.len())
}

pub fn unpack(payload: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    if !payload.starts_with(MAGIC) {
        return Ok(payload.into());
    }
    let mut lines = Vec::with_capacity(limits::MESSAGE_BYTES.min(8 * payload.len()));
    match FrameDecoder::new(payload).take(limits::MESSAGE_BYTES as u64 + 1).read_to_end(&mut lines) {
        Ok(..=limits::MESSAGE_BYTES) => Ok(lines.into()),
        Ok(_) => Err(format!("a compressed message holds over {} bytes", limits::MESSAGE_BYTES)),
        Err(cause) => Err(format!("a compressed message is damaged: {cause}")),
    }
}
