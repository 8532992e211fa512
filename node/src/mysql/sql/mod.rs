//! Names and values as SQL. All text from users and servers passes through here.
//!
//! The session must be in utf8mb4 with backslash escapes, as every [`Connection`]'s is. In that
//! character set no character holds an ASCII byte, so any bytes can be escaped one at a time.
//!
//! [`Connection`]: super::Connection

mod json;

use std::io::Write;

use lontra_codec::{
    Malformed,
    row::{Cell, Layout},
    schema::TableDefinition,
    value::{Storage, Value},
};
use lontra_shared::TableName;

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn qualified(table: &TableName) -> String {
    format!("{}.{}", identifier(&table.schema), identifier(&table.table))
}

pub fn text(text: &str) -> String {
    let mut sql = Sql::default();
    sql.quoted(text.as_bytes());
    String::from_utf8(sql.0).expect("escaping adds only ASCII")
}

/// A statement being written.
#[derive(Default)]
pub struct Sql(pub Vec<u8>);

impl Sql {
    #[inline]
    pub fn push(&mut self, sql: &str) -> &mut Self {
        self.0.extend_from_slice(sql.as_bytes());
        self
    }

    /// Lets `write!` take a statement, with no result to check.
    pub fn write_fmt(&mut self, arguments: std::fmt::Arguments) {
        self.0.write_fmt(arguments).expect("a Vec takes any write");
    }

    #[inline]
    fn integer(&mut self, number: impl itoa::Integer) {
        self.push(itoa::Buffer::new().format(number));
    }

    /// With an exponent, which makes the server read a double and not a decimal.
    fn double(&mut self, number: f64) -> Result<(), Malformed> {
        write!(self, "{number:e}");
        if number.is_finite() { Ok(()) } else { Err(Malformed::new("a number is not finite")) }
    }

    #[inline]
    fn quoted(&mut self, mut bytes: &[u8]) {
        self.0.push(b'\'');
        while let Some(special) = memchr::memchr2(b'\'', b'\\', bytes) {
            self.0.extend_from_slice(&bytes[..=special]);
            self.0.push(bytes[special]);
            bytes = &bytes[special + 1..];
        }
        self.0.extend_from_slice(bytes);
        self.0.push(b'\'');
    }

    /// Writes each item, with a separator between.
    pub fn list<T>(
        &mut self,
        separator: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        for (index, item) in items.into_iter().enumerate() {
            write(self.push(if index > 0 { separator } else { "" }), item)?;
        }
        Ok(())
    }
}

/// Writes a table's cells.
pub struct Columns {
    columns: Vec<Column>,
    layout: Layout,
}

struct Column {
    name: String,
    /// Declares a literal to be in the column's character set already, so nothing converts it.
    introducer: String,
    is_collated: bool,
    is_indexed: bool,
}

impl Columns {
    pub fn of(definition: &TableDefinition) -> Self {
        let parts = || definition.keys.iter().flat_map(|key| &key.parts);
        let columns = definition.columns.iter().map(|column| Column {
            name: identifier(&column.name),
            introducer: match column.charset().unwrap_or("binary") {
                "utf8mb4" => String::new(),
                charset => format!("_{charset}"),
            },
            is_collated: !column.compares_as_bytes(),
            is_indexed: parts().any(|part| part.column.as_ref() == Some(&column.name)),
        });
        Self { columns: columns.collect(), layout: Layout::of(definition) }
    }

    pub fn name(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    pub fn names(&self, columns: &[usize]) -> String {
        Vec::from_iter(columns.iter().map(|&column| self.name(column))).join(",")
    }

    pub fn storage(&self, column: usize) -> Storage {
        self.layout.0[column]
    }

    /// Writes an expression that stores as exactly this cell.
    #[inline]
    pub fn value(&self, sql: &mut Sql, column: usize, cell: Cell) -> Result<(), Malformed> {
        let bytes = match cell {
            Cell::Stored(bytes) => bytes,
            Cell::JsonEdits(edits) => return json::edited(sql, self.name(column), edits),
            Cell::Null | Cell::Absent => {
                sql.push(if cell == Cell::Null { "NULL" } else { "DEFAULT" });
                return Ok(());
            }
        };
        match self.storage(column).decode(bytes)? {
            Value::Int(number) => sql.integer(number),
            Value::UInt(number) => sql.integer(number),
            Value::Float(number) => sql.double(number.into())?,
            Value::Double(number) => sql.double(number)?,
            Value::Decimal(number) => write!(sql, "{number}"),
            Value::Date(date) => write!(sql, "'{}'", date.date()),
            Value::Time(time) => write!(sql, "TIME'{time}'"),
            Value::DateTime(at) | Value::Timestamp(at) => write!(sql, "'{at}'"),
            Value::Bytes(bytes) => sql.push(&self.columns[column].introducer).quoted(&bytes),
            Value::Json(document) => json::document(sql, &document)?,
        }
        Ok(())
    }

    /// Writes `column <operator> value`, which compares as the column's indexes do.
    pub fn comparison(
        &self,
        sql: &mut Sql,
        column: usize,
        operator: &str,
        cell: Cell,
    ) -> Result<(), Malformed> {
        match self.storage(column) {
            // It would be compared as a double, which has too few bits.
            Storage::Set { width: 8 } => write!(sql, "CAST({} AS UNSIGNED)", self.name(column)),
            _ => _ = sql.push(self.name(column)),
        }
        self.value(sql.push(operator), column, cell)
    }

    /// Writes a condition that holds for just these bytes, where `=` also accepts `'A'` for `'a'`.
    pub fn exact_match(
        &self,
        sql: &mut Sql,
        table: &str,
        column: usize,
        cell: Cell,
    ) -> Result<(), Malformed> {
        let name = self.name(column);
        let Cell::Stored(bytes) = cell else {
            write!(sql, "{name} IS NULL");
            return Ok(());
        };
        // `=` is avoided beside an exact test, where the optimiser would put the value in the
        // column's place.
        match self.storage(column).decode(bytes)? {
            Value::Json(document) => json::exact_match(sql, &format!("{table}.{name}"), &document),
            Value::Bytes(bytes) if self.columns[column].is_collated => {
                for operator in [">=", "<="].into_iter().filter(|_| self.columns[column].is_indexed)
                {
                    self.comparison(sql, column, operator, cell)?;
                    sql.push(" AND ");
                }
                write!(sql, "CAST({name} AS BINARY)=_binary");
                sql.quoted(&bytes);
                Ok(())
            }
            // Only its text shows the sign of a zero, which is the last byte's top bit.
            Value::Float(0.0) | Value::Double(0.0) => {
                write!(
                    sql,
                    "CONCAT({name}*1e0)='{}0'",
                    if bytes.last() == Some(&0) { "" } else { "-" }
                );
                Ok(())
            }
            _ => self.comparison(sql, column, "=", cell),
        }
    }

    /// The values of some columns, for a message.
    pub fn describe(&self, cells: &[Cell], columns: &[usize]) -> String {
        const LENGTH_MAX: usize = 300;
        let mut sql = Sql::default();
        let known = columns.iter().filter(|&&column| cells[column].is_known());
        _ = sql.list(", ", known, |sql, &column| self.comparison(sql, column, "=", cells[column]));
        sql.0.truncate(LENGTH_MAX);
        String::from_utf8_lossy(&sql.0).replace(char::is_control, "\u{fffd}")
    }
}
