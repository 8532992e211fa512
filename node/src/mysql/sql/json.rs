//! JSON as SQL. A document goes as text if the server would parse that text back to the very same
//! values; the parts of one that would not are built with functions instead.

use lontra_codec::{
    Malformed,
    binlog::column_type,
    value::{
        Time,
        json::{Json, Operation, edits, types_query},
    },
};

use super::Sql;

type Result<T = ()> = std::result::Result<T, Malformed>;

/// For storing in a JSON column.
pub fn document(sql: &mut Sql, json: &Json) -> Result {
    match exact_text(json) {
        Some(text) => sql.quoted(&text),
        None => built(sql, json)?,
    }
    Ok(())
}

/// An expression of type JSON.
fn expression(sql: &mut Sql, json: &Json) -> Result {
    document(sql.push("CAST("), json)?;
    sql.push(" AS JSON)");
    Ok(())
}

pub fn exact_match(sql: &mut Sql, column: &str, json: &Json) -> Result {
    let (ours, theirs) = (types_query(column), types_query("d.v"));
    write!(
        sql,
        "(SELECT CAST({column} AS BINARY)=CAST(d.v AS BINARY) AND {ours}={theirs} FROM (SELECT "
    );
    expression(sql, json)?;
    // The limit makes the server store the value, as it did the column's.
    sql.push(" v LIMIT 1) d)");
    Ok(())
}

/// The column's document, after logged edits.
pub fn edited(sql: &mut Sql, column: &str, logged: &[u8]) -> Result {
    let edits = edits(logged)?;
    let function = |index: usize| match &edits[index].operation {
        Operation::Replace(_) => "JSON_REPLACE(",
        Operation::Insert(_) if edits[index].path.ends_with(']') => "JSON_ARRAY_INSERT(",
        Operation::Insert(_) => "JSON_INSERT(",
        Operation::Remove => "JSON_REMOVE(",
    };
    // Neighbours of one kind share a call, which keeps the nesting shallow.
    let ends_call =
        |index: usize| index + 1 == edits.len() || function(index + 1) != function(index);
    for index in (0..edits.len()).rev().filter(|&index| ends_call(index)) {
        sql.push(function(index));
    }
    sql.push(column);
    for (index, edit) in edits.iter().enumerate() {
        sql.push(",").quoted(edit.path.as_bytes());
        if let Operation::Replace(value) | Operation::Insert(value) = &edit.operation {
            expression(sql.push(","), value)?;
        }
        sql.push(if ends_call(index) { ")" } else { "" });
    }
    Ok(())
}

fn built(sql: &mut Sql, json: &Json) -> Result {
    let cast = |sql: &mut Sql, value: &dyn std::fmt::Display, to: &str| {
        write!(sql, "CAST(CAST('{value}' AS {to})AS JSON");
    };
    match json {
        Json::Array(items) => sql.push("JSON_ARRAY(").list(",", items, expression)?,
        Json::Object(members) => {
            sql.push("JSON_OBJECT(").list(",", members, |sql, (key, value)| {
                sql.quoted(key.as_bytes());
                expression(sql.push(","), value)
            })?
        }
        Json::Int(number) => cast(sql, number, "SIGNED"),
        Json::UInt(number) => cast(sql, number, "UNSIGNED"),
        Json::Double(number) => {
            sql.push("CAST(").double(*number)?;
            sql.push(" AS JSON");
        }
        Json::Decimal(number) => {
            let digits = number.to_string().trim_start_matches(['-', '0']).replace('.', "").len();
            if digits > 65 || number.scale() > 30 {
                return Err(Malformed::new(
                    "a DECIMAL inside JSON has more digits than SQL allows",
                ));
            }
            cast(
                sql,
                number,
                &format!("DECIMAL({},{})", number.precision().min(65), number.scale()),
            );
        }
        Json::Date(date) => cast(sql, &date.date(), "DATE"),
        Json::Time(time) if time.hours < 32 => cast(sql, time, "TIME(6)"),
        // Some servers, 8.4 among them, lose 8 of every 32 hours of a TIME on its way into JSON.
        Json::Time(time) => {
            let padded = Time { hours: time.hours / 24 * 32 + time.hours % 24, ..*time };
            let is_sound = "JSON_UNQUOTE(CAST(TIME'32:00:00' AS JSON)) LIKE '32%'";
            write!(sql, "CAST(CAST(IF({is_sound},'{time}','{padded}') AS TIME(6))AS JSON");
        }
        Json::DateTime(at) => cast(sql, at, "DATETIME(6)"),
        Json::Timestamp(at) => through_column(sql, "TIMESTAMP(6)", |sql| write!(sql, "'{at}'")),
        Json::Opaque { column_type, bytes } => opaque(sql, *column_type, bytes)?,
        Json::Null | Json::Bool(_) | Json::String(_) => unreachable!("their text is exact"),
    }
    sql.push(")");
    Ok(())
}

/// Leaves its last bracket open.
fn opaque(sql: &mut Sql, code: u8, bytes: &[u8]) -> Result {
    let binary = |sql: &mut Sql| sql.push("_binary").quoted(bytes);
    match (code, bytes.len()) {
        (column_type::VARCHAR, _) => {
            binary(sql.push("CAST("));
            sql.push(" AS JSON");
        }
        (column_type::BIT, length @ 1..=8) => {
            let bits = bytes.iter().fold(0_u64, |bits, &byte| bits << 8 | u64::from(byte));
            through_column(sql, &format!("BIT({})", 8 * length), |sql| sql.integer(bits));
        }
        (column_type::CHAR, length) => through_column(sql, &format!("BINARY({length})"), binary),
        (column_type::TINYBLOB, _) => through_column(sql, "TINYBLOB", binary),
        (column_type::BLOB, _) => through_column(sql, "BLOB", binary),
        (column_type::MEDIUMBLOB, _) => through_column(sql, "MEDIUMBLOB", binary),
        (column_type::LONGBLOB, _) => through_column(sql, "LONGBLOB", binary),
        _ => return Err(Malformed::new(format!("no SQL puts a value of type {code} in JSON"))),
    }
    Ok(())
}

/// JSON records the type of the column that a value came from, and some types have no cast.
/// Leaves its last bracket open.
fn through_column(sql: &mut Sql, column_type: &str, value: impl FnOnce(&mut Sql)) {
    value(sql.push("(SELECT CAST(j.v AS JSON) FROM JSON_TABLE(JSON_ARRAY("));
    write!(sql, "),'$[0]' COLUMNS(v {column_type} PATH '$' ERROR ON ERROR))j");
}

fn exact_text(json: &Json) -> Option<Vec<u8>> {
    let mut text = Sql::default();
    write_text(&mut text, json)?;
    Some(text.0)
}

fn write_text(text: &mut Sql, json: &Json) -> Option<()> {
    // The server's parser makes an integer unsigned exactly when it is larger than this.
    const SIGNED_MAX: u64 = u32::MAX as u64;
    let separator = |index| if index > 0 { "," } else { "" };
    match json {
        Json::Null => _ = text.push("null"),
        Json::Bool(truth) => _ = text.push(if *truth { "true" } else { "false" }),
        Json::Int(number) if *number <= SIGNED_MAX as i64 => text.integer(*number),
        Json::UInt(number) if *number > SIGNED_MAX => text.integer(*number),
        Json::Double(number) => _ = text.push(&short_double(*number)?),
        Json::String(string) => serde_json::to_writer(&mut text.0, string).ok()?,
        Json::Array(items) => {
            text.push("[");
            for (index, item) in items.iter().enumerate() {
                write_text(text.push(separator(index)), item)?;
            }
            text.push("]");
        }
        Json::Object(members) => {
            text.push("{");
            for (index, (key, value)) in members.iter().enumerate() {
                serde_json::to_writer(&mut text.push(separator(index)).0, key).ok()?;
                write_text(text.push(":"), value)?;
            }
            text.push("}");
        }
        _ => return None,
    }
    Some(())
}

/// The server's JSON parser multiplies the digits by a power of ten, which is exact only while a
/// double holds both exactly.
fn short_double(number: f64) -> Option<String> {
    let text = format!("{number:e}");
    let (mantissa, exponent) = text.split_once('e')?;
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    (digits <= 15 && (exponent.parse::<i32>().ok()? + 1 - digits).abs() <= 22).then_some(text)
}
