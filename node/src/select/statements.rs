//! Writes that were logged as statements. Their rows are unknown, so each one stops the pipeline
//! unless it provably left the synced tables alone.

use lontra_shared::TableName;

use super::transaction::StatementWrite;
use crate::{
    Fault, Result,
    fault::START_OVER,
    mysql::{Connection, grants::Grants, sql::text},
    transform::Names,
};

pub async fn refuse_if_synced(
    write: &StatementWrite,
    names: Names<'_>,
    source: &mut Connection,
) -> Result<()> {
    let has_synced_tables = |schema: &String| {
        names.pairs.match_schema(schema)
            || names.catalog.tables().any(|t| t.source.schema == *schema)
    };
    let cause = match (&write.table, &write.schemas) {
        (Some(table), _) if names.is_relevant(table) => "a write to a synced table",
        (_, Some(schemas)) if !schemas.iter().any(has_synced_tables) => {
            return Ok(());
        }
        (Some(table), _) if writes_only_itself(table, source).await? => return Ok(()),
        _ => {
            "a write that may have reached a synced table, perhaps through a trigger, view or function,"
        }
    };
    let fault = Fault::halt(
        format!("{cause} was logged as a statement, not as rows"),
        format!("make every session use binlog_format=ROW, then {START_OVER}"),
    );
    Err(match &write.table {
        Some(table) => fault.in_table(table),
        None => fault,
    })
}

async fn writes_only_itself(table: &TableName, source: &mut Connection) -> Result<bool> {
    // Triggers and functions are hidden from accounts without these.
    let grants = Grants::of(source).await?;
    let sees_all =
        grants.allow("TRIGGER", table) && grants.allow("SELECT", &TableName::new("", ""));
    let (schema, name) = (text(&table.schema), text(&table.table));
    let ways_out = format!(
        "SELECT 1 FROM information_schema.views WHERE table_schema = {schema} AND table_name = {name} \
         UNION SELECT 1 FROM information_schema.triggers \
         WHERE event_object_schema = {schema} AND event_object_table = {name} \
         UNION SELECT 1 FROM information_schema.routines \
         WHERE routine_type = 'FUNCTION' AND routine_schema <> 'sys'"
    );
    Ok(sees_all && source.query(ways_out).await?.is_empty())
}
