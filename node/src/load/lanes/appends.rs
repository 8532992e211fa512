//! Writes the two halves of a batch of inserts at once, and commits them in order.
//!
//! Inserts alone never depend on each other, and a reader sees the first half and then both, which
//! are states that the source had. So this needs nobody's consent, unlike other uses of lanes.

use std::time::Duration;

use lontra_codec::row::RowsKind;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::transactions;
use crate::{
    Result, crash_site,
    load::{Loader, apply::Application, destination::Destinations, plan::plan, render::Statement},
    pipe::Rows,
};

/// A smaller batch is done before a second connection could help.
const BYTES_MIN: usize = 64 << 10;
/// The first half may be waiting, behind somebody's DDL, for a lock that the second holds.
const PATIENCE: Duration = Duration::from_secs(5);

/// Where to cut the batch, if it is all inserts and has a boundary near its middle.
pub fn middle(batch: &[Rows], tables: &Destinations) -> Option<usize> {
    let is_append = |rows: &Rows| {
        rows.event.kind == RowsKind::Insert && !tables[&rows.event.table].is_customised
    };
    let bytes: usize = batch.iter().map(|rows| rows.event.body.len()).sum();
    if bytes < BYTES_MIN || !batch.iter().all(is_append) {
        return None;
    }
    let mut passed = 0;
    let halfway = batch.iter().find(|rows| {
        passed += rows.event.body.len();
        passed * 2 > bytes
    })?;
    Some(batch.partition_point(|rows| rows.event.transaction < halfway.event.transaction))
        .filter(|&cut| cut > 0)
}

impl Loader {
    /// Commits the first half, and leaves the second in the open transaction.
    pub(in crate::load) async fn write_halves(
        &mut self,
        (first, second): (&[Rows<'_>], &[Rows<'_>]),
        tables: &Destinations,
        epilogue: Vec<Statement>,
    ) -> Result<()> {
        self.open_lanes(1).await?;
        let Self { lanes, connection, state, inspector, .. } = self;
        let application = |connection, epilogue| {
            Application::new(connection, &inspector.server, state.reached(), epilogue)
        };
        let mut ahead = application(&mut lanes[0], state.save_lane(0, &transactions(first)));
        let mut behind = application(connection, epilogue);
        let first_has_ended = CancellationToken::new();
        let write_first = async {
            let _guard = first_has_ended.drop_guard_ref();
            ahead.run(|mode| plan(first, tables, mode)).await?;
            ahead.connection.execute("COMMIT").await
        };
        let write_second = async {
            let written = behind.run(|mode| plan(second, tables, mode)).await;
            if written.is_ok() && timeout(PATIENCE, first_has_ended.cancelled()).await.is_ok() {
                return Ok(true);
            }
            match written {
                Err(fault) if fault.server_code().is_none() && fault.table().is_none() => {
                    Err(fault)
                }
                _ => behind.roll_back().await.map(|()| false),
            }
        };
        let (first_outcome, is_second_written) = tokio::join!(write_first, write_second);
        first_outcome?;
        crash_site("first_half_committed");
        if !is_second_written? {
            behind.run(|mode| plan(second, tables, mode)).await?;
        }
        Ok(())
    }
}
