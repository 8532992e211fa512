//! Real servers, the real binary, and an exact comparison. The benchmarks use them too.

mod compare;
mod process;
mod server;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use compare::{difference, tables_of};
pub use process::{Channel, Process};
pub use server::{Server, Session, dev};

/// Long enough for a loaded machine; a passing test never waits it out.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `attempt` succeeds. Its last error explains a timeout.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) => assert!(began.elapsed() < PATIENCE, "gave up waiting: {why}"),
        }
        thread::sleep(
            (began.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(50)),
        );
    }
}
