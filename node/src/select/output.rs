//! Select's end of the pipe: the position and catalog reached, and the changes not yet sent.

use std::sync::Arc;

use lontra_codec::row::{Changes, Layout, RowsKind};

use crate::{
    Result,
    catalog::{Catalog, TableId},
    pipe::{Checkpoint, Item, RowsEvent, Segment, Sender},
    position::{Coordinates, Position},
};

/// A segment ends with the transaction that takes it past this weight, or at twice that.
const SEGMENT_WEIGHT: usize = 1 << 20;

/// A rows event of a synced table.
#[derive(Clone, Copy)]
pub struct TableRows<'a> {
    pub table: TableId,
    pub layout: &'a Arc<Layout>,
    pub kind: RowsKind,
    pub foreign_key_checks: bool,
    pub body: &'a [u8],
}

impl<'a> TableRows<'a> {
    pub fn changes(&self) -> Result<Changes<'a>> {
        Ok(Changes::new(self.kind, self.layout, self.body)?)
    }
}

pub struct Output {
    pub catalog: Catalog,
    /// Just after the last whole transaction.
    pub position: Position,
    sender: Sender,
    segment: Segment,
    /// How many of the segment's events lie before `position`; `None` if later ones have been sent.
    whole_events: Option<usize>,
    /// Whether the position or the segment has changed since the last checkpoint.
    is_ahead: bool,
}

impl Output {
    pub fn new(catalog: Catalog, position: Position, sender: Sender) -> Self {
        let segment = Segment::default();
        Self { catalog, position, sender, segment, whole_events: Some(0), is_ahead: true }
    }

    pub async fn push(
        &mut self,
        rows: TableRows<'_>,
        transaction: Coordinates,
        commit_micros: u64,
    ) -> Result<()> {
        let segment = &mut self.segment;
        segment.changes +=
            rows.changes()?.try_fold(0, |count, change| change.map(|_| count + 1))?;
        if segment.events.is_empty() {
            segment.commit_micros = commit_micros;
        }
        let TableRows { table, kind, foreign_key_checks, .. } = rows;
        let body = segment.bytes.len()..segment.bytes.len() + rows.body.len();
        segment.bytes.extend_from_slice(rows.body);
        let layout = rows.layout.clone();
        segment.events.push(RowsEvent {
            table,
            layout,
            kind,
            foreign_key_checks,
            transaction,
            body,
        });
        if segment.weight() >= 2 * SEGMENT_WEIGHT {
            self.whole_events = None;
            self.send_segment(None).await?;
        }
        Ok(())
    }

    /// Declares all that was pushed, and the catalog, to be as of `position`.
    pub async fn reach_boundary(&mut self) -> Result<()> {
        let was_split = self.whole_events.replace(self.segment.events.len()).is_none();
        self.is_ahead = true;
        if was_split || self.catalog.has_edits() || self.segment.weight() >= SEGMENT_WEIGHT {
            self.checkpoint().await?;
        }
        Ok(())
    }

    /// Sends what has gathered. Call at a boundary only.
    pub async fn checkpoint(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_ahead) || self.catalog.has_edits() {
            let edits = self.catalog.take_edits();
            self.whole_events = Some(0);
            self.send_segment(Some(Checkpoint { position: self.position.clone(), edits })).await?;
        }
        Ok(())
    }

    /// Sends the whole transactions that precede a fault, and drops the rest.
    pub async fn abandon(mut self) {
        if let Some(whole) = self.whole_events {
            self.segment.events.truncate(whole);
            self.catalog.take_edits();
            _ = self.checkpoint().await;
        }
    }

    /// Sends an item ahead of what has gathered.
    pub async fn send(&mut self, item: Item) -> Result<()> {
        if let Item::SchemaChange(_) | Item::Adopt(_) = item {
            // Load commits these with the next checkpoint, so a fault must not send one.
            self.whole_events = None;
        }
        self.sender.send(item).await
    }

    async fn send_segment(&mut self, end: Option<Checkpoint>) -> Result<()> {
        let mut segment = Segment { end, ..std::mem::take(&mut self.segment) };
        segment.bytes.shrink_to_fit();
        segment.events.shrink_to_fit();
        self.sender.send(Item::Segment(segment)).await
    }
}
