//! What most tests start from: the shared servers, and a schema and a channel of their own.

use std::ops::{Deref, DerefMut};

use crate::support::{Channel, Process, Server, difference};

fn shared(variable: &str) -> Server {
    Server {
        url: std::env::var(variable)
            .unwrap_or_else(|_| panic!("{variable} is not set; run ./dev test")),
    }
}

pub fn source() -> Server {
    shared("LONTRA_TEST_SOURCE")
}

pub fn source_without_gtids() -> Server {
    shared("LONTRA_TEST_SOURCE_WITHOUT_GTIDS")
}

pub fn target() -> Server {
    shared("LONTRA_TEST_TARGET")
}

/// How many seeds a randomised test tries.
pub fn seeds() -> std::ops::Range<u64> {
    let number =
        |variable, default| std::env::var(variable).map_or(default, |text| text.parse().unwrap());
    let first = number("LONTRA_TEST_FIRST_SEED", 0);
    first..first + number("LONTRA_TEST_SEEDS", 2)
}

/// A channel that syncs one whole schema.
pub struct Fixture {
    channel: Channel,
    pub from: String,
    pub to: String,
}

impl Fixture {
    /// Makes the schema `name` on the shared source, and runs `setup` in it.
    pub fn new(name: &str, setup: &str) -> Self {
        Self::between(&source(), &target(), name, setup)
    }

    pub fn between(source: &Server, target: &Server, name: &str, setup: &str) -> Self {
        source.run(&format!("CREATE DATABASE {name} CHARACTER SET utf8mb4"));
        source.script(name, setup.as_bytes());
        let channel =
            Channel::new(name, source, target, &format!("pairs: [{{ source: {name}.* }}]"));
        Self { channel, from: name.into(), to: name.into() }
    }

    /// Another channel from the same schema, into one with a suffix.
    pub fn renamed(&self, suffix: &str) -> Self {
        let (from, to) = (self.from.clone(), format!("{}_{suffix}", self.from));
        let pairs = format!("pairs: [{{ source: {from}.*, target: {to}.* }}]");
        Self { channel: Channel::new(&to, &self.source, &self.target, &pairs), from, to }
    }

    pub fn with(mut self, setting: &str) -> Self {
        self.channel.settings += &format!("\n{setting}");
        self
    }

    pub fn change(&self, sql: &str) {
        self.source.script(&self.from, sql.as_bytes());
    }

    /// Runs statements in the target's schema, which it makes if need be.
    pub fn at_target(&self, sql: &str) -> Vec<String> {
        let sql = format!(
            "CREATE DATABASE IF NOT EXISTS {0} CHARACTER SET utf8mb4; USE {0}; {sql}",
            self.to
        );
        self.target
            .run(&sql)
            .iter()
            .map(|row| Vec::from_iter((0..row.0.len()).map(|c| row.text(c))).join(" "))
            .collect()
    }

    pub fn difference(&self) -> Result<(), String> {
        difference((&self.source, &self.from), (&self.target, &self.to))
    }

    /// Catches up, and requires that the target is equal and that the planner never fell back.
    pub fn assert_catches_up(&self) -> String {
        let log = self.catch_up();
        self.difference().unwrap_or_else(|why| panic!("{}: {why}\n{log}", self.to));
        assert!(!log.contains("row by row"), "{log}");
        log
    }

    pub fn await_equal(&self, process: &mut Process) {
        self.await_position(process);
        process.await_that(|| self.difference());
    }

    /// Requires a run to stop, with every phrase in its log.
    pub fn assert_stops(&self, phrases: &[&str]) {
        assert_says(&self.start(&["run", "--until-caught-up"], &[]).expect_exit(1), phrases);
    }
}

pub fn assert_says(log: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(log.contains(phrase), "expected `{phrase}` in:\n{log}");
    }
}

/// SQL for a table `s` of the numbers `n` from 1 to `count`, to go between INSERT and SELECT.
pub fn numbers(count: u32) -> String {
    format!(
        "WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 299), \
         s(n) AS (SELECT a.i * 300 + b.i + 1 FROM d a, d b WHERE a.i * 300 + b.i < {count})"
    )
}

impl Deref for Fixture {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        &self.channel
    }
}

impl DerefMut for Fixture {
    fn deref_mut(&mut self) -> &mut Channel {
        &mut self.channel
    }
}
