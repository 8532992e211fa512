//! Recovers a document from a `SELECT`.
//!
//! The server sends JSON only as text, where a DECIMAL looks like a double and a DATE like a
//! string. So the query also lists the true type of each such value. It numbers object members
//! and array elements separately, a container's all at once, visiting containers depth first.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{DEPTH_MAX, Json};
use crate::{
    Malformed, Result,
    cursor::parse,
    value::{DateTime, Decimal, Time},
};

/// An expression that lists the types which a JSON column's text hides.
pub fn types_query(column: &str) -> String {
    let hidden_types = |path| {
        format!(
            "(SELECT JSON_OBJECTAGG(j.n, JSON_TYPE(j.v)) FROM JSON_TABLE({column}, '{path}' \
             COLUMNS (n FOR ORDINALITY, v JSON PATH '$')) j WHERE JSON_TYPE(j.v) NOT IN \
             ('OBJECT', 'ARRAY', 'STRING', 'INTEGER', 'DOUBLE', 'BOOLEAN', 'NULL'))"
        )
    };
    let (members, elements) = (hidden_types("$**.*"), hidden_types("$**[*]"));
    format!("JSON_ARRAY(JSON_TYPE({column}), {members}, {elements})")
}

impl Json<'_> {
    pub(in crate::value) fn parse(text: &str, types: &str) -> Result<Self> {
        let (root, members, elements): (&str, Option<_>, Option<_>) = from_json(types)?;
        let numbering = |types: Option<_>| Numbering { types: types.unwrap_or_default(), used: 0 };
        let mut parser = Parser { members: numbering(members), elements: numbering(elements) };
        let json = parser.value(from_json(text)?, root, 0)?;
        if parser.members.types.is_empty() && parser.elements.types.is_empty() {
            Ok(json)
        } else {
            Err(Malformed::new("a JSON document and the list of its types differ"))
        }
    }
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Malformed::new(format!("JSON is invalid: {error}")))
}

struct Numbering<'a> {
    types: BTreeMap<usize, &'a str>,
    used: usize,
}

impl<'a> Numbering<'a> {
    /// The types of the next container's values; empty where the text tells.
    fn take(&mut self, count: usize) -> Vec<&'a str> {
        let numbers = self.used + 1..=self.used + count;
        self.used += count;
        numbers.map(|number| self.types.remove(&number).unwrap_or_default()).collect()
    }
}

struct Parser<'a> {
    members: Numbering<'a>,
    elements: Numbering<'a>,
}

impl Parser<'_> {
    fn value(&mut self, raw: &RawValue, json_type: &str, depth: usize) -> Result<Json<'static>> {
        let text = raw.get();
        Ok(match (json_type, text.as_bytes().first()) {
            _ if depth > DEPTH_MAX => return Err(Malformed::new("JSON is nested too deeply")),
            ("" | "OBJECT", Some(b'{')) => {
                let mut members = Vec::from_iter(from_json::<BTreeMap<String, &RawValue>>(text)?);
                members.sort_by_key(|(key, _)| key.len());
                let types = self.members.take(members.len());
                let members = members.into_iter().zip(types).map(|((key, raw), json_type)| {
                    Ok((key.into(), self.value(raw, json_type, depth + 1)?))
                });
                Json::Object(members.collect::<Result<_>>()?)
            }
            ("" | "ARRAY", Some(b'[')) => {
                let items: Vec<&RawValue> = from_json(text)?;
                let types = self.elements.take(items.len());
                let items = items.into_iter().zip(types);
                let items = items.map(|(raw, json_type)| self.value(raw, json_type, depth + 1));
                Json::Array(items.collect::<Result<_>>()?)
            }
            (_, Some(b'"')) => quoted(from_json(text)?, json_type)?,
            ("" | "NULL", Some(b'n')) => Json::Null,
            ("" | "BOOLEAN", Some(b't' | b'f')) => Json::Bool(text == "true"),
            ("" | "DOUBLE", _) if text.contains(['.', 'e']) => Json::Double(parse(text)?),
            ("" | "INTEGER", _) => Json::Int(parse(text)?),
            ("UNSIGNED INTEGER", _) => Json::UInt(parse(text)?),
            ("DECIMAL", _) => Json::Decimal(Decimal::parse(text)?),
            _ => return Err(unreadable(json_type)),
        })
    }
}

fn quoted(text: String, json_type: &str) -> Result<Json<'static>> {
    Ok(match json_type {
        "" | "STRING" => Json::String(text.into()),
        "DATE" => Json::Date(DateTime::parse(&text)?),
        "TIME" => Json::Time(Time::parse(&text)?),
        "DATETIME" => Json::DateTime(DateTime::parse(&text)?),
        "TIMESTAMP" => Json::Timestamp(DateTime::parse(&text)?),
        _ => {
            let parts = text.strip_prefix("base64:type").and_then(|rest| rest.split_once(':'));
            let (column_type, encoded) = parts.ok_or_else(|| unreadable(json_type))?;
            let bytes = BASE64_STANDARD.decode(encoded.replace('\n', ""));
            let bytes = bytes.map_err(|_| unreadable(json_type))?;
            Json::Opaque { column_type: parse(column_type)?, bytes: bytes.into() }
        }
    })
}

fn unreadable(json_type: &str) -> Malformed {
    Malformed::new(format!("a value of type {json_type} inside JSON cannot be read exactly"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_types_land_on_their_values_and_survive_encoding() {
        let text = r#"{"b": [1.5, [2.5], true], "aa": "2020-01-02"}"#;
        let json = Json::parse(text, r#"["OBJECT", {"2": "DATE"}, {"4": "DECIMAL"}]"#).unwrap();
        let inner = Json::Array(vec![Json::Decimal(Decimal::parse("2.5").unwrap())]);
        let expected = Json::Object(vec![
            ("b".into(), Json::Array(vec![Json::Double(1.5), inner, Json::Bool(true)])),
            ("aa".into(), Json::Date(DateTime::parse("2020-01-02").unwrap())),
        ]);
        assert_eq!(json, expected);
        assert_eq!(Json::decode(&json.encode()).unwrap(), expected);
    }
}
