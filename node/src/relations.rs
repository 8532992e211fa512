//! The foreign keys among synced tables.
//!
//! They matter because the binlog leaves out the child rows that a cascade changes, so the target
//! must run the cascade itself, on the same rows.

use std::{
    collections::{BTreeSet, HashMap},
    hash::BuildHasher,
};

use foldhash::fast::FixedState;
use lontra_codec::{
    row::{Cell, write_key},
    schema::Reaction,
};
use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};

use crate::catalog::{Catalog, TableId};

#[derive(Default)]
pub struct Relations {
    /// By child.
    parents: HashMap<TableId, Vec<Link>>,
    /// By parent.
    children: HashMap<TableId, Vec<Link>>,
    /// Tables that foreign keys connect, however distantly, share their family's lowest id.
    families: HashMap<TableId, TableId>,
    groups: Vec<Group>,
}

#[derive(Clone, Debug)]
pub struct Link {
    pub parent: TableId,
    pub child: TableId,
    pub parent_columns: Vec<usize>,
    pub child_columns: Vec<usize>,
    pub on_delete: Reaction,
    pub on_update: Reaction,
    /// Whether a child matches its parent exactly when their cells have the same bytes.
    is_bytewise: bool,
}

impl Link {
    pub fn cascades(&self) -> bool {
        self.on_delete != Reaction::Restrict || self.on_update != Reaction::Restrict
    }

    /// Stands for the parent row that a child's cells name. `None` if bytes cannot tell.
    pub fn digest_of_child(&self, cells: &[Cell]) -> Option<u64> {
        self.digest(cells, &self.child_columns)
    }

    /// Equal to that of each of the row's children, and rarely to another's.
    pub fn digest_of_parent(&self, cells: &[Cell]) -> Option<u64> {
        self.digest(cells, &self.parent_columns)
    }

    fn digest(&self, cells: &[Cell], columns: &[usize]) -> Option<u64> {
        let mut key = Vec::new();
        let is_known = self.is_bytewise && write_key(&mut key, cells, columns);
        is_known.then(|| FixedState::default().hash_one((self.parent, key)))
    }

    /// Whether a change to a parent row reaches its children. A delete has no `after`.
    pub fn is_triggered(&self, before: &[Cell], after: Option<&[Cell]>) -> bool {
        match after {
            None => self.on_delete != Reaction::Restrict,
            Some(after) => {
                self.on_update != Reaction::Restrict && differ(before, after, &self.parent_columns)
            }
        }
    }
}

/// Whether an update may have changed any of the columns.
pub fn differ(before: &[Cell], after: &[Cell], columns: &[usize]) -> bool {
    columns.iter().any(|&column| after[column] != Cell::Absent && after[column] != before[column])
}

/// Tables that are copied together.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub tables: Vec<TableId>,
    /// Whether cascades run within the group, so that no table can be finished first.
    pub is_cycle: bool,
}

impl Relations {
    pub fn of(catalog: &Catalog) -> Self {
        let mut relations = Self::default();
        // Edges run from child to parent, and components come out with their targets first.
        let mut graph = DiGraphMap::<TableId, ()>::new();
        for child in catalog.tables() {
            graph.add_node(child.id);
            for key in &child.definition.foreign_keys {
                let Some(parent) = catalog.find(&key.parent) else { continue };
                graph.add_edge(child.id, parent.id, ());
                let parent_columns = parent.definition.positions(&key.parent_columns);
                let child_columns = child.definition.positions(&key.columns);
                let is_bytewise =
                    parent_columns.iter().zip(&child_columns).all(|(&above, &below)| {
                        let (above, below) =
                            (&parent.definition.columns[above], &child.definition.columns[below]);
                        above.compares_as_bytes() && above.data_type == below.data_type
                    });
                let link = Link {
                    parent: parent.id,
                    child: child.id,
                    parent_columns,
                    child_columns,
                    is_bytewise,
                    on_delete: key.on_delete,
                    on_update: key.on_update,
                };
                relations.parents.entry(child.id).or_default().push(link.clone());
                relations.children.entry(parent.id).or_default().push(link);
            }
        }
        for tables in kosaraju_scc(&graph) {
            let mut links = tables.iter().flat_map(|&table| relations.parents(table));
            if links.any(|link| link.cascades() && tables.contains(&link.parent)) {
                relations.groups.push(Group { tables, is_cycle: true });
            } else {
                let alone = |table| Group { tables: vec![table], is_cycle: false };
                relations.groups.extend(tables.into_iter().map(alone));
            }
        }
        for table in catalog.tables() {
            if !relations.families.contains_key(&table.id) {
                let neighbours = |id| {
                    let parents = relations.parents(id).iter().map(|link| link.parent);
                    parents.chain(relations.children(id).iter().map(|link| link.child))
                };
                let family = reach(&[table.id], neighbours);
                relations.families.extend(family.into_iter().map(|member| (member, table.id)));
            }
        }
        relations
    }

    pub fn parents(&self, child: TableId) -> &[Link] {
        self.parents.get(&child).map_or(&[], Vec::as_slice)
    }

    pub fn children(&self, parent: TableId) -> &[Link] {
        self.children.get(&parent).map_or(&[], Vec::as_slice)
    }

    pub fn family(&self, table: TableId) -> TableId {
        self.families.get(&table).copied().unwrap_or(table)
    }

    /// Parents before their children.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The tables two or more foreign keys below this one, where the first of them cascades.
    pub fn distant_descendants(&self, table: TableId) -> BTreeSet<TableId> {
        let below = |id| self.children(id).iter().map(|link| link.child);
        let reached = self.children(table).iter().filter(|link| link.cascades());
        reach(&Vec::from_iter(reached.flat_map(|link| below(link.child))), below)
    }

    /// The other tables that `tables` descend from by the links that pass the test.
    pub fn ancestors(&self, tables: &[TableId], test: impl Fn(&Link) -> bool) -> BTreeSet<TableId> {
        let parents =
            |id| self.parents(id).iter().filter(|link| test(link)).map(|link| link.parent);
        let mut ancestors = reach(tables, parents);
        ancestors.retain(|id| !tables.contains(id));
        ancestors
    }
}

fn reach<I: Iterator<Item = TableId>>(
    from: &[TableId],
    next: impl Fn(TableId) -> I,
) -> BTreeSet<TableId> {
    let (mut reached, mut frontier) = (BTreeSet::new(), from.to_vec());
    while let Some(table) = frontier.pop() {
        if reached.insert(table) {
            frontier.extend(next(table));
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use crate::catalog::fixture::catalog;

    #[test]
    fn parents_come_first_and_a_cascading_cycle_stays_together() {
        let catalog = catalog(&[
            "CREATE TABLE leaf (id INT KEY, FOREIGN KEY (id) REFERENCES tree (id))",
            "CREATE TABLE tree (id INT KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) \
             ON DELETE CASCADE)",
            "CREATE TABLE alone (id INT KEY)",
        ]);
        let relations = catalog.relations();
        let related = relations.groups().iter().filter(|group| group.tables != [3]);
        let order = Vec::from_iter(related.map(|group| (group.tables[0], group.is_cycle)));
        assert_eq!(order, [(2, true), (1, false)]);
        assert_eq!([1, 2, 3].map(|table| relations.family(table)), [1, 1, 3]);
    }
}
