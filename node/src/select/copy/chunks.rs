//! Copies a keyed table in key order, a chunk at a time (the method of Netflix's DBLog).
//!
//! A chunk is read after all that the stream has seen is visible, and is held until the stream
//! has passed the read. Rows that the stream touched meanwhile are dropped from it, since the
//! stream writes those itself. Every other row is unchanged since the read, so it is exact where
//! the chunk enters the stream. The chunk ends early at a row whose change the stream cannot write
//! whole: one from a partial image, or from a cascade.
//!
//! Without GTIDs nothing says when a transaction is visible. But it holds its row locks until it
//! is, so a read that gets shared locks without waiting has missed nothing.

use std::sync::Arc;

use lontra_codec::{
    row::{Cell, RowsWriter, read_key, write_key},
    schema::{DataType, KeyKind},
    value::Value,
};
use lontra_shared::GtidSet;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::{
    News, Report,
    read::{Ending, PIECE_BYTES, Piece, Reader, await_visible, segment, select_from},
};
use crate::{
    Result,
    catalog::{Phase, Table},
    mysql::{
        error::LOCK_NOT_FREE,
        sql::{Columns, Sql},
    },
    pipe::Chunk,
    relations::{Link, differ},
    select::output::TableRows,
};

const TOUCHED_BYTES_MAX: usize = 16 << 20;

/// The keys that the stream has changed since a read began.
#[derive(Default)]
pub struct Touched {
    /// True if the stream has settled the row; false if it changed only part of one that the
    /// target may lack.
    keys: foldhash::HashMap<Box<[u8]>, bool>,
    /// Parent rows that have cascaded, by [`Link::digest_of_parent`].
    parents: foldhash::HashSet<u64>,
    bytes: usize,
    /// Whether rows changed whose keys are not known.
    is_spoiled: bool,
}

impl Touched {
    fn spoil(&mut self) {
        *self = Self { is_spoiled: true, ..Self::default() };
    }

    /// `None` stands for a cascade that cannot be traced to its children.
    pub fn note_cascade(&mut self, parent: Option<u64>) {
        match parent.filter(|_| self.bytes < TOUCHED_BYTES_MAX) {
            Some(parent) => self.bytes += 16 * usize::from(self.parents.insert(parent)),
            None => self.spoil(),
        }
    }

    fn may_have_cascaded(&self, cells: &[Cell], links: &[Link]) -> bool {
        let mut parents = links.iter().filter_map(|link| link.digest_of_child(cells));
        !self.parents.is_empty() && parents.any(|parent| self.parents.contains(&parent))
    }

    /// Returns whether a row moved to another key without being logged whole.
    pub fn note(&mut self, table: &Table, rows: TableRows) -> Result<bool> {
        let (identity, stored) = (table.identity(), table.stored());
        let (mut before, mut after, mut key) = (Vec::new(), Vec::new(), Vec::new());
        let mut has_lost_row = false;
        for change in rows.changes()? {
            let change = change?;
            change.before.or(change.after).inspect(|row| row.read(&mut before));
            after.clone_from(&before);
            let mut is_settled = true;
            if let (Some(_), Some(row)) = (change.before, change.after) {
                row.overlay(&mut after);
                is_settled = stored.iter().all(|&column| after[column].is_known());
                has_lost_row |= !is_settled && differ(&before, &after, &identity);
            }
            for cells in [&before, &after] {
                key.clear();
                if self.is_spoiled
                    || !write_key(&mut key, cells, &identity)
                    || self.bytes > TOUCHED_BYTES_MAX
                {
                    self.spoil();
                } else if let Some(settled) = self.keys.get_mut(&key[..]) {
                    *settled |= is_settled;
                } else {
                    self.bytes += key.len() + 64;
                    self.keys.insert(key[..].into(), is_settled);
                }
            }
        }
        Ok(has_lost_row)
    }
}

pub struct Chunks {
    table: Arc<Table>,
    identity: Vec<usize>,
    after: Option<Vec<u8>>,
    rows_done: u64,
}

impl Chunks {
    pub fn of(table: Arc<Table>) -> Self {
        let (after, rows_done) = match &table.phase {
            Phase::Chunks { after, rows } => (after.clone(), *rows),
            _ => (None, 0),
        };
        Self { identity: table.identity(), table, after, rows_done }
    }

    pub async fn read(
        self,
        reader: Reader,
        rows: usize,
        seen: Option<GtidSet>,
        permit: OwnedSemaphorePermit,
        reports: mpsc::Sender<Report>,
    ) {
        let outcome = self.try_read(&reader, rows, seen, permit).await;
        _ = reports.send(reader.report(outcome).await).await;
    }

    async fn try_read(
        &self,
        reader: &Reader,
        limit: usize,
        seen: Option<GtidSet>,
        permit: OwnedSemaphorePermit,
    ) -> Result<News> {
        let mut connection = reader.connect().await?;
        reader.announce(&mut connection, &self.table).await?;
        let locking = match &seen {
            Some(seen) if await_visible(&mut connection, seen).await? => "",
            Some(_) => return Ok(News::Busy),
            // A read that waited could make one of the application's writes a deadlock's victim.
            None => " FOR SHARE NOWAIT",
        };
        let mut query = self.query()?;
        write!(query, " LIMIT {limit}{locking}");
        connection.send(&query.0).await?;
        let (rows, ending) = match connection.begin_result().await {
            Ok(_) => {
                reader.piece(&mut connection, &self.table, usize::MAX, 2 * PIECE_BYTES).await?
            }
            Err(fault) => (Default::default(), Ending::Failed(fault)),
        };
        let is_last = matches!(ending, Ending::NoMoreRows) && rows.changes < limit;
        match ending {
            // The rows before the one that was locked are a chunk too.
            Ending::Failed(fault) if fault.server_code() != Some(LOCK_NOT_FREE) => {
                return Err(fault);
            }
            Ending::Failed(_) | Ending::NoMoreRows => reader.keep(connection),
            Ending::Full => drop(connection),
        }
        if rows.changes == 0 && !is_last {
            return Ok(News::Busy);
        }
        Ok(News::Chunk { piece: Piece { table: self.table.id, rows, permit }, is_last })
    }

    /// The rows after the cursor. Only the server orders keys: it alone knows their collations.
    fn query(&self) -> Result<Sql> {
        let definition = &self.table.definition;
        let key = definition.identity().expect("only keyed tables are copied in chunks");
        let columns = Columns::of(definition);
        let mut sql = Sql(select_from(&self.table).into_bytes());
        if key.parts.iter().any(|part| part.prefix.is_some()) {
            // No index gives this order, and a sort looks at only so much of each value.
            let hints = " /*+ SET_VAR(max_sort_length=32768) SET_VAR(sort_buffer_size=64M) */";
            sql.0.splice("SELECT".len().."SELECT".len(), hints.bytes());
        } else if key.kind == KeyKind::Primary {
            sql.push(" FORCE INDEX (PRIMARY)");
        }
        if let Some(after) = &self.after {
            let mut cells = vec![Cell::Absent; definition.columns.len()];
            read_key(after, &mut cells, &self.identity)?;
            sql.push(" WHERE ").list(" OR ", 0..self.identity.len(), |sql, part| {
                for &column in &self.identity[..part] {
                    columns.comparison(sql, column, "=", cells[column])?;
                    sql.push(" AND ");
                }
                let (column, descending) = (self.identity[part], key.parts[part].descending);
                match (&definition.columns[column].data_type, cells[column]) {
                    // An index on an ENUM serves equality only.
                    (DataType::Enum(labels), Cell::Stored(bytes)) => {
                        let Value::UInt(index) = columns.storage(column).decode(bytes)? else {
                            return Ok(());
                        };
                        let later =
                            if descending { 0..index } else { index + 1..labels.len() as u64 + 1 };
                        let tests = String::from_iter(
                            later.map(|n| format!(" OR {}={n}", columns.name(column))),
                        );
                        write!(sql, "(FALSE{tests})");
                        Ok(())
                    }
                    (_, cell) => {
                        columns.comparison(sql, column, if descending { "<" } else { ">" }, cell)
                    }
                }
            })?;
        }
        let order = self.identity.iter().zip(&key.parts).map(|(&column, part)| {
            format!("t.{}{}", columns.name(column), if part.descending { " DESC" } else { "" })
        });
        write!(sql, " ORDER BY {}", Vec::from_iter(order).join(","));
        Ok(sql)
    }

    /// The part of a piece that is exact now, and whether that covers all its keys. `None` if the
    /// read must be repeated.
    pub fn settle(
        self,
        piece: Piece,
        touched: &Touched,
        parents: &[Link],
    ) -> Result<Option<(Chunk, bool)>> {
        let Piece { table, mut rows, permit } = piece;
        let (mut after, mut covered) = (self.after, 0);
        let total = rows.changes;
        let first = rows.rows().next();
        if let Some(event) = first {
            let (layout, stored) = (event.event.layout.clone(), self.table.stored());
            let (mut writer, mut kept) = (RowsWriter::new(&layout, &stored), 0);
            let (mut cells, mut key) = (Vec::new(), Vec::new());
            for change in event.changes()? {
                let Some(row) = change?.after else { continue };
                row.read(&mut cells);
                key.clear();
                write_key(&mut key, &cells, &self.identity);
                match touched.keys.get(&key[..]) {
                    Some(false) => break,
                    Some(true) => {}
                    None if touched.may_have_cascaded(&cells, parents) => break,
                    None => {
                        writer.push_row(row);
                        kept += 1;
                    }
                }
                after.get_or_insert_default().clone_from(&key);
                covered += 1;
            }
            rows = segment(table, layout.clone(), writer.finish(), kept);
        }
        if touched.is_spoiled || covered == 0 && total > 0 {
            return Ok(None);
        }
        let phase = Phase::Chunks { after, rows: self.rows_done + covered as u64 };
        Ok(Some((Chunk { table, rows, phase, _permit: permit }, covered == total)))
    }
}
