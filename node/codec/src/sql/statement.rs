//! Tells statements apart, and parses the short ones.

use super::{Action, Ddl, MarkKind, Statement, TokenKind, Xid, parser::Parser};
use crate::{Malformed, Result, cursor::utf8, schema::CharsetClause};

/// What `CREATE`, `ALTER` or `DROP` may name without touching a table that the binlog covers.
const OTHER_OBJECTS: &[&str] = &[
    "ALGORITHM",
    "AGGREGATE",
    "DEFINER",
    "EVENT",
    "FUNCTION",
    "INSTANCE",
    "LOGFILE",
    "OR REPLACE",
    "PROCEDURE",
    "RESOURCE GROUP",
    "ROLE",
    "SERVER",
    "SPATIAL REFERENCE",
    "SQL SECURITY",
    "TABLESPACE",
    "TEMPORARY",
    "TRIGGER",
    "UNDO TABLESPACE",
    "USER",
    "VIEW",
];

const HARMLESS: &[&str] = &[
    "ANALYZE",
    "FLUSH",
    "GRANT",
    "INSTALL",
    "OPTIMIZE",
    "RELEASE SAVEPOINT",
    "RENAME USER",
    "REPAIR",
    "REVOKE",
    "SET DEFAULT ROLE",
    "SET PASSWORD",
    "UNINSTALL",
    "XA END",
];

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        if self.at_end() || self.at_any(HARMLESS) {
            return Ok(Statement::Harmless);
        }
        let verb = self.advance().text.to_ascii_uppercase();
        Ok(match &verb[..] {
            b"BEGIN" => Statement::Begin,
            b"COMMIT" => Statement::Commit,
            b"SAVEPOINT" => Statement::Savepoint(self.name()?),
            b"ROLLBACK" if self.eat("TO") => Statement::RollbackTo(self.name()?),
            b"ROLLBACK" => Statement::Rollback,
            b"XA" if self.eat("START") => Statement::Begin,
            b"XA" if self.eat("COMMIT") => Statement::XaCommit(self.xid()?),
            b"XA" if self.eat("ROLLBACK") => Statement::XaRollback(self.xid()?),
            b"CREATE" if self.eat("TEMPORARY TABLE") => {
                self.eat("IF NOT EXISTS");
                Statement::CreateTemporary(self.table_name()?)
            }
            b"CREATE" | b"ALTER" | b"DROP" if self.at_any(OTHER_OBJECTS) => Statement::Harmless,
            b"CREATE" => Statement::Ddl(self.create()?),
            b"ALTER" => Statement::Ddl(self.alter()?),
            b"DROP" => Statement::Ddl(self.drop()?),
            b"RENAME" => Statement::Ddl(self.rename()?),
            b"TRUNCATE" => {
                self.eat("TABLE");
                Statement::Ddl(Ddl::Truncate(self.subject()?))
            }
            b"INSERT" | b"REPLACE" | b"UPDATE" | b"DELETE" => self.write(&verb)?,
            _ => Statement::Write(None),
        })
    }

    fn create(&mut self) -> Result<Ddl> {
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let (if_not_exists, schema) = (self.eat("IF NOT EXISTS"), self.stored_name()?);
            return Ok(Ddl::CreateSchema {
                schema,
                if_not_exists,
                charset: self.schema_options()?,
            });
        }
        if self.eat("TABLE") {
            let if_not_exists = self.eat_marked("IF NOT EXISTS", MarkKind::IfNotExists);
            let table = self.subject()?;
            let body = self.table_body(&table);
            return Ok(Ddl::CreateTable { table, if_not_exists, body });
        }
        self.create_index()
    }

    fn alter(&mut self) -> Result<Ddl> {
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let options = ["DEFAULT", "CHARACTER", "CHARSET", "COLLATE", "ENCRYPTION", "READ"];
            let schema =
                if self.at_any(&options) { self.schema.clone() } else { self.stored_name()? };
            return Ok(Ddl::AlterSchema { schema, charset: self.schema_options()? });
        }
        self.expect("TABLE")?;
        let table = self.subject()?;
        let actions = self.alterations(&table);
        Ok(Ddl::AlterTable { table, actions })
    }

    fn drop(&mut self) -> Result<Ddl> {
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            self.eat("IF EXISTS");
            return Ok(Ddl::DropSchema(self.stored_name()?));
        }
        if self.eat_any(&["TABLE", "TABLES"]) {
            self.eat("IF EXISTS");
            return Ok(Ddl::DropTables(self.list(Self::table_name)?));
        }
        self.expect("INDEX")?;
        let actions = vec![Action::DropKey(self.name()?)];
        self.expect("ON")?;
        let table = self.subject()?;
        Ok(Ddl::AlterTable { table, actions: self.index_options().map(|()| actions) })
    }

    fn rename(&mut self) -> Result<Ddl> {
        if !self.eat_any(&["TABLE", "TABLES"]) {
            return Err(self.unexpected());
        }
        let step = |parser: &mut Self| {
            let from = parser.table_name()?;
            parser.expect("TO")?;
            Ok((from, parser.table_name()?))
        };
        self.list(step).map(Ddl::RenameTables)
    }

    fn schema_options(&mut self) -> Result<CharsetClause> {
        let mut charset = CharsetClause::default();
        while !self.at_end() {
            if !self.charset_option(&mut charset)? {
                self.advance();
            }
        }
        Ok(charset)
    }

    fn write(&mut self, verb: &[u8]) -> Result<Statement> {
        while self.eat_any(&["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO"])
        {
        }
        if verb == b"DELETE" && !self.eat("FROM") || self.at("(") {
            return Ok(Statement::Write(None));
        }
        let table = self.table_name()?;
        let is_alone = matches!(verb, b"INSERT" | b"REPLACE")
            || self.at_end()
            || self.at_any(&["SET", "WHERE", "ORDER", "LIMIT"]);
        Ok(Statement::Write(is_alone.then_some(table)))
    }

    /// As the server logs one: `X'6162',X'',1`.
    fn xid(&mut self) -> Result<Xid> {
        let mut part = || {
            self.expect("X")?;
            let bytes = self.hex_string()?;
            self.expect(",").map(|()| bytes)
        };
        Ok(Xid { global: part()?, branch: part()?, format: self.number::<u64>()? as u32 })
    }

    pub fn hex_string(&mut self) -> Result<Vec<u8>> {
        match self.token.kind {
            TokenKind::String => from_digits(&self.advance().text, 16),
            _ => Err(self.unexpected()),
        }
    }
}

/// The bytes of a hexadecimal or binary literal.
pub(super) fn from_digits(digits: &[u8], radix: u32) -> Result<Vec<u8>> {
    let bytes = digits.rchunks(if radix == 16 { 2 } else { 8 }).rev().map(|digits| {
        u8::from_str_radix(utf8(digits)?, radix).map_err(|_| Malformed::new("a literal is invalid"))
    });
    bytes.collect()
}
