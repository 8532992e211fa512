//! Kills, pauses and rivals: nothing is lost or doubled, and readers see only states that were.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::{
    fixture::{Fixture, assert_says, numbers, seeds, source, source_without_gtids, target},
    support::{Process, Server, Session},
};

const ACCOUNTS: u32 = 3000;

fn bank(source: &Server, name: &str) -> Fixture {
    let setup = format!(
        "CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL, KEY (balance));
         CREATE TABLE ledger (account INT NOT NULL, amount INT NOT NULL);
         CREATE TABLE blue (n INT); CREATE TABLE green (n INT);
         INSERT INTO accounts {} SELECT n, 100 FROM s;
         INSERT INTO ledger SELECT id, 100 FROM accounts;",
        numbers(ACCOUNTS)
    );
    Fixture::between(source, &target(), name, &setup)
}

type Job<'a> = &'a (dyn Fn(&mut Session, u64) + Sync);

/// Runs `work` while other threads repeat their jobs, each with a session and a counter.
fn meanwhile(fixture: &Fixture, jobs: &[(&Server, Job)], work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&is_done);
        for (server, job) in jobs {
            let is_done = &is_done;
            scope.spawn(move || {
                let mut session = server.connect();
                _ = session.try_run(&format!("USE {}", fixture.from));
                (0..)
                    .take_while(|_| !is_done.load(Ordering::Relaxed))
                    .for_each(|round| job(&mut session, round));
            });
        }
        work();
    });
}

fn transfer(session: &mut Session, round: u64) {
    let mut rng = Rng::with_seed(round);
    let (from, to, amount) = (rng.u32(1..=ACCOUNTS), rng.u32(1..=ACCOUNTS), rng.u32(1..10));
    let outcome = session.try_run(&format!(
        "BEGIN; UPDATE accounts SET balance = balance - {amount} WHERE id = {from};
         UPDATE accounts SET balance = balance + {amount} WHERE id = {to};
         INSERT INTO ledger (account, amount) VALUES ({from}, -{amount}), ({to}, {amount}); COMMIT; DO SLEEP(0.002)"
    ));
    // Only the test's own DDL may make a transfer fail.
    if let Err(fault) = outcome {
        assert!(matches!(fault.server_code(), Some(1213 | 1412)), "{fault}");
        session.run("ROLLBACK");
    }
}

fn alter(session: &mut Session, round: u64) {
    let ddl = [
        "ALTER TABLE accounts ADD note INT DEFAULT 7 FIRST",
        "RENAME TABLE blue TO parked, green TO blue, parked TO green",
        "ALTER TABLE accounts DROP note",
        "CREATE TABLE sample AS SELECT * FROM accounts LIMIT 5",
        "DROP TABLE sample",
    ];
    _ = session.try_run(&format!(
        "{}; INSERT INTO blue VALUES ({round}); DO SLEEP(0.1)",
        ddl[round as usize % ddl.len()]
    ));
}

fn is_copied(fixture: &Fixture, session: &mut Session) -> bool {
    let phases = format!(
        "SELECT COUNT(*) >= 4 AND MIN(entry->>'$.phase' = 'Live') FROM lontra.tables WHERE pipeline = '{}/main'",
        fixture.name
    );
    session.try_run(&phases).is_ok_and(|rows| rows[0].text(0) == "1")
}

fn survives_thirty_kills(fixture: &Fixture, seed: u64) {
    let has_read = AtomicBool::new(false);
    let read = |session: &mut Session, _| {
        if !is_copied(fixture, session) {
            session.run("DO SLEEP(0.02)");
            return;
        }
        let totals = format!(
            "SELECT (SELECT SUM(balance) FROM {0}.accounts), (SELECT SUM(amount) FROM {0}.ledger),
             (SELECT SUM(balance * id) FROM {0}.accounts) - (SELECT SUM(amount * account) FROM {0}.ledger); DO SLEEP(0.02)",
            fixture.to
        );
        let row = session.run(&totals).remove(0);
        let total = i64::from(ACCOUNTS) * 100;
        assert_eq!([0, 1, 2].map(|column| row.number(column)), [total, total, 0].map(Some));
        has_read.store(true, Ordering::Relaxed);
    };
    let (source, target) = (&fixture.source, &fixture.target);
    meanwhile(fixture, &[(source, &transfer), (source, &alter), (target, &read)], || {
        let (mut rng, mut session) = (Rng::with_seed(seed), target.connect());
        let mut kills_while_copying = 0;
        for kill in 0..30 {
            let mut process = fixture.run();
            process.await_that(|| process_has_started(&mut session, fixture, kill + 1));
            if kill == 15 {
                process.await_that(|| {
                    is_copied(fixture, &mut session).then_some(()).ok_or("not copied".into())
                });
            }
            let deadline = Instant::now() + Duration::from_millis(rng.u64(..250));
            process.await_that(|| (Instant::now() >= deadline).then_some(()).ok_or(String::new()));
            drop(process);
            kills_while_copying += u32::from(!is_copied(fixture, &mut session));
        }
        assert!(kills_while_copying >= 5, "only {kills_while_copying} kills came during the copy");
    });
    fixture.assert_catches_up();
    assert!(has_read.into_inner());
}

/// Each run raises the epoch.
fn process_has_started(session: &mut Session, fixture: &Fixture, runs: u32) -> Result<(), String> {
    let epoch = format!(
        "SELECT 1 FROM lontra.pipelines WHERE pipeline = '{}/main' AND epoch >= {runs}",
        fixture.name
    );
    session
        .try_run(&epoch)
        .ok()
        .filter(|rows| !rows.is_empty())
        .map(drop)
        .ok_or("not started".into())
}

#[test]
fn money_survives_kills_across_copy_stream_and_ddl() {
    for seed in seeds() {
        let source = if seed % 2 == 0 { source() } else { source_without_gtids() };
        let settings = "copy: { chunk_rows: 100, rows_per_second: 4000, allow_share_locks: true }";
        let fixture = bank(&source, &format!("bank_{seed}"))
            .with(settings)
            .with(&format!("lanes: {}", 1 + seed % 3));
        survives_thirty_kills(&fixture, seed);
    }
}

#[test]
fn children_are_copied_exactly_while_their_ancestors_cascade() {
    let setup = format!(
        "CREATE TABLE top (id INT PRIMARY KEY);
         CREATE TABLE middle (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES top (id) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TABLE low (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES middle (id) ON DELETE SET NULL);
         CREATE TABLE bag (up INT, FOREIGN KEY (up) REFERENCES middle (id) ON DELETE CASCADE);
         INSERT INTO top {} SELECT n FROM s; INSERT INTO middle SELECT id, id FROM top;
         INSERT INTO low TABLE middle; INSERT INTO bag SELECT id FROM middle;",
        numbers(6000)
    );
    let fixture = Fixture::new("cascading", &setup)
        .with("copy: { chunk_rows: 1500, rows_per_second: 15000 }");
    let cascade = |session: &mut Session, round: u64| {
        let (id, verb) =
            (Rng::with_seed(round).u32(1..6000), ["DELETE FROM middle", "UPDATE top SET id = -id"]);
        let verb =
            if round % 20 == 19 { "DELETE FROM top" } else { verb[usize::from(round % 20 == 9)] };
        session.run(&format!("{verb} WHERE id = {id}; DO SLEEP(0.003)"));
    };
    meanwhile(&fixture, &[(&fixture.source, &cascade)], || _ = fixture.catch_up());
    fixture.assert_catches_up();
}

/// Runs until the named crash site ends the process.
fn crash_at(fixture: &Fixture, site: &str) {
    fixture.start(&["run", "--until-caught-up"], &[("LONTRA_CRASH_AT", site)]).expect_exit(137);
}

#[test]
fn ddl_runs_once_whichever_side_of_it_the_crash_falls() {
    let statements = [
        "ALTER TABLE parts EXCHANGE PARTITION p0 WITH TABLE b",
        "ALTER TABLE a ADD extra INT DEFAULT 1",
        "ALTER TABLE a DROP extra",
        "RENAME TABLE a TO parked, b TO a, parked TO b",
        "ALTER TABLE a CHANGE x y INT, CHANGE y x INT FIRST",
        "CREATE TABLE c AS SELECT * FROM a",
        "ALTER TABLE c RENAME TO d",
        "TRUNCATE d",
        "DROP TABLE d",
    ];
    for site in ["ddl_intended_not_run", "ddl_ran_intent_still_open"] {
        let setup = "CREATE TABLE a (x INT, y INT); CREATE TABLE b LIKE a;
                     CREATE TABLE parts (x INT, y INT) PARTITION BY HASH (x) PARTITIONS 1;";
        let fixture = Fixture::new(site, setup);
        fixture.catch_up();
        for (round, ddl) in statements.iter().enumerate() {
            let insert = format!(
                "INSERT INTO a (x, y) VALUES ({round}, -1); INSERT INTO b VALUES (-2, {round})"
            );
            fixture.change(&format!("{insert}; {ddl}; {insert};"));
            crash_at(&fixture, site);
            crash_at(&fixture, "ddl_ran_intent_still_open");
            fixture.assert_catches_up();
        }
    }
}

#[test]
fn a_table_created_just_before_a_crash_is_still_followed() {
    let fixture = Fixture::new("created_in_doubt", "");
    fixture.catch_up();
    let mut process = fixture.start(&["run"], &[("LONTRA_CRASH_AT", "ddl_ran_intent_still_open")]);
    fixture.change("FLUSH BINARY LOGS;");
    fixture.await_position(&mut process);
    fixture.change("CREATE TABLE IF NOT EXISTS t (n INT); ALTER TABLE t ADD m INT; INSERT INTO t VALUES (1, 2);");
    process.expect_exit(137);
    fixture.assert_catches_up();
}

#[test]
fn a_copy_resumes_from_each_of_its_steps() {
    let fixture = bank(&source(), "copy_steps").with("copy: { chunk_rows: 500 }");
    for site in
        ["table_created_not_noted", "chunk_loaded_cursor_not_saved", "indexes_built_not_noted"]
    {
        crash_at(&fixture, site);
        fixture.change("UPDATE accounts SET balance = balance + 1 WHERE id % 7 = 0; DELETE FROM accounts LIMIT 3;");
    }
    fixture.assert_catches_up();
}

#[test]
fn lanes_apply_each_transaction_once() {
    let fixture = bank(&source(), "lanes").with("lanes: 4");
    fixture.catch_up();
    let mut session = fixture.source.connect();
    session.run("USE lanes");
    for round in 0..2 {
        (0..300).for_each(|n| transfer(&mut session, round * 300 + n));
        crash_at(&fixture, "lanes_committed_position_not_saved");
        let lanes = fixture
            .target
            .connect()
            .number("SELECT COUNT(*) FROM lontra.lanes WHERE pipeline = 'lanes/main'");
        assert!(lanes > 1);
        fixture.assert_catches_up();
    }
}

#[test]
fn a_backlog_of_inserts_commits_in_order_on_two_connections() {
    let fixture = Fixture::new("appends", "CREATE TABLE log (n INT, pad CHAR(200));");
    fixture.catch_up();
    let insert = |round| {
        format!(
            "INSERT INTO log {} SELECT {round} * 500 + n, REPEAT('x', 200) FROM s;",
            numbers(500)
        )
    };
    fixture.change(&String::from_iter((0..40).map(insert)));
    crash_at(&fixture, "first_half_committed");
    let is_whole_prefix = "SELECT COUNT(*) = MAX(n), COUNT(*) % 500, COUNT(*) < 20000 FROM log";
    assert_eq!(fixture.at_target(is_whole_prefix), ["1 0 1"]);
    fixture.assert_catches_up();
}

#[test]
fn an_xa_transaction_prepared_before_a_restart_still_commits() {
    let fixture = Fixture::new("xa_restart", "CREATE TABLE t (n INT);");
    let prepare = |name: &str, n| {
        fixture.change(&format!(
            "XA START '{name}'; INSERT INTO t VALUES ({n}); XA END '{name}'; XA PREPARE '{name}';"
        ))
    };
    prepare("before-the-copy", 1);
    fixture.assert_catches_up();
    prepare("in-an-older-file", 2);
    fixture.change("FLUSH BINARY LOGS;");
    prepare("undone", 3);
    prepare("in-this-file", 4);
    fixture.assert_catches_up();
    fixture.change("XA COMMIT 'in-an-older-file'; XA ROLLBACK 'undone'; XA COMMIT 'in-this-file'; XA COMMIT 'before-the-copy';");
    fixture.assert_catches_up();
    assert_eq!(fixture.at_target("SELECT SUM(n) FROM t"), ["7"]);
}

fn assert_deposed(process: Process) {
    assert_says(&process.expect_exit(1), &["a newer process has taken this pipeline over"]);
}

#[test]
fn only_the_newer_of_two_processes_goes_on() {
    let fixture = bank(&source(), "rivals");
    let mut older = fixture.run();
    fixture.await_equal(&mut older);
    let mut newer = None;
    meanwhile(&fixture, &[(&fixture.source, &transfer)], || {
        newer = Some(fixture.run());
        assert_deposed(older);
    });
    fixture.await_equal(newer.as_mut().unwrap());
}

#[test]
fn a_process_paused_inside_a_transaction_is_fenced() {
    let fixture = bank(&source(), "paused");
    let mut older = fixture.run();
    fixture.await_equal(&mut older);

    // The process gets as far as this lock, with the account's row written but not committed.
    let mut blocker = fixture.target.connect();
    blocker.run("BEGIN; SELECT * FROM paused.blue FOR UPDATE");
    fixture.change("BEGIN; UPDATE accounts SET balance = 0 WHERE id = 1; INSERT INTO blue VALUES (1); INSERT INTO ledger VALUES (1, -100); COMMIT;");
    let mut observer = fixture.target.connect();
    let waiting = "SELECT COUNT(*) FROM performance_schema.data_locks WHERE object_schema = 'paused' AND lock_status = 'WAITING'";
    older.await_that(|| (observer.number(waiting) > 0).then_some(()).ok_or("not blocked".into()));
    older.signal("STOP");
    blocker.run("ROLLBACK");

    fixture.change("UPDATE accounts SET balance = 1 WHERE id = 1;");
    let mut newer = fixture.run();
    fixture.await_equal(&mut newer);
    older.signal("CONT");
    assert_deposed(older);
    fixture.change("INSERT INTO ledger VALUES (1, 1);");
    fixture.await_equal(&mut newer);
}
