//! MySQL's formats: binlog events, rows, values and DDL.
//!
//! Everything here is pure. Damaged input gives [`Malformed`], never a panic.

pub mod binlog;
mod cursor;
pub mod row;
pub mod schema;
pub mod sql;
pub mod value;

pub use cursor::{Cursor, put_packed};

/// Input that is damaged, or of a form that this crate does not know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(Box<str>);

impl Malformed {
    #[cold]
    pub fn new(reason: impl Into<Box<str>>) -> Self {
        Self(reason.into())
    }
}

pub type Result<T, E = Malformed> = std::result::Result<T, E>;
