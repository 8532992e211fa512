//! A small MySQL client: text queries and the binlog dump, over one framing and one login.

mod connection;
pub mod error;
pub(crate) mod grants;
mod login;
mod server;
pub(crate) mod sql;
mod tls;
pub(crate) mod wire;

pub(crate) use connection::SESSION;
pub use connection::{Connection, Outcome, Record};
pub(crate) use server::{Server, parse_create, parse_definition, show_create_table, zone_offsets};
