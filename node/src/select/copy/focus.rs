//! Decides which tables are copied next, and how. Pure.

use std::{collections::BTreeSet, sync::Arc};

use lontra_codec::schema::Reaction;

use crate::{
    catalog::{Catalog, Phase, Table, TableId},
    relations::{Link, Relations},
};

/// The first read is small because nothing is known yet about the size of rows.
const FIRST_ROWS: usize = 1000;

/// The tables that are being copied, or are next.
pub struct Focus {
    pub tables: Vec<Arc<Table>>,
    pub by_snapshot: bool,
    /// The tables whose cascades concern these.
    pub ancestors: BTreeSet<TableId>,
    /// How many rows the next chunk asks for.
    pub rows: usize,
    /// Reads in a row that came to nothing.
    pub failures: u32,
}

impl Focus {
    /// A group that has begun, or else the first that has not.
    pub fn next(catalog: &Catalog, is_restless: impl Fn(TableId) -> bool) -> Option<Self> {
        let relations = catalog.relations();
        let open = relations
            .groups()
            .iter()
            .filter(|group| catalog.unfinished().contains(&group.tables[0]));
        let group = open.min_by_key(|group| catalog[group.tables[0]].phase == Phase::Pending)?;
        let tables = Vec::from_iter(group.tables.iter().map(|&id| catalog[id].clone()));
        let by_snapshot = is_restless(tables[0].id) || catalog.needs_snapshot(tables[0].id);
        // Held-back changes can also make a RESTRICT refuse a cascade that the source allowed.
        let ancestors = relations.ancestors(&group.tables, |link| by_snapshot || link.cascades());
        Some(Self { tables, by_snapshot, ancestors, rows: FIRST_ROWS, failures: 0 })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let ids = |focus: &Self| BTreeSet::from_iter(focus.tables.iter().map(|table| table.id));
        ids(self) == ids(other)
            && self.by_snapshot == other.by_snapshot
            && self.ancestors == other.ancestors
    }

    pub fn has_key_moved_by_cascade(&self, relations: &Relations) -> bool {
        let (table, identity) = (&self.tables[0], self.tables[0].identity());
        let moves_key = |link: &Link| {
            link.on_update == Reaction::Cascade
                && link.child_columns.iter().any(|c| identity.contains(c))
        };
        !self.by_snapshot && relations.parents(table.id).iter().any(moves_key)
    }
}

/// Sends back to [`Phase::Pending`] any table that is ahead of a parent that cascades to it, and
/// any cycle whose tables are not in step.
pub fn restore_order(catalog: &mut Catalog) {
    let relations = catalog.relations().clone();
    for group in relations.groups() {
        let phase = |id: TableId| &catalog[id].phase;
        let mut links = group.tables.iter().flat_map(|&id| relations.parents(id));
        let is_early = links.any(|link| {
            link.cascades()
                && !group.tables.contains(&link.parent)
                && *phase(link.parent) != Phase::Live
        });
        let all_are = |wanted| group.tables.iter().all(|&id| *phase(id) == wanted);
        if is_early || group.is_cycle && !all_are(Phase::Live) && !all_are(Phase::Snapshot) {
            group.tables.iter().for_each(|&id| catalog.set_phase(id, Phase::Pending));
        }
    }
}
