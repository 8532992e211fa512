//! Holds the definitions that Lontra has derived from DDL against the source's `information_schema`.

use lontra_codec::schema::{DataType, Generated, Reaction, StringKind, TableDefinition};

use crate::fixture::Fixture;

pub fn assert_matches_server(fixture: &Fixture) {
    let stored = format!(
        "SELECT entry->>'$.source.table', entry->'$.definition' FROM lontra.tables WHERE pipeline = '{}/main'",
        fixture.name
    );
    let mut modelled = Vec::new();
    for row in fixture.target.run(&stored) {
        let definition: TableDefinition = serde_json::from_slice(row.bytes(1)).unwrap();
        modelled.extend(
            describe(&definition).into_iter().map(|fact| format!("{} {fact}", row.text(0))),
        );
    }
    let schema = &fixture.from;
    let facts = format!(
        "SELECT CONCAT_WS(' ', table_name, 'column', ordinal_position, column_name,
             CASE WHEN data_type LIKE '%int' AND data_type NOT LIKE '%point' THEN CONCAT(data_type, IF(column_type LIKE '%unsigned%', '+', ''))
                  WHEN data_type = 'decimal' THEN CONCAT('decimal', numeric_precision, '.', numeric_scale)
                  WHEN data_type = 'bit' THEN CONCAT('bit', numeric_precision)
                  WHEN data_type LIKE '%time%' THEN CONCAT(data_type, datetime_precision)
                  WHEN data_type IN ('char', 'binary') THEN CONCAT('fixed', character_maximum_length)
                  WHEN data_type LIKE 'var%' THEN CONCAT('variable', character_maximum_length)
                  WHEN data_type REGEXP 'text|blob' THEN CONCAT('large', character_octet_length)
                  WHEN data_type REGEXP 'geom|point|line|polygon' THEN 'geometry'
                  ELSE data_type END,
             NULLIF(collation_name, 'binary'), is_nullable, REGEXP_SUBSTR(extra, 'auto_increment|VIRTUAL|STORED'))
         FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
         WHERE table_schema = '{schema}' AND table_type = 'BASE TABLE';
         SELECT CONCAT_WS(' ', table_name, 'key', index_name, 1 - non_unique, seq_in_index, column_name,
             IF(index_type = 'SPATIAL', NULL, sub_part), IF(collation = 'D', 'desc', NULL))
         FROM information_schema.statistics WHERE table_schema = '{schema}';
         SELECT CONCAT_WS(' ', k.table_name, 'foreign', constraint_name, LOWER(column_name), k.referenced_table_name,
             LOWER(referenced_column_name), REPLACE(CONCAT(delete_rule, ' ', update_rule), 'NO ACTION', 'RESTRICT'))
         FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints
         USING (constraint_schema, constraint_name) WHERE constraint_schema = '{schema}' AND referenced_column_name IS NOT NULL;
         SELECT CONCAT_WS(' ', table_name, table_collation, LOWER(engine)) FROM information_schema.tables
         WHERE table_schema = '{schema}' AND table_type = 'BASE TABLE'"
    );
    let actual = Vec::from_iter(fixture.source.run(&facts).iter().map(|row| row.text(0)));
    let only = |these: &[String], others: &[String]| {
        Vec::from_iter(these.iter().filter(|fact| !others.contains(fact)).cloned())
    };
    assert_eq!(
        only(&modelled, &actual),
        only(&actual, &modelled),
        "in {schema}, the model (left) is not the server's"
    );
}

fn describe(definition: &TableDefinition) -> Vec<String> {
    let line = |parts: &[Option<String>]| Vec::from_iter(parts.iter().flatten().cloned()).join(" ");
    let mut facts = vec![format!("{} {}", definition.collation, definition.engine)];
    for (index, column) in definition.columns.iter().enumerate() {
        let extra = match column.generated {
            Some(Generated::Virtual) => Some("VIRTUAL"),
            Some(Generated::Stored) => Some("STORED"),
            None => column.auto_increment.then_some("auto_increment"),
        };
        facts.push(line(&[
            Some(format!("column {} {} {}", index + 1, column.name, type_name(&column.data_type))),
            column.collation.clone().filter(|collation| collation != "binary"),
            Some(if column.nullable { "YES" } else { "NO" }.into()),
            extra.map(str::to_owned),
        ]));
    }
    for key in &definition.keys {
        facts.extend(key.parts.iter().enumerate().map(|(index, part)| {
            let head = format!("key {} {} {}", key.name, u8::from(key.is_unique()), index + 1);
            line(&[
                Some(head),
                part.column.clone(),
                part.prefix.map(|n| n.to_string()),
                part.descending.then(|| "desc".into()),
            ])
        }));
    }
    for key in &definition.foreign_keys {
        let [on_delete, on_update] =
            [key.on_delete, key.on_update].map(|reaction| match reaction {
                Reaction::Restrict => "RESTRICT",
                Reaction::Cascade => "CASCADE",
                Reaction::SetNull => "SET NULL",
            });
        facts.extend(key.columns.iter().zip(&key.parent_columns).map(|(column, parent_column)| {
            let (column, parent_column) = (column.to_lowercase(), parent_column.to_lowercase());
            format!(
                "foreign {} {column} {} {parent_column} {on_delete} {on_update}",
                key.name, key.parent.table
            )
        }));
    }
    facts
}

fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Integer { width, unsigned } => {
            let size = ["tiny", "small", "medium", "", "", "", "", "big"][usize::from(width - 1)];
            format!("{size}int{}", if *unsigned { "+" } else { "" })
        }
        DataType::Decimal { precision, scale } => format!("decimal{precision}.{scale}"),
        DataType::Bit { bits } => format!("bit{bits}"),
        DataType::Time { digits } => format!("time{digits}"),
        DataType::DateTime { digits } => format!("datetime{digits}"),
        DataType::Timestamp { digits } => format!("timestamp{digits}"),
        DataType::String { kind: StringKind::Fixed, length } => format!("fixed{length}"),
        DataType::String { kind: StringKind::Variable, length } => format!("variable{length}"),
        DataType::String { kind: StringKind::Large, length } => format!("large{length}"),
        DataType::Enum(_) => "enum".into(),
        DataType::Set(_) => "set".into(),
        other => format!("{other:?}").to_lowercase(),
    }
}
