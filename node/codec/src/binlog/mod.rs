//! Binlog events, as slices of the bytes that the server sent.

mod gtid;
mod query;
mod table_map;

pub use gtid::{GtidEvent, encode_gtid_set};
pub use query::{Query, Session};
pub use table_map::{TableMap, column_type};

use crate::{Cursor, Malformed, Result, cursor::utf8, row::RowsKind, sql::Xid};

pub const HEADER_SIZE: usize = 19;
pub const CHECKSUM_SIZE: usize = 4;

const ROTATE: u8 = 4;
const FORMAT_DESCRIPTION: u8 = 15;
const HEARTBEAT: u8 = 27;
const TRANSACTION_PAYLOAD: u8 = 40;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// Seconds since 1970.
    pub timestamp: u32,
    kind: u8,
    /// Of the whole event.
    pub size: u32,
    /// The low 32 bits of the offset after this event; zero if the event is not in the file.
    pub end_offset: u32,
    flags: u16,
}

impl Header {
    #[inline]
    pub fn parse(event: &[u8]) -> Result<Self> {
        let mut cursor = Cursor(event);
        let (timestamp, kind, _server_id) = (cursor.uint(4)?, cursor.byte()?, cursor.take(4)?);
        let (size, end_offset, flags) = (cursor.uint(4)?, cursor.uint(4)?, cursor.uint(2)?);
        if size < HEADER_SIZE as u64 {
            return Err(Malformed::new("an event is smaller than its header"));
        }
        let (timestamp, size, end_offset) = (timestamp as u32, size as u32, end_offset as u32);
        Ok(Self { timestamp, kind, size, end_offset, flags: flags as u16 })
    }

    pub fn is_about_the_file(&self) -> bool {
        matches!(self.kind, ROTATE | FORMAT_DESCRIPTION | HEARTBEAT)
    }

    pub fn is_compressed_transaction(&self) -> bool {
        self.kind == TRANSACTION_PAYLOAD
    }

    /// For the event that opens a file: whether the file's other events end in a checksum.
    pub fn declares_checksums(&self, event: &[u8]) -> Option<bool> {
        let algorithm = event.iter().nth_back(CHECKSUM_SIZE);
        (self.kind == FORMAT_DESCRIPTION).then_some(algorithm == Some(&1))
    }
}

/// Checks the CRC-32 of an event that may arrive in pieces.
#[derive(Default)]
pub struct Checksum(crc32fast::Hasher);

impl Checksum {
    pub fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    /// Call once the whole event has been given, its checksum included.
    pub fn verify(self) -> Result<()> {
        // The CRC-32 of any bytes followed by their own CRC-32.
        const RESIDUE: u32 = 0x2144_df1c;
        match self.0.finalize() {
            RESIDUE => Ok(()),
            _ => Err(Malformed::new("an event does not match its checksum")),
        }
    }
}

#[derive(Debug)]
pub enum Event<'a> {
    /// Opens a file. The header's time is when the file was made.
    FormatDescription,
    Rotate {
        file: &'a str,
        offset: u64,
    },
    /// The server has nothing to send before the header's offset.
    Heartbeat {
        file: &'a [u8],
    },
    /// Opens a transaction.
    Gtid(GtidEvent),
    Query(Query<'a>),
    /// `LOAD DATA`, logged as a statement.
    LoadData(Query<'a>),
    TableMap(TableMap<'a>),
    Rows(Rows<'a>),
    Commit,
    XaPrepare {
        xid: Xid,
        one_phase: bool,
    },
    /// The server admits that changes are missing from the binlog.
    Incident,
    /// Holds no data.
    Ignorable,
    Unknown(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub table_id: u64,
    pub kind: RowsKind,
    pub foreign_key_checks: bool,
    /// For [`Changes::new`](crate::row::Changes::new).
    pub body: &'a [u8],
}

impl<'a> Event<'a> {
    /// `body` lies between the header and the checksum.
    #[inline]
    pub fn parse(header: &Header, body: &'a [u8]) -> Result<Self> {
        const IGNORABLE: u16 = 0x80;
        let mut cursor = Cursor(body);
        Ok(match header.kind {
            2 => Self::Query(Query::parse(header, body, 0)?),
            ROTATE => Self::Rotate { offset: cursor.uint(8)?, file: utf8(cursor.0)? },
            FORMAT_DESCRIPTION => Self::FormatDescription,
            16 => Self::Commit,
            18 => Self::LoadData(Query::parse(header, body, 13)?),
            19 => Self::TableMap(TableMap::parse(body)?),
            26 => Self::Incident,
            HEARTBEAT => Self::Heartbeat { file: body },
            30 => Self::Rows(Rows::parse(RowsKind::Insert, cursor)?),
            31 => Self::Rows(Rows::parse(RowsKind::Update, cursor)?),
            32 => Self::Rows(Rows::parse(RowsKind::Delete, cursor)?),
            33 | 34 => Self::Gtid(GtidEvent::parse(cursor)?),
            38 => Self::XaPrepare { one_phase: cursor.byte()? != 0, xid: parse_xid(cursor)? },
            39 => Self::Rows(Rows::parse(RowsKind::PartialJsonUpdate, cursor)?),
            42 => Self::Gtid(GtidEvent::parse_tagged(cursor)?),
            // Shutdown; the variables and file of a statement, which is judged itself when it
            // follows; a row event's SQL text; the GTIDs of earlier files; group replication's own.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 28 | 29 | 35..=37 => Self::Ignorable,
            _ if header.flags & IGNORABLE != 0 => Self::Ignorable,
            kind => Self::Unknown(kind),
        })
    }
}

impl<'a> Rows<'a> {
    #[inline]
    fn parse(kind: RowsKind, mut cursor: Cursor<'a>) -> Result<Self> {
        const NO_FOREIGN_KEY_CHECKS: u64 = 2;
        let (table_id, flags) = (cursor.uint(6)?, cursor.uint(2)?);
        let extra_size = cursor.uint(2)?; // counts itself
        cursor.take(extra_size.wrapping_sub(2) as usize)?;
        let foreign_key_checks = flags & NO_FOREIGN_KEY_CHECKS == 0;
        Ok(Self { table_id, kind, foreign_key_checks, body: cursor.0 })
    }
}

fn parse_xid(mut cursor: Cursor) -> Result<Xid> {
    let (format, global, branch) = (cursor.uint(4)?, cursor.uint(4)?, cursor.uint(4)?);
    let (global, branch) = (cursor.take(global as usize)?, cursor.take(branch as usize)?);
    Ok(Xid { global: global.to_vec(), branch: branch.to_vec(), format: format as u32 })
}

/// What precedes the events inside a compressed transaction.
#[derive(Debug, PartialEq, Eq)]
pub struct PayloadHeader {
    pub is_zstd: bool,
    pub payload_size: u64,
}

impl PayloadHeader {
    pub fn parse(cursor: &mut Cursor) -> Result<Self> {
        let mut header = Self { is_zstd: false, payload_size: 0 };
        while let field @ 1.. = cursor.packed()? {
            let mut value = Cursor(cursor.packed_bytes()?);
            match field {
                1 => header.payload_size = value.packed()?,
                2 => match value.packed()? {
                    algorithm @ (0 | 255) => header.is_zstd = algorithm == 0,
                    _ => return Err(Malformed::new("a transaction's compression is unknown")),
                },
                _ => {}
            }
        }
        Ok(header)
    }
}
