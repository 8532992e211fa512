//! Random tables, rows and DDL. Small value ranges make keys collide. Many statements are invalid;
//! the source refuses those, and only what it accepts matters.

use fastrand::Rng;

use crate::support::{Session, tables_of};

const SMALL: &[&str] = &["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "-1"];
const WORDS: &[&str] = &[
    "'a'", "'A'", "'a '", "'á'", "'ab'", "'AB'", "'abc'", "''", "'b'", "'c'", "'ss'", "'ß'",
    "'it''s'", "'\\\\'",
];
const DATES: &[&str] = &[
    "'2020-02-29 01:02:03.456789'",
    "'1999-12-31 23:59:59'",
    "'2038-01-01'",
    "'0000-00-00'",
    "'1970-01-02'",
];
const TIMES: &[&str] = &["'-00:00:00.55'", "'838:59:59'", "'-12:34:56.789'", "0", "'01:00'"];
const FRACTIONS: &[&str] = &["0", "1", "2", "0.1", "-0.25", "1 / 3e0", "1e-7", "123.456"];
const DOCUMENTS: &[&str] = &[
    "'{\"a\": [1, {\"b\": \"long enough to edit\"}], \"c\": 2.5}'",
    "JSON_OBJECT('a', JSON_ARRAY(1.50, RAND(), NOW()), 'c', CAST(1 AS UNSIGNED))",
    "JSON_ARRAY(JSON_OBJECT('x', 1.0, 'y', JSON_ARRAY(2.0, 2e0)), 5000000000, x'00')",
    "'null'",
];

/// Each type, and the values to give a column whose `data_type` is its first word.
const TYPES: &[(&str, &[&str])] = &[
    ("int", SMALL),
    ("int", SMALL),
    ("int", SMALL),
    ("tinyint UNSIGNED", SMALL),
    ("mediumint", SMALL),
    ("bigint UNSIGNED", &["0", "1", "2", "3", "18446744073709551615", "9223372036854775808"]),
    ("varchar (9)", WORDS),
    ("varchar (300) COLLATE utf8mb4_general_ci", WORDS),
    ("char (4) CHARACTER SET latin1", WORDS),
    ("char (100) CHARACTER SET utf16", WORDS),
    ("binary (4)", WORDS),
    ("varbinary (9)", WORDS),
    ("text", WORDS),
    ("decimal (12,3)", FRACTIONS),
    ("float", FRACTIONS),
    ("double", FRACTIONS),
    ("bit (5)", SMALL),
    ("year", SMALL),
    ("enum ('b','a','3','ab')", SMALL),
    ("set ('b','a','c','d')", SMALL),
    ("date", DATES),
    ("datetime (4)", DATES),
    ("timestamp (2) ON UPDATE NOW(2)", DATES),
    ("time (1)", TIMES),
    ("json", DOCUMENTS),
];

const SETTINGS: &[&str] = &[
    "binlog_row_image = 'FULL'",
    "binlog_row_image = 'FULL'",
    "binlog_row_image = 'MINIMAL'",
    "binlog_row_image = 'NOBLOB'",
    "binlog_row_value_options = 'PARTIAL_JSON'",
    "binlog_row_value_options = ''",
    "binlog_transaction_compression = ON",
    "binlog_transaction_compression = OFF",
    "time_zone = '+05:30'",
];

const TABLES: &[&str] = &["t0", "t1", "t2", "t3", "t4"];
const COLUMNS: &[&str] = &["a", "b", "c", "d", "e", "id", "up"];

pub struct Generator {
    rng: Rng,
    schema: String,
    /// Each table's writable columns, with their `data_type`s.
    tables: Vec<(String, Vec<(String, String)>)>,
    pub session: Session,
    /// The statements that the source accepted.
    pub history: Vec<String>,
}

impl Generator {
    pub fn new(seed: u64, mut session: Session, schema: &str) -> Self {
        session.run(&format!("USE {schema}; SET sql_mode = ''"));
        let mut generator = Self {
            rng: Rng::with_seed(seed),
            schema: schema.into(),
            tables: Vec::new(),
            session,
            history: Vec::new(),
        };
        while generator.tables.len() < 4 {
            let create = generator.create_table();
            generator.attempt(create);
            generator.refresh();
        }
        generator
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn attempt(&mut self, sql: String) {
        if self.session.try_run(&sql).is_ok() {
            self.history.push(sql);
        }
    }

    fn refresh(&mut self) {
        self.tables.clear();
        for table in tables_of(&mut self.session, &self.schema) {
            let columns = self.session.run(&format!(
                "SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = DATABASE() \
                 AND table_name = '{table}' AND generation_expression = '' ORDER BY ordinal_position"
            ));
            self.tables
                .push((table, columns.iter().map(|row| (row.text(0), row.text(1))).collect()));
        }
    }

    /// A transaction; or, one time in `ddl_rarity`, DDL.
    pub fn step(&mut self, ddl_rarity: u32) {
        if self.tables.is_empty() || self.rng.u32(..ddl_rarity) == 0 {
            let ddl = self.ddl();
            self.attempt(ddl);
            return self.refresh();
        }
        if self.rng.u32(..10) == 0 {
            let setting = self.pick(SETTINGS);
            self.attempt(format!("SET {setting}"));
        }
        self.attempt("BEGIN".into());
        for _ in 0..self.rng.u32(1..6) {
            let statement = self.dml();
            self.attempt(statement);
        }
        self.attempt("COMMIT".into());
    }

    fn value(&mut self, data_type: &str) -> &'static str {
        let values = TYPES.iter().find(|(name, _)| name.split(' ').next() == Some(data_type));
        if self.rng.u32(..12) == 0 {
            "NULL"
        } else {
            self.pick(values.map_or(WORDS, |(_, values)| values))
        }
    }

    fn dml(&mut self) -> String {
        let (table, columns) = self.pick(&self.tables.clone());
        let [(column, data_type), (other, other_type)] = [(); 2].map(|()| self.pick(&columns));
        let (value, bound) = (self.value(&data_type), self.value(&other_type));
        let some = format!(
            "WHERE {other} {} {bound} LIMIT {}",
            self.pick(&["<=>", ">", "<", "<>"]),
            self.rng.u32(1..5)
        );
        match self.rng.u32(..20) {
            0..8 => {
                let given = Vec::from_iter(columns.iter().filter(|_| self.rng.u32(..8) > 0));
                let rows = [(); 3].map(|()| {
                    Vec::from_iter(given.iter().map(|(_, data_type)| self.value(data_type)))
                        .join(",")
                });
                let names = Vec::from_iter(given.iter().map(|(name, _)| &**name)).join(",");
                format!(
                    "{} INTO {table} ({names}) VALUES ({})",
                    self.pick(&["INSERT IGNORE", "INSERT IGNORE", "REPLACE"]),
                    rows.join("),(")
                )
            }
            8..14 => format!("UPDATE {table} SET {column} = {value} {some}"),
            14 | 15 if data_type == "json" => format!(
                "UPDATE {table} SET {column} = JSON_SET({column}, '$.a[1].b', 'short', '$.c', 1)"
            ),
            14 | 15 => format!("UPDATE {table} SET {column} = {column} + 1 ORDER BY {column} DESC"),
            16 | 17 => format!("DELETE FROM {table} {some}"),
            18 => "SAVEPOINT s".into(),
            _ => "ROLLBACK TO s".into(),
        }
    }

    fn column_type(&mut self) -> String {
        let attribute = self.pick(&["", "", "", " NOT NULL", " NOT NULL", " UNIQUE", " INVISIBLE"]);
        format!("{}{attribute}", self.pick(TYPES).0)
    }

    fn key_parts(&mut self) -> String {
        let count = self.rng.u32(1..3);
        let parts = (0..count)
            .map(|_| format!("{}{}", self.pick(COLUMNS), self.pick(&["", "", "", " DESC", "(1)"])));
        format!("({})", Vec::from_iter(parts).join(","))
    }

    fn foreign_key(&mut self) -> String {
        let [on_delete, on_update] =
            [(); 2].map(|()| self.pick(&["CASCADE", "CASCADE", "SET NULL", "RESTRICT"]));
        let (column, parent) = (self.pick(&["up", "up", "id"]), self.pick(TABLES));
        // An index with a name of its own, since a copy can only guess whether the server made one.
        let index = self.rng.u32(..);
        format!(
            "KEY k{index} ({column}), FOREIGN KEY ({column}) REFERENCES {parent} (id) ON DELETE {on_delete} ON UPDATE {on_update}"
        )
    }

    fn create_table(&mut self) -> String {
        let mut parts = vec![format!(
            "id INT {}, up INT",
            self.pick(&["PRIMARY KEY", "PRIMARY KEY", "NOT NULL UNIQUE", "UNIQUE", ""])
        )];
        parts.extend(
            COLUMNS[..self.rng.usize(1..5)]
                .iter()
                .map(|name| format!("{name} {}", self.column_type())),
        );
        for _ in 0..self.rng.u32(..3) {
            parts.push(match self.rng.u32(..5) {
                0 => format!("PRIMARY KEY {}", self.key_parts()),
                1 => format!("UNIQUE {}", self.key_parts()),
                2 => format!("KEY {}", self.key_parts()),
                _ => self.foreign_key(),
            });
        }
        format!("CREATE TABLE {} ({})", self.pick(TABLES), parts.join(", "))
    }

    fn ddl(&mut self) -> String {
        let [table, other] = [(); 2].map(|()| self.pick(TABLES));
        match self.rng.u32(..24) {
            0..3 => self.create_table(),
            3 => format!("DROP TABLE {table}"),
            4 => format!("TRUNCATE {table}"),
            5 => {
                format!("CREATE TABLE {table} {} {other}", self.pick(&["LIKE", "AS SELECT * FROM"]))
            }
            6 => format!("RENAME TABLE {table} TO parked, {other} TO {table}, parked TO {other}"),
            7 => format!("ALTER TABLE {table} RENAME TO {other}"),
            _ => {
                let clauses = Vec::from_iter((0..self.rng.u32(1..3)).map(|_| self.alteration()));
                format!("ALTER TABLE {table} {}", clauses.join(", "))
            }
        }
    }

    fn alteration(&mut self) -> String {
        let [column, other] = [(); 2].map(|()| self.pick(COLUMNS));
        let place = self.pick(&[String::new(), "FIRST".into(), format!("AFTER {other}")]);
        match self.rng.u32(..15) {
            0..3 => format!("ADD {column} {} {place}", self.column_type()),
            3 | 4 => format!("DROP {column}"),
            5 => format!("MODIFY {column} {} {place}", self.column_type()),
            6 => format!("CHANGE {column} {other} {}", self.column_type()),
            7 => format!("RENAME COLUMN {column} TO {other}"),
            8 => {
                format!("ADD {} {}", self.pick(&["PRIMARY KEY", "UNIQUE", "KEY"]), self.key_parts())
            }
            9 => format!("DROP INDEX {column}{}", self.pick(&["", "_2"])),
            10 => "DROP PRIMARY KEY".into(),
            11 => format!("ADD {}", self.foreign_key().replace(", FOREIGN", ", ADD FOREIGN")),
            12 => format!("DROP FOREIGN KEY {}_ibfk_1", self.pick(TABLES)),
            13 => format!(
                "{} CHARACTER SET {}",
                self.pick(&["CONVERT TO", "DEFAULT"]),
                self.pick(&["latin1", "utf8mb4"])
            ),
            _ => format!(
                "ADD {column} INT AS (IFNULL(LENGTH({other}), 0) % 3) {}",
                self.pick(&["VIRTUAL", "STORED"])
            ),
        }
    }
}
