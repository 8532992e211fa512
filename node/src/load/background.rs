//! Work that runs beside the stream on connections of its own: chunks, and put-off indexes.

use std::{collections::VecDeque, future::pending, sync::Arc};

use lontra_codec::schema::same_name;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info};

use super::{
    apply::Application,
    ddl::execute_leniently,
    destination::Destination,
    fence::{Fence, Slot},
    plan::plan_chunk,
};
use crate::{
    Result,
    catalog::{Phase, Table, TableId},
    crash_site,
    mysql::{
        Connection, Server,
        sql::{qualified, text},
    },
    pipe::Chunk,
    pipeline::joined,
    position::Position,
};

type Task<T> = AbortOnDropHandle<Result<T>>;

fn spawn<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
    AbortOnDropHandle::new(tokio::spawn(work.in_current_span()))
}

/// Loads chunks in parallel, and reports them in order.
pub struct ChunkLoads {
    fence: Fence,
    server: Server,
    /// By slot; a connection is opened when it is first needed.
    idle: Vec<(usize, Option<Connection>)>,
    running: VecDeque<Load>,
}

struct Load {
    table: Arc<Destination>,
    phase: Phase,
    slot: usize,
    task: Task<Connection>,
}

impl ChunkLoads {
    pub fn new(fence: Fence, connections: usize, server: Server) -> Self {
        let idle = (0..connections).rev().map(|slot| (slot, None)).collect();
        Self { fence, server, idle, running: VecDeque::new() }
    }

    pub fn is_full(&self) -> bool {
        self.idle.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn has_family(&self, family: TableId) -> bool {
        self.running.iter().any(|load| load.table.family == family)
    }

    pub fn start(&mut self, chunk: Chunk, table: Arc<Destination>, source: Position) {
        let (slot, connection) = self.idle.pop().expect("callers wait for a free slot");
        let (fence, server) = (self.fence.clone(), self.server.clone());
        let (destination, phase) = (table.clone(), chunk.phase.clone());
        let task = spawn(async move {
            let chunk = chunk; // its permit lasts until it is loaded
            let mut connection = match connection {
                Some(connection) => connection,
                None => fence.connect(Slot::Copy(slot)).await?,
            };
            if let Some(rows) = chunk.rows.rows().next() {
                let mut application =
                    Application::new(&mut connection, &server, &source, Vec::new());
                application.run(|mode| plan_chunk(rows, &destination, mode)).await?;
                connection.execute("COMMIT").await?;
                crash_site("chunk_loaded_cursor_not_saved");
            }
            Ok(connection)
        });
        self.running.push_back(Load { table, phase, slot, task });
    }

    /// Waits for the oldest chunk, and returns the phase that its table has reached. Safe to cancel.
    pub async fn next(&mut self) -> Result<(TableId, Phase)> {
        let Some(oldest) = self.running.front_mut() else { return pending().await };
        let connection = joined((&mut oldest.task).await);
        let Load { table, phase, slot, .. } =
            self.running.pop_front().expect("it was just awaited");
        self.idle.push((slot, Some(connection?)));
        Ok((table.table.id, phase))
    }

    /// Closes the connections, which most pipelines will not need again.
    pub fn rest(&mut self) {
        self.idle.iter_mut().for_each(|(_, connection)| *connection = None);
    }
}

/// Builds one table's indexes at a time, while the table takes writes.
pub struct IndexBuild {
    pub table: TableId,
    task: Task<()>,
}

impl IndexBuild {
    pub fn start(fence: Fence, table: Arc<Table>, indexes: Vec<(String, String)>) -> Self {
        let id = table.id;
        let task = spawn(async move {
            let mut connection = fence.connect(Slot::Indexes).await?;
            let built = build_indexes(&mut connection, &table, indexes).await;
            built.map_err(|fault| fault.while_doing("building indexes").in_table(&table.target))
        });
        Self { table: id, task }
    }

    /// Safe to cancel.
    pub async fn finished(build: &mut Option<Self>) -> Result<TableId> {
        let Some(Self { table, task }) = build else { return pending().await };
        let outcome = joined(task.await).map(|()| *table);
        *build = None;
        outcome
    }
}

async fn build_indexes(
    connection: &mut Connection,
    table: &Table,
    mut indexes: Vec<(String, String)>,
) -> Result<()> {
    // A crash may have come between building them and noting it.
    let (schema, name) = (text(&table.target.schema), text(&table.target.table));
    let listing = format!(
        "SELECT index_name FROM information_schema.statistics WHERE table_schema = {schema} AND table_name = {name}"
    );
    let present = connection.query(listing).await?;
    indexes.retain(|(name, _)| !present.iter().any(|row| same_name(&row.text(0), name)));
    if !indexes.is_empty() {
        info!(table = %table.target, indexes = indexes.len(), "building indexes");
        let clauses = Vec::from_iter(indexes.iter().map(|(_, clause)| format!("ADD {clause}")));
        execute_leniently(
            connection,
            &format!("ALTER TABLE {} {}", qualified(&table.target), clauses.join(", ")),
        )
        .await?;
        crash_site("indexes_built_not_noted");
    }
    Ok(())
}
