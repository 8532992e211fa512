//! The engine. A pipeline is two stages that overlap, joined by a queue that is bounded in bytes:
//!
//! ```text
//! source ──► select ──► pipe ──► load ──► target
//! ```
//!
//! Invariant: rows and the position that they lead to commit together, in the target. So any fault
//! is handled in one way: drop everything, and resume from what the target says.

mod catalog;
pub mod check;
mod fault;
mod load;
pub mod mysql;
mod pipe;
mod pipeline;
mod position;
mod progress;
mod relations;
mod select;
mod transform;

pub use fault::{Fault, Next, Result};
pub use pipeline::{Until, run};
pub use progress::{Progress, Status, TableCopy};

/// Names a moment at which a crash must be survived. A test build ends there, as if killed, when
/// `LONTRA_CRASH_AT` holds the name.
fn crash_site(name: &str) {
    if cfg!(feature = "crash-sites") && std::env::var("LONTRA_CRASH_AT").is_ok_and(|at| at == name)
    {
        std::process::exit(137);
    }
}
