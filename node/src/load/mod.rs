//! Load: writes the stream to a MySQL target.
//!
//! Invariant: a batch is a run of whole source transactions, and commits in one target transaction
//! with the position at its end. It is cut the moment Load is free, so it holds one transaction
//! when the source is quiet and a queue's worth under a backlog.

mod apply;
mod background;
mod batch;
mod ddl;
mod destination;
mod fence;
mod inspect;
mod lanes;
mod plan;
mod render;
mod state;
mod tables;

use std::{
    collections::{BTreeSet, HashMap, VecDeque, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

pub use fence::{Claim, is_held};
pub use inspect::Inspector;
use lontra_shared::config::Pipeline;
pub use state::{State, tables as state_tables};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use self::{
    apply::Application,
    background::{ChunkLoads, IndexBuild},
    destination::Destinations,
    fence::Fence,
    inspect::Fit,
    plan::plan,
};
use crate::{
    Progress, Result,
    catalog::{Edit, Phase, TableId},
    mysql::{Connection, Server},
    pipe::{Checkpoint, Chunk, Item, Receiver, Rows, Segment, Setup},
    position::Position,
    select::Resume,
};

/// How often a pipeline with no changes stores its position, or learns that it was deposed.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Loader {
    pipeline: Arc<Pipeline>,
    progress: Progress,
    fence: Fence,
    connection: Connection,
    lanes: Vec<Connection>,
    inspector: Inspector,
    state: State,
    /// The position that the target holds; the state's may be ahead by changeless transactions.
    saved: Option<Position>,
    destinations: Destinations,
    /// What inspection found, for tables whose definition has not changed since.
    fits: HashMap<TableId, Fit>,
    /// Whether the state is ahead of its position, and so must not be saved.
    is_amid_transaction: bool,
    /// The changes in the open target transaction, if there is one.
    uncommitted: Option<u64>,
    adopting: Vec<(TableId, Setup)>,
    to_prepare: BTreeSet<TableId>,
    to_index: BTreeSet<TableId>,
    chunks: ChunkLoads,
    index_build: Option<IndexBuild>,
}

impl Loader {
    pub async fn take_over(
        pipeline: Arc<Pipeline>,
        claim: &mut Claim,
        progress: Progress,
    ) -> Result<(Self, Resume)> {
        let (fence, mut connection, state) = Fence::take_over(pipeline.clone(), claim).await?;
        let server = Server::of(&mut connection).await?;
        ddl::prepare_session(&mut connection).await?;
        let (position, catalog) = (state.position.clone(), state.catalog.clone());
        let ids = |test: &dyn Fn(TableId, &Phase) -> bool| {
            catalog
                .tables()
                .filter(|table| test(table.id, &table.phase))
                .map(|table| table.id)
                .collect()
        };
        let loader = Self {
            to_prepare: ids(&|id, phase| {
                *phase == Phase::Pending || state.notes(id).create.is_some()
            }),
            to_index: ids(&|_, phase| *phase == Phase::Live),
            chunks: ChunkLoads::new(fence.clone(), pipeline.copy.connections, server.clone()),
            inspector: Inspector::new(server),
            saved: position.clone(),
            pipeline,
            progress,
            fence,
            connection,
            lanes: Vec::new(),
            state,
            destinations: Destinations::default(),
            fits: HashMap::new(),
            is_amid_transaction: false,
            uncommitted: None,
            adopting: Vec::new(),
            index_build: None,
        };
        let ddl_in_doubt = loader.state.intent.as_ref().map(|intent| intent.transaction);
        Ok((loader, Resume { position, catalog, ddl_in_doubt }))
    }

    /// Returns once Select has ended and all that it sent is applied, or when asked to stop.
    pub async fn run(mut self, mut receiver: Receiver, stop: &CancellationToken) -> Result<()> {
        let mut taken = VecDeque::new();
        let mut idle_at = Instant::now() + IDLE_INTERVAL;
        while !stop.is_cancelled() {
            let Some(item) = taken.pop_front() else {
                tokio::select! {
                    biased;
                    () = stop.cancelled() => {}
                    loaded = self.chunks.next() => self.note_chunk_loaded(loaded?)?,
                    built = IndexBuild::finished(&mut self.index_build) => self.note_indexes_built(built?),
                    () = sleep_until(idle_at) => {
                        self.keep_house().await?;
                        idle_at = Instant::now() + IDLE_INTERVAL;
                    }
                    item = receiver.receive() => match item {
                        Some(item) => taken.push_back(item),
                        None => break,
                    },
                }
                continue;
            };
            match item {
                Item::Segment(first) => {
                    self.apply(batch::cut(first, &mut taken, &mut receiver)).await?;
                    if taken.is_empty() && receiver.is_empty() && !self.is_amid_transaction {
                        self.progress.update(|status| status.oldest_unapplied = None);
                    }
                }
                Item::Chunk(chunk) => self.load_chunk(chunk).await?,
                Item::SchemaChange(change) => self.change_schema(*change).await?,
                Item::Adopt(setups) => (self.adopting, self.is_amid_transaction) = (setups, true),
                Item::CaughtUp => {
                    let all = Vec::from_iter(self.state.catalog.tables().map(|table| table.id));
                    stop.run_until_cancelled(self.finish_indexes(&all)).await.transpose()?;
                }
            }
        }
        self.finish_chunks().await?;
        self.keep_house().await
    }

    async fn keep_house(&mut self) -> Result<()> {
        if self.state.catalog.unfinished().is_empty() {
            self.chunks.rest();
        }
        if !self.is_amid_transaction
            && (self.state.position != self.saved || self.state.has_unsaved_tables())
        {
            return self.save().await;
        }
        self.connection.execute("DO 0").await.map(drop)
    }

    async fn apply(&mut self, mut segments: Vec<Segment>) -> Result<()> {
        let end = segments.last_mut().and_then(|segment| segment.end.take());
        let ahead = &self.state.applied_ahead;
        let rows = segments
            .iter()
            .flat_map(Segment::rows)
            .filter(|rows| !ahead.contains(&rows.event.transaction));
        let mut batch = Vec::from_iter(rows);
        let changes: usize = segments.iter().map(|segment| segment.changes).sum();
        if let Some(first) = segments.iter().find(|segment| segment.commit_micros > 0) {
            let committed = Duration::from_micros(first.commit_micros);
            self.progress.update(|status| status.oldest_unapplied = Some(committed));
        }
        let tables = self.destinations_of(&batch).await?;
        let Some(Checkpoint { position, edits }) = end else {
            self.write(&batch, &tables, Vec::new()).await?;
            *self.uncommitted.get_or_insert(0) += changes as u64;
            self.is_amid_transaction = true;
            return Ok(());
        };

        // After a rotation, the stored position must not linger in a file that may be purged.
        let is_in_same_file =
            self.saved.as_ref().is_some_and(|saved| saved.at.file == position.at.file);
        let can_wait =
            is_in_same_file && changes == 0 && edits.is_empty() && !self.is_amid_transaction;
        let mut middle = None;
        if self.may_use_lanes(changes) {
            match self.pipeline.lanes {
                1 => middle = lanes::appends::middle(&batch, &tables),
                _ => batch = self.apply_in_lanes(&batch, &tables).await?,
            }
        }
        self.advance(position, edits).await?;
        if !can_wait {
            let epilogue = self.state.save();
            match middle {
                Some(middle) => {
                    self.write_halves(batch.split_at(middle), &tables, epilogue).await?
                }
                None => self.write(&batch, &tables, epilogue).await?,
            }
            self.commit(changes as u64).await?;
            debug!(changes, position = %self.state.reached(), "committed");
        }
        self.tend_tables().await
    }

    /// Also waits for chunks that must be in before the batch's changes.
    async fn destinations_of(&mut self, batch: &[Rows<'_>]) -> Result<Destinations> {
        let mut tables = Destinations::default();
        for rows in batch {
            if let Entry::Vacant(entry) = tables.entry(rows.event.table) {
                let destination = entry.insert(self.destination(rows.event.table).await?);
                if self.chunks.has_family(destination.family) {
                    self.finish_chunks().await?;
                }
            }
        }
        Ok(tables)
    }

    /// Moves the state in memory to a checkpoint.
    async fn advance(&mut self, position: Position, edits: Vec<Edit>) -> Result<()> {
        if !edits.is_empty() {
            self.finish_chunks().await?;
            edits.into_iter().try_for_each(|edit| self.edit(edit))?;
        }
        let setups = std::mem::take(&mut self.adopting);
        self.adopt(setups, &position.server).await?;
        // The stored coordinates can be past DDL that a dump by GTID has yet to send.
        let has_moved = self.state.position.as_ref() != Some(&position);
        self.state.intent.take_if(|intent| has_moved && position.at >= intent.transaction);
        self.state.applied_ahead.retain(|transaction| *transaction > position.at);
        self.state.position = Some(position);
        Ok(())
    }

    async fn tend_tables(&mut self) -> Result<()> {
        if self.state.intent.is_none() {
            if !self.to_prepare.is_empty() {
                self.prepare_tables().await?;
                self.save().await?;
            }
            self.build_indexes();
        }
        Ok(())
    }

    async fn write(
        &mut self,
        batch: &[Rows<'_>],
        tables: &Destinations,
        epilogue: Vec<render::Statement>,
    ) -> Result<()> {
        let (server, source) = (&self.inspector.server, self.state.reached());
        let mut application = Application::new(&mut self.connection, server, source, epilogue);
        application.continues = self.uncommitted.is_some();
        application.run(|mode| plan(batch, tables, mode)).await
    }

    async fn commit(&mut self, changes: u64) -> Result<()> {
        self.connection.execute("COMMIT").await?;
        let changes = changes + self.uncommitted.take().unwrap_or_default();
        self.is_amid_transaction = false;
        self.saved.clone_from(&self.state.position);
        self.progress.update(|status| {
            status.changes += changes;
            status.position = self.saved.as_ref().map(Position::to_string);
        });
        Ok(())
    }

    /// Commits the state alone.
    async fn save(&mut self) -> Result<()> {
        let epilogue = self.state.save();
        self.write(&[], &Destinations::default(), epilogue).await?;
        self.commit(0).await
    }

    async fn load_chunk(&mut self, chunk: Chunk) -> Result<()> {
        let table = self.destination(chunk.table).await?;
        if self.chunks.is_full() {
            let loaded = self.chunks.next().await?;
            self.note_chunk_loaded(loaded)?;
        }
        let source = self.state.reached().clone();
        self.chunks.start(chunk, table, source);
        Ok(())
    }

    fn note_chunk_loaded(&mut self, (id, phase): (TableId, Phase)) -> Result<()> {
        self.edit(Edit::Put(Arc::new(self.state.catalog[id].in_phase(phase))))
    }

    async fn finish_chunks(&mut self) -> Result<()> {
        while !self.chunks.is_idle() {
            let loaded = self.chunks.next().await?;
            self.note_chunk_loaded(loaded)?;
        }
        Ok(())
    }
}
