//! The stored form of JSON. A container is a count, a size, a table of keys, a table of values
//! and then the data; its numbers are two bytes wide when it is small and four when it is large.

use super::{DEPTH_MAX, Json};
use crate::{
    Cursor, Malformed, Result,
    binlog::column_type,
    cursor::{put_little_endian, sign_extend, utf8},
    value::{DateTime, Decimal, Time},
};

const SMALL_OBJECT: u8 = 0;
const LARGE_OBJECT: u8 = 1;
const SMALL_ARRAY: u8 = 2;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

fn invalid() -> Malformed {
    Malformed::new("a JSON document is invalid")
}

impl<'a> Json<'a> {
    pub fn decode(document: &'a [u8]) -> Result<Self> {
        // A NOT NULL column that was given no value holds nothing, which reads as JSON's null.
        let Some((&tag, data)) = document.split_first() else { return Ok(Self::Null) };
        Decoder { values_left: document.len() }.value(tag, Cursor(data), 0)
    }

    pub(in crate::value) fn encode(&self) -> Vec<u8> {
        let mut document = vec![0];
        document[0] = self.encode_data(&mut document);
        document
    }

    /// Appends the data, and returns its tag.
    fn encode_data(&self, out: &mut Vec<u8>) -> u8 {
        let mut fixed = |tag, bytes: &[u8]| {
            out.extend_from_slice(bytes);
            tag
        };
        match self {
            Self::Null => fixed(LITERAL, &[0]),
            Self::Bool(value) => fixed(LITERAL, &[2 - u8::from(*value)]),
            Self::Int(number) => fixed(INT64, &number.to_le_bytes()),
            Self::UInt(number) => fixed(UINT64, &number.to_le_bytes()),
            Self::Double(number) => fixed(DOUBLE, &number.to_le_bytes()),
            Self::String(text) => {
                put_sized(out, text.as_bytes());
                STRING
            }
            Self::Array(items) => {
                put_container(out, &[], items.iter());
                LARGE_ARRAY
            }
            Self::Object(members) => {
                let keys = Vec::from_iter(members.iter().map(|(key, _)| &**key));
                put_container(out, &keys, members.iter().map(|(_, value)| value));
                LARGE_OBJECT
            }
            Self::Decimal(decimal) => {
                let mut bytes = vec![decimal.precision(), decimal.scale()];
                decimal.encode(&mut bytes, decimal.precision()).expect("it fits its own precision");
                put_opaque(out, column_type::DECIMAL, &bytes)
            }
            Self::Date(at) => put_opaque(out, column_type::DATE, &at.packed().to_le_bytes()),
            Self::Time(at) => put_opaque(out, column_type::OLD_TIME, &at.packed().to_le_bytes()),
            Self::DateTime(at) => {
                put_opaque(out, column_type::OLD_DATETIME, &at.packed().to_le_bytes())
            }
            Self::Timestamp(at) => {
                put_opaque(out, column_type::OLD_TIMESTAMP, &at.packed().to_le_bytes())
            }
            Self::Opaque { column_type, bytes } => put_opaque(out, *column_type, bytes),
        }
    }
}

fn put_container<'a>(
    out: &mut Vec<u8>,
    keys: &[&str],
    values: impl ExactSizeIterator<Item = &'a Json<'a>>,
) {
    let start = out.len();
    let offset = |out: &Vec<u8>| ((out.len() - start) as u32).to_le_bytes();
    put_little_endian(out, values.len() as u64, 4);
    let (key_table, value_table) = (start + 8, start + 8 + 6 * keys.len());
    out.resize(value_table + 5 * values.len(), 0);
    for (entry, key) in (key_table..).step_by(6).zip(keys) {
        let at = offset(out);
        out[entry..entry + 4].copy_from_slice(&at);
        out[entry + 4..entry + 6].copy_from_slice(&(key.len() as u16).to_le_bytes());
        out.extend_from_slice(key.as_bytes());
    }
    for (entry, value) in (value_table..).step_by(5).zip(values) {
        let mut at = offset(out);
        out[entry] = value.encode_data(out);
        if out[entry] == LITERAL {
            at = [out.pop().unwrap_or_default(), 0, 0, 0];
        }
        out[entry + 1..entry + 5].copy_from_slice(&at);
    }
    let size = offset(out);
    out[start + 4..start + 8].copy_from_slice(&size);
}

fn put_opaque(out: &mut Vec<u8>, column_type: u8, bytes: &[u8]) -> u8 {
    out.push(column_type);
    put_sized(out, bytes);
    OPAQUE
}

/// Bytes after their length, which has seven bits to a byte.
fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}

fn take_sized<'a>(data: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = data.byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return data.take(length);
        }
    }
    Err(invalid())
}

struct Decoder {
    /// Damaged offsets can make a few bytes describe a vast tree.
    values_left: usize,
}

impl Decoder {
    fn value<'a>(&mut self, tag: u8, mut data: Cursor<'a>, depth: usize) -> Result<Json<'a>> {
        self.values_left = self.values_left.checked_sub(1).ok_or_else(invalid)?;
        let width = || 2 << ((tag - INT16) / 2);
        Ok(match tag {
            SMALL_OBJECT..=LARGE_ARRAY if depth < DEPTH_MAX => self.container(tag, data, depth)?,
            LITERAL => match data.byte()? {
                0 => Json::Null,
                truth @ (1 | 2) => Json::Bool(truth == 1),
                _ => return Err(invalid()),
            },
            INT16 | INT32 | INT64 => Json::Int(sign_extend(data.uint(width())?, width())),
            UINT16 | UINT32 | UINT64 => Json::UInt(data.uint(width())?),
            DOUBLE => Json::Double(f64::from_bits(data.uint(8)?)),
            STRING => Json::String(utf8(take_sized(&mut data)?)?.into()),
            OPAQUE => opaque(data.byte()?, take_sized(&mut data)?)?,
            _ => return Err(invalid()),
        })
    }

    fn container<'a>(&mut self, tag: u8, data: Cursor<'a>, depth: usize) -> Result<Json<'a>> {
        let is_object = matches!(tag, SMALL_OBJECT | LARGE_OBJECT);
        let width = if matches!(tag, SMALL_OBJECT | SMALL_ARRAY) { 2 } else { 4 };
        let mut tables = data;
        let count = tables.uint(width)? as usize;
        let whole = { data }.take(tables.uint(width)? as usize)?;
        let at = |offset: u64| whole.get(offset as usize..).map(Cursor).ok_or_else(invalid);
        let mut keys = Cursor(tables.take(if is_object { count * (width + 2) } else { 0 })?);
        let entries = tables.take(count * (width + 1))?;

        let values = entries.chunks_exact(width + 1).map(|entry| {
            let (tag, mut slot) = (entry[0], Cursor(&entry[1..]));
            let is_inline = (LITERAL..=if width == 2 { UINT16 } else { UINT32 }).contains(&tag);
            self.value(tag, if is_inline { slot } else { at(slot.uint(width)?)? }, depth + 1)
        });
        if !is_object {
            return values.collect::<Result<_>>().map(Json::Array);
        }
        let members = values.map(|value| {
            let key = at(keys.uint(width)?)?.take(keys.uint(2)? as usize)?;
            Ok((utf8(key)?.into(), value?))
        });
        members.collect::<Result<_>>().map(Json::Object)
    }
}

fn opaque(column_type: u8, bytes: &[u8]) -> Result<Json<'_>> {
    let mut cursor = Cursor(bytes);
    let mut packed = || cursor.uint(8).map(|packed| packed as i64);
    Ok(match column_type {
        column_type::DECIMAL => match bytes {
            [precision, scale, digits @ ..] => {
                Json::Decimal(Decimal::decode(digits, *precision, *scale)?)
            }
            _ => return Err(invalid()),
        },
        column_type::DATE => Json::Date(DateTime::from_packed(packed()?)),
        column_type::OLD_TIME => Json::Time(Time::from_packed(packed()?)),
        column_type::OLD_DATETIME => Json::DateTime(DateTime::from_packed(packed()?)),
        column_type::OLD_TIMESTAMP => Json::Timestamp(DateTime::from_packed(packed()?)),
        _ => Json::Opaque { column_type, bytes: bytes.into() },
    })
}
