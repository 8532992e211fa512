//! Turns a batch of changes into few, large steps with the same end result. Pure.
//!
//! A batch is one target transaction, so only its end is ever seen. Most changes [`fold`] into one
//! for each row, and foreign key checks are off, so tables do not depend on each other.
//!
//! Two kinds of change cannot fold, and run in source order. A partial image that moves a key or a
//! unique value waits for all that precedes it in its table. A change that cascades runs with
//! checks on, and waits for the table's whole family unless [`cascade`] shows that it need not.

mod cascade;
mod fold;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use lontra_codec::row::{Cell, Change, Row};

use self::fold::Open;
use super::destination::{Destination, Destinations};
use crate::{Result, catalog::TableId, pipe::Rows, position::Coordinates};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Delete,
    /// Sets just the changed columns.
    Update,
    /// Updates existing rows from whole ones, which is quicker while they are small.
    Overwrite,
    /// Inserts, or else overwrites.
    Upsert,
    Insert,
}

pub struct Step<'a> {
    pub table: &'a Destination,
    pub verb: Verb,
    pub rows: Vec<Net<'a>>,
    /// If not, the rows may be written in any order, and any keys are distinct and known.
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
        let Change { before, after } = change;
        Self { before, after, patches: Vec::new(), is_replaced: false, transaction }
    }

    pub fn read_before(&self, cells: &mut Vec<Cell<'a>>) {
        self.before.inspect(|row| row.read(cells));
    }

    pub fn read_after(&self, cells: &mut Vec<Cell<'a>>) {
        self.after.inspect(|row| row.read(cells));
        self.patches.iter().for_each(|patch| patch.overlay(cells));
    }
}

/// The cells of the change at hand. A side that the change lacks holds leftovers.
#[derive(Default)]
pub struct Images<'a> {
    pub before: Vec<Cell<'a>>,
    pub after: Vec<Cell<'a>>,
}

impl<'a> Images<'a> {
    pub fn read(&mut self, net: &Net<'a>) {
        net.read_before(&mut self.before);
        net.read_after(&mut self.after);
    }

    /// The columns to which an update gives new values.
    pub fn changed(&self, table: &Destination) -> impl Iterator<Item = usize> {
        let is_changed =
            |&c: &usize| self.after[c] != Cell::Absent && self.after[c] != self.before[c];
        table.writable.iter().copied().filter(is_changed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Folded,
    /// One change to a step, in source order: slow, but a failure points at its row.
    OneByOne,
}

pub fn plan<'a>(batch: &[Rows<'a>], tables: &'a Destinations, mode: Mode) -> Result<Vec<Step<'a>>> {
    let mut planner =
        Planner { mode, steps: Vec::new(), open: BTreeMap::new(), images: Images::default() };
    for rows in batch {
        let table = &*tables[&rows.event.table];
        for change in rows.changes()? {
            planner.add(
                table,
                Net::new(change?, &rows.event.transaction),
                rows.event.foreign_key_checks,
            );
        }
    }
    planner.flush(|_| true);
    Ok(planner.steps)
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

struct Planner<'a> {
    mode: Mode,
    steps: Vec<Step<'a>>,
    open: BTreeMap<TableId, Open<'a>>,
    images: Images<'a>,
}

impl<'a> Planner<'a> {
    fn add(&mut self, table: &'a Destination, net: Net<'a>, foreign_key_checks: bool) {
        let id = table.table.id;
        let keeps_order = table.is_customised || self.mode == Mode::OneByOne;
        self.images.read(&net);
        let Images { before, after } = &self.images;
        let cascades = foreign_key_checks
            && net.before.is_some()
            && table
                .children
                .iter()
                .any(|link| link.is_triggered(before, net.after.map(|_| &after[..])));

        // Only folding turns an update of a missing row into an insert.
        if !cascades && (!keeps_order || table.may_lack_rows) {
            let open = self.open.entry(id).or_insert_with(|| Open::new(table));
            if open.fold(&net, &mut self.images).is_some() {
                return self.flush_if(keeps_order, id);
            }
        }
        let goes_first = cascades
            && net.after.is_none()
            && cascade::is_independent(table, &self.images.before, &self.open);
        match (cascades, goes_first) {
            (true, false) => self.flush(|other| other.family == table.family),
            _ => self.flush_if(!cascades, id),
        }
        let verb = match (net.before, net.after) {
            (None, _) => table.insert_verb(),
            (_, None) => Verb::Delete,
            _ => Verb::Update,
        };
        // Cascades that go no further than the children cannot meet.
        let is_ordered = keeps_order || !goes_first || !table.distant.is_empty();
        let is_like = |step: &Step| {
            (step.table.table.id, step.verb, step.is_ordered, step.cascades)
                == (id, verb, is_ordered, cascades)
        };
        match self.steps.last_mut() {
            Some(last) if self.mode == Mode::Folded && is_like(last) => last.rows.push(net),
            _ => self.steps.push(Step { table, verb, rows: vec![net], is_ordered, cascades }),
        }
    }

    fn flush_if(&mut self, condition: bool, table: TableId) {
        if condition && let Some(open) = self.open.remove(&table) {
            self.steps.extend(open.into_steps());
        }
    }

    fn flush(&mut self, test: impl Fn(&Destination) -> bool) {
        let flushed = self.open.extract_if(.., |_, open| test(open.table));
        self.steps.extend(flushed.flat_map(|(_, open)| open.into_steps()));
    }
}

impl Destination {
    fn insert_verb(&self) -> Verb {
        if self.may_have_rows { Verb::Upsert } else { Verb::Insert }
    }
}
