//! What an account may do, from `SHOW GRANTS`, which includes its active roles.

use lontra_codec::sql::{Dialect, Lexer, TokenKind};
use lontra_shared::TableName;

use super::Connection;
use crate::Result;

pub struct Grants(Vec<Grant>);

struct Grant {
    privileges: Vec<String>,
    /// `None` is `*`.
    schema: Option<String>,
    table: Option<String>,
    is_revoked: bool,
}

impl Grants {
    pub async fn of(connection: &mut Connection) -> Result<Self> {
        let lines = connection.query("SHOW GRANTS").await?;
        Ok(Self(lines.iter().filter_map(|line| Grant::parse(line.bytes(0))).collect()))
    }

    pub fn allow(&self, privilege: &str, table: &TableName) -> bool {
        let mut applying = self.0.iter().filter(|grant| grant.covers(privilege, table)).peekable();
        // A partial revoke cuts a schema out of a global grant, and is listed after it.
        applying.peek().is_some() && applying.last().is_some_and(|grant| !grant.is_revoked)
    }
}

impl Grant {
    /// `None` for a line that grants a role.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut lexer = Lexer::new(line, Dialect::PLAIN);
        let is_revoked = lexer.next_token().is("REVOKE");
        let mut privileges = vec![String::new()];
        loop {
            let token = lexer.next_token();
            match token.kind {
                TokenKind::End => return None,
                _ if token.is("ON") => break,
                _ if token.is(",") => privileges.push(String::new()),
                _ => privileges.last_mut()?.extend([str::from_utf8(&token.text).ok()?, " "]),
            }
        }
        let [schema, _dot, table] = [(); 3].map(|()| {
            let token = lexer.next_token();
            (!token.is("*")).then(|| String::from_utf8_lossy(&token.text).into_owned())
        });
        Some(Self { privileges, schema, table, is_revoked })
    }

    fn covers(&self, privilege: &str, table: &TableName) -> bool {
        let covers_schema = |pattern: &String| {
            *pattern == table.schema || like(pattern.as_bytes(), table.schema.as_bytes())
        };
        self.privileges.iter().any(|held| [privilege, "ALL PRIVILEGES"].contains(&held.trim_end()))
            && self.schema.as_ref().is_none_or(covers_schema)
            && self.table.as_ref().is_none_or(|name| *name == table.table)
    }
}

/// A grant's schema is a `LIKE` pattern.
fn like(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'%', rest @ ..], _) => (0..=name.len()).any(|skip| like(rest, &name[skip..])),
        ([b'_', rest @ ..], [_, tail @ ..]) => like(rest, tail),
        ([b'\\', wanted, rest @ ..] | [wanted, rest @ ..], [byte, tail @ ..]) => {
            wanted == byte && like(rest, tail)
        }
        _ => pattern.is_empty() && name.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_patterns_and_revokes_are_honoured() {
        let lines = [
            "GRANT SELECT, CREATE VIEW ON *.* TO `u`@`%`",
            "REVOKE SELECT ON `secret`.* FROM `u`@`%`",
            "GRANT ALL PRIVILEGES ON `shop\\_%`.* TO `u`@`%`",
            "GRANT INSERT, UPDATE (`a`) ON `s`.`t` TO `u`@`%`",
            "GRANT `role`@`%` TO `u`@`%`",
        ];
        let grants =
            Grants(lines.iter().filter_map(|line| Grant::parse(line.as_bytes())).collect());
        let allow = |privilege, schema| grants.allow(privilege, &TableName::new(schema, "t"));
        assert!(allow("SELECT", "s") && allow("INSERT", "s") && allow("DROP", "shop_1"));
        assert!(!allow("SELECT", "secret") && !allow("UPDATE", "s"));
        assert!(!allow("CREATE", "s") && !allow("DROP", "shops"));
    }
}
