//! Runs DDL at the target.
//!
//! DDL cannot commit together with the position. So an intent is committed first, with a
//! fingerprint of the tables concerned. If the fingerprint differs after a crash, the DDL has run.
//! If it is the same, the DDL has not run or is harmless to repeat; where neither would be sure,
//! the fingerprint takes in a marker table or a checksum of the rows.

use lontra_shared::{STATE_SCHEMA, TableName, config::PipelineName};

use super::fence::{WRITER_SESSION, hash, tag};
use crate::{
    Fault, Next, Result,
    mysql::{
        Connection, SESSION, show_create_table,
        sql::{identifier, qualified, text},
        zone_offsets,
    },
    pipe::{DdlSession, Operation, Statement},
};

/// Server defaults that would make a table differ from the source's. A server may lack one, or
/// keep it from this account; a table that then does not fit is refused when it is first used.
const NEUTRAL_DEFAULTS: [(&str, &str); 4] = [
    ("default_storage_engine", "InnoDB"),
    ("sql_generate_invisible_primary_key", "OFF"),
    ("sql_require_primary_key", "OFF"),
    ("restrict_fk_on_non_standard_key", "OFF"),
];

pub async fn prepare_session(connection: &mut Connection) -> Result<()> {
    for (variable, value) in NEUTRAL_DEFAULTS {
        match connection.execute(format!("SET {variable} = '{value}'")).await {
            Err(fault) if fault.next() == Next::Retry => return Err(fault),
            _ => {}
        }
    }
    Ok(())
}

pub async fn ensure_schema(
    connection: &mut Connection,
    schema: &str,
    collation: &str,
) -> Result<()> {
    let listing =
        format!("SELECT 1 FROM information_schema.schemata WHERE schema_name = {}", text(schema));
    if connection.query(listing).await?.is_empty() {
        let (schema, collation) = (identifier(schema), identifier(collation));
        connection
            .execute(format!("CREATE DATABASE IF NOT EXISTS {schema} COLLATE {collation}"))
            .await?;
    }
    Ok(())
}

/// Runs a definition as `SHOW CREATE TABLE` printed it. Strict mode refuses some that exist.
pub async fn execute_leniently(connection: &mut Connection, sql: &str) -> Result<()> {
    connection
        .execute(
            "SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'",
        )
        .await?;
    connection.execute(sql).await?;
    connection.execute(WRITER_SESSION).await.map(drop)
}

pub struct Ddl<'a> {
    operation: &'a Operation,
    /// Renamed along with tables that swap names.
    marker: Option<TableName>,
}

impl<'a> Ddl<'a> {
    pub fn new(operation: &'a Operation, pipeline: &PipelineName) -> Self {
        let is_swap = matches!(operation, Operation::Rename(steps) if steps.iter().any(|(_, to)| *to == steps[0].0));
        Self {
            operation,
            marker: is_swap
                .then(|| TableName::new(STATE_SCHEMA, format!("swap_{}", tag(pipeline)))),
        }
    }

    pub fn tables(&self) -> Vec<&'a TableName> {
        match self.operation {
            Operation::Statement(statement) => statement.tables.iter().collect(),
            Operation::Rename(steps) => steps.iter().flat_map(|(from, to)| [from, to]).collect(),
            Operation::Drop { tables, .. } => tables.iter().collect(),
            Operation::CreateSchema | Operation::SetSchemaCollation { .. } => Vec::new(),
        }
    }

    fn spent_marker(&self) -> Option<TableName> {
        self.marker.as_ref().map(|marker| marker.sibling(format!("{}_done", marker.table)))
    }

    /// Call before the first fingerprint.
    pub async fn prepare(&self, connection: &mut Connection) -> Result<()> {
        if let Some(marker) = &self.marker {
            self.clean_up(connection).await?;
            connection
                .execute(format!(
                    "CREATE TABLE IF NOT EXISTS {} (id INT PRIMARY KEY)",
                    qualified(marker)
                ))
                .await?;
        }
        Ok(())
    }

    pub async fn clean_up(&self, connection: &mut Connection) -> Result<()> {
        if let Some(spent) = self.spent_marker() {
            connection.execute(format!("DROP TABLE IF EXISTS {}", qualified(&spent))).await?;
        }
        Ok(())
    }

    pub async fn fingerprint(&self, connection: &mut Connection) -> Result<String> {
        let mut seen = String::new();
        // A drop is several statements, each harmless to repeat.
        let tables =
            if let Operation::Drop { .. } = self.operation { Vec::new() } else { self.tables() };
        for table in tables.into_iter().chain(&self.marker) {
            let definition = show_create_table(connection, table).await?.unwrap_or_default();
            seen.extend(
                definition.split_inclusive(' ').filter(|word| !word.starts_with("AUTO_INCREMENT=")),
            );
            if let Operation::Statement(Statement { shuffles_data: true, .. }) = self.operation {
                seen += &connection
                    .query_one(format!("CHECKSUM TABLE {}", qualified(table)))
                    .await?
                    .text(1);
            }
            seen.push(';');
        }
        Ok(hash(seen.as_bytes()))
    }

    pub async fn run(&self, connection: &mut Connection) -> Result<()> {
        match self.operation {
            Operation::Statement(statement) => return run_statement(connection, statement).await,
            Operation::Rename(steps) => {
                let marker = self.marker.clone().zip(self.spent_marker());
                let steps = steps
                    .iter()
                    .chain(&marker)
                    .map(|(from, to)| format!("{} TO {}", qualified(from), qualified(to)));
                connection
                    .execute(format!("RENAME TABLE {}", Vec::from_iter(steps).join(", ")))
                    .await?;
            }
            Operation::Drop { tables, schema } => {
                if !tables.is_empty() {
                    let tables = Vec::from_iter(tables.iter().map(qualified)).join(", ");
                    connection.execute(format!("DROP TABLE IF EXISTS {tables}")).await?;
                }
                if let Some(schema) = schema {
                    drop_schema_if_empty(connection, schema).await?;
                }
            }
            Operation::CreateSchema => {}
            Operation::SetSchemaCollation { schema, collation } => {
                connection
                    .execute(format!(
                        "ALTER DATABASE {} COLLATE {}",
                        identifier(schema),
                        identifier(collation)
                    ))
                    .await?;
            }
        }
        Ok(())
    }
}

async fn drop_schema_if_empty(connection: &mut Connection, schema: &str) -> Result<()> {
    let contents = [("tables", "table"), ("routines", "routine"), ("events", "event")].map(
        |(view, object)| {
            format!(
                "SELECT 1 FROM information_schema.{view} WHERE {object}_schema = {}",
                text(schema)
            )
        },
    );
    if connection.query(contents.join(" UNION ")).await?.is_empty() {
        connection.execute(format!("DROP DATABASE IF EXISTS {}", identifier(schema))).await?;
    }
    Ok(())
}

async fn run_statement(connection: &mut Connection, statement: &Statement) -> Result<()> {
    let session = &statement.session;
    let logged = &session.logged;
    let (increment, offset) = logged.auto_increment.unwrap_or((1, 1));
    let mut settings = format!(
        "SET timestamp = {}.{:06}, sql_mode = {}, time_zone = {}, auto_increment_increment = {increment}, \
         auto_increment_offset = {offset}, character_set_client = {}, collation_connection = {}",
        logged.unix_seconds,
        logged.micros,
        logged.sql_mode,
        text(&time_zone(connection, session).await?),
        text(&session.client_charset),
        text(&session.connection_collation),
    );
    let mut restore = format!("{SESSION}; {WRITER_SESSION}");
    // These may need a privilege, so they are set only where they differ.
    let explicit_defaults =
        logged.explicit_timestamp_defaults.map(|is_on| u8::from(is_on).to_string());
    let restricted = [
        ("explicit_defaults_for_timestamp", explicit_defaults),
        ("default_collation_for_utf8mb4", session.default_utf8mb4_collation.as_deref().map(text)),
    ];
    for (variable, value) in restricted {
        if let Some(value) = value
            && connection.query_one(format!("SELECT @@{variable} = {value}")).await?.number(0)
                == Some(0)
        {
            settings += &format!(", {variable} = {value}");
            restore += &format!("; SET {variable} = DEFAULT");
        }
    }
    connection.execute(settings).await?;
    let outcome = connection.execute(&statement.sql).await;
    if !outcome.as_ref().is_err_and(|fault| fault.next() == Next::Retry) {
        connection.execute(restore).await?;
    }
    outcome.map(drop)
}

/// A zone that means at the target what the session's meant at the source.
async fn time_zone(connection: &mut Connection, session: &DdlSession) -> Result<String> {
    let (Some(zone), Some(offsets)) = (&session.logged.time_zone, &session.zone_offsets) else {
        return Ok("+00:00".to_owned());
    };
    if zone_offsets(connection, zone, session.logged.unix_seconds).await?.as_ref() == Some(offsets)
    {
        return Ok(zone.clone());
    }
    if session.converts_times && offsets.iter().any(|offset| *offset != offsets[0]) {
        let cause = format!(
            "the statement converts times in the zone {zone}, which the target does not have"
        );
        let remedy = "load the time zone tables at the target with mysql_tzinfo_to_sql; for SYSTEM, start it in the source's zone";
        return Err(Fault::halt(cause, remedy));
    }
    let (sign, minutes) = (if offsets[0] < 0 { '-' } else { '+' }, offsets[0].abs() / 60);
    Ok(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
}
