//! The words that every part of Lontra shares: the configuration model, table names and GTIDs.
//!
//! This crate knows no other, and opens no socket or file.

pub mod config;
mod gtid;
mod name;

pub use gtid::{Gtid, GtidOrigin, GtidSet};
pub use name::{STATE_SCHEMA, TableName, nearest};
