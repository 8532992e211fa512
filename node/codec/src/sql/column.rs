//! A column's definition: its type, under all of MySQL's synonyms, and its attributes.

use lontra_shared::TableName;

use super::{
    Action, ColumnClause, Dialect, MarkKind, Place, TokenKind, parser::Parser,
    statement::from_digits,
};
use crate::{
    Malformed, Result,
    schema::{CharsetClause, DataType, Generated, Key, KeyKind, KeyPart, StringKind},
};

const FLAGS: &[&str] =
    &["SIGNED", "GENERATED ALWAYS", "VIRTUAL", "ENFORCED", "NOT ENFORCED", "NOT SECONDARY"];

const WITH_ONE_VALUE: &[&str] = &[
    "CHECK",
    "COLUMN_FORMAT",
    "COMMENT",
    "ENGINE_ATTRIBUTE",
    "SECONDARY_ENGINE_ATTRIBUTE",
    "SRID",
    "STORAGE",
];

impl Parser<'_> {
    /// Keys that the definition declares are pushed to `actions`.
    pub fn column(&mut self, table: &TableName, actions: &mut Vec<Action>) -> Result<ColumnClause> {
        let mut column = ColumnClause {
            name: self.name()?,
            data_type: DataType::Integer { width: 8, unsigned: true },
            characters: None,
            charset: CharsetClause::default(),
            nullable: None,
            auto_increment: false,
            invisible: false,
            generated: None,
            formula: Vec::new(),
            decimals: None,
            has_literal_default: false,
            place: None,
        };
        let mut keys = Vec::new();
        if self.eat("SERIAL") {
            make_serial(&mut column, &mut keys);
        } else {
            column.data_type = self.data_type(&mut column)?;
        }
        while !self.at_clause_end() {
            self.attribute(table, &mut column, &mut keys)?;
        }
        for (kind, name) in [(KeyKind::Primary, "PRIMARY"), (KeyKind::Unique, "")] {
            if keys.contains(&kind) {
                let part =
                    KeyPart { column: Some(column.name.clone()), prefix: None, descending: false };
                let key = Key { name: name.to_owned(), kind, parts: vec![part] };
                actions.push(Action::AddKey { key, span: 0..0 });
            }
        }
        Ok(column)
    }

    fn attribute(
        &mut self,
        table: &TableName,
        column: &mut ColumnClause,
        keys: &mut Vec<KeyKind>,
    ) -> Result<()> {
        if self.at("COLLATE") && column.charset.charset.is_none() {
            let collate = |parser: &mut Self| parser.charset_option(&mut column.charset);
            return self.marked(collate, |_| MarkKind::BareCollation).map(drop);
        }
        if self.eat_any(FLAGS) || self.charset_option(&mut column.charset)? {
            return Ok(());
        }
        if self.eat_any(WITH_ONE_VALUE) {
            self.eat("=");
            return self.skip();
        }
        if self.at("REFERENCES") {
            return self.reference(table).map(drop); // the server ignores it here
        }
        if self.token.kind != TokenKind::Word {
            return Err(self.unexpected());
        }
        let unexpected = self.unexpected();
        match &self.advance().text.to_ascii_uppercase()[..] {
            b"UNSIGNED" | b"ZEROFILL" => {
                if let DataType::Integer { unsigned, .. } = &mut column.data_type {
                    *unsigned = true;
                }
            }
            b"BINARY" => column.charset.binary = true,
            b"ASCII" => column.charset.charset = Some("latin1".into()),
            b"UNICODE" => column.charset.charset = Some("ucs2".into()),
            b"BYTE" => column.charset.charset = Some("binary".into()),
            b"NULL" => column.nullable = Some(true),
            b"NOT" if self.eat("NULL") => column.nullable = Some(false),
            b"DEFAULT" => {
                let mark = MarkKind::Default(column.name.clone());
                column.has_literal_default =
                    self.marked(|parser| parser.default_value(&mut column.formula), |_| mark)?;
            }
            b"ON" if self.eat("UPDATE") => _ = self.default_value(&mut Vec::new())?,
            b"AUTO_INCREMENT" => (column.auto_increment, column.nullable) = (true, Some(false)),
            b"SERIAL" if self.eat("DEFAULT VALUE") => make_serial(column, keys),
            b"PRIMARY" if self.eat("KEY") => keys.push(KeyKind::Primary),
            b"KEY" => keys.push(KeyKind::Primary),
            b"UNIQUE" => {
                self.eat("KEY");
                keys.push(KeyKind::Unique);
            }
            b"CONSTRAINT" if self.at("CHECK") => {}
            b"CONSTRAINT" => _ = self.constraint_name()?,
            b"AS" => {
                column.generated = Some(Generated::Virtual);
                self.skip_formula(&mut column.formula)?;
            }
            b"VISIBLE" => column.invisible = false,
            b"INVISIBLE" => column.invisible = true,
            b"STORED" => column.generated = Some(Generated::Stored),
            b"FIRST" => column.place = Some(Place::First),
            b"AFTER" => column.place = Some(Place::After(self.name()?)),
            _ => return Err(unexpected),
        }
        Ok(())
    }

    /// Skips a default. Returns whether it is a literal with a digit other than zero.
    pub fn default_value(&mut self, formula: &mut Vec<String>) -> Result<bool> {
        let mut is_literal = false;
        let mut is_first = true;
        // After its first token, a value has no keyword: `-1.5`, `_utf8'a' 'b'`, `NOW(6)`.
        while !self.at_clause_end() && (is_first || !self.at_keyword()) {
            is_literal |=
                !self.at_keyword() && self.token.text.iter().any(|b| (b'1'..=b'9').contains(b));
            is_first = self.token.kind == TokenKind::Word && self.token.text.starts_with(b"_");
            self.skip_formula(formula)?;
        }
        Ok(is_literal)
    }

    fn skip_formula(&mut self, formula: &mut Vec<String>) -> Result<()> {
        let dialect = self.dialect();
        self.skip_visiting(|token| {
            let is_introducer = token.kind == TokenKind::Word && token.text.starts_with(b"_");
            if !is_introducer && !["(", ")", "NULL"].iter().any(|word| token.is(word)) {
                formula.push(describe(dialect, &token.text));
            }
        })
    }

    fn at_keyword(&self) -> bool {
        self.token.kind == TokenKind::Word && !self.token.text[0].is_ascii_digit()
    }

    /// The numbers in brackets after a type or a key part, if any.
    pub fn arguments(&mut self) -> Result<Vec<u32>> {
        if self.at("(") { self.bracketed(Self::number) } else { Ok(Vec::new()) }
    }

    /// The type's name, with synonyms of several words reduced to one.
    fn type_name(&mut self, charset: &mut CharsetClause) -> Result<String> {
        let is_national = self.eat("NATIONAL") || self.at_any(&["NCHAR", "NVARCHAR"]);
        if is_national {
            charset.charset = Some("utf8mb3".into());
        }
        let varchar = ["CHAR VARYING", "CHARACTER VARYING", "NCHAR VARYING", "NCHAR VARCHAR"];
        Ok(if self.eat_any(&varchar) {
            "VARCHAR".into()
        } else if self.eat("LONG VARBINARY") {
            "MEDIUMBLOB".into()
        } else if self.eat("LONG") {
            let _ = self.eat("VARCHAR") || self.eat_any(&varchar);
            "MEDIUMTEXT".into()
        } else if self.eat("DOUBLE PRECISION") {
            "DOUBLE".into()
        } else {
            self.name()?.to_ascii_uppercase()
        })
    }

    fn data_type(&mut self, column: &mut ColumnClause) -> Result<DataType> {
        let name = self.type_name(&mut column.charset)?;
        if let "ENUM" | "SET" = &*name {
            let kind = MarkKind::Labels(column.name.clone());
            let labels = self.marked(|parser| parser.bracketed(Self::label), |_| kind)?;
            return Ok(if name == "ENUM" { DataType::Enum(labels) } else { DataType::Set(labels) });
        }
        if name.ends_with("BINARY") || name.ends_with("BLOB") {
            column.charset.charset = Some("binary".into());
        }
        let arguments = self.arguments()?;
        let size = arguments.first().copied();
        if matches!(&*name, "FLOAT" | "FLOAT4" | "FLOAT8" | "DOUBLE" | "REAL") {
            column.decimals = arguments.get(1).map(|&decimals| decimals as u8);
        }
        let small = |index: usize, default: u8, range: std::ops::RangeInclusive<u8>| {
            let number = arguments.get(index).map_or(Some(default), |&n| n.try_into().ok());
            let number = number.filter(|number| range.contains(number));
            number.ok_or_else(|| Malformed::new(format!("a {name} has an invalid size")))
        };
        let integer = |width| DataType::Integer { width, unsigned: false };
        let string = |kind, length| DataType::String { kind, length };
        Ok(match &*name {
            "TINYINT" | "INT1" | "BOOL" | "BOOLEAN" => integer(1),
            "SMALLINT" | "INT2" => integer(2),
            "MEDIUMINT" | "MIDDLEINT" | "INT3" => integer(3),
            "INT" | "INTEGER" | "INT4" => integer(4),
            "BIGINT" | "INT8" => integer(8),
            "FLOAT" | "FLOAT4" if matches!(arguments[..], [25..=53]) => DataType::Double,
            "FLOAT" | "FLOAT4" => DataType::Float,
            "REAL" if self.dialect().real_is_float() => DataType::Float,
            "DOUBLE" | "FLOAT8" | "REAL" => DataType::Double,
            "DECIMAL" | "DEC" | "NUMERIC" | "FIXED" => {
                let precision = Some(small(0, 0, 0..=65)?).filter(|&p| p > 0).unwrap_or(10);
                DataType::Decimal { precision, scale: small(1, 0, 0..=precision)? }
            }
            "BIT" => DataType::Bit { bits: small(0, 1, 1..=64)? },
            "YEAR" => DataType::Year,
            "DATE" => DataType::Date,
            "TIME" => DataType::Time { digits: small(0, 0, 0..=6)? },
            "DATETIME" => DataType::DateTime { digits: small(0, 0, 0..=6)? },
            "TIMESTAMP" => DataType::Timestamp { digits: small(0, 0, 0..=6)? },
            "CHAR" | "CHARACTER" | "NCHAR" | "BINARY" => {
                string(StringKind::Fixed, small(0, 1, 0..=255)?.into())
            }
            "VARCHAR" | "VARCHARACTER" | "NVARCHAR" | "VARBINARY" => {
                string(StringKind::Variable, size.unwrap_or_default())
            }
            "TINYTEXT" | "TINYBLOB" => string(StringKind::Large, 0xff),
            "TEXT" | "BLOB" => {
                column.characters = size.filter(|&size| size > 0);
                string(StringKind::Large, 0xffff)
            }
            "MEDIUMTEXT" | "MEDIUMBLOB" => string(StringKind::Large, 0xff_ffff),
            "LONGTEXT" | "LONGBLOB" => string(StringKind::Large, u32::MAX),
            "JSON" => DataType::Json,
            "GEOMETRY" | "POINT" | "LINESTRING" | "POLYGON" | "MULTIPOINT" | "MULTILINESTRING"
            | "MULTIPOLYGON" | "GEOMETRYCOLLECTION" | "GEOMCOLLECTION" => DataType::Geometry,
            _ => return Err(Malformed::new(format!("the type {name} is not supported"))),
        })
    }

    /// Rows hold a label's index, so one that is not text is merely described.
    fn label(&mut self) -> Result<String> {
        let bytes = if self.eat("X") {
            self.hex_string()?
        } else if self.eat("B") {
            from_digits(&self.advance().text, 2)?
        } else {
            let token = self.advance();
            match (token.kind, &token.text[..]) {
                (TokenKind::Word, [b'0', b'x', digits @ ..]) => from_digits(digits, 16)?,
                (TokenKind::Word, [b'0', b'b', digits @ ..]) => from_digits(digits, 2)?,
                (_, text) => {
                    return Ok(describe(self.dialect(), text).trim_end_matches(' ').to_owned());
                }
            }
        };
        Ok(describe(Dialect::PLAIN, &bytes))
    }
}

fn describe(dialect: Dialect, bytes: &[u8]) -> String {
    match dialect.decode(bytes) {
        Ok(text) => text.into_owned(),
        Err(_) => bytes.escape_ascii().to_string(),
    }
}

fn make_serial(column: &mut ColumnClause, keys: &mut Vec<KeyKind>) {
    (column.auto_increment, column.nullable) = (true, Some(false));
    keys.push(KeyKind::Unique);
}
