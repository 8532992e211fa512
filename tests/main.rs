//! The one integration-test binary. `./dev test` starts the servers that it shares.

#![allow(clippy::unwrap_used, reason = "a failed step should fail its test")]

mod cases;
mod check;
mod crashes;
mod damage;
mod fixture;
mod model;
mod random;
mod servers;
mod settings;
mod support;
