//! Deletes many rows from a table without indexes in one scan, where each would need its own.
//!
//! Identical rows may be many, and only so many of them may go. So each distinct row has a
//! counter in a user variable, and the statement's count of deleted rows proves them all spent.

use std::collections::{BTreeMap, HashSet};

use lontra_codec::{Malformed, row::Cell, value::Storage};

use super::{Destination, Net, STATEMENT_BYTES, row_match};
use crate::mysql::sql::Sql;

const ROWS_MAX: usize = 1000;

/// Writes the delete for the first of the rows. Returns the statement that must precede it, and
/// how many rows it took.
pub fn delete(sql: &mut Sql, table: &Destination, rows: &[Net]) -> Result<(Sql, usize), Malformed> {
    let mut counts = BTreeMap::<Vec<u8>, usize>::new();
    let (mut taken, mut bytes) = (Vec::new(), 0);
    for row in rows.iter().take(ROWS_MAX) {
        let (mut cells, mut test) = (Vec::new(), Sql::default());
        row.read_before(&mut cells);
        row_match(&mut test, table, &cells)?;
        bytes += test.0.len();
        if bytes > STATEMENT_BYTES && !taken.is_empty() {
            break;
        }
        *counts.entry(test.0).or_default() += 1;
        taken.push(cells);
    }
    write!(sql, "DELETE FROM {} WHERE CASE", table.name);
    if taken.len() > 1 {
        shortlist(sql, table, &taken)?;
    }
    let mut counters = Sql::default();
    for (number, (test, count)) in counts.into_iter().enumerate() {
        write!(counters, "{} @left{number} = {count}", if number == 0 { "SET" } else { "," });
        sql.push(" WHEN ").0.extend(test);
        write!(sql, " THEN (@left{number} := @left{number} - 1) >= 0");
    }
    write!(sql, " END LIMIT {}", taken.len());
    Ok((counters, taken.len()))
}

/// Rules most rows out with one binary search, on the column that best tells these apart.
fn shortlist(sql: &mut Sql, table: &Destination, rows: &[Vec<Cell>]) -> Result<(), Malformed> {
    let values = |column: usize| {
        let stored = rows
            .iter()
            .map(|cells| if let Cell::Stored(bytes) = cells[column] { Some(bytes) } else { None });
        stored.collect::<Option<HashSet<_>>>()
    };
    let is_listable = |&column: &usize| {
        matches!(table.columns.storage(column), Storage::Integer { .. } | Storage::Bytes { .. })
    };
    let candidates =
        table.writable.iter().copied().filter(is_listable).filter_map(|c| Some((c, values(c)?)));
    let Some((column, values)) = candidates.rev().max_by_key(|(_, values)| values.len()) else {
        return Ok(());
    };
    write!(sql, " WHEN {} NOT IN (", table.columns.name(column));
    sql.list(",", values, |sql, bytes| table.columns.value(sql, column, Cell::Stored(bytes)))?;
    sql.push(") THEN FALSE");
    Ok(())
}
