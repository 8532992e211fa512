//! MySQL's JSON, which has more types than JSON's text can show.

mod binary;
mod edit;
mod text;

use std::borrow::Cow;

pub use edit::{Edit, Operation, edits};
pub use text::types_query;

use super::{DateTime, Decimal, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    /// In the server's order: by the key's length, then its bytes.
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
    Decimal(Decimal),
    Date(DateTime),
    Time(Time),
    DateTime(DateTime),
    Timestamp(DateTime),
    /// A BLOB, BINARY or BIT, with the [code](crate::binlog::column_type) of the type it had.
    Opaque {
        column_type: u8,
        bytes: Cow<'a, [u8]>,
    },
}

/// The server allows 100 levels.
const DEPTH_MAX: usize = 101;
