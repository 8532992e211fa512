//! The steps that the grammar in the sibling modules is written in.

use lontra_shared::TableName;

use super::{Dialect, Lexer, Mark, MarkKind, Token, TokenKind};
use crate::{
    Malformed, Result,
    cursor::{parse, utf8},
    schema::CharsetClause,
};

pub(super) struct Parser<'a> {
    lexer: Lexer<'a>,
    pub token: Token<'a>,
    /// Where the token before this one ended.
    pub consumed: usize,
    /// For names that have no schema.
    pub schema: String,
    pub marks: Vec<Mark>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], schema: &str, dialect: Dialect<'a>) -> Self {
        let mut lexer = Lexer::new(text, dialect);
        let token = lexer.next_token();
        Self { lexer, token, consumed: 0, schema: schema.to_owned(), marks: Vec::new() }
    }

    pub fn dialect(&self) -> Dialect<'a> {
        self.lexer.dialect
    }

    pub fn advance(&mut self) -> Token<'a> {
        self.consumed = self.token.span.end;
        std::mem::replace(&mut self.token, self.lexer.next_token())
    }

    pub fn at_end(&self) -> bool {
        self.token.kind == TokenKind::End || self.token.is(";")
    }

    /// Whether the space-separated keywords come next.
    pub fn at(&self, phrase: &str) -> bool {
        let mut words = phrase.split(' ');
        words.next().is_some_and(|first| self.token.is(first)) && {
            let mut ahead = self.lexer.clone();
            words.all(|word| ahead.next_token().is(word))
        }
    }

    pub fn at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.at(phrase))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            phrase.split(' ').for_each(|_| _ = self.advance());
        }
        found
    }

    /// Eats the first phrase that comes next.
    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn unexpected(&self) -> Malformed {
        match self.token.kind {
            TokenKind::End => Malformed::new("the statement ends too early"),
            _ => {
                let text = String::from_utf8_lossy(&self.token.text);
                Malformed::new(format!("the statement has an unknown clause at `{text}`"))
            }
        }
    }

    /// Skips one token, or one bracketed group.
    pub fn skip(&mut self) -> Result<()> {
        self.skip_visiting(|_| ())
    }

    pub fn skip_visiting(&mut self, mut visit: impl FnMut(&Token)) -> Result<()> {
        let mut depth = 0_usize;
        loop {
            if self.token.kind == TokenKind::End {
                return Err(self.unexpected());
            }
            let token = self.advance();
            visit(&token);
            depth = (depth + usize::from(token.is("("))).saturating_sub(token.is(")").into());
            if depth == 0 {
                return Ok(());
            }
        }
    }

    pub fn at_clause_end(&self) -> bool {
        self.at_end() || self.at_any(&[",", ")", "PARTITION BY", "REMOVE PARTITIONING"])
    }

    pub fn skip_clause(&mut self) -> Result<()> {
        while !self.at_clause_end() {
            self.skip()?;
        }
        Ok(())
    }

    /// A name, or a string where the grammar takes either.
    pub fn name(&mut self) -> Result<String> {
        if matches!(self.token.kind, TokenKind::Symbol | TokenKind::End) {
            return Err(self.unexpected());
        }
        let token = self.advance();
        Ok(self.dialect().decode(&token.text)?.into_owned())
    }

    /// The name of a schema or table, as the server stores it.
    pub fn stored_name(&mut self) -> Result<String> {
        let name = self.name()?;
        Ok(if self.dialect().lowercase_names { name.to_lowercase() } else { name })
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        let first = self.stored_name()?;
        Ok(match self.eat(".") {
            true => TableName::new(first, self.stored_name()?),
            false => TableName::new(&self.schema, first),
        })
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        // The server reads the slip in DECIMAL(10.2) as 10.
        let token = self.advance();
        parse(utf8(&token.text)?.split('.').next().unwrap_or_default())
    }

    /// One or more items, with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }

    /// Parses something, and marks the text that it took.
    pub fn marked<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T>,
        kind: impl FnOnce(&T) -> MarkKind,
    ) -> Result<T> {
        let start = self.token.span.start;
        let parsed = parse(self)?;
        self.marks.push(Mark { span: start..self.consumed, kind: kind(&parsed) });
        Ok(parsed)
    }

    pub fn eat_marked(&mut self, phrase: &str, kind: MarkKind) -> bool {
        self.at(phrase) && self.marked(|parser| parser.expect(phrase), |()| kind).is_ok()
    }

    pub fn subject(&mut self) -> Result<TableName> {
        self.marked(Self::table_name, |_| MarkKind::Subject)
    }

    pub fn other_table(&mut self) -> Result<TableName> {
        self.marked(Self::table_name, |table| MarkKind::Table(table.clone()))
    }

    pub fn constraint_name(&mut self) -> Result<String> {
        self.marked(Self::name, |name| MarkKind::Constraint(name.clone()))
    }

    /// `CHARACTER SET x` or `COLLATE y`, if one comes next.
    pub fn charset_option(&mut self, clause: &mut CharsetClause) -> Result<bool> {
        let field = if self.eat_any(&["CHARACTER SET", "CHAR SET", "CHARSET"]) {
            &mut clause.charset
        } else if self.eat("COLLATE") {
            &mut clause.collation
        } else {
            return Ok(false);
        };
        self.eat("=");
        *field = Some(self.name()?);
        Ok(true)
    }
}
