//! `./dev bench [SCENARIO...] [--no-peer]`: Lontra on default settings beside MySQL's own tools,
//! on the same input in the same run. Every result is checked for equality with the source.

#![allow(clippy::unwrap_used, reason = "a failed step should end the run")]

mod lag;
mod rig;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;
mod workloads;

use rig::Rig;
use workloads::{SYSBENCH, WORKLOADS};

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let chosen = Vec::from_iter(arguments.iter().filter(|argument| !argument.starts_with("--")));
    let names = SYSBENCH
        .iter()
        .map(|backlog| backlog.name)
        .chain(WORKLOADS.iter().map(|workload| workload.name));
    let names = Vec::from_iter(names.chain(["copy", "lanes", "small-pool", "huge", "lag"]));
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no scenario {unknown}; there are: {}", names.join(", "));
        std::process::exit(2);
    }
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|chosen| *chosen == name);

    let rig = Rig::start(!arguments.iter().any(|argument| argument == "--no-peer"));
    println!(
        "| Scenario | Rows | Lontra, rows/s | Peer, rows/s | Multiple | CPU, s | Memory, MB |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    if is_chosen("lag") {
        lag::measure(&rig);
    }
    let backlogs = Vec::from_iter(SYSBENCH.iter().filter(|backlog| is_chosen(backlog.name)));
    if is_chosen("copy") || !backlogs.is_empty() {
        workloads::run_sysbench(&rig, &backlogs, is_chosen("lanes"), is_chosen("small-pool"));
    }
    for workload in WORKLOADS.iter().filter(|workload| is_chosen(workload.name)) {
        workload.run(&rig);
    }
    if is_chosen("huge") {
        workloads::run_huge_transactions(&rig);
    }
}
