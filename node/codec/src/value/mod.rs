//! Column values, exactly: none passes through a calendar, a time zone or a wider float.

mod decimal;
pub mod json;
mod temporal;
pub mod text;

use std::borrow::Cow;

pub use decimal::Decimal;
pub use temporal::{DateTime, Time};

use crate::{
    Cursor, Malformed, Result,
    cursor::{big_endian, little_endian, sign_extend},
    schema::{Column, DataType, StringKind},
};

/// How a column's values are encoded in a row. Widths are in bytes.
///
/// Invariant: built only by [`Storage::of`], or equal to such a one but for `length_width`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Integer {
        width: u8,
        unsigned: bool,
    },
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit {
        width: u8,
    },
    Year,
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    Enum {
        width: u8,
    },
    Set {
        width: u8,
    },
    /// Strings and geometry. BINARY(n) is stored without the zeros that pad it to `padded_to`.
    Bytes {
        length_width: u8,
        padded_to: u8,
    },
    Json {
        length_width: u8,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Int(i64),
    /// Also a BIT, a YEAR, an ENUM's index or a SET's bitmap.
    UInt(u64),
    Float(f32),
    Double(f64),
    Decimal(Decimal),
    Date(DateTime),
    Time(Time),
    DateTime(DateTime),
    /// In UTC.
    Timestamp(DateTime),
    /// In the column's character set.
    Bytes(Cow<'a, [u8]>),
    Json(json::Json<'a>),
}

impl Storage {
    pub fn of(column: &Column) -> Self {
        match column.data_type {
            DataType::Integer { width, unsigned } => Self::Integer { width, unsigned },
            DataType::Float => Self::Float,
            DataType::Double => Self::Double,
            DataType::Decimal { precision, scale } => Self::Decimal { precision, scale },
            DataType::Bit { bits } => Self::Bit { width: bits.div_ceil(8) },
            DataType::Year => Self::Year,
            DataType::Date => Self::Date,
            DataType::Time { digits } => Self::Time { digits },
            DataType::DateTime { digits } => Self::DateTime { digits },
            DataType::Timestamp { digits } => Self::Timestamp { digits },
            DataType::Enum(ref labels) => Self::Enum { width: 1 + u8::from(labels.len() > 255) },
            DataType::Set(ref labels) => match labels.len().div_ceil(8) {
                width @ ..=4 => Self::Set { width: width as u8 },
                _ => Self::Set { width: 8 },
            },
            DataType::String { kind: StringKind::Fixed, length } if column.is_binary() => {
                Self::Bytes { length_width: 4, padded_to: length as u8 }
            }
            DataType::String { .. } | DataType::Geometry => {
                Self::Bytes { length_width: 4, padded_to: 0 }
            }
            DataType::Json => Self::Json { length_width: 4 },
        }
    }

    /// The size of every value, unless values carry their own length.
    #[inline]
    fn width(self) -> Option<usize> {
        Some(match self {
            Self::Integer { width, .. }
            | Self::Bit { width }
            | Self::Enum { width }
            | Self::Set { width } => width.into(),
            Self::Float => 4,
            Self::Double => 8,
            Self::Decimal { precision, scale } => decimal::width(precision, scale),
            Self::Year => 1,
            Self::Date => 3,
            Self::Time { digits } => 3 + temporal::fraction_width(digits),
            Self::DateTime { digits } => 5 + temporal::fraction_width(digits),
            Self::Timestamp { digits } => 4 + temporal::fraction_width(digits),
            Self::Bytes { .. } | Self::Json { .. } => return None,
        })
    }

    #[inline]
    pub(crate) fn take<'a>(self, cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
        match self {
            Self::Bytes { length_width, .. } | Self::Json { length_width } => {
                cursor.prefixed(length_width.into())
            }
            _ => cursor.take(self.width().unwrap_or_default()),
        }
    }

    /// Decodes the bytes of a [`Cell::Stored`](crate::row::Cell::Stored).
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Value<'_>> {
        if self.width().is_some_and(|width| width != bytes.len()) {
            return Err(Malformed::new("a value has the wrong size for its column"));
        }
        Ok(match self {
            Self::Integer { width, unsigned: false } => {
                Value::Int(sign_extend(little_endian(bytes), width.into()))
            }
            Self::Integer { .. } | Self::Enum { .. } | Self::Set { .. } => {
                Value::UInt(little_endian(bytes))
            }
            Self::Float => Value::Float(f32::from_bits(little_endian(bytes) as u32)),
            Self::Double => Value::Double(f64::from_bits(little_endian(bytes))),
            Self::Decimal { precision, scale } => {
                Value::Decimal(Decimal::decode(bytes, precision, scale)?)
            }
            Self::Bit { .. } => Value::UInt(big_endian(bytes)),
            Self::Year if bytes[0] == 0 => Value::UInt(0),
            Self::Year => Value::UInt(1900 + u64::from(bytes[0])),
            Self::Date => Value::Date(DateTime::decode_date(bytes)),
            Self::Time { .. } => Value::Time(Time::decode(bytes)),
            Self::DateTime { .. } => Value::DateTime(DateTime::decode(bytes)),
            Self::Timestamp { .. } => Value::Timestamp(DateTime::decode_timestamp(bytes)),
            Self::Bytes { padded_to, .. } if bytes.len() < padded_to.into() => {
                let mut padded = bytes.to_vec();
                padded.resize(padded_to.into(), 0);
                Value::Bytes(padded.into())
            }
            Self::Bytes { .. } => Value::Bytes(bytes.into()),
            Self::Json { .. } => Value::Json(json::Json::decode(bytes)?),
        })
    }
}
