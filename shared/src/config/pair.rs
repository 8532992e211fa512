//! Pairs: which source tables a pipeline syncs, and what the target calls them.

use wildmatch::WildMatchPattern;

use crate::{STATE_SCHEMA, TableName};

/// Never synced: they describe a server, not its users' data.
const RESERVED_SCHEMAS: [&str; 5] =
    ["mysql", "sys", "information_schema", "performance_schema", STATE_SCHEMA];

/// `*` is the only wildcard: NUL, which no name can hold, takes the place of `?`.
type Glob = WildMatchPattern<'*', '\0'>;

#[derive(Clone, Debug)]
enum Pattern {
    Exact(String),
    Glob(Glob),
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == name,
            Self::Glob(glob) => glob.matches(name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pair {
    /// The source, as the user typed it.
    pub source: String,
    schema: Pattern,
    table: Pattern,
    /// `None` keeps the source's name.
    target_schema: Option<String>,
    target_table: Option<String>,
}

impl Pair {
    pub fn new(source: &str, target: Option<&str>) -> Result<Self, String> {
        let [schema, table] = split(source)?.map(|part| match part {
            Part::Bare(text) if text.contains('*') => Pattern::Glob(Glob::new(text)),
            Part::Bare(text) => Pattern::Exact(text.to_owned()),
            Part::Quoted(text) => Pattern::Exact(text),
        });
        let [target_schema, target_table] = split(target.unwrap_or("*.*"))?;
        let pair = Self {
            source: source.trim().to_owned(),
            schema,
            table,
            target_schema: target_part(target_schema, "{schema}")?,
            target_table: target_part(target_table, "{table}")?,
        };
        let named = [pair.exact_schema(), pair.target_schema.as_deref()];
        match RESERVED_SCHEMAS.into_iter().find(|name| named.contains(&Some(name))) {
            Some(name) => Err(format!("the schema `{name}` is reserved; name another")),
            None => Ok(pair),
        }
    }

    pub fn matches_schema(&self, schema: &str) -> bool {
        self.schema.matches(schema) && !RESERVED_SCHEMAS.contains(&schema)
    }

    /// The target's name for a source table, if this pair syncs it.
    pub fn route(&self, source: &TableName) -> Option<TableName> {
        (self.matches_schema(&source.schema) && self.table.matches(&source.table)).then(|| {
            let table = self.target_table.as_ref().unwrap_or(&source.table);
            TableName::new(self.target_schema.as_ref().unwrap_or(&source.schema), table)
        })
    }

    fn exact_schema(&self) -> Option<&str> {
        match &self.schema {
            Pattern::Exact(schema) => Some(schema),
            Pattern::Glob(_) => None,
        }
    }

    /// The one table that this pair names, if it has no wildcard.
    pub fn exact_source(&self) -> Option<TableName> {
        match &self.table {
            Pattern::Exact(table) => Some(TableName::new(self.exact_schema()?, table)),
            Pattern::Glob(_) => None,
        }
    }

    /// The target's name for a source schema, if this pair syncs every table in it.
    fn route_schema<'a>(&'a self, schema: &'a str) -> Option<&'a str> {
        let whole = matches!(&self.table, Pattern::Glob(glob) if glob.matches(""));
        (whole && self.matches_schema(schema))
            .then(|| self.target_schema.as_deref().unwrap_or(schema))
    }
}

#[derive(Clone, Debug)]
pub struct Pairs(pub Vec<Pair>);

impl Pairs {
    /// The first pair that syncs the table, and its name at the target.
    pub fn route(&self, source: &TableName) -> Option<(&Pair, TableName)> {
        self.0.iter().find_map(|pair| Some((pair, pair.route(source)?)))
    }

    /// The target's name for a schema of which every table is synced.
    pub fn route_schema<'a>(&'a self, schema: &'a str) -> Option<&'a str> {
        self.0.iter().find_map(|pair| pair.route_schema(schema))
    }

    /// Whether any table in the schema could be synced.
    pub fn match_schema(&self, schema: &str) -> bool {
        self.0.iter().any(|pair| pair.matches_schema(schema))
    }
}

enum Part<'a> {
    Bare(&'a str),
    Quoted(String),
}

fn target_part(part: Part, placeholder: &str) -> Result<Option<String>, String> {
    match part {
        Part::Bare(text) if text == "*" || text == placeholder => Ok(None),
        Part::Bare(text) if text.contains(['*', '{', '}']) => Err(format!(
            "`{text}` is no target name; write a plain name, or `*` to keep the source's"
        )),
        Part::Bare(text) => Ok(Some(text.to_owned())),
        Part::Quoted(text) => Ok(Some(text)),
    }
}

fn split(text: &str) -> Result<[Part<'_>; 2], String> {
    let text = text.trim();
    let parts = take_part(text).and_then(|(schema, rest)| {
        let (table, rest) = take_part(rest.strip_prefix('.')?)?;
        rest.is_empty().then_some([schema, table])
    });
    parts.ok_or_else(|| {
        format!(
            "`{text}` is not schema.table; write shop.orders or shop.*, one to a pair, and put \
             backticks around a name that holds a space or any of `. , [ / %`"
        )
    })
}

fn take_part(text: &str) -> Option<(Part<'_>, &str)> {
    let Some(mut rest) = text.strip_prefix('`') else {
        let (bare, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        let is_odd = |c: char| c.is_whitespace() || "`,[/%".contains(c);
        return (!bare.is_empty() && !bare.contains(is_odd)).then_some((Part::Bare(bare), rest));
    };
    let mut name = String::new();
    loop {
        let (piece, after) = rest.split_once('`')?;
        name += piece;
        match after.strip_prefix('`') {
            Some(more) => (rest, name) = (more, name + "`"),
            None => return (!name.is_empty()).then_some((Part::Quoted(name), after)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(source: &str, target: Option<&str>, schema: &str, table: &str) -> Option<String> {
        let routed = Pair::new(source, target).unwrap().route(&TableName::new(schema, table));
        routed.map(|name| name.to_string())
    }

    #[test]
    fn names_are_kept_or_replaced() {
        assert_eq!(route("shop.*", None, "shop", "a").unwrap(), "shop.a");
        assert_eq!(route("shop.o*s", Some("copy.*"), "shop", "orders").unwrap(), "copy.orders");
        assert_eq!(route("*.a", Some("{schema}.b"), "shop", "a").unwrap(), "shop.b");
        assert_eq!(route("shop.`a.``*`", None, "shop", "a.`*").unwrap(), "shop.a.`*");
    }

    #[test]
    fn only_a_bare_star_is_a_wildcard() {
        assert_eq!(route("shop.`*`", None, "shop", "a"), None);
        assert_eq!(route("shop.a?*", None, "shop", "ab"), None);
        assert_eq!(route("*.*", None, "mysql", "user"), None);
        assert_eq!(route("*.*", None, "lontra", "pipelines"), None);
    }

    #[test]
    fn near_misses_are_refused() {
        for source in ["shop", "shop.", "a.b.c", "shop.a, shop.b", "shop.%", "`a.b", "mysql.user"] {
            assert!(Pair::new(source, None).is_err(), "{source}");
        }
        assert!(Pair::new("shop.*", Some("copy.x_*")).is_err());
    }
}
