//! The event that says how a table's rows are laid out. It names no columns, so it can only
//! confirm a definition that is known from elsewhere.

use lontra_shared::TableName;

use crate::{
    Cursor, Malformed, Result,
    cursor::utf8,
    row::Layout,
    schema::{Collations, DataType, TableDefinition},
    value::Storage,
};

/// The server's codes for column types.
pub mod column_type {
    pub const TINYINT: u8 = 1;
    pub const SMALLINT: u8 = 2;
    pub const INT: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const OLD_TIMESTAMP: u8 = 7;
    pub const BIGINT: u8 = 8;
    pub const MEDIUMINT: u8 = 9;
    pub const DATE: u8 = 10;
    pub const OLD_TIME: u8 = 11;
    pub const OLD_DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const TIMESTAMP: u8 = 17;
    pub const DATETIME: u8 = 18;
    pub const TIME: u8 = 19;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const TINYBLOB: u8 = 249;
    pub const MEDIUMBLOB: u8 = 250;
    pub const LONGBLOB: u8 = 251;
    pub const BLOB: u8 = 252;
    pub const CHAR: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

#[derive(Clone, Copy, Debug)]
pub struct TableMap<'a> {
    /// What the rows events that follow call this table.
    pub table_id: u64,
    /// The names and columns. Maps with equal descriptions mean the same.
    pub description: &'a [u8],
}

impl<'a> TableMap<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor(body);
        let (table_id, _flags) = (cursor.uint(6)?, cursor.take(2)?);
        Ok(Self { table_id, description: cursor.0 })
    }

    pub fn name(&self) -> Result<TableName> {
        take_name(&mut Cursor(self.description))
    }

    /// The layout of the rows that follow, or why they do not fit the definition.
    pub fn layout(&self, definition: &TableDefinition, collations: &Collations) -> Result<Layout> {
        let mut cursor = Cursor(self.description);
        take_name(&mut cursor)?;
        let (types, mut parameters) = (cursor.packed_bytes()?, Cursor(cursor.packed_bytes()?));
        let _nullable = cursor.take(types.len().div_ceil(8))?;
        if types.len() != definition.columns.len() {
            let (logged, known) = (types.len(), definition.columns.len());
            return Err(Malformed::new(format!("it has {logged} columns, not {known}")));
        }
        let mut extras = Extras::parse(cursor)?;
        let layout = types.iter().zip(&definition.columns).map(|(&code, column)| {
            let expected = Storage::of(column);
            let unsigned = extras.next_sign(code);
            let logged = storage(code, &mut parameters, unsigned, expected)?;
            let is_string = matches!(column.data_type, DataType::String { .. });
            let charset = is_string.then(|| extras.next_collation()).flatten();
            let charset = charset.map(|id| collations.charset_of_id(id)).transpose()?;
            if widest(logged) != expected || charset.is_some_and(|c| Some(c) != column.charset()) {
                return Err(Malformed::new(format!("column {} has another type", column.name)));
            }
            Ok(logged)
        });
        layout.collect::<Result<_>>().map(Layout)
    }
}

fn take_name(cursor: &mut Cursor) -> Result<TableName> {
    let mut part = || {
        let part = utf8(cursor.packed_bytes()?)?;
        cursor.take(1).map(|_nul| part)
    };
    Ok(TableName::new(part()?, part()?))
}

fn widest(storage: Storage) -> Storage {
    match storage {
        Storage::Bytes { padded_to, .. } => Storage::Bytes { length_width: 4, padded_to },
        Storage::Json { .. } => Storage::Json { length_width: 4 },
        other => other,
    }
}

/// What the event leaves unsaid is taken from `expected`.
fn storage(
    code: u8,
    parameters: &mut Cursor,
    unsigned: Option<bool>,
    expected: Storage,
) -> Result<Storage> {
    use column_type::*;
    let unsigned = unsigned.unwrap_or(matches!(expected, Storage::Integer { unsigned: true, .. }));
    let integer = |width| Storage::Integer { width, unsigned };
    let mut next = || parameters.byte();
    let length_width = |width| match width {
        1..=4 => Ok(width),
        _ => Err(Malformed::new("a BLOB's length has an invalid width")),
    };
    Ok(match code {
        TINYINT => integer(1),
        SMALLINT => integer(2),
        MEDIUMINT => integer(3),
        INT => integer(4),
        BIGINT => integer(8),
        FLOAT => next().map(|_size| Storage::Float)?,
        DOUBLE => next().map(|_size| Storage::Double)?,
        DECIMAL => Storage::Decimal { precision: next()?, scale: next()? },
        BIT => Storage::Bit { width: u8::from(next()? > 0).saturating_add(next()?) },
        YEAR => Storage::Year,
        DATE => Storage::Date,
        TIME => Storage::Time { digits: next()? },
        DATETIME => Storage::DateTime { digits: next()? },
        TIMESTAMP => Storage::Timestamp { digits: next()? },
        VARCHAR => {
            let (_low, high) = (next()?, next()?);
            Storage::Bytes { length_width: 1 + u8::from(high > 0), padded_to: 0 }
        }
        BLOB | GEOMETRY => Storage::Bytes { length_width: length_width(next()?)?, padded_to: 0 },
        JSON => Storage::Json { length_width: length_width(next()?)? },
        CHAR => match (next()?, next()?) {
            (ENUM, width) => Storage::Enum { width },
            (SET, width) => Storage::Set { width },
            (real_type, length) => {
                let is_binary = matches!(expected, Storage::Bytes { padded_to: 1.., .. });
                // A CHAR of more than 255 bytes hides the high bits of its length in its type.
                let length_width = 1 + u8::from(real_type != CHAR);
                Storage::Bytes { length_width, padded_to: if is_binary { length } else { 0 } }
            }
        },
        _ => return Err(Malformed::new(format!("column type {code} is not supported"))),
    })
}

/// The optional metadata, which has an entry only for each column that it can apply to.
#[derive(Default)]
struct Extras<'a> {
    signs: &'a [u8],
    signs_used: usize,
    default_collation: Option<u16>,
    /// By position among the string columns.
    collations: Vec<(usize, u16)>,
    strings_used: usize,
}

impl<'a> Extras<'a> {
    fn parse(mut cursor: Cursor<'a>) -> Result<Self> {
        let mut extras = Self::default();
        while !cursor.is_empty() {
            let (kind, mut field) = (cursor.byte()?, Cursor(cursor.packed_bytes()?));
            match kind {
                1 => extras.signs = field.0,
                2 => {
                    extras.default_collation = Some(field.packed()? as u16);
                    while !field.is_empty() {
                        extras.collations.push((field.packed()? as usize, field.packed()? as u16));
                    }
                }
                3 => {
                    while !field.is_empty() {
                        extras.collations.push((extras.collations.len(), field.packed()? as u16));
                    }
                }
                _ => {}
            }
        }
        Ok(extras)
    }

    fn next_sign(&mut self, code: u8) -> Option<bool> {
        use column_type::*;
        if !matches!(code, TINYINT..=DOUBLE | BIGINT | MEDIUMINT | YEAR | DECIMAL) {
            return None;
        }
        let index = self.signs_used;
        self.signs_used += 1;
        self.signs.get(index / 8).map(|byte| byte << (index % 8) >= 0x80)
    }

    fn next_collation(&mut self) -> Option<u16> {
        let listed = self.collations.iter().find(|(index, _)| *index == self.strings_used);
        self.strings_used += 1;
        listed.map(|(_, id)| *id).or(self.default_collation)
    }
}
