//! Parses the statements that a binlog holds, as far as they bear on tables.
//!
//! Expressions are skipped by their brackets. A clause that is not known is an error, because it
//! might change a column. The text itself is never regenerated: the parser leaves [`Mark`]s, so
//! that a target can replace a few spans and run the rest as it was typed.

mod alter;
mod column;
mod lexer;
mod parser;
mod statement;
mod table;

use std::ops::Range;

pub use lexer::{Dialect, Lexer, Token, TokenKind};
use lontra_shared::TableName;

use crate::{
    Result,
    schema::{CharsetClause, DataType, ForeignKey, Generated, Key},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Xid {
    pub global: Vec<u8>,
    pub branch: Vec<u8>,
    pub format: u32,
}

#[derive(Debug, PartialEq)]
pub enum Statement {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    XaCommit(Xid),
    XaRollback(Xid),
    Ddl(Ddl),
    /// Rows changed by a statement, with its table if it plainly names just one.
    Write(Option<TableName>),
    /// Logged only by sessions that log statements. It hides any table of the same name from them.
    CreateTemporary(TableName),
    /// Changes no table's rows or definition: views, routines, grants and the like.
    Harmless,
}

/// A body is a `Result` so that what cannot be parsed matters only on a table that is synced.
#[derive(Debug, PartialEq)]
pub enum Ddl {
    CreateSchema {
        schema: String,
        if_not_exists: bool,
        charset: CharsetClause,
    },
    AlterSchema {
        schema: String,
        charset: CharsetClause,
    },
    DropSchema(String),
    CreateTable {
        table: TableName,
        if_not_exists: bool,
        body: Result<TableBody>,
    },
    AlterTable {
        table: TableName,
        actions: Result<Vec<Action>>,
    },
    /// In order: each step sees the names that the one before left.
    RenameTables(Vec<(TableName, TableName)>),
    DropTables(Vec<TableName>),
    Truncate(TableName),
}

impl Ddl {
    /// The tables that it creates, changes, renames or drops, under their old and new names.
    pub fn tables(&self) -> Vec<&TableName> {
        match self {
            Self::CreateSchema { .. } | Self::AlterSchema { .. } | Self::DropSchema(_) => {
                Vec::new()
            }
            Self::CreateTable { table, .. } | Self::Truncate(table) => vec![table],
            Self::AlterTable { table, actions } => {
                let others = actions.iter().flatten().filter_map(|action| match action {
                    Action::RenameTable(other) | Action::ExchangePartition(other) => Some(other),
                    _ => None,
                });
                [table].into_iter().chain(others).collect()
            }
            Self::RenameTables(steps) => steps.iter().flat_map(|(from, to)| [from, to]).collect(),
            Self::DropTables(tables) => tables.iter().collect(),
        }
    }

    /// The schema that it creates, changes or drops.
    pub fn schema(&self) -> Option<&str> {
        match self {
            Self::CreateSchema { schema, .. }
            | Self::AlterSchema { schema, .. }
            | Self::DropSchema(schema) => Some(schema),
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum TableBody {
    Defined(Vec<Action>),
    Like(TableName),
    /// `CREATE TABLE … SELECT`, logged as a statement.
    Selected,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    AddColumn(ColumnClause),
    ChangeColumn {
        old: String,
        new: ColumnClause,
    },
    RenameColumn {
        old: String,
        new: String,
    },
    DropColumn(String),
    /// `ALTER COLUMN … SET DEFAULT` with a literal.
    SetLiteralDefault(String),
    SetVisibility {
        column: String,
        invisible: bool,
    },
    /// If the key has a clause of its own, `span` runs from the comma before it to the comma or
    /// bracket after it, and so takes in whole any `/*!…*/` comment.
    AddKey {
        key: Key,
        span: Range<usize>,
    },
    RenameKey {
        old: String,
        new: String,
    },
    DropKey(String),
    AddForeignKey(ForeignKey),
    DropForeignKey(String),
    DropCheck,
    DropConstraint(String),
    DefaultCharset(CharsetClause),
    Convert(CharsetClause),
    Engine(String),
    RenameTable(TableName),
    /// Swaps a partition's rows with this table's, and logs none of them.
    ExchangePartition(TableName),
    /// Replaces the rows with a file's, and logs none of them.
    ImportTablespace,
    DiscardTablespace,
}

#[derive(Debug, PartialEq)]
pub struct ColumnClause {
    pub name: String,
    pub data_type: DataType,
    /// The n of TEXT(n) or BLOB(n).
    pub characters: Option<u32>,
    pub charset: CharsetClause,
    pub nullable: Option<bool>,
    pub auto_increment: bool,
    pub invisible: bool,
    pub generated: Option<Generated>,
    pub formula: Vec<String>,
    pub decimals: Option<u8>,
    /// Whether the default is a literal other than zero.
    pub has_literal_default: bool,
    pub place: Option<Place>,
}

#[derive(Debug, PartialEq)]
pub enum Place {
    First,
    After(String),
}

/// A span of a statement's text that a target may have to replace.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub span: Range<usize>,
    pub kind: MarkKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MarkKind {
    /// The table that is created, altered or emptied.
    Subject,
    /// The name in `ALTER TABLE … RENAME TO`.
    NewName,
    /// Any other table.
    Table(TableName),
    Constraint(String),
    /// The value of `ENGINE`.
    Engine,
    /// The value of an option that only says how the source did the work or stores the rows.
    Preference,
    IfNotExists,
    /// The tail that a logged `CREATE TABLE … SELECT` has, ahead of its rows.
    StartTransaction,
    /// The empty span after the columns of `CREATE TABLE`, where an option can be added.
    TableOptions,
    /// A column's `COLLATE` that follows no character set.
    BareCollation,
    /// The parenthesised list of an ENUM's or SET's labels, by column.
    Labels(String),
    /// The value of a `DEFAULT`, by column.
    Default(String),
}

#[derive(Debug)]
pub struct Parsed {
    pub statement: Statement,
    /// In the order of the text.
    pub marks: Vec<Mark>,
}

/// `schema` is the session's default, for names that have none.
pub fn parse(text: &[u8], schema: &str, dialect: Dialect) -> Result<Parsed> {
    let mut parser = parser::Parser::new(text, schema, dialect);
    let statement = parser.statement()?;
    parser.marks.sort_by_key(|mark| mark.span.start);
    Ok(Parsed { statement, marks: parser.marks })
}
