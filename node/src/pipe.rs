//! What Select sends to Load, in order, and the queue that carries it.

use std::{ops::Range, sync::Arc};

use lontra_codec::{
    Malformed,
    row::{Changes, Layout, RowsKind},
};
use lontra_shared::TableName;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::{
    Fault, Result,
    catalog::{Edit, Phase, TableId},
    position::{Coordinates, Position},
};

/// The most that waits in the queue, and the most that one batch takes from it. Together they are
/// nearly all of a pipeline's memory.
pub const QUEUE_BYTES: usize = 80 << 20;

/// What a change costs beyond its bytes, once it is planned.
pub const CHANGE_OVERHEAD: usize = 240;

pub enum Item {
    Segment(Segment),
    Chunk(Chunk),
    /// Opens a transaction whose checkpoint follows.
    SchemaChange(Box<SchemaChange>),
    /// Tables that the next checkpoint adds, and that may not exist at the target.
    Adopt(Vec<(TableId, Setup)>),
    /// The last item, if Select has met its goal.
    CaughtUp,
}

/// A stretch of committed changes.
#[derive(Default)]
pub struct Segment {
    pub bytes: Vec<u8>,
    pub events: Vec<RowsEvent>,
    pub changes: usize,
    /// When the source committed the first of them, in microseconds since 1970.
    pub commit_micros: u64,
    /// `None` if a large transaction goes on in the next segment.
    pub end: Option<Checkpoint>,
}

pub struct RowsEvent {
    pub table: TableId,
    pub layout: Arc<Layout>,
    pub kind: RowsKind,
    pub foreign_key_checks: bool,
    pub transaction: Coordinates,
    /// Within the segment's bytes.
    pub body: Range<usize>,
}

/// An event together with its bytes.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub event: &'a RowsEvent,
    segment: &'a Segment,
}

impl<'a> Rows<'a> {
    pub fn changes(self) -> Result<Changes<'a>, Malformed> {
        let body = &self.segment.bytes[self.event.body.clone()];
        Changes::new(self.event.kind, &self.event.layout, body)
    }
}

impl Segment {
    pub fn rows(&self) -> impl Iterator<Item = Rows<'_>> {
        self.events.iter().map(|event| Rows { event, segment: self })
    }

    pub fn weight(&self) -> usize {
        let overhead = self.events.len() * size_of::<RowsEvent>() + self.changes * CHANGE_OVERHEAD;
        self.bytes.len() + overhead + 1024
    }
}

pub struct Checkpoint {
    pub position: Position,
    /// They take effect after the segment's changes.
    pub edits: Vec<Edit>,
}

/// Copied rows, as they stand at this point of the stream.
pub struct Chunk {
    pub table: TableId,
    /// One insert event.
    pub rows: Segment,
    /// The table's phase once this chunk and those before it are loaded.
    pub phase: Phase,
    /// Few chunks are under way at once, so that changes never queue behind many.
    pub _permit: OwnedSemaphorePermit,
}

/// How to create a table at the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub schema_collation: String,
    pub create: String,
    /// Names and clauses that `create` leaves out: they are quicker to build after the rows.
    pub indexes: Vec<(String, String)>,
}

pub struct SchemaChange {
    pub transaction: Coordinates,
    /// Schemas that must exist first, each with a default collation in case it does not.
    pub schemas: Vec<(String, String)>,
    pub operation: Operation,
    /// They take effect before any rows of the same transaction.
    pub edits: Vec<Edit>,
}

/// All names are the target's.
pub enum Operation {
    Statement(Statement),
    Rename(Vec<(TableName, TableName)>),
    /// The schema is dropped only if that leaves nothing in it.
    Drop {
        tables: Vec<TableName>,
        schema: Option<String>,
    },
    /// Nothing beyond [`SchemaChange::schemas`].
    CreateSchema,
    SetSchemaCollation {
        schema: String,
        collation: String,
    },
}

pub struct Statement {
    /// In the session's client character set.
    pub sql: Vec<u8>,
    pub session: DdlSession,
    /// Every table that it names.
    pub tables: Vec<TableName>,
    /// Whether running it twice could differ from once, though definitions end as they began.
    pub shuffles_data: bool,
}

/// The source session's settings, by name where servers may number them differently.
pub struct DdlSession {
    pub logged: lontra_codec::binlog::Session,
    pub client_charset: String,
    pub connection_collation: String,
    pub default_utf8mb4_collation: Option<String>,
    /// For a named time zone, what [`zone_offsets`](crate::mysql::zone_offsets) gave at the source.
    pub zone_offsets: Option<Vec<i32>>,
    /// Whether times other than the statement's own pass through the time zone.
    pub converts_times: bool,
}

pub fn queue() -> (Sender, Receiver) {
    let (items, receiver) = mpsc::unbounded_channel();
    (Sender { items, room: Arc::new(Semaphore::new(QUEUE_BYTES)) }, Receiver { items: receiver })
}

pub struct Sender {
    items: mpsc::UnboundedSender<(Item, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

impl Sender {
    /// Waits for room. An item larger than the queue passes when the queue is empty.
    pub async fn send(&self, item: Item) -> Result<()> {
        let weight = match &item {
            Item::Segment(rows) | Item::Chunk(Chunk { rows, .. }) => rows.weight(),
            _ => 1 << 20,
        };
        let room = self.room.clone().acquire_many_owned(weight.min(QUEUE_BYTES) as u32).await;
        let sent = room.ok().and_then(|room| self.items.send((item, room)).ok());
        sent.ok_or_else(|| Fault::transient("loading has ended", "see the fault that ended it"))
    }
}

pub struct Receiver {
    items: mpsc::UnboundedReceiver<(Item, OwnedSemaphorePermit)>,
}

impl Receiver {
    /// `None` once Select has ended.
    pub async fn receive(&mut self) -> Option<Item> {
        self.items.recv().await.map(|(item, _room)| item)
    }

    pub fn try_receive(&mut self) -> Option<Item> {
        self.items.try_recv().ok().map(|(item, _room)| item)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}
