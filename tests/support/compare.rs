//! Compares two schemas in definition and in bytes. The servers do all the reading, so a mistake
//! in Lontra's own decoding cannot hide on both sides.

use lontra_node::mysql::Record;

use super::{Server, Session};

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn tables_of(session: &mut Session, schema: &str) -> Vec<String> {
    let listing = format!(
        "SELECT table_name FROM information_schema.tables \
         WHERE table_schema = '{schema}' AND table_type = 'BASE TABLE' ORDER BY 1"
    );
    session.run(&listing).iter().map(|row| row.text(0)).collect()
}

/// The first difference, if there is one.
pub fn difference(
    (source, from): (&Server, &str),
    (target, to): (&Server, &str),
) -> Result<(), String> {
    let mut sides = [(source.connect(), from), (target.connect(), to)];
    let tables = both(&mut sides, "the tables", |session, schema| Ok(tables_of(session, schema)))?;
    for table in &tables {
        let name = |schema: &str| format!("{}.{}", quoted(schema), quoted(table));
        both(&mut sides, &format!("the definitions of {table}"), |session, schema| {
            definition(session, schema, table)
        })?;
        let values = value_expressions(&mut sides[0].0, from, table);
        let whole =
            Vec::from_iter(values.iter().map(|value| format!("IFNULL(CRC32({value}), '-')")))
                .join(",");
        let sum = |schema: &str| {
            format!(
                "SELECT CONCAT(COUNT(*), ' ', IFNULL(SUM(CRC32(CONCAT_WS(' ', {whole}))), 0)) FROM {} t",
                name(schema)
            )
        };
        if both(&mut sides, "sums", |session, schema| lines(session, &sum(schema))).is_err() {
            let short = values.iter().map(|value| {
                format!("IFNULL(CONCAT(LEFT({value}, 200), '#', CRC32({value})), 'NULL')")
            });
            let short = Vec::from_iter(short).join(",");
            let rows = |schema: &str| {
                format!(
                    "SELECT CONCAT_WS(_binary' | ', {short}) FROM {} t ORDER BY 1",
                    name(schema)
                )
            };
            both(&mut sides, &format!("the rows of {table}"), |session, schema| {
                lines(session, &rows(schema))
            })?;
            return Err(format!("the rows of {table} were changing"));
        }
    }
    Ok(())
}

fn both(
    sides: &mut [(Session, &str); 2],
    what: &str,
    read: impl Fn(&mut Session, &str) -> Result<Vec<String>, String>,
) -> Result<Vec<String>, String> {
    let [source, target] = sides.each_mut().map(|(session, schema)| read(session, schema));
    let (source, target) = (source?, target?);
    if source == target {
        return Ok(source);
    }
    let first = source.iter().zip(&target).take_while(|(a, b)| a == b).count();
    let excerpt = |lines: &[String]| {
        format!(
            "{} in all\n    {}",
            lines.len(),
            lines[first..lines.len().min(first + 3)].join("\n    ")
        )
    };
    Err(format!("{what} differ\n  source: {}\n  target: {}", excerpt(&source), excerpt(&target)))
}

fn lines(session: &mut Session, query: &str) -> Result<Vec<String>, String> {
    let rows = session.try_run(query).map_err(|fault| fault.to_string())?;
    Ok(rows.iter().map(|row| row.bytes(0).escape_ascii().to_string()).collect())
}

/// Less the next AUTO_INCREMENT, which rollbacks move, and the engine, which is always InnoDB.
/// Collations are listed apart: the text shows whether one was typed or inherited.
fn definition(session: &mut Session, schema: &str, table: &str) -> Result<Vec<String>, String> {
    let show = format!("SHOW CREATE TABLE {}.{}", quoted(schema), quoted(table));
    let text = session.try_run(&show).map_err(|fault| fault.to_string())?[0].text(1);
    let text = text.replace("ENGINE=MyISAM", "ENGINE=InnoDB").replace(" ROW_FORMAT=FIXED", "");
    let text = text.replace("CHARACTER SET ", "COLLATE:").replace("COLLATE ", "COLLATE:");
    let kept = |word: &&str| !word.starts_with("AUTO_INCREMENT=") && !word.starts_with("COLLATE:");
    let shown = text
        .lines()
        .map(|line| Vec::from_iter(line.trim_end_matches(',').split(' ').filter(kept)).join(" "));
    let collations = columns(session, schema, table)
        .into_iter()
        .map(|row| format!("{} {}", row.text(0), row.text(2)));
    Ok(shown.chain(collations).collect())
}

fn columns(session: &mut Session, schema: &str, table: &str) -> Vec<Record> {
    let table = table.replace('\\', "\\\\").replace('\'', "''");
    session.run(&format!(
        "SELECT column_name, data_type, collation_name FROM information_schema.columns \
         WHERE table_schema = '{schema}' AND table_name = '{table}' ORDER BY ordinal_position"
    ))
}

/// For each column, a binary string that differs whenever the value does.
fn value_expressions(session: &mut Session, schema: &str, table: &str) -> Vec<String> {
    let columns = columns(session, schema, table).into_iter();
    let columns = columns.map(|row| (format!("t.{}", quoted(&row.text(0))), row.text(1)));
    let values = columns.map(|(column, data_type)| match &*data_type {
        "float" | "double" => format!("{column} * 1e0"),
        "enum" | "set" => format!("CONCAT(CAST({column} AS UNSIGNED), ':', HEX(CONCAT({column})))"),
        "json" => format!(
            "CONCAT({column}, (SELECT JSON_ARRAYAGG(JSON_TYPE(v)) FROM JSON_TABLE(\
             JSON_EXTRACT({column}, '$', '$**.*', '$**[*]'), '$[*]' COLUMNS (v JSON PATH '$')) j))"
        ),
        _ => column,
    });
    values.map(|value| format!("CAST({value} AS BINARY)")).collect()
}
