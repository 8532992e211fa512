//! Decoders return errors for damaged bytes, and never panic. The samples are a real binlog's.

use std::{fs, rc::Rc};

use fastrand::Rng;
use lontra_codec::{
    Cursor, Malformed,
    binlog::{CHECKSUM_SIZE, Checksum, Event, HEADER_SIZE, Header, PayloadHeader},
    row::{Cell, Changes, Layout},
    schema::{Collations, Defaults, TableDefinition},
    sql::{self, Ddl, Dialect, Statement, TableBody},
    value::json,
};

use crate::{
    fixture::{Fixture, seeds, source},
    support::{Server, dev},
};

const CASES: [&str; 9] = [
    include_str!("cases/decimal-digits.sql"),
    include_str!("cases/temporal-extremes.sql"),
    include_str!("cases/signedness-metadata.sql"),
    include_str!("cases/json-hidden-types.sql"),
    include_str!("cases/partial-json-minimal.sql"),
    include_str!("cases/ddl-synonyms.sql"),
    include_str!("cases/partition-ddl.sql"),
    include_str!("cases/tagged-gtid.sql"),
    include_str!("cases/compressed-transaction.sql"),
];

/// Decodes events as far as they go, remembering the last table that was created and mapped.
#[derive(Clone)]
struct Decoder<'a> {
    collations: &'a Collations,
    tables: Vec<(String, Rc<TableDefinition>)>,
    layout: Option<Layout>,
}

impl Decoder<'_> {
    fn event(&mut self, event: &[u8]) -> Result<(), Malformed> {
        let header = Header::parse(event)?;
        let body = &event[HEADER_SIZE..];
        match Event::parse(&header, body)? {
            _ if header.is_compressed_transaction() => _ = PayloadHeader::parse(&mut Cursor(body))?,
            Event::Query(query) => {
                let dialect = Dialect { sql_mode: query.session()?.sql_mode, ..Dialect::PLAIN };
                self.statement(sql::parse(query.text, query.schema, dialect)?.statement)?;
            }
            Event::TableMap(map) => {
                let definition = self.definition(&map.name()?.to_string())?;
                self.layout = Some(map.layout(&definition, self.collations)?);
            }
            Event::Rows(rows) => {
                let layout = self.layout.as_ref().ok_or_else(|| Malformed::new("no map"))?;
                let mut cells = Vec::new();
                for change in Changes::new(rows.kind, layout, rows.body)? {
                    let change = change?;
                    for row in [change.before, change.after].into_iter().flatten() {
                        row.read(&mut cells);
                        for (cell, storage) in cells.iter().zip(&layout.0) {
                            match *cell {
                                Cell::Stored(bytes) => _ = storage.decode(bytes)?,
                                Cell::JsonEdits(bytes) => _ = json::edits(bytes)?,
                                Cell::Absent | Cell::Null => {}
                            }
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn definition(&self, name: &str) -> Result<Rc<TableDefinition>, Malformed> {
        let found = self.tables.iter().rfind(|(known, _)| known == name);
        found.map(|(_, definition)| definition.clone()).ok_or_else(|| Malformed::new("no table"))
    }

    fn statement(&mut self, statement: Statement) -> Result<(), Malformed> {
        let schema_collation = "utf8mb4_0900_ai_ci";
        let defaults = Defaults {
            collations: self.collations,
            schema_collation,
            utf8mb4_collation: None,
            explicit_timestamp_defaults: true,
        };
        let (table, definition) = match statement {
            Statement::Ddl(Ddl::CreateTable {
                table,
                body: Ok(TableBody::Defined(actions)),
                ..
            }) => (table.to_string(), TableDefinition::create(&table, &actions, defaults)?),
            Statement::Ddl(Ddl::AlterTable { table, actions }) => (
                table.to_string(),
                self.definition(&table.to_string())?.alter(&table, &actions?, defaults)?,
            ),
            _ => return Ok(()),
        };
        self.tables.push((table, definition.into()));
        Ok(())
    }
}

fn damaged(rng: &mut Rng, event: &[u8]) -> Vec<u8> {
    let mut bytes = event.to_vec();
    for _ in 0..rng.u32(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u32(..6) {
            0 => bytes.truncate(at + 1),
            1 => {
                bytes[at] =
                    rng.choice([0, 0xff, 0xfe, 0x80, b'(', b')', b'9', b'\'', b'`']).unwrap()
            }
            2 => {
                _ = bytes.splice(at..at, event[rng.usize(..event.len())..].iter().take(8).copied())
            }
            3 => bytes[at] = rng.u8(..),
            _ => bytes[at] ^= 1 << rng.u32(..8),
        }
    }
    bytes
}

/// The events that the cases log, each with its checksum.
fn samples() -> Vec<Vec<u8>> {
    let source = Server::up("test-damage", &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]);
    for (number, case) in CASES.iter().enumerate() {
        Fixture::between(&source, &source, &format!("damage_{number}"), case);
    }
    let base = source.run("SELECT @@log_bin_basename")[0].text(0);
    let binlog = fs::read(format!("{base}.000001")).unwrap();
    dev(&["down", "test-damage"]);
    let (mut rest, mut events) = (&binlog[4..], Vec::new());
    while let Ok(header) = Header::parse(rest) {
        events.push(rest.split_off(..header.size as usize).unwrap().to_vec());
    }
    // The first is marked as in use, which its checksum leaves out.
    events.split_off(1)
}

#[test]
fn damaged_events_give_errors() {
    let mut collations = Collations::default();
    let listing = "SELECT id, collation_name, is_default = 'Yes', maxlen FROM information_schema.collations \
                   JOIN information_schema.character_sets USING (character_set_name)";
    for row in source().run(listing) {
        collations.add(
            row.number(0).unwrap(),
            &row.text(1),
            row.text(2) == "1",
            row.number(3).unwrap(),
        );
    }
    let passes_checksum = |event: &[u8]| {
        let mut checksum = Checksum::default();
        checksum.update(event);
        checksum.verify().is_ok()
    };
    let mut decoder = Decoder { collations: &collations, tables: Vec::new(), layout: None };
    let mut rng = Rng::with_seed(seeds().start);
    let mut errors = 0;
    for event in samples() {
        assert!(passes_checksum(&event));
        let sound = &event[..event.len() - CHECKSUM_SIZE];
        for _ in 0..100 * seeds().count() {
            let damaged = damaged(&mut rng, sound);
            assert_eq!(
                passes_checksum(&[&damaged, &event[sound.len()..]].concat()),
                damaged == sound
            );
            errors += usize::from(decoder.clone().event(&damaged).is_err());
        }
        decoder.event(sound).unwrap();
    }
    assert!(
        errors > 10_000,
        "only {errors} were noticed, so the damage is not reaching the decoders"
    );
}
