//! Questions that both ends of a pipeline ask their server.

use std::sync::Arc;

use lontra_codec::{
    Malformed,
    schema::{Collations, Defaults, TableDefinition},
    sql::{self, Action, Ddl, Dialect, Mark, Statement, TableBody},
};
use lontra_shared::TableName;

use super::{
    Connection, error,
    sql::{qualified, text},
};
use crate::{Fault, Result};

/// What does not change while a connection lasts.
#[derive(Clone, Debug)]
pub struct Server {
    pub uuid: String,
    /// As in `80402`.
    pub version: u32,
    pub lowercase_names: bool,
    pub packet_bytes_max: usize,
    pub collations: Arc<Collations>,
}

impl Server {
    const OLDEST_SUPPORTED: u32 = 80026;

    pub async fn of(connection: &mut Connection) -> Result<Self> {
        let name = connection.query_one("SELECT @@version").await?.text(0);
        let parts = name.split(['.', '-']).take(3).map(|part| part.parse().unwrap_or(0));
        let version =
            parts.fold(0_u32, |version, part| version.saturating_mul(100).saturating_add(part));
        if version < Self::OLDEST_SUPPORTED || name.contains("MariaDB") {
            let cause = format!("{} is version {name}", connection.peer());
            return Err(Fault::halt(cause, "use MySQL 8.0.26 or later"));
        }
        let mut collations = Collations::default();
        let listing = "SELECT id, collation_name, is_default, maxlen FROM information_schema.collations \
                       JOIN information_schema.character_sets USING (character_set_name)";
        for row in connection.query(listing).await? {
            let (id, width) = (row.number(0).unwrap_or(0), row.number(3).unwrap_or(1));
            collations.add(id, &row.text(1), row.text(2) == "Yes", width);
        }
        let facts = "SELECT @@server_uuid, @@lower_case_table_names, @@max_allowed_packet";
        let facts = connection.query_one(facts).await?;
        Ok(Self {
            uuid: facts.text(0),
            version,
            lowercase_names: facts.text(1) != "0",
            packet_bytes_max: facts.number(2).unwrap_or(usize::MAX),
            collations: Arc::new(collations),
        })
    }
}

/// `None` if there is no such table, or it is a view.
pub async fn show_create_table(
    connection: &mut Connection,
    table: &TableName,
) -> Result<Option<String>> {
    match connection.query_one(format!("SHOW CREATE TABLE {}", qualified(table))).await {
        Ok(row) => match String::from_utf8(row.bytes(1).to_vec()) {
            Ok(sql) => Ok(sql.starts_with("CREATE TABLE").then_some(sql)),
            Err(_) => {
                Err(Fault::from(Malformed::new("its definition is not UTF-8")).in_table(table))
            }
        },
        Err(fault) if error::is_missing(&fault) => Ok(None),
        Err(fault) => Err(fault.in_table(table)),
    }
}

/// The clauses and marks of a `CREATE TABLE` for `table`, whatever name it has in the text.
pub fn parse_create(table: &TableName, sql: &str) -> Result<(Vec<Action>, Vec<Mark>), Malformed> {
    let parsed = sql::parse(sql.as_bytes(), &table.schema, Dialect::PLAIN)?;
    if let Statement::Ddl(Ddl::CreateTable { body, .. }) = parsed.statement
        && let TableBody::Defined(actions) = body?
    {
        return Ok((actions, parsed.marks));
    }
    Err(Malformed::new("the definition is not a CREATE TABLE with its columns"))
}

pub fn parse_definition(
    table: &TableName,
    sql: &str,
    schema_collation: &str,
    collations: &Collations,
) -> Result<TableDefinition, Malformed> {
    let defaults = Defaults {
        collations,
        schema_collation,
        utf8mb4_collation: None,
        explicit_timestamp_defaults: true,
    };
    TableDefinition::create(table, &parse_create(table, sql)?.0, defaults)
}

/// A time zone's offsets in seconds: at one instant, and then in each winter and summer that a
/// TIMESTAMP can hold. `None` if the server does not know the zone.
pub async fn zone_offsets(
    connection: &mut Connection,
    zone: &str,
    unix_seconds: u32,
) -> Result<Option<Vec<i32>>> {
    const HALF_YEAR: u32 = 15_778_476;
    let instants = [unix_seconds].into_iter().chain((1..136).map(|half| half * HALF_YEAR));
    let offsets = instants.map(|seconds| {
        let utc = format!("FROM_UNIXTIME({seconds})");
        format!("TIMESTAMPDIFF(SECOND, {utc}, CONVERT_TZ({utc}, '+00:00', {}))", text(zone))
    });
    let row = connection.query_one(format!("SELECT {}", Vec::from_iter(offsets).join(","))).await?;
    Ok((0..row.0.len()).map(|column| row.number(column)).collect())
}
