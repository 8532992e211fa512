//! What a pipeline is doing, for whoever shows it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use lontra_shared::TableName;

use crate::Fault;

/// Written by the stages, and read at any time.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Status>>);

#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Row changes committed by this process.
    pub changes: u64,
    /// Tables whose rows are being read now.
    pub copies: BTreeMap<TableName, TableCopy>,
    pub tables: usize,
    pub tables_to_copy: usize,
    /// The last position committed.
    pub position: Option<String>,
    /// What the pipeline is waiting out.
    pub fault: Option<Fault>,
    /// When the source committed the oldest change that is read but not applied, since 1970.
    pub(crate) oldest_unapplied: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TableCopy {
    pub rows: u64,
    /// From the source's statistics.
    pub estimated_rows: u64,
}

impl Status {
    /// By this machine's clock against the source's.
    pub fn lag(&self) -> Duration {
        let committed = self.oldest_unapplied.map(|since| SystemTime::UNIX_EPOCH + since);
        committed.and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }
}

impl Progress {
    pub fn status(&self) -> Status {
        self.update(|status| status.clone())
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
