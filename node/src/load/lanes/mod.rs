//! Applies a batch on several connections.
//!
//! Each lane commits its rows with a list of its transactions, and the position follows once all
//! have. After a crash in between, the listed transactions are passed over.

pub(super) mod appends;
mod split;

use futures_util::future::join_all;

use super::{Loader, apply::Application, destination::Destinations, fence::Slot, plan::plan};
use crate::{Next, Result, crash_site, mysql::error::DEADLOCK, pipe::Rows, position::Coordinates};

/// A smaller batch does not repay the extra commit that lanes need.
const LANE_CHANGES_MIN: usize = 256;

impl Loader {
    pub(super) fn may_use_lanes(&self, changes: usize) -> bool {
        // Each lane's record replaces its last, so the last must no longer be needed.
        changes >= LANE_CHANGES_MIN
            && !self.is_amid_transaction
            && self.state.applied_ahead.is_empty()
            && self.state.catalog.unfinished().is_empty()
    }

    /// Returns the changes that are left for the main connection: those of lanes that failed.
    pub(super) async fn apply_in_lanes<'a>(
        &mut self,
        batch: &[Rows<'a>],
        tables: &Destinations,
    ) -> Result<Vec<Rows<'a>>> {
        let mut lanes = split::split(batch, tables, self.pipeline.lanes)?;
        lanes.retain(|lane| !lane.is_empty());
        if lanes.len() < 2 {
            return Ok(lanes.concat());
        }
        self.open_lanes(lanes.len()).await?;
        let (state, server) = (&self.state, &self.inspector.server);
        let runs = self.lanes.iter_mut().zip(&lanes).enumerate().map(
            async |(number, (connection, lane))| {
                let record = state.save_lane(number, &transactions(lane));
                let mut application = Application::new(connection, server, state.reached(), record);
                match application.run(|mode| plan(lane, tables, mode)).await {
                    Ok(()) => connection.execute("COMMIT").await.map(|_| &[][..]),
                    Err(fault)
                        if fault.next() == Next::Retry && fault.server_code() != Some(DEADLOCK) =>
                    {
                        Err(fault)
                    }
                    Err(_) => application.roll_back().await.map(|()| &lane[..]),
                }
            },
        );
        let mut left = join_all(runs).await.into_iter().collect::<Result<Vec<_>>>()?.concat();
        crash_site("lanes_committed_position_not_saved");
        left.sort_by_key(|rows| rows.event.transaction);
        Ok(left)
    }

    async fn open_lanes(&mut self, count: usize) -> Result<()> {
        while self.lanes.len() < count {
            self.lanes.push(self.fence.connect(Slot::Lane(self.lanes.len())).await?);
        }
        Ok(())
    }
}

fn transactions(lane: &[Rows]) -> Vec<Coordinates> {
    let mut transactions = Vec::from_iter(lane.iter().map(|rows| rows.event.transaction));
    transactions.dedup();
    transactions
}
