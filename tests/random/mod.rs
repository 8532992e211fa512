//! Random schemas, DDL and DML on real servers. The source applies each change by itself, so
//! equality also holds the planner against row-by-row application.

mod generate;

use generate::Generator;

use crate::{
    fixture::{Fixture, seeds, source, source_without_gtids, target},
    model,
    support::Server,
};

/// Prints the statements that led to a failure.
struct Witness(Generator);

impl Drop for Witness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{};", self.0.history.join(";\n"));
        }
    }
}

fn converges(name: &str, source: &Server, seed: u64, ddl_rarity: u32) {
    let base = Fixture::between(source, &target(), &format!("{name}_{seed}"), "");
    let mut witness = Witness(Generator::new(seed, source.connect(), &base.from));
    let generator = &mut witness.0;
    (0..30).for_each(|_| generator.step(u32::MAX));

    // One takes everything as a backlog; one keeps up; the others copy while the rows change.
    let backlog = base.renamed("backlog").with("lanes: 3");
    backlog.catch_up();
    let keeping_up = base.renamed("live");
    keeping_up.catch_up();
    let mut running = vec![(keeping_up.run(), keeping_up)];
    for round in 0..4 {
        let racing = base
            .renamed(&format!("racing{round}"))
            .with("copy: { chunk_rows: 2, rows_per_second: 150 }");
        running.push((racing.run(), racing));
        (0..150).for_each(|_| generator.step(ddl_rarity));
    }

    backlog.assert_catches_up();
    model::assert_matches_server(&backlog);
    for (mut process, fixture) in running {
        fixture.await_equal(&mut process);
        let log = process.stop();
        assert!(!log.contains("row by row"), "{log}");
    }
}

#[test]
fn rows_converge_under_random_changes() {
    seeds().for_each(|seed| converges("random_rows", &source(), seed, 200));
}

#[test]
fn rows_converge_without_gtids() {
    seeds().for_each(|seed| converges("random_stock", &source_without_gtids(), seed + 1000, 20));
}

#[test]
fn tables_converge_under_random_ddl() {
    seeds().for_each(|seed| converges("random_ddl", &source(), seed + 2000, 3));
}
