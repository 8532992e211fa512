//! A model of a table: what it takes to read its rows and to know which of them can collide.

mod alter;
mod collation;
mod keys;

pub use alter::Defaults;
pub use collation::{CharsetClause, Collations, charset_of};
use lontra_shared::TableName;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub columns: Vec<Column>,
    /// The primary key first, then those that could stand in for it.
    pub keys: Vec<Key>,
    pub foreign_keys: Vec<ForeignKey>,
    /// For columns that are added without one.
    pub collation: String,
    /// In lower case.
    pub engine: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    /// Of strings, ENUM and SET.
    pub collation: Option<String>,
    pub nullable: bool,
    pub auto_increment: bool,
    pub invisible: bool,
    pub generated: Option<Generated>,
    /// The tokens of its expression or default as first declared, less brackets and character sets.
    pub formula: Vec<String>,
    /// The d of FLOAT(m,d) or DOUBLE(m,d), to which values are rounded.
    pub decimals: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Generated {
    Virtual,
    Stored,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataType {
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
        bits: u8,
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
    /// Binary types too: they have the collation `binary`.
    String {
        kind: StringKind,
        length: u32,
    },
    Enum(Vec<String>),
    Set(Vec<String>),
    Json,
    Geometry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StringKind {
    /// CHAR and BINARY, whose length counts characters.
    Fixed,
    /// VARCHAR and VARBINARY, whose length counts characters.
    Variable,
    /// TEXT and BLOB, whose length counts bytes.
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// Empty in a statement that leaves naming to the server.
    pub name: String,
    pub kind: KeyKind,
    pub parts: Vec<KeyPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyKind {
    Primary,
    Unique,
    Plain,
    /// Made by the server for a foreign key, and dropped by it once another key serves.
    Implicit,
    /// FULLTEXT or SPATIAL.
    Search,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyPart {
    /// `None` for an expression.
    pub column: Option<String>,
    pub prefix: Option<u32>,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    /// Empty in a statement that leaves naming to the server.
    pub name: String,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub on_delete: Reaction,
    pub on_update: Reaction,
}

/// What a change to a parent row does to its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reaction {
    Restrict,
    Cascade,
    SetNull,
}

/// Whether two names of a column, key or constraint are the same to the server.
pub fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// The name that a constraint takes when its table is renamed, if the server named it.
pub fn renamed_constraint(name: &str, table: &str, new_table: &str) -> Option<String> {
    let suffix = name.strip_prefix(table)?;
    (suffix.starts_with("_ibfk_") || suffix.starts_with("_chk_"))
        .then(|| [new_table, suffix].concat())
}

impl TableDefinition {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|candidate| same_name(&candidate.name, column))
    }

    pub fn positions(&self, columns: &[String]) -> Vec<usize> {
        columns.iter().filter_map(|column| self.position(column)).collect()
    }

    /// The position of each part's column; `None` for an expression.
    pub fn key_columns(&self, key: &Key) -> impl Iterator<Item = Option<usize>> {
        key.parts.iter().map(|part| self.position(part.column.as_ref()?))
    }

    /// The key that tells every row from every other, if there is one.
    pub fn identity(&self) -> Option<&Key> {
        let identifies = |column: Option<usize>| {
            let column = column.map(|column| &self.columns[column]);
            column.is_some_and(|c| !c.nullable && c.generated != Some(Generated::Virtual))
        };
        self.keys.iter().find(|key| key.is_unique() && self.key_columns(key).all(identifies))
    }

    /// Whether a generated column reads a TIMESTAMP, and so may depend on the writer's time zone.
    pub fn generates_from_instants(&self) -> bool {
        let generated = self.columns.iter().filter(|column| column.generated.is_some());
        let mut inputs = generated.flat_map(|column| self.positions(&column.formula));
        inputs.any(|input| matches!(self.columns[input].data_type, DataType::Timestamp { .. }))
    }

    /// Whether a snapshot hides later changes, and foreign keys are enforced.
    pub fn is_innodb(&self) -> bool {
        self.engine == "innodb"
    }
}

impl Column {
    pub fn charset(&self) -> Option<&str> {
        self.collation.as_deref().map(charset_of)
    }

    pub fn is_binary(&self) -> bool {
        self.charset() == Some("binary")
    }

    /// Whether values that the server holds equal always have equal bytes.
    pub fn compares_as_bytes(&self) -> bool {
        match self.data_type {
            DataType::Float | DataType::Double | DataType::Json => false,
            DataType::String { .. } => self.is_binary(),
            _ => true,
        }
    }
}

impl Key {
    pub fn is_unique(&self) -> bool {
        matches!(self.kind, KeyKind::Primary | KeyKind::Unique)
    }
}

impl ForeignKey {
    /// Whether the server changes child rows, which it does without logging them.
    pub fn cascades(&self) -> bool {
        self.on_delete != Reaction::Restrict || self.on_update != Reaction::Restrict
    }
}
