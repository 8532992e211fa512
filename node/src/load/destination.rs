//! A synced table as Load writes it.

use std::{collections::BTreeSet, sync::Arc};

use lontra_codec::{
    row::Cell,
    schema::{DataType, Key},
    value::Storage,
};

use super::{inspect::Fit, state::Notes};
use crate::{
    catalog::{Phase, Table, TableId},
    mysql::sql::{Columns, qualified},
    relations::{Link, Relations},
};

pub type Destinations = foldhash::HashMap<TableId, Arc<Destination>>;

pub struct Destination {
    pub table: Arc<Table>,
    /// As SQL.
    pub name: String,
    pub columns: Columns,
    pub identity: Vec<usize>,
    pub writable: Vec<usize>,
    /// The columns that the other unique keys depend on.
    pub unique: Vec<usize>,
    /// The columns that the target's clock could set, unless an update assigns them.
    pub stamps: Vec<usize>,
    /// Generated columns whose values may depend on the writer's time zone, which the binlog does
    /// not give. The target computes them in UTC, and each result is compared with the source's.
    pub zoned: Vec<usize>,
    /// The foreign keys that point at it.
    pub children: Vec<Link>,
    /// Its own foreign keys to tables that cascade, to it or to others.
    pub parents: Vec<Link>,
    /// See [`Relations::distant_descendants`].
    pub distant: BTreeSet<TableId>,
    pub family: TableId,
    pub has_relatives: bool,
    /// See [`Fit::is_customised`].
    pub is_customised: bool,
    /// Whether a row that the source has may rightly be missing.
    pub may_lack_rows: bool,
    /// Whether a key that the source lacks may rightly be there.
    pub may_have_rows: bool,
}

impl Destination {
    pub fn new(table: Arc<Table>, relations: &Relations, notes: &Notes, fit: &Fit) -> Self {
        let definition = &table.definition;
        let mut writable = [table.writable(), fit.plain.clone()].concat();
        writable.sort_unstable();
        let is_zoned = definition.generates_from_instants();
        let zoned = table
            .stored()
            .into_iter()
            .filter(|column| is_zoned && !writable.contains(column))
            .collect();
        let others = definition
            .keys
            .iter()
            .filter(|key| key.is_unique() && Some(*key) != definition.identity());
        let parts = others.flat_map(|key| definition.key_columns(key));
        // What an expression or a generated column depends on is not modelled.
        let unique = parts
            .map(|part| part.filter(|column| writable.contains(column)))
            .collect::<Option<Vec<_>>>();
        let is_stamp = |column: &usize| {
            matches!(
                definition.columns[*column].data_type,
                DataType::DateTime { .. } | DataType::Timestamp { .. }
            )
        };
        let has_cascading_parent =
            |link: &&Link| relations.children(link.parent).iter().any(Link::cascades);
        let is_copying = matches!(table.phase, Phase::Chunks { .. });
        Self {
            name: qualified(&table.target),
            columns: Columns::of(definition),
            identity: table.identity(),
            unique: unique.unwrap_or_else(|| writable.clone()),
            stamps: writable.iter().copied().filter(is_stamp).collect(),
            writable,
            zoned,
            // Its children have no rows until it has all of its own.
            children: if is_copying { Vec::new() } else { relations.children(table.id).to_vec() },
            parents: relations
                .parents(table.id)
                .iter()
                .filter(has_cascading_parent)
                .cloned()
                .collect(),
            distant: relations.distant_descendants(table.id),
            family: relations.family(table.id),
            has_relatives: !relations.children(table.id).is_empty()
                || !relations.parents(table.id).is_empty(),
            is_customised: fit.is_customised,
            may_lack_rows: is_copying || notes.is_sparse,
            may_have_rows: notes.is_merged,
            table,
        }
    }

    /// Whether the cells give all that it takes to insert the row.
    pub fn is_whole(&self, cells: &[Cell]) -> bool {
        self.writable.iter().all(|&column| cells[column].is_known())
    }

    pub fn knows_identity(&self, cells: &[Cell]) -> bool {
        !self.identity.is_empty() && self.identity.iter().all(|&column| cells[column].is_known())
    }

    /// Bytes that are equal exactly for the same stored key, and that sort much as the target's
    /// index does. `None` if the cells lack the key.
    pub fn key(&self, cells: &[Cell]) -> Option<Box<[u8]>> {
        let mut key = Vec::new();
        for &column in &self.identity {
            let Cell::Stored(bytes) = cells[column] else { return None };
            let first = key.len();
            key.reserve_exact(bytes.len());
            match self.columns.storage(column) {
                Storage::Integer { unsigned, .. } => {
                    key.extend(bytes.iter().rev());
                    key[first] ^= if unsigned { 0 } else { 0x80 };
                }
                Storage::Bytes { .. } => {
                    key.extend_from_slice(bytes);
                    key.extend((bytes.len() as u32).to_be_bytes());
                }
                _ => key.extend_from_slice(bytes),
            }
        }
        (!self.identity.is_empty()).then(|| key.into())
    }

    /// Whether a column's values keep their type among others in one `CASE`.
    pub fn can_share_update(&self, column: usize) -> bool {
        use DataType::*;
        !matches!(
            self.table.definition.columns[column].data_type,
            Enum(_) | Set(_) | Bit { .. } | Year | Json | Geometry
        )
    }

    /// Whether rows with different stored keys can still collide.
    pub fn has_shared_values(&self) -> bool {
        let definition = &self.table.definition;
        let is_inexact = |key: &Key| key.parts.iter().any(|part| part.prefix.is_some());
        !self.unique.is_empty()
            || definition.identity().is_some_and(is_inexact)
            || self.identity.iter().any(|&column| {
                !definition.columns[column].compares_as_bytes() || !self.writable.contains(&column)
            })
    }
}
