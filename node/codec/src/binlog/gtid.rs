use lontra_shared::{Gtid, GtidOrigin, GtidSet};
use uuid::Uuid;

use crate::{Cursor, Malformed, Result, cursor::utf8};

#[derive(Clone, Debug, Default)]
pub struct GtidEvent {
    /// `None` when GTIDs are off.
    pub gtid: Option<Gtid>,
    /// When this server committed the transaction, since 1970.
    pub commit_micros: u64,
}

/// A timestamp's top bit says that another follows.
const TIMESTAMP_MASK: u64 = (1 << 55) - 1;

impl GtidEvent {
    pub(super) fn parse(mut cursor: Cursor) -> Result<Self> {
        let _flags = cursor.byte()?;
        let mut server = [0; 16];
        server.copy_from_slice(cursor.take(16)?);
        let origin = GtidOrigin { server: Uuid::from_bytes(server), tag: String::new() };
        let number = cursor.uint(8)?;
        let _logical_clock = cursor.take(17)?;
        Ok(Self {
            gtid: (number > 0).then_some(Gtid { origin, number }),
            commit_micros: cursor.uint(7)? & TIMESTAMP_MASK,
        })
    }

    /// A version, a size and the last required field; then fields, each after its number.
    pub(super) fn parse_tagged(mut cursor: Cursor) -> Result<Self> {
        let cursor = &mut cursor;
        for _ in 0..3 {
            varint(cursor)?;
        }
        field(cursor, 0)?; // flags
        let mut server = [field(cursor, 1)? as u8; 16];
        for byte in &mut server[1..] {
            *byte = varint(cursor)? as u8;
        }
        let number = field(cursor, 2)? >> 1; // the low bit is a sign
        let tag_length = field(cursor, 3)?;
        let tag = utf8(cursor.take(tag_length as usize)?)?.to_owned();
        let _logical_clock = (field(cursor, 4)?, field(cursor, 5)?);
        let origin = GtidOrigin { server: Uuid::from_bytes(server), tag };
        Ok(Self { gtid: Some(Gtid { origin, number }), commit_micros: field(cursor, 6)? })
    }
}

fn field(cursor: &mut Cursor, number: u64) -> Result<u64> {
    if varint(cursor)? != number {
        return Err(Malformed::new("a tagged GTID lacks a field"));
    }
    varint(cursor)
}

/// The first byte's trailing ones count the bytes that follow it.
fn varint(cursor: &mut Cursor) -> Result<u64> {
    let first = cursor.byte()?;
    match first.trailing_ones() {
        8 => cursor.uint(8),
        more => Ok(cursor.uint(more as usize)? << (7 - more) | u64::from(first) >> (more + 1)),
    }
}

/// The form that `COM_BINLOG_DUMP_GTID` takes.
pub fn encode_gtid_set(set: &GtidSet) -> Vec<u8> {
    let is_tagged = set.iter().any(|(origin, _)| !origin.tag.is_empty());
    let count = set.iter().len() as u64;
    let mut out = Vec::from(if is_tagged { 1 << 56 | count << 8 | 1 } else { count }.to_le_bytes());
    for (origin, ranges) in set.iter() {
        out.extend(origin.server.as_bytes());
        if is_tagged {
            out.push((origin.tag.len() as u8) << 1);
            out.extend(origin.tag.as_bytes());
        }
        out.extend((ranges.len() as u64).to_le_bytes());
        out.extend(ranges.iter().flat_map(|r| [r.start, r.end]).flat_map(u64::to_le_bytes));
    }
    out
}
