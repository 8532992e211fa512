use std::collections::HashMap;

use crate::{Malformed, Result};

/// A collation's name starts with its character set's.
pub fn charset_of(collation: &str) -> &str {
    collation.split_once('_').map_or(collation, |(charset, _)| charset)
}

/// One server's collations.
#[derive(Clone, Debug, Default)]
pub struct Collations {
    names: HashMap<u16, String>,
    charsets: HashMap<String, Charset>,
}

#[derive(Clone, Debug)]
struct Charset {
    default_collation: String,
    character_width: u32,
}

impl Collations {
    pub fn add(&mut self, id: u16, name: &str, is_default: bool, character_width: u32) {
        let name = canonical(name);
        if is_default {
            let charset = Charset { default_collation: name.clone(), character_width };
            self.charsets.insert(charset_of(&name).to_owned(), charset);
        }
        self.names.insert(id, name);
    }

    pub fn name(&self, id: u16) -> Result<&str> {
        let name = self.names.get(&id).map(String::as_str);
        name.ok_or_else(|| Malformed::new(format!("collation {id} is unknown")))
    }

    pub fn charset_of_id(&self, id: u16) -> Result<&str> {
        self.name(id).map(charset_of)
    }

    /// The most bytes that one character takes.
    pub(super) fn character_width(&self, collation: &str) -> Result<u32> {
        Ok(self.charset(charset_of(collation))?.character_width)
    }

    fn charset(&self, name: &str) -> Result<&Charset> {
        let charset = self.charsets.get(name);
        charset.ok_or_else(|| Malformed::new(format!("the character set {name} is unknown")))
    }
}

/// `utf8` is an old name for `utf8mb3`.
fn canonical(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    if charset_of(&name) == "utf8" { name.replacen("utf8", "utf8mb3", 1) } else { name }
}

/// What a statement says about a character set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CharsetClause {
    pub charset: Option<String>,
    pub collation: Option<String>,
    /// The `BINARY` attribute: the character set's `_bin` collation.
    pub binary: bool,
}

impl CharsetClause {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The collation meant, where `inherited` would apply if nothing were said.
    pub fn resolve(
        &self,
        inherited: &str,
        collations: &Collations,
        default_utf8mb4: Option<&str>,
    ) -> Result<String> {
        let named =
            |name: &Option<String>| name.as_deref().map(canonical).filter(|n| n != "default");
        let collation = match (named(&self.collation), named(&self.charset), default_utf8mb4) {
            (Some(collation), ..) => return Ok(collation),
            (None, Some(charset), Some(default)) if charset == "utf8mb4" => default.to_owned(),
            (None, Some(charset), _) => collations.charset(&charset)?.default_collation.clone(),
            (None, None, _) => inherited.to_owned(),
        };
        Ok(match charset_of(&collation) {
            charset if self.binary && charset != "binary" => format!("{charset}_bin"),
            _ => collation,
        })
    }
}
