//! What servers and networks do to a pipeline. These tests have servers or relays of their own.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use crate::{
    fixture::{Fixture, assert_says, source, target},
    support::{Server, dev},
};

const BAG: &str = "CREATE TABLE bag (word VARCHAR(20)); INSERT INTO bag VALUES ('first');";
const GTIDS: &[&str] = &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"];

#[test]
fn restarts_are_waited_out_and_lost_history_is_a_stop() {
    for (name, flags) in [("gtids", GTIDS), ("files", &["--binlog-checksum=NONE"])] {
        let server = format!("test-restart-{name}");
        let own = Server::up(&server, flags);
        let from_it = Fixture::between(&own, &target(), &format!("from_{name}"), BAG);
        let into_it = Fixture::between(&source(), &own, &format!("into_{name}"), BAG);
        let mut running = [&from_it, &into_it].map(|fixture| (fixture, fixture.run()));
        for round in 0..2 {
            for (fixture, process) in &mut running {
                fixture.change("INSERT INTO bag VALUES ('again');");
                fixture.await_equal(process);
            }
            if round == 0 {
                dev(&["crash", &server]);
                into_it.change("INSERT INTO bag VALUES ('meanwhile');");
                Server::up(&server, flags);
            }
        }
        running.into_iter().for_each(|(_, process)| assert_says(&process.stop(), &["retrying in"]));

        // Files that the pipeline has passed may go.
        let purge = || {
            own.run(&format!(
                "PURGE BINARY LOGS TO '{}'",
                own.binlog_end().split(':').next().unwrap()
            ))
        };
        let reset = from_it.renamed("reset");
        from_it.change("FLUSH BINARY LOGS;");
        from_it.catch_up();
        purge();
        from_it.assert_catches_up();
        from_it.change("INSERT INTO bag VALUES ('purged'); FLUSH BINARY LOGS;");
        purge();
        from_it.assert_stops(&["has purged binlog"]);

        // After a reset, files of the same names soon grow past the stored offset.
        own.run("RESET BINARY LOGS AND GTIDS");
        reset.catch_up();
        own.run("DO SLEEP(1); RESET BINARY LOGS AND GTIDS");
        reset.change("INSERT INTO bag VALUES ('a'); INSERT INTO bag VALUES ('b');");
        reset.assert_stops(&["lost or reset the binlog"]);

        let mut moved = into_it;
        moved.source = crate::fixture::source_without_gtids();
        moved.assert_stops(&["but the pipeline was following server"]);

        own.run("SET GLOBAL binlog_format = 'MIXED'");
        from_it.renamed("mixed").assert_stops(&["binlog_format=MIXED", "SET PERSIST"]);
        dev(&["down", &server]);
    }
}

#[test]
fn ddl_in_a_zone_that_the_target_lacks_is_exact_or_stops() {
    let own = Server::up("test-zones", &[]);
    // A zone one hour ahead of UTC until 2001, and two hours since.
    own.run(
        "INSERT INTO mysql.time_zone VALUES (1, 'N'); INSERT INTO mysql.time_zone_name VALUES ('Test/Zone', 1);
         INSERT INTO mysql.time_zone_transition_type VALUES (1, 0, 3600, 0, 'A'), (1, 1, 7200, 1, 'B');
         INSERT INTO mysql.time_zone_transition VALUES (1, 1000000000, 1)",
    );
    let fixture = Fixture::between(
        &own,
        &target(),
        "zones",
        "CREATE TABLE t (seen DATETIME); INSERT INTO t VALUES ('1999-01-01');",
    );
    fixture.catch_up();
    fixture.change("SET time_zone = 'Test/Zone'; ALTER TABLE t ADD added DATETIME DEFAULT NOW();");
    fixture.assert_catches_up();
    fixture.change("SET time_zone = 'Test/Zone'; ALTER TABLE t MODIFY seen TIMESTAMP;");
    fixture.assert_stops(&["converts times in the zone Test/Zone", "mysql_tzinfo_to_sql"]);
    dev(&["down", "test-zones"]);
}

/// Relays connections to a server. `alter` may change what the server sends, and silences the
/// connection for good by returning false.
fn relay(server: &Server, alter: impl Fn(&mut [u8]) -> bool + Send + Sync + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mysql://root@{}?ssl-mode=disabled", listener.local_addr().unwrap());
    let (port, alter) = (server.port(), Arc::new(alter));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from_client, mut to_server) =
                (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || {
                _ = std::io::copy(&mut from_client, &mut to_server);
                _ = to_server.shutdown(Shutdown::Both);
            });
            let alter = alter.clone();
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 20];
                while let Ok(length @ 1..) = server.read(&mut buffer)
                    && alter(&mut buffer[..length])
                    && client.write_all(&buffer[..length]).is_ok()
                {}
            });
        }
    });
    Server { url }
}

fn find(bytes: &[u8], word: &[u8]) -> Option<usize> {
    bytes.windows(word.len()).position(|window| window == word)
}

#[test]
fn a_silent_connection_is_noticed_and_replaced() {
    let direct = Fixture::new("silent", BAG);
    let has_silenced = AtomicBool::new(false);
    let mut relayed = direct.renamed("copy");
    relayed.source = relay(&direct.source, move |bytes| {
        find(bytes, b"hush now").is_none() || has_silenced.swap(true, Ordering::Relaxed)
    });
    relayed.catch_up();
    let mut process = relayed.run();
    direct.change("INSERT INTO bag VALUES ('hush now');");
    relayed.await_position(&mut process);
    direct.renamed("copy").difference().unwrap();
    assert_says(&process.stop(), &["has been silent"]);
}

#[test]
fn a_damaged_event_is_never_applied() {
    let direct = Fixture::new("flipped", BAG);
    let mut relayed = direct.renamed("copy");
    relayed.source = relay(&direct.source, |bytes| {
        find(bytes, b"flip a bit").into_iter().for_each(|at| bytes[at] ^= 0x20);
        true
    });
    relayed.catch_up();
    direct.change("INSERT INTO bag VALUES ('second'); INSERT INTO bag VALUES ('flip a bit');");
    relayed.assert_stops(&["does not match its checksum"]);
    assert_eq!(relayed.at_target("SELECT word FROM bag ORDER BY 1"), ["first", "second"]);
    direct.renamed("copy").assert_catches_up();
}
