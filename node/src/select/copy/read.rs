//! What both kinds of copy need from the source: rows in the binlog's format, at a set pace.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use lontra_codec::{
    row::{Layout, RowsKind, RowsWriter},
    value::text::select_list,
};
use lontra_shared::{GtidSet, config::Pipeline};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{News, Report};
use crate::{
    Fault, Next, Progress, Result, TableCopy,
    catalog::{Phase, Table, TableId},
    mysql::{
        Connection, Server,
        sql::{identifier, qualified, text},
    },
    pipe::{RowsEvent, Segment},
    position::Coordinates,
    select::source::{coordinates, status_query},
};

/// What a chunk should weigh. One that reaches twice this is cut short.
pub const PIECE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Reader {
    pub pipeline: Arc<Pipeline>,
    pub server: Server,
    progress: Progress,
    idle: Arc<Mutex<Option<Connection>>>,
    permits: Arc<Semaphore>,
}

/// Rows of one table, and their place among the chunks under way.
pub struct Piece {
    pub table: TableId,
    pub rows: Segment,
    pub permit: OwnedSemaphorePermit,
}

impl Piece {
    /// How many rows like these make a chunk, growing by steps from the `asked` that gave them.
    pub fn rows_to_fill(&self, asked: usize) -> usize {
        let fitting = PIECE_BYTES * self.rows.changes / self.rows.bytes.len().max(1);
        fitting.clamp(1, asked * 4)
    }
}

/// How [`Reader::piece`] ended.
pub enum Ending {
    NoMoreRows,
    Full,
    Failed(Fault),
}

impl Reader {
    pub fn new(pipeline: Arc<Pipeline>, server: Server, progress: Progress) -> Self {
        let permits = Arc::new(Semaphore::new(pipeline.copy.connections + 1));
        Self { pipeline, server, progress, idle: Arc::default(), permits }
    }

    pub async fn permit(&self) -> OwnedSemaphorePermit {
        self.permits.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Under a rate limit, chunks are small enough to come ten a second.
    pub fn rows_max(&self) -> usize {
        let options = &self.pipeline.copy;
        options.rows_per_second.map_or(usize::MAX, |rate| rate.div_ceil(10)).min(options.chunk_rows)
    }

    pub fn pause_after(&self, rows: usize) -> Duration {
        let pause = |rate| Duration::from_secs_f64(rows as f64 / rate as f64);
        self.pipeline.copy.rows_per_second.map(pause).unwrap_or_default()
    }

    fn idle(&self) -> MutexGuard<'_, Option<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn connect(&self) -> Result<Connection> {
        let idle = self.idle().take();
        match idle {
            Some(connection) => Ok(connection),
            None => Connection::open(&self.pipeline.source).await,
        }
    }

    /// Keeps a connection that has no transaction or result open.
    pub fn keep(&self, connection: Connection) {
        *self.idle() = Some(connection);
    }

    pub async fn binlog_end(&self) -> Result<Coordinates> {
        let mut connection = self.connect().await?;
        let status = connection.query_one(status_query(&self.server)).await?;
        self.keep(connection);
        coordinates(&status)
    }

    /// Dates the outcome of a read.
    pub async fn report(&self, outcome: Result<News>) -> Report {
        let dated = match outcome {
            Err(fault) if fault.next() == Next::Retry => Err(fault),
            outcome => {
                self.binlog_end().await.map(|end| (end, outcome.unwrap_or_else(News::Failed)))
            }
        };
        let (valid_at, news) =
            dated.unwrap_or_else(|fault| (Coordinates::default(), News::Failed(fault)));
        Report { valid_at, news }
    }

    /// Starts showing a table's progress, unless it is shown already.
    pub async fn announce(&self, connection: &mut Connection, table: &Table) -> Result<()> {
        if self.progress.update(|status| status.copies.contains_key(&table.source)) {
            return Ok(());
        }
        let (schema, name) = (text(&table.source.schema), text(&table.source.table));
        let statistics = format!(
            "SELECT MAX(table_rows) FROM information_schema.tables \
             WHERE table_schema = {schema} AND table_name = {name}"
        );
        let estimated_rows = connection.query_one(statistics).await?.number(0).unwrap_or_default();
        let rows = if let Phase::Chunks { rows, .. } = table.phase { rows } else { 0 };
        self.progress.update(|status| {
            status.copies.insert(table.source.clone(), TableCopy { rows, estimated_rows })
        });
        Ok(())
    }

    /// Reads from an open result of [`select_from`].
    pub async fn piece(
        &self,
        connection: &mut Connection,
        table: &Table,
        rows_max: usize,
        bytes_max: usize,
    ) -> Result<(Segment, Ending)> {
        let (layout, columns) = (Arc::new(Layout::of(&table.definition)), table.stored());
        let (mut writer, mut count) = (RowsWriter::new(&layout, &columns), 0);
        let ending = loop {
            if count >= rows_max || writer.size() >= bytes_max {
                break Ending::Full;
            }
            match connection.next_row().await {
                Ok(Some(fields)) => writer.push(fields)?,
                Ok(None) => break Ending::NoMoreRows,
                Err(fault) => break Ending::Failed(fault),
            }
            count += 1;
        };
        self.progress.update(|status| {
            status.copies.get_mut(&table.source).map(|copy| copy.rows += count as u64)
        });
        Ok((segment(table.id, layout.clone(), writer.finish(), count), ending))
    }
}

pub fn segment(table: TableId, layout: Arc<Layout>, bytes: Vec<u8>, changes: usize) -> Segment {
    let (kind, transaction, body) = (RowsKind::Insert, Coordinates::default(), 0..bytes.len());
    let event = RowsEvent { table, layout, kind, foreign_key_checks: false, transaction, body };
    Segment {
        bytes,
        events: Vec::from_iter((changes > 0).then_some(event)),
        changes,
        ..Segment::default()
    }
}

/// `SELECT … FROM` the table, which it calls `t`.
pub fn select_from(table: &Table) -> String {
    let layout = Layout::of(&table.definition);
    let lists = table.stored().into_iter().map(|column| {
        select_list(
            layout.0[column],
            &format!("t.{}", identifier(&table.definition.columns[column].name)),
        )
    });
    format!("SELECT {} FROM {} t", Vec::from_iter(lists).join(","), qualified(&table.source))
}

/// The server sends a transaction before its rows are visible. Returns false if some of those
/// that the stream has `seen` are still not visible after a while.
pub async fn await_visible(connection: &mut Connection, seen: &GtidSet) -> Result<bool> {
    let wait = format!("SELECT WAIT_FOR_EXECUTED_GTID_SET({}, 5)", text(&seen.to_string()));
    Ok(connection.query_one(wait).await?.number(0) == Some(0))
}
