use std::{
    io::Write,
    process::{Command, Stdio},
    sync::LazyLock,
};

use lontra_node::{
    Result,
    mysql::{Connection, Record},
};
use lontra_shared::config::{DataSource, MysqlUrl};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Runs `./dev`, and returns what it printed.
pub fn dev(arguments: &[&str]) -> String {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../dev"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[derive(Clone)]
pub struct Server {
    pub url: String,
}

impl Server {
    /// Starts a server, or brings back one that has crashed.
    pub fn up(name: &str, flags: &[&str]) -> Self {
        let printed = dev(&[&["up", "mysql", name], flags].concat());
        Self { url: printed.trim().strip_prefix("MYSQL_URL=").unwrap().to_owned() }
    }

    fn address(&self) -> MysqlUrl {
        self.url.parse().unwrap()
    }

    pub fn port(&self) -> u16 {
        self.address().port
    }

    /// A session with the server's own `sql_mode`, as an application's would be.
    pub fn connect(&self) -> Session {
        let source = DataSource { name: "test".into(), url: self.address(), site: None };
        let mut session = Session(RUNTIME.block_on(Connection::open(&source)).unwrap());
        session.run("SET sql_mode = DEFAULT, transaction_isolation = DEFAULT");
        session
    }

    pub fn run(&self, sql: &str) -> Vec<Record> {
        self.connect().run(sql)
    }

    /// One of MySQL's own programs, pointed at this server.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args([
            "--no-defaults",
            "--host=127.0.0.1",
            "--user=root",
            "--default-character-set=utf8mb4",
        ]);
        command.arg(format!("--port={}", self.port()));
        command
    }

    /// Feeds a script to the `mysql` client, comments and all.
    pub fn script(&self, schema: &str, script: &[u8]) {
        let mut client = self.client("mysql");
        client.args([
            "--comments",
            "--binary-mode",
            "--max-allowed-packet=1G",
            "--local-infile",
            schema,
        ]);
        let mut client = client
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        _ = client.stdin.take().unwrap().write_all(script); // it stops reading at an error
        let output = client.wait_with_output().unwrap();
        assert!(output.status.success(), "{schema}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// As `start` takes it.
    pub fn binlog_end(&self) -> String {
        let status = self.run("SHOW BINARY LOG STATUS").remove(0);
        format!("{}:{}", status.text(0), status.text(1))
    }
}

pub struct Session(Connection);

impl Session {
    pub fn try_run(&mut self, sql: &str) -> Result<Vec<Record>> {
        RUNTIME.block_on(self.0.query(sql))
    }

    pub fn run(&mut self, sql: &str) -> Vec<Record> {
        self.try_run(sql).unwrap_or_else(|fault| panic!("{fault}\n{sql}"))
    }

    pub fn number(&mut self, sql: &str) -> i64 {
        self.run(sql)[0].number(0).unwrap_or_else(|| panic!("not a number: {sql}"))
    }
}
