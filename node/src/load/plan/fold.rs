//! Folds a table's changes into one for each stored key:
//!
//! | row before | row after | step |
//! |---|---|---|
//! | none | none | nothing |
//! | some | none | delete |
//! | none | some | insert |
//! | some | some, with the same unique values | update |
//! | some | some, with other unique values | delete and insert |
//!
//! Deletes run first, then updates, then inserts. No step can collide: every unique value that
//! moves is given up by a delete before an insert takes it, and the rows that end up together did
//! so at the source. This needs no knowledge of collations, prefixes or expressions.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    hash::BuildHasher,
};

use lontra_codec::row::Cell;

use super::{Destination, Images, Net, Step, Verb, cascade::References};
use crate::relations::differ;

/// Past these, a row is cheaper to update by just its changed columns.
const OVERWRITE_BYTES_MAX: usize = 1024;
const OVERWRITE_COLUMNS_MAX: usize = 32;

/// A table's changes that are not in a step yet.
pub struct Open<'a> {
    pub table: &'a Destination,
    pub references: References,
    by_key: BTreeMap<Box<[u8]>, Net<'a>>,
    /// A keyless table's. With no unique key it is a bag, where every insert may come first.
    inserts: Vec<Net<'a>>,
    deletes: Vec<Net<'a>>,
}

impl<'a> Open<'a> {
    pub fn new(table: &'a Destination) -> Self {
        Self {
            table,
            references: References::default(),
            by_key: BTreeMap::new(),
            inserts: Vec::new(),
            deletes: Vec::new(),
        }
    }

    pub fn has_key(&self, key: &[u8]) -> bool {
        self.by_key.contains_key(key)
    }

    /// Folds in a change whose images have been read. `None` if it cannot be.
    pub fn fold(&mut self, net: &Net<'a>, images: &mut Images<'a>) -> Option<()> {
        let table = self.table;
        let is_update = net.before.is_some() && net.after.is_some();
        let mut result = net.clone();
        if is_update {
            let after = &images.after;
            if after.iter().any(|cell| matches!(cell, Cell::JsonEdits(_))) {
                return None;
            }
            // What a partial image leaves out is unchanged.
            if !table.is_whole(after) || !table.identity.is_empty() && !table.knows_identity(after)
            {
                (result.after, result.patches) = (net.before, Vec::from_iter(net.after));
                result.read_after(&mut images.after);
            }
        }
        let Images { before, after } = &*images;
        net.before.inspect(|_| self.references.note(table, before));
        net.after.inspect(|_| self.references.note(table, after));
        let is_whole = net.after.is_none() || table.is_whole(after);
        if table.identity.is_empty() {
            return (is_whole && table.unique.is_empty()).then(|| {
                self.deletes.extend(net.before.map(|_| net.clone()));
                self.inserts.extend(net.after.map(|_| result));
            });
        }

        let moves_key = is_update && differ(before, after, &table.identity);
        if is_update && !is_whole && (moves_key || differ(before, after, &table.unique)) {
            return None;
        }
        let key_if =
            |has_one: bool, cells| if has_one { table.key(cells).map(Some) } else { Some(None) };
        let old_key = key_if(net.before.is_some(), before)?;
        let new_key = key_if(net.before.is_none() || moves_key, after)?;
        // The source cannot have done these, so the target should get the chance to refuse them.
        let is_there =
            |key: &Option<_>| self.by_key.get(key.as_ref()?).map(|net| net.after.is_some());
        if is_there(&old_key) == Some(false) || is_there(&new_key) == Some(true) {
            return None;
        }
        match (old_key, new_key) {
            (Some(key), None) if is_update => self.update(key, result, is_whole),
            (old_key, new_key) => {
                old_key.into_iter().for_each(|key| self.delete(key, net));
                new_key.into_iter().for_each(|key| self.insert(key, result.clone()));
            }
        }
        Some(())
    }

    fn insert(&mut self, key: Box<[u8]>, new: Net<'a>) {
        match self.by_key.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(Net { before: None, ..new }),
            Entry::Occupied(mut entry) => {
                let net = entry.get_mut();
                (net.after, net.patches, net.is_replaced) = (new.after, new.patches, true);
            }
        }
    }

    fn update(&mut self, key: Box<[u8]>, new: Net<'a>, is_whole: bool) {
        match self.by_key.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(new),
            Entry::Occupied(mut entry) if is_whole => {
                let net = entry.get_mut();
                (net.after, net.patches) = (new.after, new.patches);
            }
            Entry::Occupied(mut entry) => entry.get_mut().patches.extend(new.patches),
        }
    }

    fn delete(&mut self, key: Box<[u8]>, old: &Net<'a>) {
        let net = self.by_key.entry(key).or_insert_with(|| old.clone());
        (net.after, net.patches) = (None, Vec::new());
    }

    pub fn into_steps(self) -> impl Iterator<Item = Step<'a>> {
        let Self { table, by_key, inserts, deletes, .. } = self;
        let verbs = [Verb::Delete, Verb::Update, Verb::Overwrite, Verb::Upsert, Verb::Insert];
        let mut rows = verbs.map(|_| Vec::new());
        let mut images = Images::default();
        for net in by_key.into_values() {
            let verb = match (net.before, net.after) {
                (None, None) => continue,
                (None, Some(_)) => table.insert_verb(),
                (Some(_), None) => Verb::Delete,
                (Some(_), Some(row)) => {
                    images.read(&net);
                    let Some(verb) = update_verb(table, &net, &images, row.size()) else {
                        continue;
                    };
                    if verb == Verb::Insert {
                        rows[Verb::Delete as usize].push(net.clone());
                    }
                    verb
                }
            };
            rows[verb as usize].push(net);
        }
        // Updates of the same columns can share a statement.
        rows[Verb::Update as usize].sort_by_cached_key(|net| {
            images.read(net);
            foldhash::fast::FixedState::default().hash_one(Vec::from_iter(images.changed(table)))
        });
        // An index finds a keyless row quicker than one scan finds them all.
        let is_indexed = !table.table.definition.keys.is_empty();
        let keyed = verbs.into_iter().zip(rows).map(|(verb, rows)| (verb, rows, false));
        let all = keyed.chain([(Verb::Insert, inserts, true), (Verb::Delete, deletes, is_indexed)]);
        let all = all.filter(|(_, rows, _)| !rows.is_empty());
        all.map(move |(verb, rows, is_ordered)| Step {
            table,
            verb,
            rows,
            is_ordered,
            cascades: false,
        })
    }
}

/// For a row that exists before and after. [`Verb::Insert`] needs a delete first.
fn update_verb(table: &Destination, net: &Net, images: &Images, size: usize) -> Option<Verb> {
    let Images { before, after } = images;
    if !table.is_whole(after) {
        // A partial insert leaves columns to their defaults, which only an insert gives.
        return if net.is_replaced {
            Some(Verb::Insert)
        } else {
            images.changed(table).next().map(|_| Verb::Update)
        };
    }
    if differ(before, after, &table.unique) {
        return Some(Verb::Insert);
    }
    if table.may_lack_rows {
        return Some(Verb::Upsert);
    }
    let is_small = size <= OVERWRITE_BYTES_MAX && after.len() <= OVERWRITE_COLUMNS_MAX;
    images.changed(table).next().map(|_| if is_small { Verb::Overwrite } else { Verb::Update })
}
