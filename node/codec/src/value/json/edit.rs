//! What `binlog_row_value_options = PARTIAL_JSON` logs in place of a document.

use super::Json;
use crate::{Cursor, Malformed, Result, cursor::utf8};

#[derive(Debug, PartialEq)]
pub struct Edit<'a> {
    pub path: &'a str,
    pub operation: Operation<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Operation<'a> {
    Replace(Json<'a>),
    Insert(Json<'a>),
    Remove,
}

/// Decodes a [`Cell::JsonEdits`](crate::row::Cell::JsonEdits), in the order to apply.
pub fn edits(bytes: &[u8]) -> Result<Vec<Edit<'_>>> {
    let mut cursor = Cursor(bytes);
    let mut edits = Vec::new();
    while !cursor.is_empty() {
        let (code, path) = (cursor.byte()?, utf8(cursor.packed_bytes()?)?);
        let operation = match code {
            0 => Operation::Replace(Json::decode(cursor.packed_bytes()?)?),
            1 => Operation::Insert(Json::decode(cursor.packed_bytes()?)?),
            2 => Operation::Remove,
            _ => return Err(Malformed::new("a JSON edit is of an unknown kind")),
        };
        edits.push(Edit { path, operation });
    }
    Ok(edits)
}
