//! Large batches that a hub logs are compressed: NATS keeps the last seconds of the log in memory, and days on disk.

use crate::limits;

/// An LZ4 block, after its length as four bytes.
pub fn pack(lines: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(lines)
}

pub fn unpack(packed: &[u8]) -> Result<Vec<u8>, String> {
    let damaged = |cause| format!("a compressed message is damaged: {cause}");
    match lz4_flex::block::uncompressed_size(packed).map_err(damaged)? {
        (size, _) if size > limits::MESSAGE_BYTES => Err(format!("a compressed message claims {size} bytes")),
        (size, block) => lz4_flex::block::decompress(block, size).map_err(damaged),
    }
}
