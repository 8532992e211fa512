//! The pipeline's settings, each as a user would rely on it.

use std::time::{Duration, Instant};

use crate::{
    fixture::{Fixture, assert_says, numbers, source, source_without_gtids, target},
    support::Process,
};

const ITEMS: &str =
    "CREATE TABLE items (id INT AUTO_INCREMENT PRIMARY KEY, code INT UNIQUE, n INT);";

fn items(name: &str) -> Fixture {
    Fixture::new(name, &format!("{ITEMS} INSERT INTO items VALUES (1, 1, 1), (2, 2, 2);"))
}

#[test]
fn existing_rows_are_refused_then_replaced() {
    let fixture = items("replaced");
    fixture.at_target(&format!("{ITEMS} INSERT INTO items VALUES (9, 9, 9)"));
    fixture.assert_stops(&["already holds rows", "existing_rows: replace", "replaced.items"]);
    assert_eq!(fixture.at_target("SELECT id FROM items"), ["9"]);
    let fixture = fixture.with("existing_rows: replace");
    fixture.assert_catches_up();
    assert!(!fixture.assert_catches_up().contains("emptying"));
}

#[test]
fn merged_rows_stay_unless_the_source_has_their_key() {
    let fixture = items("merged").with("existing_rows: merge");
    fixture
        .at_target(&format!("{ITEMS} INSERT INTO items VALUES (2, 20, 0), (3, 30, 0), (9, 90, 0)"));
    fixture.catch_up();
    fixture.change("INSERT INTO items VALUES (3, 3, 3); DELETE FROM items WHERE id = 1;");
    fixture.catch_up();
    assert_eq!(fixture.at_target("SELECT * FROM items ORDER BY id"), ["2 2 2", "3 3 3", "9 90 0"]);

    fixture.change("INSERT INTO items VALUES (4, 90, 4);");
    fixture.assert_stops(&["another row at the target holds", "`id`=4"]);
    assert_eq!(fixture.at_target("SELECT * FROM items WHERE code = 90"), ["9 90 0"]);
}

#[test]
fn a_drifted_target_stops_and_resumes_once_it_is_mended() {
    let fixture = items("drifted");
    fixture.catch_up();
    fixture.at_target("DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3, 0, 0)");
    fixture.change("UPDATE items SET n = 0; INSERT INTO items VALUES (3, 3, 3);");
    fixture.assert_stops(&["lacks a row", "drifted.items", "`id`=2", "position=\"binlog."]);
    fixture.at_target("INSERT INTO items VALUES (2, 2, 2)");
    fixture.assert_stops(&["Duplicate entry", "`id`=3"]);
    fixture.at_target("DELETE FROM items WHERE id = 3");
    fixture.assert_catches_up();
}

#[test]
fn target_triggers_are_refused_unless_allowed_and_then_see_each_change() {
    let fixture = items("triggered");
    fixture.at_target(&format!(
        "{ITEMS} CREATE TABLE seen (n INT AUTO_INCREMENT PRIMARY KEY, code INT);
         CREATE TRIGGER watch AFTER UPDATE ON items FOR EACH ROW INSERT INTO seen (code) VALUES (NEW.code)"
    ));
    fixture.assert_stops(&["has triggers", "allow_target_triggers"]);
    let fixture = fixture.with("allow_target_triggers: true");
    fixture.catch_up();
    fixture.change("BEGIN; UPDATE items SET code = 5 WHERE id = 1; UPDATE items SET code = 6 WHERE id = 1; COMMIT;");
    fixture.catch_up();
    assert_eq!(fixture.at_target("SELECT code FROM seen ORDER BY n"), ["5", "6"]);
}

#[test]
fn a_column_of_the_targets_own_keeps_its_values() {
    let fixture = items("extended");
    fixture
        .at_target("CREATE TABLE items (own INT, n BIGINT, id INT PRIMARY KEY, code INT UNIQUE)");
    fixture.catch_up();
    fixture.at_target("UPDATE items SET own = id");
    fixture.change("UPDATE items SET code = -code, id = id + 10;");
    fixture.catch_up();
    assert_eq!(
        fixture.at_target("SELECT own, id, code FROM items ORDER BY id"),
        ["1 11 -1", "2 12 -2"]
    );
}

#[test]
fn a_value_generated_in_another_time_zone_stops_until_its_column_is_plain() {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP, day DATE AS (DATE(at)) STORED); SET time_zone = '+08:00';
                 INSERT INTO t (id, at) VALUES (1, '2020-01-02 12:00'), (2, '2020-01-02 13:00');";
    let fixture = Fixture::new("zoned", setup);
    fixture.assert_catches_up();
    fixture.change("SET time_zone = '+08:00'; UPDATE t SET at = '2020-01-03 01:00' WHERE id = 2;");
    fixture.assert_stops(&["generated from a TIMESTAMP", "`id`=2"]);
    fixture.at_target("ALTER TABLE t MODIFY day DATE");
    fixture.catch_up();
    assert_eq!(fixture.at_target("SELECT day FROM t ORDER BY id"), ["2020-01-02", "2020-01-03"]);
}

#[test]
fn a_renamed_table_follows_ddl_and_online_schema_changes() {
    let mut fixture = items("online");
    fixture.settings = "pairs: [{ source: online.items, target: online.goods }]".into();
    fixture.change("CREATE TABLE unsynced (n INT); ALTER TABLE items ADD CHECK (n > -9), ADD FOREIGN KEY (n) REFERENCES items (id);");
    fixture.catch_up();
    fixture.change(
        "ALTER TABLE items DROP CHECK items_chk_1, DROP FOREIGN KEY items_ibfk_1;
         CREATE TABLE _items_gho LIKE items; ALTER TABLE _items_gho ADD added INT DEFAULT 7;
         INSERT INTO _items_gho (id, code, n) SELECT * FROM items; INSERT INTO unsynced VALUES (1);
         RENAME TABLE items TO _items_del, _items_gho TO items; DROP TABLE _items_del;
         UPDATE items SET added = 8 WHERE id = 2;",
    );
    assert!(!fixture.catch_up().contains("copied"), "a shadow table needs no second copy");
    assert_eq!(
        fixture.at_target("SHOW TABLES; SELECT id, added FROM goods ORDER BY id"),
        ["goods", "1 7", "2 8"]
    );

    fixture.change("RENAME TABLE items TO retired, unsynced TO items; INSERT INTO items VALUES (2); DELETE FROM retired WHERE id = 1;");
    fixture.catch_up();
    assert_eq!(
        fixture.at_target("SELECT n FROM goods ORDER BY n; SELECT id FROM retired"),
        ["1", "2", "2"]
    );
}

#[test]
fn a_schema_is_followed_from_its_creation_to_its_end() {
    let fixture = Fixture::new("reborn", "DROP DATABASE reborn;");
    let mut process = fixture.run();
    fixture.await_position(&mut process);
    fixture.source.run("CREATE DATABASE reborn COLLATE latin1_bin; CREATE TABLE reborn.t (word TEXT); INSERT INTO reborn.t VALUES ('é')");
    fixture.change("ALTER DATABASE COLLATE utf8mb4_bin; CREATE TABLE u (word TEXT);");
    fixture.await_equal(&mut process);
    fixture.change("DROP DATABASE reborn;");
    fixture.await_equal(&mut process);
    assert!(fixture.target.run("SHOW DATABASES LIKE 'reborn'").is_empty());
}

#[test]
fn a_table_added_later_is_copied_at_its_pace_while_the_others_stream() {
    for (name, key) in [("added_keyed", "PRIMARY KEY"), ("added_keyless", "")] {
        let mut fixture = items(name);
        fixture.change(&format!(
            "CREATE TABLE late (id INT {key}, n INT); INSERT INTO late {} SELECT n, 0 FROM s;",
            numbers(600)
        ));
        fixture.settings = format!("pairs: [{{ source: {name}.items }}]");
        fixture.catch_up();

        fixture.settings =
            format!("pairs: [{{ source: {name}.* }}]\ncopy: {{ rows_per_second: 200 }}");
        let (began, mut process) = (Instant::now(), fixture.run());
        let mut session = fixture.target.connect();
        let mut count = |query: &str| {
            session
                .try_run(&format!("SELECT COUNT(*) FROM {name}.{query}"))
                .map_or(0, |rows| rows[0].number(0).unwrap())
        };
        process.await_that(|| (count("late") > 0).then_some(()).ok_or("no rows yet".into()));
        fixture.change("UPDATE late SET n = 1 WHERE id % 100 = 0; DELETE FROM late WHERE id = 599; INSERT INTO items VALUES (3, 3, 3);");
        process.await_that(|| (count("items") == 3).then_some(()).ok_or("not streamed".into()));
        assert!(count("late") < 590, "the stream waited for the copy");
        fixture.await_equal(&mut process);
        assert!(began.elapsed() > Duration::from_secs(2), "the rate limit did not hold");
    }
}

#[test]
fn a_table_taken_out_of_the_file_is_left_as_it_is() {
    let mut fixture = items("narrowed");
    fixture.change("CREATE TABLE other (n INT);");
    fixture.catch_up();
    let whole =
        std::mem::replace(&mut fixture.settings, "pairs: [{ source: narrowed.other }]".into());
    fixture.change("DELETE FROM items;");
    fixture.catch_up();
    assert_eq!(fixture.at_target("SELECT COUNT(*) FROM items"), ["2"]);
    fixture.settings = whole;
    fixture.assert_stops(&["already holds rows"]);
}

#[test]
fn a_parent_that_cascades_cannot_be_taken_out_of_the_file() {
    let mut fixture = items("orphaned");
    fixture.change(
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES items (id) ON DELETE CASCADE);",
    );
    fixture.catch_up();
    fixture.settings = "pairs: [{ source: orphaned.child }]".into();
    fixture.assert_stops(&["add orphaned.items to `pairs`"]);
}

#[test]
fn each_form_of_start_skips_the_copy() {
    let base = items("start");
    let mut session = base.source.connect();
    let now = session
        .run("SELECT DATE_FORMAT(UTC_TIMESTAMP(6), '%Y-%m-%dT%T.%fZ'), @@gtid_executed")
        .remove(0);
    let starts = [
        ("time", now.text(0)),
        ("gtids", now.text(1).replace('\n', "")),
        ("offset", base.source.binlog_end()),
    ];
    base.change("INSERT INTO items VALUES (3, 3, 3); UPDATE items SET n = 9 WHERE id = 2; CREATE TABLE later (n INT); INSERT INTO later VALUES (5);");
    for (name, start) in starts {
        let fixture = base.renamed(name).with(&format!("start: '{start}'"));
        fixture.catch_up();
        assert_eq!(
            fixture.at_target("SELECT id, n FROM items ORDER BY id; SELECT n FROM later"),
            ["2 9", "3 3", "5"],
            "{name}"
        );
    }
    let fixture = base.renamed("now").with("start: now");
    fixture.catch_up();
    base.change("DELETE FROM items WHERE id = 1; INSERT INTO items VALUES (4, 4, 4);");
    fixture.catch_up();
    assert_eq!(fixture.at_target("SELECT id FROM items"), ["4"]);
}

#[test]
fn a_start_before_ddl_needs_the_earlier_definition() {
    let fixture = items("earlier");
    fixture.at_target(&format!("{ITEMS} INSERT INTO items VALUES (1, 1, 1), (2, 2, 2)"));
    let fixture = fixture.with(&format!("start: {}", source().binlog_end()));
    fixture.change("UPDATE items SET n = 5; ALTER TABLE items MODIFY n INT AFTER id; UPDATE items SET code = -code;");
    fixture.assert_stops(&["DDL changed the table after `start`", "definitions"]);
    fixture.with(&format!("definitions: {{ earlier.items: '{ITEMS}' }}")).assert_catches_up();
}

#[test]
fn a_label_that_cannot_be_read_needs_its_definition() {
    let create = "CREATE TABLE moods (mood ENUM('a', '🌍'))";
    let fixture = Fixture::new("unread_label", &format!("{create};"));
    fixture.assert_stops(&["the true label cannot be read"]);
    let fixture = fixture.with(&format!("definitions: {{ unread_label.moods: \"{create}\" }}"));
    fixture.catch_up();
    fixture.change("INSERT INTO moods VALUES (2);");
    fixture.assert_catches_up();
}

#[test]
fn a_large_keyless_table_is_not_locked_without_consent() {
    let setup =
        format!("CREATE TABLE bag (n INT); INSERT INTO bag {} SELECT n FROM s;", numbers(20_001));
    let fixture = Fixture::between(&source_without_gtids(), &target(), "consent", &setup);
    fixture.assert_stops(&["holds up its writers", "allow_share_locks"]);
    fixture.with("copy: { allow_share_locks: true }").assert_catches_up();
}

#[test]
fn a_statement_on_a_table_that_is_not_synced_passes() {
    let mut fixture = items("bystander");
    fixture.settings = "pairs: [{ source: bystander.items }]".into();
    fixture.change("CREATE DATABASE bystander_tools; CREATE TABLE bystander_tools.sums (n INT);");
    fixture.catch_up();
    fixture.change("SET binlog_format = 'STATEMENT'; INSERT INTO bystander_tools.sums SELECT SUM(n) FROM items;");
    fixture.assert_catches_up();
}

#[test]
fn one_server_can_be_both_ends_but_no_table_can() {
    let base = Fixture::between(
        &source(),
        &source(),
        "one_server",
        &format!("{ITEMS} INSERT INTO items VALUES (1, 1, 1);"),
    );
    base.renamed("copy").assert_catches_up();
    let fixture = base.with("existing_rows: replace");
    fixture.assert_stops(&["would write to a table that it reads"]);
    assert_eq!(fixture.at_target("SELECT COUNT(*) FROM items"), ["1"]);
}

#[test]
fn logs_are_json_on_request_and_an_interrupt_ends_cleanly() {
    let fixture = items("json_log");
    let yaml = fixture.yaml().replace(&fixture.source.url, "${EAST}");
    let mut process =
        Process::start(&yaml, &["run", "--log-format", "json"], &[("EAST", &fixture.source.url)]);
    fixture.await_equal(&mut process);
    process.signal("INT");
    let log = process.expect_exit(0);
    let lines = Vec::from_iter(
        log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()),
    );
    assert!(
        lines.iter().any(|line| line["message"] == "copied" && line["table"] == "json_log.items")
    );
    assert_says(&log, &["\"stopped\""]);
}
