//! `SHOW CREATE TABLE` prints `?` for an emoji in an ENUM's or SET's label. A target made from
//! that text would show the wrong label, so the true ones are recovered or the table is refused.

use std::collections::BTreeMap;

use lontra_codec::{
    schema::{Column, DataType},
    sql::MarkKind,
};
use lontra_shared::{TableName, config::Pipeline};

use crate::{
    Fault, Result,
    mysql::{
        parse_create, parse_definition,
        sql::{identifier, qualified, text},
    },
    select::source::Source,
    transform::Replacement,
};

/// The character sets that have characters beyond the server's own.
const WIDE_CHARSETS: [&str; 5] = ["utf8mb4", "utf16", "utf16le", "utf32", "gb18030"];

fn labels(column: &Column) -> &[String] {
    match &column.data_type {
        DataType::Enum(labels) | DataType::Set(labels) => labels,
        _ => &[],
    }
}

fn as_shown(label: &str) -> String {
    label.replace(|character| character > '\u{ffff}', "?")
}

pub async fn restore(
    source: &mut Source,
    pipeline: &Pipeline,
    table: &TableName,
    shown: &str,
) -> Result<Vec<Replacement>> {
    if !shown.contains('?') {
        return Ok(Vec::new());
    }
    let collations = source.server.collations.clone();
    let parse = |sql| parse_definition(table, sql, "binary", &collations);
    let definition = parse(shown)?;
    let supplied = pipeline.definitions.get(table).map(|sql| parse(sql)).transpose()?;
    let mut replacements = Vec::new();
    for mark in parse_create(table, shown)?.1 {
        let MarkKind::Labels(name) = &mark.kind else { continue };
        let Some(column) = definition.position(name).map(|at| &definition.columns[at]) else {
            continue;
        };
        let is_wide = column.charset().is_some_and(|charset| WIDE_CHARSETS.contains(&charset));
        if !is_wide || !labels(column).iter().any(|label| label.contains('?')) {
            continue;
        }
        let known =
            match supplied.as_ref().and_then(|given| Some(&given.columns[given.position(name)?])) {
                Some(given) => labels(given).iter().cloned().enumerate().collect(),
                None => labels_in_use(source, table, column).await?,
            };
        let restored = labels(column).iter().enumerate().map(|(index, label)| match known.get(&index) {
            Some(known) if as_shown(known) == *label => Ok(text(known)),
            _ if !label.contains('?') => Ok(text(label)),
            _ => Err(Fault::halt(
                format!(
                    "column {name} has the label '{label}', which no row uses; MySQL also shows an \
                     emoji in a label as `?`, so the true label cannot be read"
                ),
                format!("give the table's CREATE TABLE under the pipeline's `definitions`, as {table}"),
            )),
        });
        replacements
            .push((mark.span, format!("({})", restored.collect::<Result<Vec<_>>>()?.join(","))));
    }
    Ok(replacements)
}

/// By index from zero.
async fn labels_in_use(
    source: &mut Source,
    table: &TableName,
    column: &Column,
) -> Result<BTreeMap<usize, String>> {
    let (name, table) = (identifier(&column.name), qualified(table));
    let values = format!(
        "SELECT DISTINCT CAST({name} AS UNSIGNED), CONVERT({name} USING utf8mb4) FROM {table}"
    );
    let mut known = BTreeMap::new();
    for row in source.connection.query(values).await? {
        let (Some(number @ 1..), value) = (row.number::<u64>(0), row.text(1)) else { continue };
        if let DataType::Enum(_) = column.data_type {
            known.insert(number as usize - 1, value);
        } else {
            let members = (0..64).filter(|bit| number >> bit & 1 == 1);
            known.extend(members.zip(value.split(',').map(str::to_owned)));
        }
    }
    Ok(known)
}
