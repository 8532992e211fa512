//! Runs every file in `cases/` and `stops/`. A new case is a new file.
//!
//! A file has a `-- schema` part and a `-- changes` part. Above them, `-- needs: gtids` keeps it
//! from the source that has none, and `-- says: …` is what a stop must say. `LONTRA_TEST_CASE`
//! picks files by part of their name.

use std::{fs, panic::catch_unwind, path::Path, sync::Mutex, thread};

use crate::{
    fixture::{Fixture, source, source_without_gtids, target},
    model,
    support::Server,
};

struct Case {
    name: String,
    header: String,
    schema: String,
    changes: String,
}

/// Runs the folder's cases a few at a time, and fails with the names of all that failed.
fn each_case(folder: &str, test: impl Fn(&Case) + Sync + std::panic::RefUnwindSafe) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(folder);
    let mut paths =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!paths.is_empty());
    let wanted = std::env::var("LONTRA_TEST_CASE").unwrap_or_default();
    paths.retain(|path| path.file_name().unwrap().to_str().unwrap().contains(&wanted));
    let (paths, failed) = (Mutex::new(paths), Mutex::new(Vec::new()));
    let next = || paths.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some(path) = next() {
                    let text = fs::read_to_string(&path).unwrap();
                    let (header, rest) = text.split_once("-- schema\n").unwrap();
                    let (schema, changes) = rest.split_once("-- changes\n").unwrap();
                    let name = path.file_stem().unwrap().to_str().unwrap().replace('-', "_");
                    let case = Case {
                        name,
                        header: header.into(),
                        schema: schema.into(),
                        changes: changes.into(),
                    };
                    if catch_unwind(|| test(&case)).is_err() {
                        failed.lock().unwrap().push(case.name);
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [""; 0], "these cases failed");
}

fn ends_equal(case: &Case, source: &Server, prefix: &str) {
    let live =
        Fixture::between(source, &target(), &format!("{prefix}_{}", case.name), &case.schema);
    let stopped = live.renamed("stopped");
    stopped.catch_up();
    live.catch_up();
    let mut process = live.run();

    live.change(&case.changes);
    stopped.assert_catches_up();
    model::assert_matches_server(&stopped);
    let rows = live.source.connect().number(&format!(
        "SELECT IFNULL(MAX(table_rows), 0) FROM information_schema.tables WHERE table_schema = '{}'",
        live.from
    ));
    // A large table has as many seams between chunks as a small one, not thousands.
    live.renamed("copied")
        .with(&format!("copy: {{ chunk_rows: {} }}", 2 + rows / 60))
        .assert_catches_up();
    live.await_equal(&mut process);
    assert!(!process.stop().contains("row by row"));
}

#[test]
fn every_case_ends_equal_live_stopped_and_copied() {
    each_case("cases", |case| ends_equal(case, &source(), "gtid"));
}

#[test]
fn every_case_ends_equal_without_gtids() {
    each_case("cases", |case| {
        if !case.header.contains("-- needs: gtids") {
            ends_equal(case, &source_without_gtids(), "stock");
        }
    });
}

#[test]
fn every_stop_says_why_and_stays_stopped() {
    each_case("stops", |case| {
        let fixture = Fixture::new(&format!("stop_{}", case.name), &case.schema);
        fixture.catch_up();
        fixture.change(&case.changes);
        let says = case.header.lines().find_map(|line| line.strip_prefix("-- says: ")).unwrap();
        for _ in 0..2 {
            fixture.assert_stops(&[says, "position=", "fix="]);
        }
    });
}
