//! The time from a commit's return at the source to a reader's seeing it at the target.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::rig::{Rig, Usage};

const INTERVAL: Duration = Duration::from_millis(1);
const TRANSACTIONS: usize = 20_000;

pub fn measure(rig: &Rig) {
    let mut writer = rig.source.connect();
    writer.run("CREATE DATABASE ticks; CREATE TABLE ticks.t (id INT PRIMARY KEY, pad CHAR(180))");
    let contender = rig.contender("lag", "ticks");
    contender.channel.catch_up();
    let mut process = contender.channel.run();
    writer.run("INSERT INTO ticks.t VALUES (0, '')");
    contender.channel.await_position(&mut process);

    let mut reader = rig.target.connect();
    let began = Instant::now();
    let watcher = thread::spawn(move || {
        let mut seen = Vec::new();
        while seen.len() < TRANSACTIONS {
            let newest = reader.number("SELECT MAX(id) FROM ticks.t");
            seen.resize(newest as usize, Instant::now());
            thread::sleep(INTERVAL);
        }
        seen
    });
    let committed = Vec::from_iter((1..=TRANSACTIONS as u32).map(|id| {
        thread::sleep((INTERVAL * id).saturating_sub(began.elapsed()));
        writer.run(&format!("INSERT INTO ticks.t VALUES ({id}, REPEAT('x', 180))"));
        Instant::now()
    }));
    let rate = TRANSACTIONS as f64 / began.elapsed().as_secs_f64();
    let mut lags = Vec::from_iter(
        watcher.join().unwrap().into_iter().zip(committed).map(|(seen, at)| seen - at),
    );
    lags.sort();
    let mut usage = Usage::default();
    usage.sample(&process);
    process.stop();
    contender.assert_equal();
    rig.excuse_replica();

    let [median, p99] =
        [50, 99].map(|percent| lags[lags.len() * percent / 100].as_secs_f64() * 1e3);
    let Usage { cpu_seconds, peak_megabytes } = usage;
    println!(
        "| lag: median {median:.1} ms, p99 {p99:.1} ms | {TRANSACTIONS} | {rate:.0} | | | {cpu_seconds:.1} | {peak_megabytes:.0} |"
    );
}
