//! A numbered list that only grows at its end, stored in compressed blocks.
//!
//! redb appends ten times as fast as it scatters, so history has no index by agent: each entry names the same
//! agent's entry before it.

use std::{marker::PhantomData, ops::Range};

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result, codec};

/// Before compression. Reading one entry unpacks its whole block.
const BLOCK_BYTES: usize = 16 * 1024;

/// Blocks by the number of their first entry.
pub type Blocks = TableDefinition<'static, u64, &'static [u8]>;

/// The writing end. It keeps the last block, and stores it anew until it is full.
pub struct Appender {
    blocks: Blocks,
    first: u64,
    tail: Vec<u8>,
}

impl Appender {
    pub fn new(blocks: Blocks) -> Self {
        Self { blocks, first: 0, tail: Vec::new() }
    }

    /// Numbers must go on with no gap.
    pub fn append<'a, T: Serialize + 'a>(
        &mut self,
        transaction: &WriteTransaction,
        entries: impl Iterator<Item = (u64, &'a T)>,
    ) -> Result<()> {
        let mut table = transaction.open_table(self.blocks)?;
        let mut entries = entries.peekable();
        while let Some((number, entry)) = entries.next() {
            if self.tail.is_empty() {
                self.first = number;
            }
            let start = self.tail.len();
            self.tail.extend([0; 4]);
            self.tail = postcard::to_extend(entry, std::mem::take(&mut self.tail)).map_err(Error::damaged)?;
            let length = (self.tail.len() - start - 4) as u32;
            self.tail[start..start + 4].copy_from_slice(&length.to_le_bytes());
            let is_full = self.tail.len() >= BLOCK_BYTES;
            if is_full || entries.peek().is_none() {
                table.insert(self.first, &*codec::compress(&self.tail))?;
            }
            if is_full {
                self.tail.clear();
            }
        }
        Ok(())
    }
}

/// Removes the blocks that lie wholly before the entry `number`.
pub fn cut(transaction: &WriteTransaction, blocks: Blocks, number: u64) -> Result<()> {
    let mut table = transaction.open_table(blocks)?;
    let first_kept = table.range(..=number)?.next_back().transpose()?.map_or(0, |(first, _)| first.value());
    Ok(table.retain_in(..first_kept, |_, _| false)?)
}

/// The reading end. It keeps the block that it read last.
pub struct Journal<T> {
    table: ReadOnlyTable<u64, &'static [u8]>,
    first: u64,
    block: Vec<u8>,
    entries: Vec<Range<usize>>,
    entry: PhantomData<T>,
}

impl<T: DeserializeOwned> Journal<T> {
    pub fn open(transaction: &ReadTransaction, blocks: Blocks) -> Result<Self> {
        let table = transaction.open_table(blocks)?;
        Ok(Self { table, first: 0, block: Vec::new(), entries: Vec::new(), entry: PhantomData })
    }

    /// `None` for a number that is past the end, or no longer kept.
    pub fn get(&mut self, number: u64) -> Result<Option<T>> {
        if self.find(number).is_none() {
            self.load(number)?;
        }
        self.find(number).map(codec::decode).transpose()
    }

    /// The numbers that are kept.
    pub fn numbers(&mut self) -> Result<Range<u64>> {
        let Some(first) = self.table.first()?.map(|(first, _)| first.value()) else { return Ok(1..1) };
        self.load(u64::MAX)?;
        Ok(first..self.first + self.entries.len() as u64)
    }

    /// The first number whose entry is not `early`, given that the early ones come first.
    pub fn partition_point(&mut self, early: impl Fn(&T) -> bool) -> Result<u64> {
        let Range { mut start, mut end } = self.numbers()?;
        while start < end {
            let middle = start.midpoint(end);
            if self.get(middle)?.is_some_and(|entry| early(&entry)) { start = middle + 1 } else { end = middle }
        }
        Ok(start)
    }

    fn find(&self, number: u64) -> Option<&[u8]> {
        self.block.get(self.entries.get(usize::try_from(number.checked_sub(self.first)?).ok()?)?.clone())
    }

    fn load(&mut self, number: u64) -> Result<()> {
        let Some((first, packed)) = self.table.range(..=number)?.next_back().transpose()? else { return Ok(()) };
        (self.first, self.block) = (first.value(), codec::decompress(packed.value())?);
        self.entries.clear();
        let mut start = 0;
        while let Some(length) = self.block.get(start..).and_then(<[u8]>::first_chunk) {
            let end = start + 4 + u32::from_le_bytes(*length) as usize;
            self.entries.push(start + 4..end);
            start = end;
        }
        Ok(())
    }
}
