//! Turns a batch of changes into few, large steps with the same end result. Pure.
//!
//! A batch is one target transaction, so only its end is ever seen. The changes to each stored key
//! fold into one:
//!
//! | row before the batch | row after it | step |
//! |---|---|---|
//! | none | none | nothing |
//! | some | none | delete |
//! | none | some | insert |
//! | some | some, with the same unique values | update |
//! | some | some, with other unique values | delete and insert |
//!
//! Then each table runs its deletes, its updates and its inserts, in that order. No step can
//! collide: every unique value that moves is given up by a delete before an insert takes it, and
//! the rows that end up together did so at the source. This needs no knowledge of collations,
//! prefixes or expressions. Foreign key checks are off, so tables do not depend on each other.
//!
//! Two kinds of change cannot fold, and run in source order after all that precedes them in their
//! table: a partial image that moves a key or unique value, and a change that cascades. The latter
//! runs with checks on, and waits for the table's whole family.

use std::collections::{BTreeMap, btree_map::Entry};

use lontra_codec::row::{Cell, Change, Row};

use super::destination::{Destination, Destinations};
use crate::{Result, catalog::TableId, pipe::Rows, position::Coordinates, relations::differ};

/// Past these, a row is cheaper to update alone, by just its changed columns.
const OVERWRITE_BYTES_MAX: usize = 1024;
const OVERWRITE_COLUMNS_MAX: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Delete,
    /// Sets the changed columns, a row at a time.
    Update,
    /// Updates many existing rows at once, which takes whole rows.
    Overwrite,
    /// Inserts, or else overwrites.
    Upsert,
    Insert,
}

pub struct Step<'a> {
    pub table: &'a Destination,
    pub verb: Verb,
    pub rows: Vec<Net<'a>>,
    /// If not, the rows have distinct, known keys and may be written in any order.
    pub is_ordered: bool,
    pub cascades: bool,
}

/// The net change to one row.
#[derive(Clone)]
pub struct Net<'a> {
    before: Option<Row<'a>>,
    after: Option<Row<'a>>,
    /// Partial images to lay over `after`.
    patches: Vec<Row<'a>>,
    /// Whether the row was deleted and inserted again.
    is_replaced: bool,
    /// The first transaction that had a part in it.
    pub transaction: &'a Coordinates,
}

impl<'a> Net<'a> {
    fn new(change: Change<'a>, transaction: &'a Coordinates) -> Self {
        Self {
            before: change.before,
            after: change.after,
            patches: Vec::new(),
            is_replaced: false,
            transaction,
        }
    }

    pub fn read_before(&self, cells: &mut Vec<Cell<'a>>) {
        self.before.inspect(|row| row.read(cells));
    }

    pub fn read_after(&self, cells: &mut Vec<Cell<'a>>) {
        self.after.inspect(|row| row.read(cells));
        self.patches.iter().for_each(|patch| patch.overlay(cells));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Folded,
    /// One change to a step, in source order: slow, but a failure points at its row.
    OneByOne,
}

pub fn plan<'a>(batch: &[Rows<'a>], tables: &'a Destinations, mode: Mode) -> Result<Vec<Step<'a>>> {
    let mut planner = Planner {
        mode,
        steps: Vec::new(),
        open: BTreeMap::new(),
        before: Vec::new(),
        after: Vec::new(),
    };
    for rows in batch {
        let table = &*tables[&rows.event.table];
        let keeps_order = table.is_customised || mode == Mode::OneByOne;
        for change in rows.changes()? {
            planner.add(
                table,
                Net::new(change?, &rows.event.transaction),
                rows.event.foreign_key_checks,
                keeps_order,
            );
        }
    }
    planner.flush(|_| true);
    Ok(planner.steps)
}

struct Planner<'a> {
    mode: Mode,
    steps: Vec<Step<'a>>,
    open: BTreeMap<TableId, Open<'a>>,
    before: Vec<Cell<'a>>,
    after: Vec<Cell<'a>>,
}

/// A table's changes that are not in a step yet.
struct Open<'a> {
    table: &'a Destination,
    by_key: BTreeMap<Box<[u8]>, Net<'a>>,
    /// A keyless table's. With no unique key it is a bag, where every insert may come first.
    inserts: Vec<Net<'a>>,
    deletes: Vec<Net<'a>>,
}

impl<'a> Planner<'a> {
    fn add(
        &mut self,
        table: &'a Destination,
        net: Net<'a>,
        foreign_key_checks: bool,
        keeps_order: bool,
    ) {
        net.read_before(&mut self.before);
        net.read_after(&mut self.after);
        let after = net.after.map(|_| &self.after[..]);
        let cascades = foreign_key_checks
            && net.before.is_some()
            && table.children.iter().any(|link| link.is_triggered(&self.before, after));
        // Only folding turns an update of a missing row into an insert.
        let may_fold = !cascades && (!keeps_order || table.may_lack_rows);
        if may_fold && self.fold(table, &net).is_some() {
            if keeps_order {
                self.flush(|other| other.table.id == table.table.id);
            }
            return;
        }
        self.flush(|other| {
            other.table.id == table.table.id || cascades && other.family == table.family
        });
        let verb = match (net.before, net.after) {
            (None, _) if table.may_have_rows => Verb::Upsert,
            (None, _) => Verb::Insert,
            (_, None) => Verb::Delete,
            _ => Verb::Update,
        };
        match self.steps.last_mut() {
            Some(last)
                if self.mode == Mode::Folded
                    && (last.table.table.id, last.verb, last.is_ordered, last.cascades)
                        == (table.table.id, verb, true, cascades) =>
            {
                last.rows.push(net);
            }
            _ => self.steps.push(Step { table, verb, rows: vec![net], is_ordered: true, cascades }),
        }
    }

    /// Folds in a change whose cells have been read. `None`, with no effect, if it cannot be.
    fn fold(&mut self, table: &'a Destination, net: &Net<'a>) -> Option<()> {
        let Self { before, after, open, .. } = self;
        let open = open.entry(table.table.id).or_insert_with(|| Open {
            table,
            by_key: BTreeMap::new(),
            inserts: Vec::new(),
            deletes: Vec::new(),
        });
        let mut result = net.clone();
        let mut is_partial = false;
        if let (Some(old), Some(new)) = (net.before, net.after) {
            if after.iter().any(|cell| matches!(cell, Cell::JsonEdits(_))) {
                return None;
            }
            is_partial = !table.is_whole(after)
                || !table.identity.is_empty() && !table.knows_identity(after);
            if is_partial {
                (result.after, result.patches) = (Some(old), vec![new]);
                result.read_after(after);
            }
        }
        let is_whole = net.after.is_none() || table.is_whole(after);
        if table.identity.is_empty() {
            return (is_whole && table.unique.is_empty()).then(|| open.add_keyless(result));
        }
        let old_key = match net.before {
            Some(_) => Some(table.key(before)?),
            None => None,
        };
        let moves_key =
            old_key.is_some() && net.after.is_some() && differ(before, after, &table.identity);
        if net.before.is_some() && !is_whole && (moves_key || differ(before, after, &table.unique))
        {
            return None;
        }
        let new_key = match net.after {
            Some(_) if old_key.is_none() || moves_key => Some(table.key(after)?),
            _ => None,
        };
        // The source cannot have done these, so the target should get the chance to refuse them.
        let is_there = |key| open.by_key.get(key).map(|net: &Net| net.after.is_some());
        if old_key.as_ref().and_then(is_there) == Some(false)
            || new_key.as_ref().and_then(is_there) == Some(true)
        {
            return None;
        }
        match (old_key, new_key) {
            (Some(key), None) if net.after.is_some() => {
                open.update(key, result, is_partial && !is_whole)
            }
            (old_key, new_key) => {
                old_key.into_iter().for_each(|key| open.delete(key, net));
                new_key.into_iter().for_each(|key| open.insert(key, result.clone()));
            }
        }
        Some(())
    }

    fn flush(&mut self, test: impl Fn(&Destination) -> bool) {
        let Self { steps, open, before, after, .. } = self;
        for (_, open) in open.extract_if(.., |_, open| test(open.table)) {
            open.into_steps(steps, before, after);
        }
    }
}

impl<'a> Open<'a> {
    fn add_keyless(&mut self, net: Net<'a>) {
        self.deletes.extend(net.before.map(|_| net.clone()));
        self.inserts.extend(net.after.map(|_| net));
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

    fn update(&mut self, key: Box<[u8]>, new: Net<'a>, is_patch: bool) {
        match self.by_key.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(new),
            Entry::Occupied(mut entry) if is_patch => entry.get_mut().patches.extend(new.patches),
            Entry::Occupied(mut entry) => {
                let net = entry.get_mut();
                (net.after, net.patches) = (new.after, new.patches);
            }
        }
    }

    fn delete(&mut self, key: Box<[u8]>, old: &Net<'a>) {
        let net = self.by_key.entry(key).or_insert_with(|| old.clone());
        (net.after, net.patches) = (None, Vec::new());
    }

    fn into_steps(
        self,
        steps: &mut Vec<Step<'a>>,
        before: &mut Vec<Cell<'a>>,
        after: &mut Vec<Cell<'a>>,
    ) {
        let Self { table, by_key, inserts, deletes } = self;
        let insert = if table.may_have_rows { Verb::Upsert } else { Verb::Insert };
        let verbs = [Verb::Delete, Verb::Update, Verb::Overwrite, Verb::Upsert, Verb::Insert];
        let mut rows = verbs.map(|_| Vec::new());
        for net in by_key.into_values() {
            let verb = match (net.before, net.after) {
                (None, None) => continue,
                (None, Some(_)) => insert,
                (Some(_), None) => Verb::Delete,
                (Some(_), Some(row)) => {
                    net.read_before(before);
                    net.read_after(after);
                    let is_whole = table.is_whole(after);
                    // A partial insert leaves columns to their defaults, which only an insert gives.
                    if if is_whole { differ(before, after, &table.unique) } else { net.is_replaced }
                    {
                        rows[Verb::Delete as usize].push(net.clone());
                        Verb::Insert
                    } else if is_whole && table.may_lack_rows {
                        Verb::Upsert
                    } else if !differ(before, after, &table.writable) {
                        continue;
                    } else if is_whole
                        && row.size() <= OVERWRITE_BYTES_MAX
                        && after.len() <= OVERWRITE_COLUMNS_MAX
                    {
                        Verb::Overwrite
                    } else {
                        Verb::Update
                    }
                }
            };
            rows[verb as usize].push(net);
        }
        let keyed = verbs.into_iter().zip(rows).map(|(verb, rows)| (verb, rows, false));
        let all = keyed.chain([(Verb::Insert, inserts, true), (Verb::Delete, deletes, true)]);
        let all = all.filter(|(_, rows, _)| !rows.is_empty());
        steps.extend(all.map(|(verb, rows, is_ordered)| Step {
            table,
            verb,
            rows,
            is_ordered,
            cascades: false,
        }));
    }
}

/// The steps for a chunk of the copy, whose rows are distinct already. The stream may have
/// written some of a keyed table's.
pub fn plan_chunk<'a>(rows: Rows<'a>, table: &'a Destination, mode: Mode) -> Result<Vec<Step<'a>>> {
    let verb = if table.may_lack_rows { Verb::Upsert } else { Verb::Insert };
    let nets = rows.changes()?.map(|change| Ok(Net::new(change?, &rows.event.transaction)));
    let step = |rows| Step { table, verb, rows, is_ordered: true, cascades: false };
    match mode {
        Mode::Folded => Ok(vec![step(nets.collect::<Result<_>>()?)]),
        Mode::OneByOne => nets.map(|net| net.map(|net| step(vec![net]))).collect(),
    }
}
