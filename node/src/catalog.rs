//! The synced tables, as of one position.
//!
//! Select edits its catalog as it reads, and sends the edits down the pipe in order with the rows.
//! Load repeats them on its own, and stores them with the position.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use lontra_codec::schema::{Generated, TableDefinition};
use lontra_shared::TableName;
use serde::{Deserialize, Serialize};

use crate::relations::Relations;

/// Stays with a table through renames.
pub type TableId = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub source: TableName,
    pub target: TableName,
    /// The name that a pair matches. It is not `source` for a table that is followed because it
    /// had that name, or is about to take it.
    pub paired_as: TableName,
    pub definition: Arc<TableDefinition>,
    pub phase: Phase,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// Empty at the target. Its changes are dropped, since the copy will see their result.
    Pending,
    /// The target holds some of the source's rows, and no others.
    Chunks {
        /// The last key copied, as [`write_key`](lontra_codec::row::write_key) gives it.
        after: Option<Vec<u8>>,
        rows: u64,
    },
    /// Being filled from one snapshot, while its changes are held back.
    Snapshot,
    /// Equal to the source's.
    Live,
}

impl Table {
    /// The columns that tell its rows apart; none if it is keyless.
    pub fn identity(&self) -> Vec<usize> {
        let key = self.definition.identity();
        key.map_or_else(Vec::new, |key| self.definition.key_columns(key).flatten().collect())
    }

    /// The columns that a statement may give values for.
    pub fn writable(&self) -> Vec<usize> {
        self.columns_where(|generated| generated.is_none())
    }

    /// The columns that the copy reads: a stored generated one may be part of the key.
    pub fn stored(&self) -> Vec<usize> {
        self.columns_where(|generated| generated != Some(Generated::Virtual))
    }

    fn columns_where(&self, test: impl Fn(Option<Generated>) -> bool) -> Vec<usize> {
        let columns = self.definition.columns.iter().enumerate();
        columns.filter(|(_, column)| test(column.generated)).map(|(index, _)| index).collect()
    }

    pub fn in_phase(&self, phase: Phase) -> Self {
        Self { phase, ..self.clone() }
    }
}

#[derive(Clone, Debug)]
pub enum Edit {
    Put(Arc<Table>),
    Remove(TableId),
    /// A source schema's default collation; `None` once it is dropped.
    Schema(String, Option<String>),
}

#[derive(Clone, Default)]
pub struct Catalog {
    tables: BTreeMap<TableId, Arc<Table>>,
    by_source: HashMap<TableName, TableId>,
    unfinished: BTreeSet<TableId>,
    schemas: BTreeMap<String, String>,
    relations: OnceLock<Arc<Relations>>,
    edits: Vec<Edit>,
}

impl Catalog {
    pub fn get(&self, id: TableId) -> Option<&Arc<Table>> {
        self.tables.get(&id)
    }

    pub fn find(&self, source: &TableName) -> Option<&Arc<Table>> {
        self.get(*self.by_source.get(source)?)
    }

    pub fn tables(&self) -> impl ExactSizeIterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    /// The tables that are not [`Phase::Live`].
    pub fn unfinished(&self) -> &BTreeSet<TableId> {
        &self.unfinished
    }

    pub fn schemas(&self) -> impl Iterator<Item = &String> {
        self.schemas.keys()
    }

    pub fn schema_collation(&self, schema: &str) -> Option<&str> {
        self.schemas.get(schema).map(String::as_str)
    }

    pub fn relations(&self) -> &Arc<Relations> {
        self.relations.get_or_init(|| Arc::new(Relations::of(self)))
    }

    /// Whether the table cannot be copied in chunks.
    pub fn needs_snapshot(&self, id: TableId) -> bool {
        let mut groups = self.relations().groups().iter();
        self[id].identity().is_empty()
            || groups.any(|group| group.is_cycle && group.tables.contains(&id))
    }

    pub fn unused_id(&self) -> TableId {
        self.tables.last_key_value().map_or(1, |(id, _)| id + 1)
    }

    pub fn put(&mut self, table: Table) {
        self.edit(Edit::Put(Arc::new(table)));
    }

    pub fn set_phase(&mut self, id: TableId, phase: Phase) {
        if let Some(table) = self.get(id).filter(|table| table.phase != phase) {
            self.put(table.in_phase(phase));
        }
    }

    /// Applies an edit, and keeps it for [`Self::take_edits`].
    pub fn edit(&mut self, edit: Edit) {
        self.apply(edit.clone());
        self.edits.push(edit);
    }

    pub fn has_edits(&self) -> bool {
        !self.edits.is_empty()
    }

    pub fn take_edits(&mut self) -> Vec<Edit> {
        std::mem::take(&mut self.edits)
    }

    pub fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Put(table) => {
                let is_same = self.unlink(table.id).is_some_and(|old| {
                    old.source == table.source && Arc::ptr_eq(&old.definition, &table.definition)
                });
                if !is_same {
                    self.relations.take();
                }
                self.by_source.insert(table.source.clone(), table.id);
                self.unfinished.extend((table.phase != Phase::Live).then_some(table.id));
                self.tables.insert(table.id, table);
            }
            Edit::Remove(id) => {
                self.unlink(id);
                self.relations.take();
            }
            Edit::Schema(schema, Some(collation)) => _ = self.schemas.insert(schema, collation),
            Edit::Schema(schema, None) => _ = self.schemas.remove(&schema),
        }
    }

    fn unlink(&mut self, id: TableId) -> Option<Arc<Table>> {
        let table = self.tables.remove(&id)?;
        self.by_source.remove(&table.source);
        self.unfinished.remove(&id);
        Some(table)
    }
}

impl std::ops::Index<TableId> for Catalog {
    type Output = Arc<Table>;

    fn index(&self, id: TableId) -> &Arc<Table> {
        &self.tables[&id]
    }
}

#[cfg(test)]
pub mod fixture {
    use lontra_codec::schema::Collations;

    use super::*;
    use crate::mysql::parse_definition;

    /// Live tables in the schema `s`, numbered from 1.
    pub fn catalog(statements: &[&str]) -> Catalog {
        let mut collations = Collations::default();
        collations.add(255, "utf8mb4_0900_ai_ci", true, 4);
        let mut catalog = Catalog::default();
        for sql in statements {
            let name = TableName::new("s", sql.split(' ').nth(2).unwrap());
            let definition = parse_definition(&name, sql, "utf8mb4_0900_ai_ci", &collations);
            catalog.apply(Edit::Put(Arc::new(Table {
                id: catalog.unused_id(),
                source: name.clone(),
                target: name.clone(),
                paired_as: name,
                definition: Arc::new(definition.unwrap()),
                phase: Phase::Live,
            })));
        }
        catalog
    }
}
