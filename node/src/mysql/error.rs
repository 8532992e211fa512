//! MySQL's error numbers, and what each means for a pipeline.

use std::io;

use lontra_codec::Cursor;

use crate::{Fault, fault::START_OVER};

pub const NO_SUCH_SCHEMA: u16 = 1049;
pub const NO_SUCH_COLUMN: u16 = 1054;
pub const NO_SUCH_THREAD: u16 = 1094;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const DEADLOCK: u16 = 1213;
pub const LOCK_NOT_FREE: u16 = 3572;

/// Shutdowns, network trouble, lock conflicts, full disks, killed queries and spent quotas.
const TRANSIENT: &[u16] = &[
    1021, 1037, 1040, 1041, 1053, 1114, 1129, 1135, 1152, 1154, 1156, 1157, 1158, 1159, 1160, 1161,
    1180, 1203, 1205, DEADLOCK, 1226, 1290, 1317, 1637, 1799, 1836, 3024, 3058, 3169, 4031,
];

pub(crate) fn is_missing(fault: &Fault) -> bool {
    matches!(fault.server_code(), Some(NO_SUCH_SCHEMA | NO_SUCH_TABLE))
}

pub(crate) fn from_packet(peer: &str, packet: &[u8]) -> Fault {
    let mut cursor = Cursor(packet.get(1..).unwrap_or_default());
    let code = cursor.uint(2).unwrap_or_default() as u16;
    if cursor.0.starts_with(b"#") {
        _ = cursor.take(6); // the SQLSTATE
    }
    let cause = format!("{peer} answered: {} (error {code})", String::from_utf8_lossy(cursor.0));
    let remedy = match code {
        1045 | 1698 => "correct the user and password in the data source's URL",
        1130 => "create the account for the host that Lontra runs on",
        1044 | 1095 | 1142 | 1143 | 1227 => "grant that privilege to the data source's account",
        1236 => START_OVER,
        1290 | 1836 => "make the server writable, or point the data source at its primary",
        3159 => "remove ssl-mode=disabled from the data source's URL",
        _ => "remove that cause at the server; Lontra resumes where it stopped",
    };
    let fault = if TRANSIENT.contains(&code) { Fault::transient } else { Fault::halt };
    fault(cause, remedy).with_server_code(code)
}

pub(crate) fn from_io(peer: &str, error: &io::Error) -> Fault {
    if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) {
        let remedy = "make ssl-ca name the authority that signed the server's certificate, and the \
                      URL's host a name in it";
        return Fault::transient(format!("TLS with {peer} failed: {error}"), remedy);
    }
    let remedy = "check the data source's host and port, and that the server is running";
    Fault::transient(format!("{peer} cannot be reached: {error}"), remedy)
}

pub(crate) fn not_mysql(peer: &str) -> Fault {
    let remedy = "check that the data source's port is MySQL's classic one, usually 3306";
    Fault::halt(format!("{peer} does not answer as MySQL would"), remedy)
}
