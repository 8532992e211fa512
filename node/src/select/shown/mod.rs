//! `SHOW CREATE TABLE` does not quite print the table. This puts back what it leaves out.

mod implicit_keys;
mod labels;

use lontra_codec::{
    schema::DataType,
    sql::{Action, Dialect, MarkKind},
};
use lontra_shared::{TableName, config::Pipeline};

use super::source::Source;
use crate::{
    Result,
    mysql::{
        parse_create, show_create_table,
        sql::{identifier, qualified},
    },
    transform::{Replacement, splice},
};

/// A statement that makes the same table. `None` if there is no such table.
pub async fn create_statement(
    source: &mut Source,
    pipeline: &Pipeline,
    table: &TableName,
) -> Result<Option<String>> {
    let Some(shown) = show_create_table(&mut source.connection, table).await? else {
        return Ok(None);
    };
    let mut replacements = labels::restore(source, pipeline, table, &shown).await?;
    replacements.extend(float_defaults(source, table, &shown).await?);
    replacements.extend(implicit_keys::restore(table, &shown)?);
    let sql = splice(shown.as_bytes(), replacements, Dialect::PLAIN)?;
    Ok(Some(String::from_utf8_lossy(&sql).into_owned()))
}

/// A FLOAT's default is printed to six digits, and a MINIMAL insert relies on all of them.
async fn float_defaults(
    source: &mut Source,
    table: &TableName,
    shown: &str,
) -> Result<Vec<Replacement>> {
    let (actions, marks) = parse_create(table, shown)?;
    let is_float = |name: &String| {
        actions.iter().any(|action| matches!(action, Action::AddColumn(c) if c.name == *name && c.data_type == DataType::Float))
    };
    let mut replacements = Vec::new();
    for mark in marks {
        if let MarkKind::Default(column) = &mark.kind
            && is_float(column)
            && shown[mark.span.clone()].starts_with('\'')
        {
            // The aggregate gives a row even if the table has none.
            let query = format!(
                "SELECT DEFAULT({})*1e0, COUNT(*) FROM {} WHERE FALSE",
                identifier(column),
                qualified(table)
            );
            let exact = source.connection.query_one(query).await?.number::<f64>(0);
            replacements.extend(exact.map(|exact| (mark.span, format!("{exact:e}"))));
        }
    }
    Ok(replacements)
}
