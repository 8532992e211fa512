//! Makes the source's DDL fit the target by replacing marked spans, and nothing else.

use std::ops::Range;

use lontra_codec::{
    Malformed,
    schema::{Key, KeyKind, renamed_constraint, same_name},
    sql::{Action, Dialect, Mark, MarkKind},
};
use lontra_shared::TableName;

use super::Names;
use crate::{
    catalog::Table,
    mysql::{
        parse_create,
        sql::{identifier, qualified},
    },
    pipe::Setup,
};

pub struct Rewrite<'a> {
    pub names: Names<'a>,
    /// The table that the statement is about, before any rename.
    pub subject: &'a Table,
    pub new_name: Option<&'a TableName>,
    /// A default collation to state, since the target's schema may have another.
    pub collation: Option<&'a str>,
}

pub type Replacement = (Range<usize>, String);

impl Rewrite<'_> {
    pub fn apply(
        &self,
        text: &[u8],
        marks: &[Mark],
        dialect: Dialect,
    ) -> Result<Vec<u8>, Malformed> {
        splice(text, self.replacements(marks), dialect)
    }

    fn replacements(&self, marks: &[Mark]) -> Vec<Replacement> {
        let replacement = |mark: &Mark| Some((mark.span.clone(), self.replacement(&mark.kind)?));
        marks.iter().filter_map(replacement).collect()
    }

    fn replacement(&self, mark: &MarkKind) -> Option<String> {
        let Table { source, target, .. } = self.subject;
        Some(match mark {
            MarkKind::Subject => qualified(target),
            MarkKind::NewName => qualified(self.new_name?),
            MarkKind::Table(other) => qualified(&self.names.mentioned(self.subject, other)),
            MarkKind::Constraint(name) => {
                identifier(&renamed_constraint(name, &source.table, &target.table)?)
            }
            MarkKind::Engine => "InnoDB".to_owned(),
            MarkKind::Preference => "DEFAULT".to_owned(),
            // A table that the target already has is a conflict, not something to write into.
            MarkKind::IfNotExists | MarkKind::StartTransaction => String::new(),
            MarkKind::TableOptions => format!(" DEFAULT COLLATE={} ", identifier(self.collation?)),
            MarkKind::BareCollation | MarkKind::Labels(_) | MarkKind::Default(_) => return None,
        })
    }
}

pub fn splice(
    text: &[u8],
    mut replacements: Vec<Replacement>,
    dialect: Dialect,
) -> Result<Vec<u8>, Malformed> {
    replacements.sort_by_key(|(span, _)| span.start);
    let (mut spliced, mut copied) = (Vec::new(), 0);
    for (span, replacement) in replacements {
        spliced.extend_from_slice(&text[copied..span.start]);
        spliced.extend_from_slice(&dialect.encode(&replacement)?);
        copied = span.end;
    }
    spliced.extend_from_slice(&text[copied..]);
    Ok(spliced)
}

/// Plans a table's creation from its `CREATE TABLE`. `is_large` puts off its plain indexes.
pub fn setup(names: Names, table: &Table, sql: &str, is_large: bool) -> Result<Setup, Malformed> {
    let (actions, marks) = parse_create(&table.source, sql)?;
    let definition = &table.definition;
    let states_charset = actions.iter().any(|action| matches!(action, Action::DefaultCharset(_)));
    let collation = (!states_charset).then_some(&*definition.collation);
    let mut replacements =
        Rewrite { names, subject: table, new_name: None, collation }.replacements(&marks);

    // The server prints an inherited collation too; repeating it would make it the column's own.
    let inherited = format!("COLLATE {}", definition.collation);
    let is_inherited =
        |mark: &&Mark| mark.kind == MarkKind::BareCollation && sql[mark.span.clone()] == inherited;
    replacements
        .extend(marks.iter().filter(is_inherited).map(|mark| (mark.span.clone(), String::new())));

    let is_made = |key: &Key| {
        key.kind != KeyKind::Implicit
            || definition.keys.iter().any(|kept| kept.kind == key.kind && kept.parts == key.parts)
    };
    // Only the last keys are put off, so that all end in the source's order.
    let keys = actions.iter().rev().filter_map(|action| match action {
        Action::AddKey { key, span } if is_made(key) => Some((key, span)),
        _ => None,
    });
    let mut indexes = Vec::new();
    for (key, span) in keys.take_while(|(key, _)| is_large && can_wait(names, table, key)) {
        let clause = sql[span.clone()].trim_start_matches(',').trim();
        indexes.insert(0, (key.name.clone(), clause.to_owned()));
        replacements.push((span.clone(), String::new()));
    }
    let create = splice(sql.as_bytes(), replacements, Dialect::PLAIN)?;
    let schema_collation = names.catalog.schema_collation(&table.source.schema);
    Ok(Setup {
        schema_collation: schema_collation.unwrap_or(&definition.collation).to_owned(),
        create: String::from_utf8_lossy(&create).into_owned(),
        indexes,
    })
}

/// Whether the table can exist without the key, and gain it while it takes writes.
fn can_wait(names: Names, table: &Table, key: &Key) -> bool {
    let definition = &table.definition;
    let Some(columns) = definition.key_columns(key).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let first = &definition.columns[columns[0]];
    let is_referenced = |link: &crate::relations::Link| link.parent_columns.contains(&columns[0]);
    key.kind == KeyKind::Plain
        && !key.name.is_empty()
        && !first.auto_increment
        && !definition
            .foreign_keys
            .iter()
            .flat_map(|key| &key.columns)
            .any(|c| same_name(c, &first.name))
        && !names.catalog.relations().children(table.id).iter().any(is_referenced)
}
