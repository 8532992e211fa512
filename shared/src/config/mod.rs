//! The channel file, as a validated model. Holding a [`Pipeline`] proves that it is well-formed.

mod env;
mod file;
mod pair;
mod start;
mod url;

use std::{collections::BTreeMap, fmt};

pub use self::{
    file::{FileError, parse},
    pair::{Pair, Pairs},
    start::Start,
    url::{MysqlUrl, Secret, Tls, TlsMode},
};
use crate::TableName;

pub const LANES_MAX: usize = 16;
pub const COPY_CONNECTIONS_MAX: usize = 16;

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub name: PipelineName,
    pub source: DataSource,
    pub target: DataSource,
    pub pairs: Pairs,
    /// Where a new pipeline begins instead of copying.
    pub start: Option<Start>,
    /// `CREATE TABLE` statements that stand in for the source's when a table is first synced.
    pub definitions: BTreeMap<TableName, String>,
    pub existing_rows: ExistingRows,
    pub allow_target_triggers: bool,
    pub lanes: usize,
    pub copy: CopyOptions,
}

/// Identifies a pipeline's state in its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PipelineName {
    pub channel: String,
    pub pipeline: String,
}

impl fmt::Display for PipelineName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.channel, self.pipeline)
    }
}

#[derive(Clone, Debug)]
pub struct DataSource {
    pub name: String,
    pub url: MysqlUrl,
    pub site: Option<String>,
}

/// What to do with a target table that holds rows before its copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExistingRows {
    #[default]
    Refuse,
    Replace,
    Merge,
}

#[derive(Clone, Debug)]
pub struct CopyOptions {
    pub chunk_rows: usize,
    pub rows_per_second: Option<usize>,
    pub connections: usize,
    /// Consent to hold up writers of a large table that must be read in one snapshot.
    pub allow_share_locks: bool,
}
