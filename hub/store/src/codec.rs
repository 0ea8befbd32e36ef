//! Stored values are postcard, and the large ones are compressed with LZ4.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Result};

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(Error::damaged)
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(Error::damaged)
}

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(bytes)
}

pub fn decompress(bytes: &[u8]) -> Result<Vec<u8>> {
    lz4_flex::block::decompress_size_prepended(bytes).map_err(Error::damaged)
}

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(compress(&encode(value)?))
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode(&decompress(bytes)?)
}
