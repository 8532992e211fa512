//! From the source's names and DDL to the target's. Pure.

mod names;
mod rewrite;

pub use names::{Names, Route};
pub use rewrite::{Replacement, Rewrite, setup, splice};
