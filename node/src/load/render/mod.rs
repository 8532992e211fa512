//! Writes a plan's steps as SQL, one statement at a time. Pure.

mod bag;

use lontra_codec::{Malformed, row::Cell, value::Storage};

use super::{
    destination::Destination,
    fence::WRITER_SESSION,
    plan::{Images, Mode, Net, Step, Verb},
};
use crate::{
    Fault, Result,
    mysql::sql::Sql,
    position::{Coordinates, Position},
};

/// Larger statements are no faster.
const STATEMENT_BYTES: usize = 256 << 10;
const KEYS_IN_A_LIST: usize = 2000;
/// The server tests each row that it finds against every alternative.
const KEYS_AS_ALTERNATIVES: usize = 64;
const ROWS_IN_A_CASE: usize = 32;

const LENIENT: &str = "SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'";
const CASCADING: &str = "SET foreign_key_checks = 1";

/// How a statement must end, unless the target has drifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Anything,
    Rows(u64),
    Duplicates(u64),
    /// It finds the row, with the generated values that the source has.
    Generated,
    /// It matches one row while this process owns the pipeline.
    Ownership,
}

#[derive(Clone)]
pub struct Statement {
    pub sql: Vec<u8>,
    pub expect: Expect,
}

impl Statement {
    pub fn new(sql: impl Into<Vec<u8>>, expect: Expect) -> Self {
        Self { sql: sql.into(), expect }
    }
}

/// The row to name if a statement fails: its first.
#[derive(Clone, Copy)]
pub struct Subject<'s, 'a> {
    step: &'s Step<'a>,
    row: &'s Net<'a>,
}

impl Subject<'_, '_> {
    pub fn blame(self, fault: Fault, source: &Position) -> Fault {
        let (table, mut cells) = (self.step.table, Vec::new());
        match self.step.verb {
            Verb::Insert | Verb::Upsert => self.row.read_after(&mut cells),
            _ => self.row.read_before(&mut cells),
        }
        let columns = if table.knows_identity(&cells) { &table.identity } else { &table.writable };
        let key = (self.step.rows.len() == 1).then(|| table.columns.describe(&cells, columns));
        let fault = fault.in_table(&table.table.target).with_key(key);
        let is_copied = *self.row.transaction == Coordinates::default();
        if is_copied { fault } else { fault.at(source.describe(*self.row.transaction)) }
    }
}

pub struct Renderer<'s, 'a> {
    steps: &'s [Step<'a>],
    /// The rows of the first step that are written already.
    done: usize,
    mode: Mode,
    writer: Writer<'a>,
    /// Whether the session differs from [`WRITER_SESSION`], and how.
    session: (bool, bool),
}

impl<'s, 'a> Renderer<'s, 'a> {
    pub fn new(steps: &'s [Step<'a>], mode: Mode) -> Self {
        Self { steps, done: 0, mode, writer: Writer::default(), session: (false, false) }
    }

    /// The next statement, after any that prepare the session for it. Empty at the end.
    pub fn next(&mut self) -> (Option<Subject<'s, 'a>>, Result<Vec<Statement>>) {
        let Some((step, later)) = self.steps.split_first() else {
            return (None, Ok(self.set_session(false, false)));
        };
        let subject = Subject { step, row: &step.rows[self.done] };
        (Some(subject), self.statements(step, later).map_err(Fault::from))
    }

    fn statements(
        &mut self,
        step: &Step<'a>,
        later: &'s [Step<'a>],
    ) -> Result<Vec<Statement>, Malformed> {
        let (table, rows) = (step.table, &step.rows[self.done..]);
        let (statement, taken) = self.writer.statement(step, rows)?;
        self.done += taken;
        if self.done == step.rows.len() {
            (self.steps, self.done) = (later, 0);
        }
        // A generated value that the source cut short with a warning would be an error.
        let may_be_cut = self.mode == Mode::OneByOne
            && table.writable.len() < table.table.definition.columns.len();
        let mut statements =
            self.set_session(self.writer.needs_leniency || may_be_cut, step.cascades);
        statements.extend(self.writer.prelude.take());
        statements.push(statement);
        let leaves_rows =
            step.verb != Verb::Delete && !(step.verb == Verb::Update && table.may_lack_rows);
        for row in rows[..taken].iter().filter(|_| leaves_rows && !table.zoned.is_empty()) {
            statements.push(self.writer.find_generated(table, row)?);
        }
        Ok(statements)
    }

    fn set_session(&mut self, is_lenient: bool, cascades: bool) -> Vec<Statement> {
        let old = std::mem::replace(&mut self.session, (is_lenient, cascades));
        let settings =
            [(WRITER_SESSION, old != (false, false)), (LENIENT, is_lenient), (CASCADING, cascades)];
        let needed =
            settings.into_iter().filter(|(_, is_needed)| *is_needed && old != self.session);
        needed.map(|(sql, _)| Statement::new(sql, Expect::Anything)).collect()
    }
}

#[derive(Default)]
struct Writer<'a> {
    sql: Sql,
    images: Images<'a>,
    /// What must run just before the statement.
    prelude: Option<Statement>,
    /// Whether the statement has what only a lenient session could have logged: an ENUM's index
    /// zero, or a default for a column that may have none.
    needs_leniency: bool,
}

type Written = std::result::Result<usize, Malformed>;

impl<'a> Writer<'a> {
    /// Writes a statement for the first of the rows, and returns how many it took.
    fn statement(
        &mut self,
        step: &Step<'a>,
        rows: &[Net<'a>],
    ) -> Result<(Statement, usize), Malformed> {
        self.needs_leniency = false;
        let table = step.table;
        // The server counts duplicates only for a statement of several rows.
        let verb =
            if step.verb == Verb::Overwrite && rows.len() == 1 { Verb::Update } else { step.verb };
        let taken = match verb {
            Verb::Delete if step.is_ordered => self.delete_one(table, &rows[0]),
            Verb::Delete if table.identity.is_empty() => bag::delete(&mut self.sql, table, rows)
                .map(|(counters, taken)| {
                    self.prelude = Some(Statement::new(counters.0, Expect::Anything));
                    taken
                }),
            Verb::Delete => self.delete_many(table, rows),
            Verb::Update => self.update(table, if step.is_ordered { &rows[..1] } else { rows }),
            Verb::Overwrite | Verb::Upsert | Verb::Insert => self.insert(table, verb, rows),
        }?;
        let expect = match verb {
            Verb::Overwrite if taken > 1 => Expect::Duplicates(taken as u64),
            // A missing parent would leave its children as they were.
            Verb::Delete | Verb::Update if step.cascades || !table.may_lack_rows => {
                Expect::Rows(taken as u64)
            }
            _ => Expect::Anything,
        };
        Ok((Statement::new(std::mem::take(&mut self.sql.0), expect), taken))
    }

    fn value(&mut self, table: &Destination, column: usize) -> Result<(), Malformed> {
        let cell = self.images.after[column];
        self.needs_leniency |= matches!(
            (table.columns.storage(column), cell),
            (Storage::Enum { .. }, Cell::Stored([0] | [0, 0])) | (_, Cell::Absent)
        );
        table.columns.value(&mut self.sql, column, cell)
    }

    fn insert(&mut self, table: &Destination, verb: Verb, rows: &[Net<'a>]) -> Written {
        write!(
            self.sql,
            "INSERT INTO {} ({}) VALUES ",
            table.name,
            table.columns.names(&table.writable)
        );
        let mut is_assigned = vec![verb == Verb::Upsert; table.table.definition.columns.len()];
        let mut taken = 0;
        while let Some(row) = rows.get(taken).filter(|_| self.sql.0.len() < STATEMENT_BYTES) {
            row.read_after(&mut self.images.after);
            self.sql.push(if taken == 0 { "(" } else { ",(" });
            for (index, &column) in table.writable.iter().enumerate() {
                self.sql.push(if index == 0 { "" } else { "," });
                self.value(table, column)?;
            }
            self.sql.push(")");
            if verb == Verb::Overwrite {
                row.read_before(&mut self.images.before);
                let changes =
                    self.images.before.iter().zip(&self.images.after).map(|(old, new)| old != new);
                is_assigned
                    .iter_mut()
                    .zip(changes)
                    .for_each(|(assigned, changed)| *assigned |= changed);
            }
            taken += 1;
        }
        if verb != Verb::Insert {
            table.stamps.iter().for_each(|&column| is_assigned[column] = true);
            self.on_duplicate(table, &is_assigned)?;
        }
        Ok(taken)
    }

    fn on_duplicate(&mut self, table: &Destination, is_assigned: &[bool]) -> Result<(), Malformed> {
        let name = |column| table.columns.name(column);
        self.sql.push(" ON DUPLICATE KEY UPDATE ");
        // The clause also fires for another row that holds a unique value, and would overwrite it.
        // Then the key differs, and a subquery of two rows fails the statement in any sql_mode.
        let key = table.identity.iter().filter(|column| table.writable.contains(column));
        if let Some(&first) =
            key.clone().next().filter(|_| !table.unique.is_empty() || table.is_customised)
        {
            let same =
                Vec::from_iter(key.map(|&c| format!("{0}=VALUES({0})", name(c)))).join(" AND ");
            write!(
                self.sql,
                "{0}=IF({same} OR (SELECT 1 UNION ALL SELECT 2),{0},{0}),",
                name(first)
            );
        }
        let assigned = table.writable.iter().filter(|&&column| is_assigned[column]);
        self.sql.list(",", assigned, |sql, &column| {
            write!(sql, "{0}=VALUES({0})", name(column));
            Ok(())
        })
    }

    /// Takes the first row, and those after it that change the same columns.
    fn update(&mut self, table: &Destination, rows: &[Net<'a>]) -> Written {
        self.images.read(&rows[0]);
        let changed = Vec::from_iter(self.images.changed(table));
        let mut bytes = 0;
        let alike = rows.iter().take(ROWS_IN_A_CASE).take_while(|row| {
            self.images.read(row);
            let size = |&column: &usize| {
                if let Cell::Stored(bytes) = self.images.after[column] { bytes.len() } else { 0 }
            };
            bytes += changed.iter().map(size).sum::<usize>();
            bytes < STATEMENT_BYTES && self.images.changed(table).eq(changed.iter().copied())
        });
        let can_share =
            rows.len() > 1 && changed.iter().all(|&column| table.can_share_update(column));
        let rows = &rows[..if can_share { alike.count().max(1) } else { 1 }];

        write!(self.sql, "UPDATE {} SET ", table.name);
        for &column in &changed {
            self.sql.push(table.columns.name(column)).push(if rows.len() > 1 {
                "=CASE"
            } else {
                "="
            });
            for row in rows {
                self.images.read(row);
                if rows.len() > 1 {
                    key_match(self.sql.push(" WHEN "), table, &self.images.before)?;
                    self.sql.push(" THEN ");
                }
                self.value(table, column)?;
            }
            self.sql.push(if rows.len() > 1 { " END," } else { "," });
        }
        // Assigning a column to itself keeps the target's clock off it, and fills an empty list.
        let kept = table.stamps.iter().chain(table.writable.first().filter(|_| changed.is_empty()));
        for &column in kept.filter(|column| !changed.contains(column)) {
            write!(self.sql, "{0}={0},", table.columns.name(column));
        }
        self.sql.0.pop();
        self.sql.push(" WHERE ");
        if let [row] = rows {
            self.images.read(row);
            return self.find_before(table);
        }
        key_list(&mut self.sql, table, rows, &mut self.images.before)
    }

    fn find_generated(
        &mut self,
        table: &Destination,
        row: &Net<'a>,
    ) -> Result<Statement, Malformed> {
        let Images { before: cells, after } = &mut self.images;
        *cells = vec![Cell::Absent; table.table.definition.columns.len()];
        row.read_before(cells);
        row.read_after(after);
        for (cell, new) in cells.iter_mut().zip(after).filter(|(_, new)| **new != Cell::Absent) {
            *cell = *new;
        }
        write!(self.sql, "SELECT 1 FROM {} WHERE ", table.name);
        for &column in table.zoned.iter().filter(|&&column| cells[column].is_known()) {
            table.columns.exact_match(&mut self.sql, &table.name, column, cells[column])?;
            self.sql.push(" AND ");
        }
        self.find_before(table)?;
        Ok(Statement::new(std::mem::take(&mut self.sql.0), Expect::Generated))
    }

    fn delete_one(&mut self, table: &Destination, row: &Net<'a>) -> Written {
        row.read_before(&mut self.images.before);
        write!(self.sql, "DELETE FROM {} WHERE ", table.name);
        self.find_before(table)
    }

    /// Finds one row: by its key, or else by every byte that is known of it.
    fn find_before(&mut self, table: &Destination) -> Written {
        let cells = &self.images.before;
        if table.knows_identity(cells) {
            key_match(&mut self.sql, table, cells)?;
        } else {
            row_match(&mut self.sql, table, cells)?;
            self.sql.push(" LIMIT 1");
        }
        Ok(1)
    }

    fn delete_many(&mut self, table: &Destination, rows: &[Net<'a>]) -> Written {
        write!(self.sql, "DELETE FROM {} WHERE ", table.name);
        key_list(&mut self.sql, table, rows, &mut self.images.before)
    }
}

/// Writes a condition that holds for rows with just these bytes, as far as they are known.
fn row_match(sql: &mut Sql, table: &Destination, cells: &[Cell]) -> Result<(), Malformed> {
    sql.push("TRUE");
    let mut known = table.writable.iter().filter(|&&column| cells[column].is_known());
    known.try_for_each(|&column| {
        table.columns.exact_match(sql.push(" AND "), &table.name, column, cells[column])
    })
}

fn key_match(sql: &mut Sql, table: &Destination, cells: &[Cell]) -> Result<(), Malformed> {
    sql.list(" AND ", &table.identity, |sql, &column| {
        table.columns.comparison(sql, column, "=", cells[column])
    })
}

/// Writes a condition for the old keys of the first rows, and returns how many it took.
fn key_list<'a>(
    sql: &mut Sql,
    table: &Destination,
    rows: &[Net<'a>],
    cells: &mut Vec<Cell<'a>>,
) -> Written {
    // `IN` compares other types more loosely than `=` does.
    let is_listed = table.identity.iter().all(|&column| {
        matches!(table.columns.storage(column), Storage::Integer { .. } | Storage::Bytes { .. })
    });
    let size_max = sql.0.len() + STATEMENT_BYTES;
    let most = if is_listed { KEYS_IN_A_LIST } else { KEYS_AS_ALTERNATIVES };
    if is_listed {
        write!(sql, "({}) IN ", table.columns.names(&table.identity));
    }
    let mut taken = 0;
    while let Some(row) = rows.get(taken).filter(|_| taken < most && sql.0.len() < size_max) {
        row.read_before(cells);
        sql.push(if taken == 0 {
            "(("
        } else if is_listed {
            ",("
        } else {
            " OR ("
        });
        match is_listed {
            true => sql.list(",", &table.identity, |sql, &column| {
                table.columns.value(sql, column, cells[column])
            })?,
            false => key_match(sql, table, cells)?,
        }
        sql.push(")");
        taken += 1;
    }
    sql.push(")");
    Ok(taken)
}
