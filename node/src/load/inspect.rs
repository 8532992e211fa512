//! Whether a table at the target can hold a source table's rows exactly.

use std::collections::{BTreeSet, HashSet};

use lontra_codec::schema::{
    Column, DataType, ForeignKey, Generated, Key, StringKind, TableDefinition,
};
use lontra_shared::{
    TableName,
    config::{ExistingRows, Pipeline},
};

use crate::{
    Fault, Result,
    catalog::{Catalog, Phase, Table},
    mysql::{Connection, Server, grants::Grants, parse_definition, show_create_table},
    select::survey::has_more_rows,
    transform::Names,
};

pub struct Inspector {
    pub server: Server,
    /// The tables that have triggers, once asked.
    triggers: Option<HashSet<TableName>>,
}

/// How the target's table differs from the source's, in ways that lose nothing.
#[derive(Clone, Default)]
pub struct Fit {
    /// Whether it has triggers, columns or unique keys of its own, so that an update must stay an
    /// update and changes must keep their order.
    pub is_customised: bool,
    /// Columns that the source generates and stores, and that the target takes as values.
    pub plain: Vec<usize>,
}

/// What was at the target before a table was first synced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Nothing,
    Empty,
    Rows,
}

impl Inspector {
    pub fn new(server: Server) -> Self {
        Self { server, triggers: None }
    }

    /// Call after DDL, which can move or drop triggers.
    pub fn forget(&mut self) {
        self.triggers = None;
    }

    pub async fn definition(
        &self,
        connection: &mut Connection,
        table: &TableName,
    ) -> Result<Option<TableDefinition>> {
        let sql = show_create_table(connection, table).await?;
        Ok(sql
            .map(|sql| parse_definition(table, &sql, "binary", &self.server.collations))
            .transpose()?)
    }

    /// Refuses a table that does not fit. `None` if it is missing.
    pub async fn inspect(
        &mut self,
        connection: &mut Connection,
        pipeline: &Pipeline,
        catalog: &Catalog,
        table: &Table,
    ) -> Result<Option<Fit>> {
        let Some(actual) = self.definition(connection, &table.target).await? else {
            return Ok(None);
        };
        let refuse =
            |cause: String, remedy: &str| Err(Fault::halt(cause, remedy).in_table(&table.target));
        if let Some(difference) = misfit(Names { pairs: &pipeline.pairs, catalog }, table, &actual)
        {
            let cause = format!("the target's table does not fit {}: {difference}", table.source);
            return refuse(
                cause,
                "alter it to match; or, if it is not synced yet, drop it so that Lontra creates it",
            );
        }
        if self.triggers.is_none() {
            let listing =
                "SELECT event_object_schema, event_object_table FROM information_schema.triggers";
            let rows = connection.query(listing).await?;
            self.triggers =
                Some(rows.iter().map(|row| TableName::new(row.text(0), row.text(1))).collect());
        }
        let has_triggers =
            self.triggers.as_ref().is_some_and(|tables| tables.contains(&table.target));
        if has_triggers && !pipeline.allow_target_triggers {
            let cause = "the target's table has triggers, which would repeat work that the source has logged";
            return refuse(cause.into(), "drop them, or set `allow_target_triggers: true`");
        }
        let has_own_key = unique_keys(&actual)
            .any(|key| !unique_keys(&table.definition).any(|known| known == key));
        let columns = &table.definition.columns;
        let is_plain = |&column: &usize| {
            let twin = actual.position(&columns[column].name).map(|at| &actual.columns[at]);
            columns[column].generated.is_some() && twin.is_some_and(|twin| twin.generated.is_none())
        };
        Ok(Some(Fit {
            is_customised: has_triggers || has_own_key || actual.columns.len() > columns.len(),
            plain: (0..columns.len()).filter(is_plain).collect(),
        }))
    }

    /// Refuses to begin syncing into a table if that would lose or mix rows unasked.
    pub async fn inspect_new(
        &mut self,
        connection: &mut Connection,
        pipeline: &Pipeline,
        catalog: &Catalog,
        table: &Table,
        source_uuid: &str,
    ) -> Result<Existing> {
        let refuse =
            |cause: &str, remedy: &str| Err(Fault::halt(cause, remedy).in_table(&table.target));
        if source_uuid == self.server.uuid && pipeline.pairs.route(&table.target).is_some() {
            let cause = "source and target have the same server_uuid, and the pipeline would write to a table that it reads";
            return refuse(
                cause,
                "give the pair another `target`; or, on a cloned server, delete auto.cnf and restart it",
            );
        }
        if self.inspect(connection, pipeline, catalog, table).await?.is_none() {
            return Ok(Existing::Nothing);
        }
        // Formulas compare only as the server prints them, and DDL later changes both alike.
        let actual = self.definition(connection, &table.target).await?;
        if !pipeline.definitions.contains_key(&table.source)
            && let Some(column) =
                actual.and_then(|actual| other_formula(&table.definition, &actual))
        {
            let cause =
                format!("column {column} has another default or expression than at the source");
            return refuse(
                &cause,
                "alter it to match: the target works out values that the binlog leaves out",
            );
        }
        if !pipeline.allow_target_triggers
            && !Grants::of(connection).await?.allow("TRIGGER", &table.target)
        {
            let cause = "the target's table exists, and its triggers are hidden from this account";
            return refuse(cause, "grant TRIGGER on it, or set `allow_target_triggers: true`");
        }
        if !has_more_rows(connection, &table.target, 0).await? {
            return Ok(Existing::Empty);
        }
        match (pipeline.existing_rows, &table.phase) {
            (ExistingRows::Refuse, Phase::Pending) => refuse(
                "the target's table already holds rows",
                "set `existing_rows: replace` to delete them, or `existing_rows: merge` to keep those whose keys the source lacks",
            ),
            (ExistingRows::Merge, Phase::Pending) if catalog.needs_snapshot(table.id) => refuse(
                "rows cannot be merged into a table that has no key or is in a cycle of cascades",
                "empty the target's table, or set `existing_rows: replace`",
            ),
            _ => Ok(Existing::Rows),
        }
    }
}

fn lowercase(names: &[String]) -> Vec<String> {
    names.iter().map(|name| name.to_lowercase()).collect()
}

type KeyShape = BTreeSet<(Option<String>, Option<u32>)>;

fn shape(key: &Key) -> KeyShape {
    key.parts
        .iter()
        .map(|part| (part.column.as_deref().map(str::to_lowercase), part.prefix))
        .collect()
}

fn unique_keys(definition: &TableDefinition) -> impl Iterator<Item = KeyShape> {
    definition.keys.iter().filter(|key| key.is_unique()).map(shape)
}

/// The first way in which `actual` could lose or change something.
fn misfit(names: Names, table: &Table, actual: &TableDefinition) -> Option<String> {
    let expected = &table.definition;
    if !actual.is_innodb() {
        return Some(format!("its engine is {}, and only InnoDB has transactions", actual.engine));
    }
    let unique = expected.keys.iter().filter(|key| key.is_unique());
    let in_unique_key =
        BTreeSet::from_iter(unique.flat_map(|key| expected.key_columns(key).flatten()));
    for (index, column) in expected.columns.iter().enumerate() {
        let difference = match actual.position(&column.name) {
            Some(at) => column_misfit(column, &actual.columns[at], in_unique_key.contains(&index)),
            None => Some("is missing"),
        };
        if let Some(difference) = difference {
            return Some(format!("column {} {difference}", column.name));
        }
    }
    if let Some(key) =
        expected.identity().filter(|key| !unique_keys(actual).any(|other| other == shape(key)))
    {
        return Some(format!("it has no unique key like {}", key.name));
    }
    let describe = |key: &ForeignKey, parent: &TableName| {
        let parent = parent.to_string().to_lowercase();
        (
            lowercase(&key.columns),
            parent,
            lowercase(&key.parent_columns),
            key.on_delete,
            key.on_update,
        )
    };
    let cascades = |definition: &'_ TableDefinition| {
        Vec::from_iter(definition.foreign_keys.iter().filter(|k| k.cascades()).cloned())
    };
    let mut unmatched = cascades(actual);
    for key in cascades(expected) {
        let wanted = describe(&key, &names.mentioned(table, &key.parent));
        match unmatched.iter().position(|other| describe(other, &other.parent) == wanted) {
            Some(found) => _ = unmatched.swap_remove(found),
            None => return Some(format!("it has no cascading foreign key like {}", key.name)),
        }
    }
    unmatched
        .first()
        .map(|key| format!("its foreign key {} cascades, unlike any at the source", key.name))
}

/// The first column that the target would fill in otherwise than the source.
fn other_formula(expected: &TableDefinition, actual: &TableDefinition) -> Option<String> {
    let differs = |column: &&Column| {
        let twin = actual.position(&column.name).map(|at| &actual.columns[at]);
        // A FLOAT's default is printed with too few digits to compare.
        twin.is_some_and(|twin| {
            let is_comparable = twin.generated.is_some()
                || column.generated.is_none() && column.data_type != DataType::Float;
            is_comparable && twin.formula != column.formula
        })
    };
    expected.columns.iter().find(differs).map(|column| column.name.clone())
}

fn column_misfit(source: &Column, target: &Column, is_unique: bool) -> Option<&'static str> {
    let holds_all = match (&source.data_type, &target.data_type) {
        (
            &DataType::Integer { width, unsigned },
            &DataType::Integer { width: room, unsigned: only_positive },
        ) => {
            if unsigned == only_positive {
                room >= width
            } else {
                unsigned && room > width
            }
        }
        (&DataType::String { kind, length }, &DataType::String { kind: other, length: room })
            if kind == other =>
        {
            room == length || room > length && !(kind == StringKind::Fixed && source.is_binary())
        }
        (DataType::Enum(labels), DataType::Enum(others))
        | (DataType::Set(labels), DataType::Set(others)) => {
            // The server prints `?` for what it cannot show, and the model escapes what is not text.
            let differ =
                |(a, b): (&String, &String)| a != b && !b.contains('?') && !a.contains("\\x");
            others.len() >= labels.len() && !labels.iter().zip(others).any(differ)
        }
        (ours, theirs) => {
            ours == theirs && target.decimals.is_none_or(|d| source.decimals == Some(d))
        }
    };
    if !holds_all {
        Some("has another type")
    } else if source.charset() != target.charset() {
        Some("has another character set")
    } else if is_unique && source.collation != target.collation {
        Some("is in a unique key, and has another collation")
    } else if source.nullable && !target.nullable {
        Some("refuses NULL")
    } else if matches!(
        (source.generated, target.generated),
        (None, Some(_)) | (Some(Generated::Virtual), None)
    ) {
        Some("is generated on one side only")
    } else {
        None
    }
}
