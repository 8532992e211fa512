//! Which source tables are synced, and what the target calls them.
//!
//! Beyond the tables that pairs match, two kinds are followed, so that a swap at the source is one
//! atomic swap at the target: a synced table that is renamed, and the shadow table that gh-ost or
//! pt-online-schema-change builds to replace one.

use lontra_shared::{TableName, config::Pairs};

use crate::{
    Fault, Result,
    catalog::{Catalog, Table},
};

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub pairs: &'a Pairs,
    pub catalog: &'a Catalog,
}

/// Where a table goes, and by which paired name.
pub struct Route {
    pub target: TableName,
    pub paired_as: TableName,
}

impl Names<'_> {
    pub fn is_paired(self, source: &TableName) -> bool {
        self.pairs.route(source).is_some()
    }

    /// Whether the table is synced now, or should be.
    pub fn is_relevant(self, source: &TableName) -> bool {
        self.catalog.find(source).is_some() || self.is_paired(source)
    }

    /// Whether the table should be synced, but its definition is not known.
    pub fn is_undiscovered(self, source: &TableName) -> bool {
        self.catalog.find(source).is_none() && self.is_paired(source)
    }

    /// Whether the pairs still ask for a table that an earlier run synced.
    pub fn keeps(self, table: &Table) -> bool {
        match self.pairs.route(&table.source) {
            Some((_, target)) => target == table.target,
            None => self.is_paired(&table.paired_as),
        }
    }

    /// For a table that is new under this name.
    pub fn route(self, source: &TableName) -> Option<Route> {
        if let Some((_, target)) = self.pairs.route(source) {
            return Some(Route { target, paired_as: source.clone() });
        }
        let stem = source.table.strip_suffix("_gho").or(source.table.strip_suffix("_new"))?;
        let underscores = stem.len() - stem.trim_start_matches('_').len();
        let original =
            (1..=underscores).find_map(|n| self.catalog.find(&source.sibling(&stem[n..])))?;
        let target = original.target.sibling(&source.table);
        Some(Route { target, paired_as: original.paired_as.clone() })
    }

    pub fn route_renamed(self, table: &Table, source: &TableName) -> Route {
        self.route(source).unwrap_or_else(|| Route {
            target: beside(table, source),
            paired_as: table.paired_as.clone(),
        })
    }

    /// For a table that a statement about `subject` mentions, synced or not.
    pub fn mentioned(self, subject: &Table, source: &TableName) -> TableName {
        match self.catalog.find(source) {
            Some(table) => table.target.clone(),
            None if *source == subject.source => subject.target.clone(),
            None => self.route_renamed(subject, source).target,
        }
    }

    /// Refuses a table whose rows could not be kept exact.
    pub fn admit(self, table: &Table) -> Result<()> {
        let refuse = |cause, remedy| Err(Fault::halt(cause, remedy).in_table(&table.source));
        let engine = &*table.definition.engine;
        if matches!(engine, "mrg_myisam" | "merge" | "federated" | "blackhole") {
            let cause = format!("the binlog does not tell what a table of engine {engine} holds");
            return refuse(cause, "leave the table out of `pairs`".to_owned());
        }
        let mut cascades = table.definition.foreign_keys.iter().filter(|key| key.cascades());
        if let Some(key) =
            cascades.find(|key| key.parent != table.source && !self.is_relevant(&key.parent))
        {
            let cause = format!(
                "foreign key {} cascades from {}, which is not synced; the binlog leaves cascaded \
                 changes out, so the target would keep stale rows",
                key.name, key.parent
            );
            return refuse(cause, format!("add {} to `pairs`", key.parent));
        }
        let mut others = self.catalog.tables().filter(|other| other.id != table.id);
        match others.find(|other| other.target == table.target) {
            Some(other) => refuse(
                format!("it and {} would both be written to {}", other.source, table.target),
                "give each its own target in `pairs`".to_owned(),
            ),
            None => Ok(()),
        }
    }
}

/// A table in the same schema goes to the same schema.
fn beside(table: &Table, source: &TableName) -> TableName {
    match source.schema == table.source.schema {
        true => table.target.sibling(&source.table),
        false => source.clone(),
    }
}
