//! Retention.

use redb::{ReadableTable, WriteTransaction};
use tenko_schemas::{Time, runs::Section};

use super::{
    stream::StreamTables,
    tables::{Record, stream_id},
    write::Catalogue,
};
use crate::{Result, codec};

/// Removes each run of which the log has had no word since `before`, with all its entries.
pub fn prune_runs(transaction: &WriteTransaction, before: Time) -> Result<()> {
    let (mut catalogue, mut streams) = (Catalogue::open(transaction)?, StreamTables::open(transaction)?);
    let mut old = Vec::new();
    for row in catalogue.records.iter()? {
        let (number, stored) = row?;
        let record: Record = codec::decode(stored.value())?;
        old.extend((record.heard < before).then(|| (number.value(), record)));
    }
    for (number, record) in old {
        catalogue.records.remove(number)?;
        catalogue.unlist(number, &record)?;
        streams.remove(stream_id(number, Section::Events))?;
        streams.remove(stream_id(number, Section::Operations))?;
    }
    Ok(())
}
