//! Copies tables while the stream runs, without locking them.
//!
//! A background task reads; this module merges what it read into the stream at a point where it is
//! exact. A keyed table goes by [`chunks`], which resume after a crash. Tables that chunks cannot
//! serve go by one [`snapshot`]: those with no key, and cycles of cascading foreign keys.
//!
//! Parents are finished before their children begin. So a parent row is always at the target when
//! its cascade must run there, and the target's own foreign keys do the work.

mod chunks;
mod focus;
mod read;
mod snapshot;

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use lontra_codec::{binlog::GtidEvent, row::RowsKind};
use lontra_shared::config::Pipeline;
pub use snapshot::needs_consent;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info, warn};

use self::{
    chunks::{Chunks, Touched},
    focus::{Focus, restore_order},
    read::{Piece, Reader},
    snapshot::{HeldBack, Opened},
};
use super::{
    Source,
    output::{Output, TableRows},
};
use crate::{
    Fault, Progress, Result,
    catalog::{Catalog, Edit, Phase, TableId},
    pipe::{Chunk, Item},
    position::Coordinates,
    relations::Relations,
};

/// A table whose copy had to start over this often goes by snapshot.
const REWINDS_MAX: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(5);

pub struct Copier {
    reader: Reader,
    progress: Progress,
    focus: Option<Focus>,
    job: Option<Job>,
    /// Leave to start the next job.
    permit: Option<OwnedSemaphorePermit>,
    not_before: Instant,
    rewinds: HashMap<TableId, u32>,
}

/// One read, and what the stream has done since it began.
struct Job {
    window: Window,
    reports: mpsc::Receiver<Report>,
    /// Waits for the stream to reach it.
    report: Option<Report>,
    _task: AbortOnDropHandle<()>,
}

enum Window {
    Chunk(Touched),
    Snapshot(HeldBack),
}

struct Report {
    /// The end of the binlog after the read.
    valid_at: Coordinates,
    news: News,
}

enum News {
    Chunk {
        piece: Piece,
        is_last: bool,
    },
    Opened(Opened),
    Piece(Piece),
    Finished,
    /// Writers were in the way.
    Busy,
    /// It stands only if the stream meets no DDL that explains it.
    Failed(Fault),
}

impl Copier {
    pub fn new(
        pipeline: Arc<Pipeline>,
        source: &Source,
        catalog: &mut Catalog,
        progress: Progress,
    ) -> Self {
        progress.update(|status| status.copies.clear());
        let mut copier = Self {
            reader: Reader::new(pipeline, source.server.clone(), progress.clone()),
            progress,
            focus: None,
            job: None,
            permit: None,
            not_before: Instant::now(),
            rewinds: HashMap::new(),
        };
        // No snapshot outlives its connection.
        let all = Vec::from_iter(catalog.unfinished().iter().copied());
        copier.reconsider(catalog, &all, &[]);
        copier
    }

    /// Call after the catalog's tables have changed. Any read of a `touched` table is void.
    pub fn reconsider(
        &mut self,
        catalog: &mut Catalog,
        touched: &[TableId],
        to_copy_again: &[TableId],
    ) {
        let focused =
            Vec::from_iter(self.focus.iter().flat_map(|focus| &focus.tables).map(|t| t.id));
        let is_void = focused.iter().any(|id| touched.contains(id));
        for &id in touched.iter().chain(focused.iter().filter(|_| is_void)) {
            if catalog.get(id).is_some_and(|table| table.phase == Phase::Snapshot) {
                catalog.set_phase(id, Phase::Pending);
            }
        }
        for &id in to_copy_again {
            info!(table = %catalog[id].source, "copying the table again, since the target cannot repeat what was done to it");
            catalog.set_phase(id, Phase::Pending);
        }
        if !catalog.unfinished().is_empty() {
            restore_order(catalog);
        }
        self.refocus(catalog, is_void);
    }

    fn refocus(&mut self, catalog: &mut Catalog, is_void: bool) {
        let is_restless = |id| self.rewinds.get(&id).is_some_and(|&rewinds| rewinds >= REWINDS_MAX);
        let next =
            (!catalog.unfinished().is_empty()).then(|| Focus::next(catalog, is_restless)).flatten();
        match (&mut self.focus, next) {
            (Some(focus), Some(next)) if !is_void && focus.is_like(&next) => {}
            (_, next) => {
                self.job = None;
                for table in
                    std::mem::replace(&mut self.focus, next).iter().flat_map(|focus| &focus.tables)
                {
                    self.progress.update(|status| status.copies.remove(&table.source));
                    if catalog.get(table.id).is_some_and(|table| table.phase == Phase::Snapshot) {
                        catalog.set_phase(table.id, Phase::Pending);
                    }
                }
            }
        }
        let counts = (catalog.tables().len(), catalog.unfinished().len());
        self.progress.update(|status| (status.tables, status.tables_to_copy) = counts);
    }

    /// Waits until [`Self::advance`] has something to do. Safe to cancel.
    pub async fn wait(&mut self) {
        match (&mut self.job, &self.focus) {
            (Some(job @ Job { report: None, .. }), _) => job.report = Some(job.receive().await),
            (None, Some(_)) => {
                sleep_until(self.not_before).await;
                self.permit = Some(self.reader.permit().await);
            }
            _ => pending().await,
        }
    }

    /// Call at a boundary.
    pub async fn advance(&mut self, reached: Coordinates, output: &mut Output) -> Result<()> {
        if let Some(permit) = self.permit.take() {
            self.start(permit, output);
        } else if let Some(report) =
            self.job.as_mut().and_then(|job| job.report.take_if(|r| reached >= r.valid_at))
        {
            self.act(report, output).await?;
        } else {
            return Ok(());
        }
        output.reach_boundary().await
    }

    fn start(&mut self, permit: OwnedSemaphorePermit, output: &mut Output) {
        let Some(focus) = &self.focus else { return };
        let (sender, reports) = mpsc::channel(1);
        let (reader, seen) = (self.reader.clone(), output.position.gtids.clone());
        let (window, task) = if focus.by_snapshot {
            let read = snapshot::read(reader, focus.tables.clone(), seen, focus.failures, sender);
            (Window::Snapshot(HeldBack::default()), tokio::spawn(read.in_current_span()))
        } else {
            let id = focus.tables[0].id;
            if output.catalog[id].phase == Phase::Pending {
                output.catalog.set_phase(id, Phase::Chunks { after: None, rows: 0 });
            }
            let chunks = Chunks::of(output.catalog[id].clone());
            let rows = focus.rows.min(self.reader.rows_max());
            let read = chunks.read(reader, rows, seen, permit, sender);
            (Window::Chunk(Touched::default()), tokio::spawn(read.in_current_span()))
        };
        self.job = Some(Job { window, reports, report: None, _task: AbortOnDropHandle::new(task) });
    }

    async fn act(&mut self, report: Report, output: &mut Output) -> Result<()> {
        let (Some(job), Some(focus)) = (&mut self.job, &mut self.focus) else { return Ok(()) };
        match (report.news, &mut job.window) {
            (News::Failed(fault), _) => {
                return Err(fault.while_doing("copying").in_table(&focus.tables[0].source));
            }
            (News::Chunk { piece, is_last }, Window::Chunk(touched)) => {
                let table = output.catalog[piece.table].clone();
                self.not_before = Instant::now() + self.reader.pause_after(piece.rows.changes);
                let next_rows = piece.rows_to_fill(focus.rows);
                let Some((chunk, is_whole)) = Chunks::of(table.clone()).settle(
                    piece,
                    touched,
                    output.catalog.relations().parents(table.id),
                )?
                else {
                    self.retry();
                    return Ok(());
                };
                (focus.rows, focus.failures, self.job) = (next_rows, 0, None);
                // Load stores the new phase itself, once the chunk is in.
                output.catalog.apply(Edit::Put(Arc::new(table.in_phase(chunk.phase.clone()))));
                output.checkpoint().await?;
                output.send(Item::Chunk(chunk)).await?;
                if is_last && is_whole {
                    self.finish(&mut output.catalog);
                }
            }
            (News::Opened(opened), Window::Snapshot(held)) => {
                match held.accept(opened, report.valid_at) {
                    true => focus
                        .tables
                        .iter()
                        .for_each(|table| output.catalog.set_phase(table.id, Phase::Snapshot)),
                    false => self.retry(),
                }
            }
            (News::Piece(Piece { table, rows, permit }), _) => {
                output
                    .send(Item::Chunk(Chunk {
                        table,
                        rows,
                        phase: Phase::Snapshot,
                        _permit: permit,
                    }))
                    .await?;
            }
            (News::Finished, Window::Snapshot(held)) => {
                if held.is_empty() || focus.tables[0].definition.is_innodb() {
                    std::mem::take(held).release(output).await?;
                    self.finish(&mut output.catalog);
                } else {
                    // Other engines have no snapshots: the read may have seen some of the changes.
                    output.catalog.set_phase(focus.tables[0].id, Phase::Pending);
                    self.retry();
                }
            }
            _ => self.retry(),
        }
        Ok(())
    }

    /// Drops the job, and asks for less next time, which leaves writers less to get in the way of.
    fn retry(&mut self) {
        (self.job, self.not_before) = (None, Instant::now() + RETRY_PAUSE);
        let Some(focus) = &mut self.focus else { return };
        (focus.rows, focus.failures) = (focus.rows.div_ceil(4), focus.failures + 1);
        if focus.failures % 1000 == 0 {
            let remedy = "end long transactions on it, or pause its writers for a moment";
            warn!(table = %focus.tables[0].source, if_it_lasts = remedy, "writes keep getting in the way of the copy");
        }
    }

    fn finish(&mut self, catalog: &mut Catalog) {
        for table in self.focus.iter().flat_map(|focus| &focus.tables) {
            catalog.set_phase(table.id, Phase::Live);
        }
        self.refocus(catalog, true);
    }

    /// Takes note of a transaction's rows, and returns whether they go to the target now.
    pub async fn admit(
        &mut self,
        rows: TableRows<'_>,
        opening: &GtidEvent,
        end: Coordinates,
        output: &mut Output,
    ) -> Result<bool> {
        let Some(focus) = &self.focus else { return Ok(true) };
        let table = output.catalog[rows.table].clone();
        let mut must_rewind = false;
        if focus.tables.iter().any(|focused| focused.id == rows.table) {
            match self.job.as_mut().map(|job| &mut job.window) {
                Some(Window::Snapshot(held)) => held.hold(rows, opening, end)?,
                Some(Window::Chunk(touched)) => must_rewind = touched.note(&table, rows)?,
                None if table.phase == Phase::Pending => {}
                None => must_rewind = Touched::default().note(&table, rows)?,
            }
        } else if focus.ancestors.contains(&rows.table)
            && let Some(parents) = cascades(rows, focus.tables[0].id, output.catalog.relations())?
        {
            must_rewind = rows.kind != RowsKind::Delete
                && focus.has_key_moved_by_cascade(output.catalog.relations());
            match self.job.as_mut().map(|job| &mut job.window) {
                Some(Window::Snapshot(held)) if held.is_accepted() => {
                    self.complete_snapshot(output).await?
                }
                Some(Window::Snapshot(held)) => held.note_cascade(opening, end),
                Some(Window::Chunk(touched)) => {
                    parents.into_iter().for_each(|p| touched.note_cascade(p))
                }
                None => {}
            }
        }
        if must_rewind {
            self.rewind(&mut output.catalog);
        }
        Ok(matches!(table.phase, Phase::Live | Phase::Chunks { .. }))
    }

    /// A cascade needs its children in place, so the stream waits for the rest of the snapshot.
    async fn complete_snapshot(&mut self, output: &mut Output) -> Result<()> {
        while let Some(job) = &mut self.job {
            let report = match job.report.take() {
                Some(report) => report,
                None => job.receive().await,
            };
            self.act(report, output).await?;
        }
        Ok(())
    }

    /// Reads the table from its first key again: a row that is not at the target may have moved
    /// to a key that the copy has passed.
    fn rewind(&mut self, catalog: &mut Catalog) {
        let Some(table) = self.focus.as_ref().map(|focus| catalog[focus.tables[0].id].clone())
        else {
            return;
        };
        let Phase::Chunks { after, .. } = &table.phase else { return };
        self.job = None;
        if after.is_none() {
            return;
        }
        let rewinds = self.rewinds.entry(table.id).or_default();
        *rewinds += 1;
        let from_the_start = Phase::Chunks { after: None, rows: 0 };
        catalog.set_phase(
            table.id,
            if *rewinds < REWINDS_MAX { from_the_start } else { Phase::Pending },
        );
        self.refocus(catalog, false);
    }
}

impl Job {
    async fn receive(&mut self) -> Report {
        self.reports.recv().await.expect("a read ends with a report that ends its job")
    }
}

/// `None` if no change cascades. Otherwise, for [`Touched::note_cascade`], the parent rows whose
/// cascades may reach `child`.
fn cascades(
    rows: TableRows,
    child: TableId,
    relations: &Relations,
) -> Result<Option<Vec<Option<u64>>>> {
    let (mut before, mut after, mut parents) = (Vec::new(), Vec::new(), None::<Vec<_>>);
    for change in
        rows.changes()?.filter(|_| rows.foreign_key_checks && rows.kind != RowsKind::Insert)
    {
        let change = change?;
        change.before.inspect(|row| row.read(&mut before));
        let after = change.after.map(|row| {
            row.read(&mut after);
            &after[..]
        });
        for link in
            relations.children(rows.table).iter().filter(|link| link.is_triggered(&before, after))
        {
            let parent = (link.child == child).then(|| link.digest_of_parent(&before));
            parents.get_or_insert_default().extend(parent);
        }
    }
    if let Some(parents) = &mut parents
        && relations.distant_descendants(rows.table).contains(&child)
    {
        parents.push(None);
    }
    Ok(parents)
}
