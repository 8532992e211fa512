//! The server's rules for keys under DDL. Names matter: a later `DROP INDEX` goes by them.

use lontra_shared::TableName;

use super::{
    DataType, Key, KeyKind, KeyPart, StringKind, TableDefinition,
    alter::{Slot, new_name, no_column},
    same_name,
};
use crate::{Result, sql::Action};

impl TableDefinition {
    /// Expects the new columns to be in place, and the old keys.
    pub(super) fn alter_keys(&mut self, slots: &[Slot], actions: &[Action]) -> Result<()> {
        let old_keys = std::mem::take(&mut self.keys);
        let mut keys =
            Vec::from_iter(old_keys.into_iter().filter_map(|key| kept(key, slots, actions)));
        for action in actions {
            if let Action::AddKey { key, .. } = action {
                keys.push(key.clone());
            }
        }
        for part in keys.iter_mut().flat_map(|key| &mut key.parts) {
            self.settle_part(part)?;
        }
        for (index, key) in keys.iter().enumerate() {
            let others = keys.iter().enumerate().filter(|(other, _)| *other != index);
            if !{ others }.any(|(other, by)| is_superseded(key, by, other > index)) {
                let name =
                    if key.name.is_empty() { self.unused_key_name(key) } else { key.name.clone() };
                self.keys.push(Key { name, ..key.clone() });
            }
        }
        if let Some(primary) = self.keys.iter().find(|key| key.kind == KeyKind::Primary) {
            for column in Vec::from_iter(self.key_columns(primary).flatten()) {
                self.columns[column].nullable = false;
            }
        }
        let mut keys = std::mem::take(&mut self.keys);
        keys.sort_by_key(|key| self.rank(key));
        self.keys = keys;
        Ok(())
    }

    /// Spells the column as the table does, and drops a prefix that covers all of it.
    fn settle_part(&self, part: &mut KeyPart) -> Result<()> {
        let Some(name) = &mut part.column else { return Ok(()) };
        let column = &self.columns[self.position(name).ok_or_else(|| no_column(name))?];
        name.clone_from(&column.name);
        part.prefix = part.prefix.filter(|prefix| match column.data_type {
            DataType::String { kind, length } => kind == StringKind::Large || *prefix < length,
            _ => false,
        });
        Ok(())
    }

    fn unused_key_name(&self, key: &Key) -> String {
        let first = key.parts.first().and_then(|part| part.column.as_deref());
        let stem = first.unwrap_or("functional_index");
        let is_taken = |name: &str| {
            same_name(name, "PRIMARY") || self.keys.iter().any(|key| same_name(&key.name, name))
        };
        let mut name = stem.to_owned();
        for number in 2.. {
            if !is_taken(&name) {
                break;
            }
            name = format!("{stem}_{number}");
        }
        name
    }

    /// The server's order, in which the first usable key identifies rows in MINIMAL images.
    fn rank(&self, key: &Key) -> impl Ord + use<> {
        let is_nullable = |column: Option<usize>| column.is_none_or(|c| self.columns[c].nullable);
        let unique = key.is_unique().then(|| {
            let has_prefix = key.parts.iter().any(|part| part.prefix.is_some());
            (self.key_columns(key).any(is_nullable), key.kind != KeyKind::Primary, has_prefix)
        });
        (unique.is_none(), unique)
    }

    pub(super) fn alter_foreign_keys(&mut self, table: &TableName, actions: &[Action]) {
        let prefix = format!("{}_ibfk_", table.table);
        let numbers = self.foreign_keys.iter().filter_map(|key| key.name.strip_prefix(&prefix));
        let mut last = numbers.filter_map(|number| number.parse::<u32>().ok()).max().unwrap_or(0);
        self.foreign_keys.retain(|key| {
            !actions.iter().any(|action| {
                matches!(action, Action::DropForeignKey(name) | Action::DropConstraint(name)
                    if same_name(name, &key.name))
            })
        });
        for column in self.foreign_keys.iter_mut().flat_map(|key| &mut key.columns) {
            *column = new_name(column, actions).to_owned();
        }
        self.follow_parent_columns(table, actions);
        // Other engines parse foreign keys and forget them.
        for action in if self.is_innodb() { actions } else { &[] } {
            if let Action::AddForeignKey(key) = action {
                let mut key = key.clone();
                if key.name.is_empty() {
                    last = last.saturating_add(1);
                    key.name = format!("{prefix}{last}");
                }
                self.foreign_keys.push(key);
            }
        }
    }
}

/// What is left of an existing key after the statement.
fn kept(mut key: Key, slots: &[Slot], actions: &[Action]) -> Option<Key> {
    let old_name = key.name.clone();
    for action in actions {
        match action {
            Action::DropKey(name) if same_name(name, &old_name) => return None,
            Action::DropConstraint(name) if key.is_unique() && same_name(name, &old_name) => {
                return None;
            }
            Action::RenameKey { old, new } if same_name(old, &old_name) => {
                key.name.clone_from(new);
                if key.kind == KeyKind::Implicit {
                    key.kind = KeyKind::Plain;
                }
            }
            _ => {}
        }
    }
    key.parts.retain_mut(|part| {
        let Some(name) = &mut part.column else { return true };
        // A column that is dropped and added in one statement stays in its keys.
        let is_it =
            |slot: &&Slot| same_name(slot.old_name.as_ref().unwrap_or(&slot.column.name), name);
        slots.iter().find(is_it).map(|slot| name.clone_from(&slot.column.name)).is_some()
    });
    (!key.parts.is_empty()).then_some(key)
}

fn is_superseded(key: &Key, by: &Key, by_is_newer: bool) -> bool {
    let is_same = |(a, b): (&KeyPart, &KeyPart)| (&a.column, a.prefix) == (&b.column, b.prefix);
    let is_twin = by.kind == KeyKind::Implicit && by.parts.len() == key.parts.len();
    key.kind == KeyKind::Implicit
        && by.kind != KeyKind::Search
        && key.parts.len() <= by.parts.len()
        && key.parts.iter().zip(&by.parts).all(is_same)
        && (by_is_newer || !is_twin)
}
