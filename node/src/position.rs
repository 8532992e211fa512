//! Places in a source's binlog.

use std::fmt;

use lontra_codec::Malformed;
use lontra_shared::GtidSet;
use serde::{Deserialize, Serialize};

/// Comparable within one server only. A transaction is known by the coordinates of its end.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Coordinates {
    /// The number that ends the file's name.
    pub file: u32,
    pub offset: u64,
}

impl Coordinates {
    /// Where a file's first event is.
    pub const FIRST_OFFSET: u64 = 4;

    pub fn new(file: &str, offset: u64) -> Result<Self, Malformed> {
        match file.rsplit('.').next().map(str::parse) {
            Some(Ok(file)) => Ok(Self { file, offset }),
            _ => Err(Malformed::new(format!("{file} is not the name of a binlog file"))),
        }
    }
}

/// A boundary between transactions, and all that it takes to resume there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The source's `server_uuid`.
    pub server: String,
    pub file: String,
    /// When the file was made, or zero. It tells a file from a namesake made after a reset.
    pub file_created: u32,
    pub at: Coordinates,
    /// What lies behind. If known, it is what a stream resumes by.
    pub gtids: Option<GtidSet>,
}

impl Position {
    pub fn in_file(server: &str, file: &str, offset: u64) -> Result<Self, Malformed> {
        let at = Coordinates::new(file, offset)?;
        Ok(Self { server: server.into(), file: file.into(), file_created: 0, at, gtids: None })
    }

    /// Names other coordinates on the same server.
    pub fn describe(&self, at: Coordinates) -> String {
        let stem = self.file.rsplit_once('.').map_or("", |(stem, _)| stem);
        format!("{stem}.{:06}:{}", at.file, at.offset)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(self.at))
    }
}
