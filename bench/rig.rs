//! The servers, and the stopwatch.

use std::{
    fs,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use crate::support::{Channel, Process, Server, difference};

/// Commits are durable and the binlog is on, as on a stock server.
const FLAGS: [&str; 3] =
    ["--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--innodb-buffer-pool-size=2G"];

pub struct Rig {
    pub source: Server,
    pub target: Server,
    replica: Option<Server>,
}

/// A channel that syncs one schema, under its name in the table.
pub struct Contender {
    label: String,
    pub channel: Channel,
    from: String,
}

#[derive(Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

impl Usage {
    /// Keeps the last figures once the process is gone.
    pub fn sample(&mut self, process: &Process) -> Option<()> {
        let read = |file| fs::read_to_string(format!("/proc/{}/{file}", process.id())).ok();
        let (status, stat) = (read("status")?, read("stat")?);
        let kilobytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
        self.peak_megabytes = kilobytes.parse::<f64>().ok()? * 1024.0 / 1e6;
        self.cpu_seconds =
            stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>() / 100.0;
        Some(())
    }
}

impl Contender {
    /// `name` is also its schema at the target.
    pub fn new(
        label: &str,
        rig: &Rig,
        target: &Server,
        from: &str,
        name: &str,
        settings: &str,
    ) -> Self {
        let settings = format!("pairs: [{{ source: {from}.*, target: {name}.* }}]\n{settings}");
        Self {
            label: label.into(),
            channel: Channel::new(name, &rig.source, target, &settings),
            from: from.into(),
        }
    }

    /// From the start of the process to its exit.
    fn time(&self) -> (Duration, Usage) {
        let (began, mut usage) = (Instant::now(), Usage::default());
        let mut process = self.channel.start(&["run", "--until-caught-up"], &[]);
        while !process.has_ended() {
            usage.sample(&process);
            thread::sleep(Duration::from_millis(10));
        }
        let elapsed = began.elapsed();
        let log = process.expect_exit(0);
        assert!(!log.contains("row by row") && !log.contains("retrying in"), "{log}");
        self.assert_equal();
        (elapsed, usage)
    }

    pub fn assert_equal(&self) {
        let Channel { name, source, target, .. } = &self.channel;
        difference((source, &self.from), (target, name)).unwrap();
    }
}

impl Rig {
    pub fn start(has_peer: bool) -> Self {
        let up = |name, more: &[&str]| Server::up(name, &[&FLAGS, more].concat());
        // The source only hands out a finished backlog, so it may write that without waiting.
        let source = up(
            "bench-source",
            &[
                "--sync-binlog=0",
                "--innodb-flush-log-at-trx-commit=2",
                "--innodb-redo-log-capacity=2G",
            ],
        );
        let replica = has_peer.then(|| up("bench-replica", &["--replica-parallel-workers=64"]));
        if let Some(replica) = &replica {
            let port = source.port();
            replica.run(&format!("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1"));
        }
        Self { source, target: up("bench-target", &[]), replica }
    }

    pub fn contender(&self, label: &str, schema: &str) -> Contender {
        Contender::new(label, self, &self.target, schema, schema, "")
    }

    /// Times the copy of a schema that the replica has not seen, beside `mysqldump | mysql`.
    pub fn race_copy(&self, contender: &Contender, rows: i64) {
        self.settle(&contender.channel.target);
        let (elapsed, usage) = contender.time();
        let peer = self.replica.as_ref().map(|replica| {
            self.settle(replica);
            let (began, mut dump) = (Instant::now(), self.source.client("mysqldump"));
            dump.args([
                "--single-transaction",
                "--set-gtid-purged=OFF",
                "--databases",
                &contender.from,
            ]);
            let mut dump = dump.stdout(Stdio::piped()).spawn().unwrap();
            assert!(
                replica
                    .client("mysql")
                    .stdin(dump.stdout.take().unwrap())
                    .status()
                    .unwrap()
                    .success()
            );
            assert!(dump.wait().unwrap().success());
            began.elapsed()
        });
        self.excuse_replica();
        print_row(&format!("{}, copy", contender.label), rows, elapsed, peer, &usage);
    }

    /// Makes the replica pass over all that the source has done so far.
    pub fn excuse_replica(&self) {
        if let Some(replica) = &self.replica {
            replica.run(&format!(
                "RESET REPLICA; RESET BINARY LOGS AND GTIDS; SET GLOBAL gtid_purged = '{}'",
                self.executed()
            ));
        }
    }

    /// Makes a backlog with everything stopped, and times each contender and the replica on it.
    pub fn race_backlog(
        &self,
        name: &str,
        contenders: &[&Contender],
        with_replica: bool,
        generate: impl FnOnce(),
    ) {
        let changed = "SELECT SUM(variable_value) FROM performance_schema.global_status \
                       WHERE variable_name IN ('Innodb_rows_inserted', 'Innodb_rows_updated', 'Innodb_rows_deleted')";
        let before = self.source.connect().number(changed);
        generate();
        let rows = self.source.connect().number(changed) - before;
        let peer = self.replica.as_ref().filter(|_| with_replica).map(|replica| {
            self.settle(replica);
            let (began, mut session) = (Instant::now(), replica.connect());
            session.run("START REPLICA");
            assert_eq!(
                session.number(&format!(
                    "SELECT WAIT_FOR_EXECUTED_GTID_SET('{}', 3600)",
                    self.executed()
                )),
                0
            );
            let elapsed = began.elapsed();
            session.run("STOP REPLICA");
            elapsed
        });
        self.excuse_replica();
        for contender in contenders {
            self.settle(&contender.channel.target);
            let (elapsed, usage) = contender.time();
            let label = if contender.label == contender.from || contender.label == name {
                name.into()
            } else {
                format!("{name}, {}", contender.label)
            };
            print_row(
                &label,
                rows,
                elapsed,
                peer.filter(|_| contender.channel.target.url == self.target.url),
                &usage,
            );
        }
    }

    fn executed(&self) -> String {
        self.source.run("SELECT @@gtid_executed")[0].text(0)
    }

    /// Waits until the servers have finished the background work of earlier runs.
    fn settle(&self, target: &Server) {
        let pending = "SELECT SUM(count) FROM information_schema.innodb_metrics \
                       WHERE name IN ('trx_rseg_history_len', 'buffer_pool_pages_dirty')";
        let began = Instant::now();
        let servers = [&self.source, &self.target, target].into_iter().chain(&self.replica);
        let mut sessions = Vec::from_iter(servers.map(Server::connect));
        let limit = |percent| {
            format!(
                "SET GLOBAL innodb_max_dirty_pages_pct = {percent}, GLOBAL innodb_max_dirty_pages_pct_lwm = {}",
                percent / 9
            )
        };
        sessions.iter_mut().for_each(|session| _ = session.run(&limit(0)));
        for session in &mut sessions {
            while session.number(pending) > 300 && began.elapsed() < Duration::from_secs(15) {
                thread::sleep(Duration::from_millis(100));
            }
            session.run(&limit(90)); // the defaults
        }
    }
}

fn print_row(name: &str, rows: i64, elapsed: Duration, peer: Option<Duration>, usage: &Usage) {
    let rate = |elapsed: Duration| format!("{:.0}", rows as f64 / elapsed.as_secs_f64());
    let multiple =
        peer.map_or(String::new(), |peer| format!("{:.1}x", peer.div_duration_f64(elapsed)));
    let (ours, theirs) = (rate(elapsed), peer.map(rate).unwrap_or_default());
    println!(
        "| {name} | {rows} | {ours} | {theirs} | {multiple} | {:.1} | {:.0} |",
        usage.cpu_seconds, usage.peak_megabytes
    );
}
