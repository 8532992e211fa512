//! Copies tables from one snapshot whose place in the binlog is known exactly, and holds their
//! later changes back until all its rows are at the target.
//!
//! A snapshot sees every transaction in `gtid_executed` as read just before it, and none past the
//! binlog's end as read just after. It is used only if none of those between touched the tables.
//! Without GTIDs, or when writers never pause, shared locks keep writers out while it is opened.

use std::{collections::HashMap, sync::Arc};

use lontra_codec::{
    Cursor,
    binlog::GtidEvent,
    row::{Layout, RowsKind},
};
use lontra_shared::{Gtid, GtidSet, config::Pipeline};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use super::{
    News, Report,
    read::{Ending, PIECE_BYTES, Piece, Reader, await_visible, select_from},
};
use crate::{
    Fault, Result,
    catalog::{Table, TableId},
    mysql::{Connection, error::LOCK_NOT_FREE, sql::qualified},
    position::Coordinates,
    select::{
        output::{Output, TableRows},
        source::{coordinates, parse_gtids, status_query},
        spool::Spool,
        survey::has_more_rows,
    },
};

/// Locking this many rows holds writers up for only a few milliseconds.
const ROWS_LOCKED_FREELY: usize = 20_000;
const TRIES_BEFORE_LOCKING: u32 = 100;
const TOUCHES_MAX: usize = 50_000;
const KINDS: [RowsKind; 4] =
    [RowsKind::Insert, RowsKind::Update, RowsKind::PartialJsonUpdate, RowsKind::Delete];

pub struct Opened {
    /// What it is sure to see; `None` if that is everything up to the binlog's end.
    visible: Option<GtidSet>,
    go_on: oneshot::Sender<()>,
}

/// The tables' changes since the read began.
#[derive(Default)]
pub struct HeldBack {
    records: Spool,
    count: usize,
    layouts: HashMap<TableId, Arc<Layout>>,
    /// Kept until the snapshot is accepted.
    touches: Vec<Touch>,
    /// Once it is, the end of the binlog that it sees.
    accepted_at: Option<Coordinates>,
}

struct Touch {
    end: Coordinates,
    gtid: Option<Gtid>,
    /// Whether it was a cascade, which cannot be held back.
    is_cascade: bool,
}

impl HeldBack {
    pub fn is_accepted(&self) -> bool {
        self.accepted_at.is_some()
    }

    /// Whether nothing has happened to the tables since the snapshot.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn hold(&mut self, rows: TableRows, opening: &GtidEvent, end: Coordinates) -> Result<()> {
        self.touch(opening, end, false);
        self.count += 1;
        self.layouts.entry(rows.table).or_insert_with(|| rows.layout.clone());
        let kind = KINDS.iter().position(|kind| *kind == rows.kind).unwrap_or_default() as u8;
        let (file, offset) = (end.file.to_le_bytes(), end.offset.to_le_bytes());
        let flags = [kind, rows.foreign_key_checks.into()];
        self.records.append_record(&[&file, &offset, &rows.table.to_le_bytes(), &flags, rows.body])
    }

    pub fn note_cascade(&mut self, opening: &GtidEvent, end: Coordinates) {
        self.touch(opening, end, true);
    }

    fn touch(&mut self, opening: &GtidEvent, end: Coordinates, is_cascade: bool) {
        if !self.is_accepted() && self.touches.len() < TOUCHES_MAX {
            self.touches.push(Touch { end, gtid: opening.gtid.clone(), is_cascade });
        }
    }

    /// Lets the read go on, if the snapshot holds exactly the changes up to `end`.
    pub fn accept(&mut self, opened: Opened, end: Coordinates) -> bool {
        let is_visible = |touch: &Touch| match (&opened.visible, &touch.gtid) {
            (Some(visible), Some(gtid)) => visible.contains(gtid),
            (visible, _) => visible.is_none(),
        };
        let touches = std::mem::take(&mut self.touches);
        let is_settled =
            |touch: &Touch| if touch.end <= end { is_visible(touch) } else { !touch.is_cascade };
        let is_exact = touches.len() < TOUCHES_MAX && touches.iter().all(is_settled);
        self.count = touches.iter().filter(|touch| touch.end > end).count();
        self.accepted_at = Some(end);
        is_exact && opened.go_on.send(()).is_ok()
    }

    pub async fn release(self, output: &mut Output) -> Result<()> {
        let mut records = self.records.into_records()?;
        while let Some(record) = records.next()? {
            let mut cursor = Cursor(record);
            let end = Coordinates { file: cursor.uint(4)? as u32, offset: cursor.uint(8)? };
            let (table, kind) = (cursor.uint(4)? as TableId, KINDS[usize::from(cursor.byte()?)]);
            let (foreign_key_checks, layout) = (cursor.byte()? != 0, &self.layouts[&table]);
            if Some(end) > self.accepted_at {
                output
                    .push(
                        TableRows { table, layout, kind, foreign_key_checks, body: cursor.0 },
                        end,
                        0,
                    )
                    .await?;
            }
        }
        Ok(())
    }
}

/// The fault for locking the table, if it is large and the user has not agreed.
pub async fn needs_consent(
    connection: &mut Connection,
    pipeline: &Pipeline,
    table: &Table,
) -> Result<Option<Fault>> {
    let is_free = pipeline.copy.allow_share_locks
        || !table.definition.is_innodb()
        || !has_more_rows(connection, &table.source, ROWS_LOCKED_FREELY).await?;
    Ok((!is_free).then(|| {
        let cause = "the table must be copied from one snapshot, since it has no key or is in a \
                     cycle of cascades; without GTIDs that holds up its writers for one scan";
        let remedy = "give the table a primary key, turn GTIDs on, or agree with \
                      `copy: { allow_share_locks: true }`";
        Fault::halt(cause, remedy).in_table(&table.source)
    }))
}

pub async fn read(
    reader: Reader,
    tables: Vec<Arc<Table>>,
    seen: Option<GtidSet>,
    failures: u32,
    reports: mpsc::Sender<Report>,
) {
    let report = match try_read(&reader, &tables, seen, failures, &reports).await {
        // Only an engine without snapshots must wait to learn what happened during the read.
        Ok(News::Finished) if tables[0].definition.is_innodb() => {
            Report { valid_at: Coordinates::default(), news: News::Finished }
        }
        Err(fault) if fault.server_code() == Some(LOCK_NOT_FREE) => {
            reader.report(Ok(News::Busy)).await
        }
        outcome => reader.report(outcome).await,
    };
    _ = reports.send(report).await;
}

async fn try_read(
    reader: &Reader,
    tables: &[Arc<Table>],
    seen: Option<GtidSet>,
    failures: u32,
    reports: &mpsc::Sender<Report>,
) -> Result<News> {
    let mut connection = reader.connect().await?;
    let mut refusal = None;
    let wants_locks =
        seen.is_none() || failures >= TRIES_BEFORE_LOCKING && failures.is_multiple_of(2);
    for table in tables.iter().filter(|_| wants_locks) {
        refusal = refusal.or(needs_consent(&mut connection, &reader.pipeline, table).await?);
    }
    let locks = match (seen, refusal) {
        (None, Some(refusal)) => return Err(refusal),
        (Some(seen), refusal) if !wants_locks || refusal.is_some() => {
            match await_visible(&mut connection, &seen).await? {
                true => None,
                false => return Ok(News::Busy),
            }
        }
        _ => Some(lock(reader, tables).await?),
    };
    let (visible, valid_at) = open(reader, &mut connection, tables).await?;
    let (go_on, accepted) = oneshot::channel();
    let opened = Opened { visible: locks.is_none().then_some(visible), go_on };
    drop(locks);
    if reports.send(Report { valid_at, news: News::Opened(opened) }).await.is_err()
        || accepted.await.is_err()
    {
        return Ok(News::Busy);
    }
    for table in tables {
        reader.announce(&mut connection, table).await?;
        connection.send(select_from(table).as_bytes()).await?;
        connection.begin_result().await?;
        let mut ending = Ending::Full;
        while let Ending::Full = ending {
            let (permit, rows) = (reader.permit().await, reader.rows_max());
            let rows = reader.piece(&mut connection, table, rows, PIECE_BYTES).await.map(
                |(rows, how)| {
                    ending = how;
                    rows
                },
            )?;
            let pause = reader.pause_after(rows.changes);
            let news = News::Piece(Piece { table: table.id, rows, permit });
            _ = reports.send(Report { valid_at, news }).await;
            sleep(pause).await;
        }
        if let Ending::Failed(fault) = ending {
            return Err(fault);
        }
    }
    connection.execute("COMMIT").await?;
    reader.keep(connection);
    Ok(News::Finished)
}

/// Shares every row and gap of the tables, until the returned connection is dropped.
async fn lock(reader: &Reader, tables: &[Arc<Table>]) -> Result<Connection> {
    let mut connection = Connection::open(&reader.pipeline.source).await?;
    let scans = String::from_iter(tables.iter().map(|table| {
        let table = qualified(&table.source);
        format!("; SELECT 1 FROM {table} USE INDEX () WHERE RAND() < 0 FOR SHARE NOWAIT")
    }));
    connection
        .execute(format!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN{scans}"))
        .await?;
    Ok(connection)
}

/// Returns what was executed before the snapshot, and the binlog's end after it.
async fn open(
    reader: &Reader,
    connection: &mut Connection,
    tables: &[Arc<Table>],
) -> Result<(GtidSet, Coordinates)> {
    // Using a table keeps DDL off it from then on, and earlier DDL lies before the end read below.
    let uses = String::from_iter(
        tables.iter().map(|t| format!("SELECT 1 FROM {} WHERE FALSE; ", qualified(&t.source))),
    );
    let statements = format!(
        "SELECT @@GLOBAL.gtid_executed; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
         START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; {uses}{}",
        status_query(&reader.server)
    );
    match &connection.query(statements).await?[..] {
        [executed, status] => Ok((parse_gtids(&executed.text(0))?, coordinates(status)?)),
        _ => Err(crate::mysql::error::not_mysql(connection.peer())),
    }
}
