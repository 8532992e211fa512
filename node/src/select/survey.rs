//! Reads the present definitions of tables that should be synced and are not yet.

use std::{collections::BTreeSet, sync::Arc};

use lontra_codec::schema::TableDefinition;
use lontra_shared::{TableName, config::Pipeline};

use super::{shown, source::Source};
use crate::{
    Fault, Next, Result,
    catalog::{Catalog, Edit, Phase, Table, TableId},
    mysql::{
        Connection, error, parse_definition,
        sql::{qualified, text},
    },
    pipe::Setup,
    position::Coordinates,
    transform::{self, Names},
};

/// Exact at `end`, but for tables with DDL between where it began and there.
pub struct Survey {
    /// With their default collations.
    pub schemas: Vec<(String, String)>,
    pub tables: Vec<Found>,
    pub refused: Vec<(TableName, Fault)>,
    pub end: Coordinates,
}

pub struct Found {
    pub name: TableName,
    pub sql: String,
    pub definition: TableDefinition,
    pub is_large: bool,
}

/// Tables that have joined a catalog, and the problems of those that should not have.
pub struct Adopted {
    pub setups: Vec<(TableId, Setup)>,
    pub problems: Vec<Fault>,
}

impl Survey {
    /// `named` are looked for even if the source does not list them.
    pub async fn take(
        source: &mut Source,
        pipeline: &Pipeline,
        catalog: &Catalog,
        named: &BTreeSet<TableName>,
    ) -> Result<Self> {
        let listing = "SELECT schema_name, default_collation_name FROM information_schema.schemata";
        let rows = source.connection.query(listing).await?;
        let mut schemas = Vec::from_iter(rows.iter().map(|row| (row.text(0), row.text(1))));
        schemas.retain(|(schema, _)| pipeline.pairs.match_schema(schema));

        let mut candidates = named.clone();
        candidates.extend(pipeline.pairs.0.iter().filter_map(|pair| pair.exact_source()));
        candidates.extend(
            list_tables(&mut source.connection, schemas.iter().map(|(name, _)| name)).await?,
        );
        let names = Names { pairs: &pipeline.pairs, catalog };
        let (mut tables, mut refused) = (Vec::new(), Vec::new());
        for name in candidates.into_iter().filter(|name| names.is_undiscovered(name)) {
            match Found::read(source, pipeline, &name).await {
                Ok(found) => tables.extend(found),
                Err(fault) if error::is_missing(&fault) => {}
                Err(fault) if fault.next() == Next::Halt => {
                    refused.push((name.clone(), fault.in_table(name)))
                }
                Err(fault) => return Err(fault),
            }
        }
        schemas.retain(|(schema, _)| catalog.schema_collation(schema).is_none());
        Ok(Self { schemas, tables, refused, end: source.end().await? })
    }

    /// Drops what DDL on the tables or the schema may have made wrong. Returns whether there was any.
    pub fn discard(&mut self, tables: &[&TableName], schema: Option<&str>) -> bool {
        let size =
            |survey: &Self| survey.schemas.len() + survey.tables.len() + survey.refused.len();
        let before = size(self);
        let is_hit = |name: &TableName| tables.contains(&name) || schema == Some(&name.schema);
        self.schemas.retain(|(name, _)| schema != Some(name));
        self.refused.retain(|(name, _)| !is_hit(name));
        self.tables.retain(|found| {
            !is_hit(&found.name)
                && !found.definition.foreign_keys.iter().any(|key| is_hit(&key.parent))
        });
        size(self) < before
    }

    pub fn adopt(self, pipeline: &Pipeline, catalog: &mut Catalog, phase: &Phase) -> Adopted {
        let pairs = &pipeline.pairs;
        for (schema, collation) in self.schemas {
            catalog.edit(Edit::Schema(schema, Some(collation)));
        }
        let mut added = Vec::new();
        for Found { name, sql, definition, is_large } in self.tables {
            let Some((_, target)) = pairs.route(&name) else { continue };
            let (id, definition, phase) =
                (catalog.unused_id(), Arc::new(definition), phase.clone());
            catalog.put(Table {
                id,
                source: name.clone(),
                target,
                paired_as: name,
                definition,
                phase,
            });
            added.push((id, sql, is_large));
        }
        let names = Names { pairs, catalog };
        let problems = self.refused.into_iter().map(|(_, fault)| fault).collect();
        let mut adopted = Adopted { setups: Vec::new(), problems };
        for (id, sql, is_large) in added {
            let table = &catalog[id];
            let is_copied = table.phase == Phase::Pending;
            let setup = || Ok(transform::setup(names, table, &sql, is_large && is_copied)?);
            match names.admit(table).and_then(|()| setup()) {
                Ok(setup) => adopted.setups.push((id, setup)),
                Err(fault) => adopted.problems.push(fault),
            }
        }
        adopted
    }
}

impl Adopted {
    pub fn into_setups(self) -> Result<Vec<(TableId, Setup)>> {
        self.problems.into_iter().next().map_or(Ok(self.setups), Err)
    }
}

impl Found {
    async fn read(
        source: &mut Source,
        pipeline: &Pipeline,
        name: &TableName,
    ) -> Result<Option<Self>> {
        let Some(sql) = shown::create_statement(source, pipeline, name).await? else {
            return Ok(None);
        };
        // The text always states the table's own collation.
        let definition = parse_definition(name, &sql, "binary", &source.server.collations)?;
        let is_large =
            has_more_rows(&mut source.connection, name, pipeline.copy.chunk_rows).await?;
        Ok(Some(Self { name: name.clone(), sql, definition, is_large }))
    }
}

pub async fn list_tables(
    connection: &mut Connection,
    schemas: impl Iterator<Item = &String>,
) -> Result<Vec<TableName>> {
    let schemas = String::from_iter(schemas.map(|schema| format!(",{}", text(schema))));
    let listing = format!(
        "SELECT table_schema, table_name FROM information_schema.tables \
         WHERE table_type = 'BASE TABLE' AND table_schema IN (''{schemas})"
    );
    let rows = connection.query(listing).await?;
    Ok(rows.iter().map(|row| TableName::new(row.text(0), row.text(1))).collect())
}

pub async fn has_more_rows(
    connection: &mut Connection,
    table: &TableName,
    than: usize,
) -> Result<bool> {
    let probe = format!("SELECT 1 FROM {} LIMIT 1 OFFSET {than}", qualified(table));
    Ok(!connection.query(probe).await?.is_empty())
}
