//! The parts of `CREATE TABLE` that `ALTER TABLE` shares: keys, constraints and options.

use lontra_shared::TableName;

use super::{Action, Ddl, Mark, MarkKind, TableBody, parser::Parser};
use crate::{
    Result,
    schema::{CharsetClause, ForeignKey, Key, KeyKind, KeyPart, Reaction},
};

const CONSTRAINTS: &[&str] = &["PRIMARY", "UNIQUE", "FOREIGN", "CHECK"];
const QUERIES: &[&str] = &["AS", "SELECT", "IGNORE", "REPLACE", "TABLE", "VALUES", "WITH", "("];

/// Options that take one value and leave columns and keys alone.
const PLAIN_OPTIONS: &[&str] = &[
    "AUTOEXTEND_SIZE",
    "AUTO_INCREMENT",
    "AVG_ROW_LENGTH",
    "CHECKSUM",
    "COMMENT",
    "COMPRESSION",
    "CONNECTION",
    "DATA DIRECTORY",
    "DELAY_KEY_WRITE",
    "ENCRYPTION",
    "ENGINE_ATTRIBUTE",
    "INDEX DIRECTORY",
    "INSERT_METHOD",
    "KEY_BLOCK_SIZE",
    "MAX_ROWS",
    "MIN_ROWS",
    "PACK_KEYS",
    "PASSWORD",
    "SECONDARY_ENGINE",
    "SECONDARY_ENGINE_ATTRIBUTE",
    "STATS_AUTO_RECALC",
    "STATS_PERSISTENT",
    "STATS_SAMPLE_PAGES",
    "STORAGE",
    "TABLESPACE",
    "TABLE_CHECKSUM",
    "UNION",
];

impl Parser<'_> {
    pub fn table_body(&mut self, table: &TableName) -> Result<TableBody> {
        if self.eat_any(&["LIKE", "( LIKE"]) {
            return self.other_table().map(TableBody::Like);
        }
        if self.at_any(&["( SELECT", "( WITH", "( ("]) || !self.at("(") {
            return Ok(TableBody::Selected);
        }
        let mut actions = Vec::new();
        self.elements(table, &mut actions)?;
        self.marks.push(Mark { span: self.consumed..self.consumed, kind: MarkKind::TableOptions });
        let mut charset = CharsetClause::default();
        while !self.at_end() {
            if self.at_any(QUERIES) || self.at("PARTITION") && self.partitioning()? {
                return Ok(TableBody::Selected);
            }
            let is_known = self.at_end()
                || self.eat(",")
                || self.eat_marked("START TRANSACTION", MarkKind::StartTransaction)
                || self.table_option(&mut charset, &mut actions)?;
            if !is_known {
                return Err(self.unexpected());
            }
        }
        actions.extend((!charset.is_empty()).then_some(Action::DefaultCharset(charset)));
        Ok(TableBody::Defined(actions))
    }

    /// A bracketed list of columns, keys and constraints.
    pub fn elements(&mut self, table: &TableName, actions: &mut Vec<Action>) -> Result<()> {
        let mut is_first = true;
        self.bracketed(|parser| {
            let comma = usize::from(!std::mem::take(&mut is_first));
            parser.element(table, parser.consumed - comma, actions)
        })?;
        Ok(())
    }

    pub fn element(
        &mut self,
        table: &TableName,
        start: usize,
        actions: &mut Vec<Action>,
    ) -> Result<()> {
        let mut constraint = String::new();
        if self.eat("CONSTRAINT") && !self.at_any(CONSTRAINTS) {
            constraint = self.constraint_name()?;
        }
        if self.eat("CHECK") {
            return self.skip_clause();
        }
        let Some(kind) = self.key_kind() else {
            let column = self.column(table, actions)?;
            actions.push(Action::AddColumn(column));
            return Ok(());
        };
        let own_name = if self.at_any(&["(", "USING"]) { None } else { Some(self.name()?) };
        let name = match kind {
            KeyKind::Primary => "PRIMARY".to_owned(),
            KeyKind::Implicit if !constraint.is_empty() => constraint.clone(),
            _ => own_name.unwrap_or_else(|| constraint.clone()),
        };
        let key = Key { name, kind, parts: self.key_parts()? };
        if kind == KeyKind::Implicit {
            let columns = key.parts.iter().filter_map(|part| part.column.clone()).collect();
            let reference = self.reference(table)?;
            actions.push(Action::AddForeignKey(ForeignKey {
                name: constraint,
                columns,
                ..reference
            }));
        }
        self.skip_clause()?;
        actions.push(Action::AddKey { key, span: start..self.token.span.start });
        Ok(())
    }

    fn key_kind(&mut self) -> Option<KeyKind> {
        let kinds = [
            ("PRIMARY", KeyKind::Primary),
            ("UNIQUE", KeyKind::Unique),
            ("FOREIGN", KeyKind::Implicit),
            ("FULLTEXT", KeyKind::Search),
            ("SPATIAL", KeyKind::Search),
        ];
        let kind = kinds.into_iter().find_map(|(word, kind)| self.eat(word).then_some(kind));
        let has_noun = self.eat_any(&["KEY", "INDEX"]);
        kind.or(has_noun.then_some(KeyKind::Plain))
    }

    fn key_parts(&mut self) -> Result<Vec<KeyPart>> {
        self.skip_index_type()?;
        self.bracketed(|parser| {
            let (column, prefix) = match parser.at("(") {
                true => parser.skip().map(|()| (None, None))?,
                false => (Some(parser.name()?), parser.arguments()?.first().copied()),
            };
            parser.eat("ASC");
            Ok(KeyPart { column, prefix, descending: parser.eat("DESC") })
        })
    }

    fn skip_index_type(&mut self) -> Result<()> {
        if self.eat_any(&["USING", "TYPE"]) { self.skip() } else { Ok(()) }
    }

    /// `REFERENCES …`, as a foreign key that still lacks its name and columns.
    pub fn reference(&mut self, child: &TableName) -> Result<ForeignKey> {
        self.expect("REFERENCES")?;
        // A parent without a schema is in the child's, not the session's.
        let session_schema = std::mem::replace(&mut self.schema, child.schema.clone());
        let parent = self.other_table();
        self.schema = session_schema;
        let mut key = ForeignKey {
            name: String::new(),
            columns: Vec::new(),
            parent: parent?,
            parent_columns: if self.at("(") { self.bracketed(Self::name)? } else { Vec::new() },
            on_delete: Reaction::Restrict,
            on_update: Reaction::Restrict,
        };
        loop {
            if self.eat("MATCH") {
                self.skip()?;
            } else if self.eat("ON DELETE") {
                key.on_delete = self.reaction()?;
            } else if self.eat("ON UPDATE") {
                key.on_update = self.reaction()?;
            } else {
                return Ok(key);
            }
        }
    }

    fn reaction(&mut self) -> Result<Reaction> {
        if self.eat("CASCADE") {
            Ok(Reaction::Cascade)
        } else if self.eat("SET NULL") {
            Ok(Reaction::SetNull)
        } else if self.eat_any(&["RESTRICT", "NO ACTION", "SET DEFAULT"]) {
            Ok(Reaction::Restrict) // InnoDB does not implement SET DEFAULT
        } else {
            Err(self.unexpected())
        }
    }

    pub fn create_index(&mut self) -> Result<Ddl> {
        let kind = self.key_kind().ok_or_else(|| self.unexpected())?;
        let name = self.name()?;
        self.skip_index_type()?;
        self.expect("ON")?;
        let table = self.subject()?;
        let actions = self.key_parts().and_then(|parts| {
            self.index_options()?;
            Ok(vec![Action::AddKey { key: Key { name, kind, parts }, span: 0..0 }])
        });
        Ok(Ddl::AlterTable { table, actions })
    }

    /// What may end `CREATE INDEX` and `DROP INDEX`.
    pub fn index_options(&mut self) -> Result<()> {
        while !self.at_end() {
            if !self.method_option()? {
                self.skip()?;
            }
        }
        Ok(())
    }

    /// `ALGORITHM` or `LOCK`, if one comes next. A table with another history may not allow what
    /// the source's did; only COPY, which always works, is not marked.
    pub fn method_option(&mut self) -> Result<bool> {
        if !self.eat_any(&["ALGORITHM", "LOCK"]) {
            return Ok(false);
        }
        self.eat("=");
        if !self.eat("COPY") {
            self.marked(Self::skip, |()| MarkKind::Preference)?;
        }
        Ok(true)
    }

    /// One table option, if one comes next.
    pub fn table_option(
        &mut self,
        charset: &mut CharsetClause,
        actions: &mut Vec<Action>,
    ) -> Result<bool> {
        self.eat("DEFAULT");
        if self.eat("ENGINE") {
            actions.push(Action::Engine(self.engine()?));
        } else if self.eat("ROW_FORMAT") {
            self.eat("=");
            // InnoDB refuses MyISAM's FIXED.
            if !self.eat_marked("FIXED", MarkKind::Preference) {
                self.skip()?;
            }
        } else if self.eat_any(PLAIN_OPTIONS) {
            self.eat("=");
            self.skip()?;
        } else {
            return self.charset_option(charset);
        }
        Ok(true)
    }

    fn engine(&mut self) -> Result<String> {
        self.eat("=");
        self.marked(Self::name, |_| MarkKind::Engine)
    }

    /// Skips partition clauses, which run to the statement's end. Returns whether a query follows.
    pub fn partitioning(&mut self) -> Result<bool> {
        while !self.at_end() && !self.at("SELECT") {
            if !self.eat_marked("START TRANSACTION", MarkKind::StartTransaction) {
                self.advance();
            }
        }
        Ok(self.at("SELECT"))
    }
}
