//! XA transactions, whose rows are logged when they are prepared but count only once they commit.
//!
//! Nothing here is stored: after a restart, the binlog is searched for what was prepared earlier.

use std::collections::HashMap;

use lontra_codec::sql::Xid;
use lontra_shared::TableName;
use tracing::info;

use super::{
    source::Source,
    transaction::{Outcome, TransactionReader, Work},
};
use crate::{Fault, Result, fault::START_OVER, position::Coordinates};

const MEMORY_MAX: usize = 8 << 20;

#[derive(Default)]
pub struct Prepared(HashMap<Xid, Work>);

impl Prepared {
    pub fn hold(&mut self, xid: Xid, mut work: Work) -> Result<()> {
        let held: usize = self.0.values().map(|work| work.rows.in_memory()).sum();
        if held + work.rows.in_memory() > MEMORY_MAX {
            work.rows.spill()?;
        }
        self.0.insert(xid, work);
        Ok(())
    }

    pub fn forget(&mut self, xid: &Xid) {
        self.0.remove(xid);
    }

    /// The work of a transaction that commits at `commit`.
    pub async fn take(
        &mut self,
        xid: &Xid,
        commit: Coordinates,
        source: &mut Source,
        is_wanted: impl Fn(&TableName) -> bool,
    ) -> Result<Work> {
        if let Some(work) = self.0.remove(xid) {
            return Ok(work);
        }
        for (start, size) in source.files().await?.iter().rev() {
            if start.at.file > commit.file {
                continue;
            }
            info!(file = start.file, "searching for an XA transaction that was prepared earlier");
            let end = commit.min(Coordinates { offset: *size, ..start.at });
            let mut reader = TransactionReader::open(source, start).await?;
            let mut open = Self::default();
            while let Some(transaction) = reader.next_through(end, &is_wanted).await? {
                match transaction.outcome {
                    _ if transaction.end == commit => {}
                    Outcome::Prepare(xid) => open.hold(xid, transaction.work)?,
                    Outcome::CommitPrepared(xid) | Outcome::RollbackPrepared(xid) => {
                        open.forget(&xid)
                    }
                    Outcome::Commit => {}
                }
            }
            let found = open.0.remove(xid);
            if start.at.file == commit.file {
                // The others are open at this very point, and are spared a search of their own.
                self.0.extend(open.0);
            }
            if let Some(work) = found {
                return Ok(work);
            }
        }
        let name = xid.global.escape_ascii();
        let cause = format!("XA transaction '{name}' commits rows whose binlog has been purged");
        Err(Fault::halt(cause, START_OVER))
    }
}
