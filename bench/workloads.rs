//! What is written at the source.

use std::process::Command;

use fastrand::Rng;

use crate::{
    rig::{Contender, Rig},
    support::{Server, dev},
};

pub struct Sysbench {
    pub name: &'static str,
    /// None for the bulk inserts, which sysbench has no test for.
    arguments: &'static [&'static str],
}

pub const SYSBENCH: [Sysbench; 5] = [
    Sysbench { name: "write-only", arguments: &["oltp_write_only", "--events=100000"] },
    Sysbench { name: "update-index", arguments: &["oltp_update_index", "--events=300000"] },
    Sysbench {
        name: "pareto",
        arguments: &["oltp_update_non_index", "--events=300000", "--rand-type=pareto"],
    },
    Sysbench { name: "insert", arguments: &["oltp_insert", "--events=300000"] },
    Sysbench { name: "bulk", arguments: &[] },
];

fn sysbench(source: &Server, arguments: &[&str], command: &str) {
    let mut sysbench = Command::new("sysbench");
    sysbench.args(arguments).arg(format!("--mysql-port={}", source.port()));
    sysbench.args([
        "--mysql-host=127.0.0.1",
        "--mysql-user=root",
        "--tables=4",
        "--table-size=250000",
        "--threads=8",
        "--time=0",
        command,
    ]);
    let output = sysbench.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

pub fn run_sysbench(rig: &Rig, backlogs: &[&Sysbench], with_lanes: bool, with_small_pool: bool) {
    rig.source.run("CREATE DATABASE sbtest");
    sysbench(&rig.source, &["oltp_write_only"], "prepare");
    let mut contenders = vec![rig.contender("sbtest", "sbtest")];
    rig.race_copy(&contenders[0], 1_000_000);
    if with_lanes {
        contenders.push(Contender::new(
            "lanes: 4",
            rig,
            &rig.target,
            "sbtest",
            "in_lanes",
            "lanes: 4",
        ));
    }
    if with_small_pool {
        // The tables and their indexes take about 250 MB.
        let small = Server::up("bench-small", &["--innodb-buffer-pool-size=25M"]);
        contenders.push(Contender::new("small pool", rig, &small, "sbtest", "sbtest", ""));
    }
    contenders[1..].iter().for_each(|contender| _ = contender.channel.catch_up());
    for Sysbench { name, arguments } in backlogs {
        rig.race_backlog(name, &Vec::from_iter(&contenders), true, || match arguments {
            [] => bulk_inserts(&rig.source),
            _ => sysbench(&rig.source, arguments, "run"),
        });
        // The tables only grow from here, so the small pool would no longer be a tenth of them.
        contenders.retain(|contender| contender.channel.target.url == rig.target.url);
        dev(&["down", "bench-small"]);
    }
}

fn bulk_inserts(source: &Server) {
    let mut session = source.connect();
    for round in 0..100 {
        let (table, first) = (round % 4 + 1, round / 4 * 10_000);
        session.run(&format!(
            "INSERT INTO sbtest.sbtest{table} (k, c, pad) SELECT k, c, pad FROM sbtest.sbtest{table} \
             WHERE id > {first} ORDER BY id LIMIT 10000"
        ));
    }
}

/// SQL for a table `s` of the numbers `n` from 1, to go between INSERT and SELECT.
fn numbers(thousands: u32) -> String {
    format!(
        "WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 999), \
         s(n) AS (SELECT a.i * 1000 + b.i + 1 FROM d a, d b WHERE a.i < {thousands})"
    )
}

pub struct Workload {
    pub name: &'static str,
    setup: fn() -> String,
    rows: i64,
    transactions: u32,
    /// The statements of the transaction with this number.
    transaction: fn(u32, &mut Rng) -> String,
}

pub const WORKLOADS: [Workload; 6] = [
    Workload {
        name: "unique-keys",
        setup: || {
            format!(
                "CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(60) NOT NULL UNIQUE, code BIGINT UNIQUE, n INT, pad CHAR(100));
                 INSERT INTO t {} SELECT n, CONCAT(MD5(n), '@example.com'), n, 0, MD5(n) FROM s",
                numbers(250)
            )
        },
        rows: 250_000,
        transactions: 40_000,
        transaction: |n, rng| {
            let [a, b, c] = [(); 3].map(|()| rng.u32(1..=250_000));
            format!(
                "UPDATE t SET email = CONCAT(MD5(-1 - {n}), '@example.com') WHERE id = {a}; UPDATE t SET n = n + 1 WHERE id = {b};
                 UPDATE t SET code = -1 - {n} WHERE id = {c}; INSERT INTO t VALUES (300000 + {n}, UUID(), 300000 + {n}, 0, '')"
            )
        },
    },
    Workload {
        name: "foreign-keys",
        setup: || {
            format!(
                "CREATE TABLE customers (id INT PRIMARY KEY, spent INT, pad CHAR(100));
                 CREATE TABLE orders (id INT PRIMARY KEY, customer INT, pad CHAR(100), FOREIGN KEY (customer) REFERENCES customers (id));
                 CREATE TABLE items (id INT AUTO_INCREMENT PRIMARY KEY, order_id INT, n INT, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
                 INSERT INTO customers {} SELECT n, 0, MD5(n) FROM s; INSERT INTO orders SELECT id, id, pad FROM customers;
                 INSERT INTO items (order_id, n) SELECT id, n FROM orders, (SELECT 1 AS n UNION SELECT 2) two",
                numbers(50)
            )
        },
        rows: 200_000,
        transactions: 30_000,
        transaction: |n, rng| {
            let (order, customer, old) = (100_000 + n, rng.u32(1..=50_000), rng.u32(1..=50_000));
            let cancel = if n % 2 == 0 {
                format!("DELETE FROM orders WHERE id = {old};")
            } else {
                String::new()
            };
            format!(
                "INSERT INTO orders VALUES ({order}, {customer}, MD5({n})); INSERT INTO items (order_id, n) VALUES ({order}, 1), ({order}, 2);
                 {cancel} UPDATE customers SET spent = spent + 1 WHERE id = {customer}"
            )
        },
    },
    Workload {
        name: "string-keys",
        setup: || {
            format!(
                "CREATE TABLE by_uuid (id BINARY(16) PRIMARY KEY, n INT, pad CHAR(100));
                 CREATE TABLE by_name (id VARCHAR(40) COLLATE utf8mb4_0900_ai_ci PRIMARY KEY, n INT, pad CHAR(100));
                 INSERT INTO by_uuid {} SELECT UNHEX(MD5(n)), 0, MD5(n) FROM s; INSERT INTO by_name SELECT pad, n, pad FROM by_uuid",
                numbers(125)
            )
        },
        rows: 250_000,
        transactions: 30_000,
        transaction: |n, rng| {
            let [a, b] = [(); 2].map(|()| rng.u32(1..=125_000));
            format!(
                "UPDATE by_uuid SET n = n + 1 WHERE id = UNHEX(MD5({a})); INSERT INTO by_uuid VALUES (UNHEX(MD5(-1 - {n})), 0, '');
                 UPDATE by_name SET n = n + 1 WHERE id = MD5({a}); INSERT INTO by_name VALUES (CONCAT('É', MD5({n})), 0, '');
                 DELETE FROM by_name WHERE id = MD5({b})"
            )
        },
    },
    Workload {
        name: "wide",
        setup: || {
            let types = ["INT", "VARCHAR(40)", "DECIMAL(12,2)", "DATETIME"];
            let columns = String::from_iter((0..98).map(|n| format!(", c{n} {}", types[n % 4])));
            format!(
                "CREATE TABLE t (id INT PRIMARY KEY, doc JSON{columns}); INSERT INTO t {} SELECT {} FROM s",
                numbers(30),
                wide_row("n")
            )
        },
        rows: 30_000,
        transactions: 15_000,
        transaction: |n, rng| {
            let ([a, b], column) = ([(); 2].map(|()| rng.u32(1..=30_000)), rng.u32(..25) * 4);
            format!(
                "UPDATE t SET c{column} = -{n}, c3 = NOW() WHERE id = {a}; UPDATE t SET doc = JSON_SET(doc, '$.visits', {n}) WHERE id = {b};
                 INSERT INTO t VALUES ({})",
                wide_row(&(100_000 + n).to_string())
            )
        },
    },
    Workload {
        name: "many-tables",
        setup: || {
            let first = format!(
                "CREATE TABLE t0 (id INT PRIMARY KEY, n INT, pad CHAR(100), KEY (n)); INSERT INTO t0 {} SELECT n, 0, MD5(n) FROM s WHERE n <= 100",
                numbers(1)
            );
            first
                + &String::from_iter(
                    (1..2000)
                        .map(|n| format!("; CREATE TABLE t{n} LIKE t0; INSERT INTO t{n} TABLE t0")),
                )
        },
        rows: 200_000,
        transactions: 60_000,
        transaction: |n, rng| {
            let ([a, b], id) = ([(); 2].map(|()| rng.u32(..2000)), rng.u32(1..=100));
            format!(
                "UPDATE t{a} SET n = n + 1 WHERE id = {id}; INSERT INTO t{b} VALUES (1000 + {n}, 0, MD5({n}))"
            )
        },
    },
    Workload {
        name: "minimal-images",
        setup: || {
            format!(
                "CREATE TABLE t (id INT PRIMARY KEY, n INT, pad CHAR(100), KEY (n)); INSERT INTO t {} SELECT n, n, MD5(n) FROM s;
                 SET binlog_row_image = 'MINIMAL'",
                numbers(250)
            )
        },
        rows: 250_000,
        transactions: 60_000,
        transaction: |n, rng| {
            let [a, b] = [(); 2].map(|()| rng.u32(1..=250_000));
            format!(
                "UPDATE t SET n = n + 1 WHERE id = {a}; UPDATE t SET pad = MD5(-{n}) WHERE id = {b}"
            )
        },
    },
];

fn wide_row(id: &str) -> String {
    let values = [
        id.to_owned(),
        format!("LEFT(MD5({id}), 12)"),
        format!("{id} / 7"),
        format!("FROM_UNIXTIME({id} * 999)"),
    ];
    let document = format!(
        "CONCAT('{{\"visits\": ', {id}, ', \"name\": \"', MD5({id}), '\", \"score\": 4.25, \"tags\": [\"new\", \"gift\", \"rush\"], \
         \"address\": {{\"street\": \"1 Main Street\", \"city\": \"Springfield\", \"zip\": 12345, \"at\": [45.51, -122.68]}}}}')"
    );
    format!(
        "{id}, {document}{}",
        String::from_iter((0..98).map(|n| format!(", {}", values[n % 4])))
    )
}

impl Workload {
    pub fn run(&self, rig: &Rig) {
        let (schema, mut session) = (self.name.replace('-', "_"), rig.source.connect());
        session.run(&format!(
            "CREATE DATABASE {schema} CHARACTER SET utf8mb4; USE {schema}; {}",
            (self.setup)()
        ));
        let contender = rig.contender(self.name, &schema);
        rig.race_copy(&contender, self.rows);
        rig.race_backlog(self.name, &[&contender], true, || {
            let mut rng = Rng::with_seed(1);
            for first in (0..self.transactions).step_by(100) {
                let numbers = first..self.transactions.min(first + 100);
                session.run(&String::from_iter(
                    numbers.map(|n| format!("BEGIN; {}; COMMIT;", (self.transaction)(n, &mut rng))),
                ));
            }
        });
    }
}

pub fn run_huge_transactions(rig: &Rig) {
    for (schema, name, compression) in
        [("huge", "one transaction", "OFF"), ("packed", "one compressed transaction", "ON")]
    {
        let mut session = rig.source.connect();
        session.run(&format!("CREATE DATABASE {schema}; USE {schema}; CREATE TABLE t (id INT PRIMARY KEY, pad VARBINARY(100))"));
        let contender = rig.contender(name, schema);
        contender.channel.catch_up();
        // Random bytes keep even the compressed form larger than the memory allowed.
        let inserts = (0..5).map(|n| {
            format!(
                "INSERT INTO t {} SELECT {n}000000 + n, RANDOM_BYTES(64) FROM s;",
                numbers(1000)
            )
        });
        let transaction = format!(
            "SET binlog_transaction_compression = {compression}; BEGIN; {} COMMIT",
            String::from_iter(inserts)
        );
        rig.race_backlog(name, &[&contender], false, || _ = session.run(&transaction));
    }
}
