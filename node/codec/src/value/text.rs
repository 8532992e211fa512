//! Turns the result of a `SELECT` into the bytes that the binlog would hold.
//!
//! The session must have `character_set_results = binary`, so that strings arrive unconverted.

use super::{DateTime, Decimal, Storage, Time, json};
use crate::{
    Malformed, Result,
    cursor::{parse, put_little_endian, utf8},
};

/// The expressions to select for a column, given as SQL, so that its text loses nothing.
pub fn select_list(storage: Storage, column: &str) -> String {
    match storage {
        // A FLOAT prints six digits, and a DOUBLE(m,d) just d decimals.
        Storage::Float | Storage::Double => format!("{column}*1e0"),
        Storage::Timestamp { .. } => format!("UNIX_TIMESTAMP({column})"),
        Storage::Enum { .. } | Storage::Set { .. } => format!("CAST({column} AS UNSIGNED)"),
        Storage::Json { .. } => format!("{column},{}", json::types_query(column)),
        _ => column.to_owned(),
    }
}

/// Consumes one column's fields and appends its value. Returns false for NULL.
#[inline]
pub(crate) fn store<'a>(
    storage: Storage,
    fields: &mut impl Iterator<Item = Option<&'a [u8]>>,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let mut next = || fields.next().ok_or_else(|| Malformed::new("a row has too few fields"));
    let field = next()?;
    let json_types = if matches!(storage, Storage::Json { .. }) { next()? } else { None };
    let Some(field) = field else { return Ok(false) };
    match storage {
        Storage::Integer { width, unsigned: false } => {
            put_little_endian(out, parse::<i64>(utf8(field)?)? as u64, width.into());
        }
        Storage::Integer { width, .. } | Storage::Enum { width } | Storage::Set { width } => {
            put_little_endian(out, parse(utf8(field)?)?, width.into());
        }
        Storage::Float => out.extend((parse::<f64>(utf8(field)?)? as f32).to_le_bytes()),
        Storage::Double => out.extend(parse::<f64>(utf8(field)?)?.to_le_bytes()),
        Storage::Decimal { precision, scale } => match Decimal::parse(utf8(field)?)? {
            decimal if decimal.scale() == scale => decimal.encode(out, precision)?,
            _ => return Err(Malformed::new("a DECIMAL has the wrong scale")),
        },
        Storage::Bit { width } if field.len() == usize::from(width) => out.extend(field),
        Storage::Bit { .. } => return Err(Malformed::new("a BIT has the wrong width")),
        Storage::Year => out.push(parse::<u16>(utf8(field)?)?.saturating_sub(1900) as u8),
        Storage::Date => DateTime::parse(utf8(field)?)?.encode_date(out),
        Storage::Time { digits } => Time::parse(utf8(field)?)?.encode(out, digits),
        Storage::DateTime { digits } => DateTime::parse(utf8(field)?)?.encode(out, digits),
        Storage::Timestamp { digits } => DateTime::encode_timestamp(out, utf8(field)?, digits)?,
        Storage::Bytes { length_width, padded_to } => {
            let is_padding = |byte: &&u8| padded_to > 0 && **byte == 0;
            let length = field.len() - field.iter().rev().take_while(is_padding).count();
            put_little_endian(out, length as u64, length_width.into());
            out.extend_from_slice(&field[..length]);
        }
        Storage::Json { length_width } => {
            let types = utf8(json_types.unwrap_or_default())?;
            let document = json::Json::parse(utf8(field)?, types)?.encode();
            put_little_endian(out, document.len() as u64, length_width.into());
            out.extend(document);
        }
    }
    Ok(true)
}
