//! `lontra check`, accounts and connections.

use crate::{
    fixture::{Fixture, assert_says},
    support::{Process, Server},
};

const SHOP: &str =
    "CREATE TABLE items (id INT PRIMARY KEY, word VARCHAR(9)); INSERT INTO items VALUES (1, 'a');";

fn check(fixture: &Fixture, code: i32) -> String {
    fixture.start(&["check"], &[]).expect_exit(code)
}

/// Makes an account whose password needs escaping, and returns the server as seen by it.
fn account(server: &Server, user: &str, options: &str) -> Server {
    server.run(&format!("CREATE USER {user} IDENTIFIED WITH caching_sha2_password BY 'p@ss/word, longer than a nonce' {options}"));
    Server {
        url: server
            .url
            .replace("root", &format!("{user}:p%40ss%2Fword,%20longer%20than%20a%20nonce")),
    }
}

fn with_option(server: &Server, option: &str) -> Server {
    Server { url: format!("{}?{option}", server.url) }
}

#[test]
fn check_lists_what_is_left_behind_and_writes_nothing() {
    let extras = "CREATE VIEW cheap AS SELECT 1; CREATE PROCEDURE restock() DO 1;
                  CREATE TRIGGER stamp BEFORE INSERT ON items FOR EACH ROW DO 1;
                  CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DO DO 1;";
    let fixture = Fixture::new("leftovers", &format!("{SHOP} {extras}"));
    let names = ["leftovers.cheap", "leftovers.restock", "leftovers.stamp", "leftovers.nightly"];
    assert_says(&check(&fixture, 0), &[&["ready to start, with 1 table"], &names[..]].concat());
    assert!(fixture.target.run("SHOW DATABASES LIKE 'leftovers'").is_empty());
    fixture.catch_up();
    assert_says(&check(&fixture, 0), &["ready to resume at binlog."]);
}

#[test]
fn check_lists_every_problem_at_once() {
    let tables = ["narrow", "engine", "unkeyed", "filled"]
        .map(|name| format!("CREATE TABLE {name} LIKE items;"))
        .concat();
    let child =
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES items (id) ON DELETE CASCADE);";
    let mut fixture = Fixture::new("problems", &format!("{SHOP} {tables} {child}"));
    fixture.at_target(
        "CREATE TABLE narrow (id INT PRIMARY KEY, word VARCHAR(8)); CREATE TABLE unkeyed (id INT, word VARCHAR(9));
         CREATE TABLE engine (id INT PRIMARY KEY, word VARCHAR(9)) ENGINE = MyISAM;
         CREATE TABLE filled (id INT PRIMARY KEY, word VARCHAR(9)); INSERT INTO filled VALUES (1, 'a')",
    );
    let pairs = ["narrow", "engine", "unkeyed", "filled", "child", "itmes"]
        .map(|name| format!("{{ source: problems.{name} }}"));
    fixture.settings = format!("pairs: [{}]", pairs.join(", "));
    let findings = [
        "6 problems",
        "column word has another type",
        "only InnoDB",
        "no unique key like PRIMARY",
        "already holds rows",
        "add problems.items to `pairs`",
        "did you mean problems.items?",
    ];
    assert_says(&check(&fixture, 1), &findings);
}

#[test]
fn a_target_that_would_round_or_compute_otherwise_is_refused() {
    let columns = [
        ("DOUBLE", "DOUBLE(10,2)"),
        ("INT DEFAULT 1", "INT DEFAULT 2"),
        ("INT AS (id * 2)", "INT AS (id + 2)"),
    ];
    let create = |pick: fn(&(&'static str, &'static str)) -> &'static str| {
        String::from_iter(
            columns
                .iter()
                .enumerate()
                .map(|(n, pair)| format!("CREATE TABLE t{n} (id INT KEY, v {});", pick(pair))),
        )
    };
    let fixture = Fixture::new("computed", &create(|pair| pair.0));
    fixture.at_target(&create(|pair| pair.1));
    assert_says(
        &check(&fixture, 1),
        &["3 problems", "another type", "another default or expression"],
    );
}

#[test]
fn pipelines_that_collide_or_loop_are_refused() {
    let mut fixture = Fixture::new("collide", &format!("{SHOP} CREATE TABLE other LIKE items;"));
    fixture.at_target("CREATE TABLE items (id INT PRIMARY KEY, word VARCHAR(9))");
    let second = |name: &str, ends: &str| {
        format!(
            "{}      {name}: {{ {ends}, pairs: [{{ source: collide.items }}] }}\n",
            fixture.yaml()
        )
    };
    let twice = Process::start(&second("twice", "source: east, target: west"), &["check"], &[]);
    assert_says(&twice.expect_exit(1), &["writes to the same table"]);
    let back = Process::start(&second("back", "source: west, target: east"), &["check"], &[]);
    assert_says(&back.expect_exit(1), &["without end"]);
    fixture.settings = "pairs: [{ source: collide.*, target: collide.one }]".into();
    assert_says(&check(&fixture, 1), &["would both be written to collide.one"]);
}

#[test]
fn the_documented_grants_are_asked_for_and_are_enough() {
    let ddl = "ALTER TABLE items ADD seen TIMESTAMP DEFAULT NOW(), ADD KEY (word); CREATE TABLE spare LIKE items;
               RENAME TABLE items TO parked, spare TO items, parked TO spare; INSERT INTO bag VALUES (2); TRUNCATE items;";
    for (name, source) in [
        ("least", crate::fixture::source()),
        ("least_stock", crate::fixture::source_without_gtids()),
    ] {
        let setup = format!("{SHOP} CREATE TABLE bag (n INT); INSERT INTO bag VALUES (1);");
        let root = Fixture::between(&source, &crate::fixture::target(), name, &setup);
        let mut least = root.renamed("copy");
        (least.source, least.target) =
            (account(&root.source, name, ""), account(&root.target, name, ""));
        assert_says(
            &check(&least, 1),
            &["GRANT REPLICATION CLIENT", "GRANT REPLICATION SLAVE", "ON `lontra`.*"],
        );

        root.source.run(&format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name}; GRANT SELECT ON {name}.* TO {name}"));
        let state = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER";
        root.target.run(&format!("GRANT {state} ON lontra.* TO {name}; GRANT {state}, INDEX, REFERENCES ON {name}_copy.* TO {name}"));
        assert_says(&check(&least, 0), &["cannot be listed without TRIGGER"]);
        least.catch_up();
        root.change(ddl);
        least.assert_catches_up();
    }
}

#[test]
fn tls_and_passwords_work_as_the_mysql_client_has_them() {
    let root = Fixture::new("secure", SHOP);
    let data = |server: &Server| server.run("SELECT @@datadir")[0].text(0);
    let (own, other) = (data(&root.source), data(&root.target));
    let grant = |user: &str| {
        root.source
            .run(&format!("GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}"))
    };
    let outcome = |server: &Server, option: &str, code| {
        let mut fixture = root.renamed("copy");
        fixture.source = with_option(server, option);
        check(&fixture, code)
    };

    // The first login cannot use the server's cache, so without TLS it takes the RSA exchange.
    let plain = account(&root.source, "plain", "");
    grant("plain");
    outcome(&plain, "ssl-mode=disabled", 0);
    let wrong = Server { url: plain.url.replace("nonce", "hunter2") };
    let refusal = outcome(&wrong, "", 1);
    assert_says(&refusal, &["Access denied", "correct the user and password"]);
    assert!(!refusal.contains("hunter2"));

    let certified = account(&root.source, "certified", "REQUIRE X509");
    grant("certified");
    let identity = format!("ssl-cert={own}client-cert.pem&ssl-key={own}client-key.pem");
    outcome(&certified, &format!("{identity}&ssl-ca={own}ca.pem"), 0);
    assert_says(&outcome(&certified, "", 1), &["Access denied"]);
    assert_says(
        &outcome(&plain, &format!("ssl-ca={own}ca.pem&ssl-mode=verify_identity"), 1),
        &["TLS with east"],
    );
    assert_says(&outcome(&plain, "ssl-mode=verify_ca", 1), &["TLS with east"]);
    assert_says(
        &outcome(&plain, &format!("ssl-ca={other}missing.pem"), 1),
        &["missing.pem cannot be used"],
    );
}

#[test]
fn a_bad_file_exits_with_two_and_its_line() {
    let yaml = "data_sources: {}\nchanels: {}\n";
    for command in ["check", "run"] {
        assert_says(
            &Process::start(yaml, &[command], &[]).expect_exit(2),
            &["line 2", "did you mean `channels`?"],
        );
    }
}
