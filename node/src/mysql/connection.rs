use std::{str::FromStr, sync::Arc};

use lontra_codec::{Cursor, Malformed};
use lontra_shared::config::DataSource;

use super::{error, login::login, wire::Wire};
use crate::Result;

/// Whatever a server's defaults are, statements are read and values are sent in one way.
pub(crate) const SESSION: &str = "SET NAMES utf8mb4, character_set_results = binary, \
    sql_mode = '', time_zone = '+00:00', timestamp = DEFAULT, autocommit = 1, \
    completion_type = 'NO_CHAIN', transaction_isolation = 'READ-COMMITTED', sql_safe_updates = 0, \
    sql_auto_is_null = 0, sql_big_selects = 1, sql_select_limit = 18446744073709551615, \
    max_execution_time = 0, sql_quote_show_create = 1, wait_timeout = 2147483, \
    net_write_timeout = 2147483, range_optimizer_max_mem_size = 0, \
    auto_increment_increment = 1, auto_increment_offset = 1 \
    /*!80003 , information_schema_stats_expiry = 0 */ \
    /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */";

const COM_QUERY: u8 = 3;

/// After a call that was cancelled, or that failed other than with a server's error, drop it.
pub struct Connection {
    wire: Wire,
    peer: Arc<str>,
    has_more_results: bool,
}

/// How a statement ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// For an UPDATE or a SELECT, the rows that matched.
    pub affected_rows: u64,
    /// For an INSERT of several rows, those that met an existing one.
    pub duplicates: u64,
}

/// A row of a result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record(pub Vec<Option<Vec<u8>>>);

impl Record {
    /// NULL is empty.
    pub fn bytes(&self, column: usize) -> &[u8] {
        self.0.get(column).and_then(Option::as_deref).unwrap_or_default()
    }

    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.bytes(column)).into_owned()
    }

    /// `None` for NULL too.
    pub fn number<T: FromStr>(&self, column: usize) -> Option<T> {
        self.text(column).parse().ok()
    }
}

impl Connection {
    pub async fn open(source: &DataSource) -> Result<Self> {
        let peer: Arc<str> = format!("{} ({})", source.name, source.url).into();
        let wire = login(&source.url, &peer).await?;
        let mut connection = Self { wire, peer, has_more_results: false };
        connection.execute(SESSION).await?;
        Ok(connection)
    }

    /// The data source's name and address, for messages.
    pub fn peer(&self) -> &Arc<str> {
        &self.peer
    }

    /// Runs one or more statements, and returns the last one's outcome.
    pub async fn execute(&mut self, sql: impl AsRef<[u8]>) -> Result<Outcome> {
        self.send(sql.as_ref()).await?;
        let mut last = Outcome::default();
        while self.has_more_results {
            last = self.outcome().await?;
        }
        Ok(last)
    }

    /// Runs one or more statements, and returns the rows of all.
    pub async fn query(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Record>> {
        self.send(sql.as_ref()).await?;
        let mut records = Vec::new();
        while self.has_more_results {
            if self.begin_result().await?.is_none() {
                while let Some(fields) = self.next_row().await? {
                    records.push(Record(fields.map(|field| field.map(<[u8]>::to_vec)).collect()));
                }
            }
        }
        Ok(records)
    }

    /// The one row of a query that always has one.
    pub async fn query_one(&mut self, sql: impl AsRef<[u8]>) -> Result<Record> {
        self.query(sql).await?.pop().ok_or_else(|| error::not_mysql(&self.peer))
    }

    /// Starts statements. Read each one's result, up to the first error.
    pub(crate) async fn send(&mut self, sql: &[u8]) -> Result<()> {
        self.has_more_results = true;
        self.wire.command(COM_QUERY, sql).await.map_err(|error| error::from_io(&self.peer, &error))
    }

    /// Reads the next statement's result, skipping any rows.
    pub(crate) async fn outcome(&mut self) -> Result<Outcome> {
        if let Some(outcome) = self.begin_result().await? {
            return Ok(outcome);
        }
        let mut affected_rows = 0;
        while self.next_row().await?.is_some() {
            affected_rows += 1;
        }
        Ok(Outcome { affected_rows, duplicates: 0 })
    }

    /// `None` if rows follow.
    pub(crate) async fn begin_result(&mut self) -> Result<Option<Outcome>> {
        let Self { wire, peer, has_more_results } = self;
        let packet = packet(wire, peer).await?;
        if packet.first() == Some(&0) {
            let outcome = parse_ok(packet, has_more_results);
            return outcome.map(Some).map_err(|_| error::not_mysql(peer));
        }
        for _column in 0..Cursor(packet).packed().map_err(|_| error::not_mysql(peer))? {
            self::packet(wire, peer).await?;
        }
        Ok(None)
    }

    pub(crate) async fn next_row(&mut self) -> Result<Option<impl Iterator<Item = Option<&[u8]>>>> {
        let Self { wire, peer, has_more_results } = self;
        let packet = packet(wire, peer).await?;
        // A row starts so only if its first field has 16 MiB or more.
        if packet.first() == Some(&0xfe) && packet.len() < 0xff_ffff {
            let end = parse_ok(packet, has_more_results);
            return end.map(|_| None).map_err(|_| error::not_mysql(peer));
        }
        let mut cursor = Cursor(packet);
        Ok(Some(std::iter::from_fn(move || match cursor.0.first()? {
            0xfb => cursor.byte().ok().map(|_| None),
            _ => cursor.packed_bytes().ok().map(Some),
        })))
    }

    pub(crate) fn into_wire(self) -> Wire {
        self.wire
    }
}

async fn packet<'w>(wire: &'w mut Wire, peer: &str) -> Result<&'w [u8]> {
    match wire.packet().await {
        Ok(packet @ [0xff, ..]) => Err(error::from_packet(peer, packet)),
        Ok(packet) => Ok(packet),
        Err(error) => Err(error::from_io(peer, &error)),
    }
}

fn parse_ok(packet: &[u8], has_more_results: &mut bool) -> Result<Outcome, Malformed> {
    const MORE_RESULTS: u64 = 8;
    let mut cursor = Cursor(packet);
    let (_tag, affected_rows, _insert_id) = (cursor.byte()?, cursor.packed()?, cursor.packed()?);
    let (status, _warnings) = (cursor.uint(2)?, cursor.take(2)?);
    *has_more_results = status & MORE_RESULTS != 0;
    // "Records: 3  Duplicates: 2  Warnings: 0", in the server's language.
    let info = cursor.packed_bytes().unwrap_or_default();
    let mut numbers = info.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let duplicates = numbers.nth(1).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    Ok(Outcome { affected_rows, duplicates: duplicates.unwrap_or_default() })
}
