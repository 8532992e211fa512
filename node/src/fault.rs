//! Errors, classified once, by what happens next.

use std::fmt::{self, Display};

use lontra_codec::Malformed;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// It may pass by itself.
    Retry,
    /// A person must act.
    Halt,
}

#[derive(Clone, Debug)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    next: Next,
    cause: String,
    remedy: String,
    server_code: Option<u16>,
    table: Option<String>,
    key: Option<String>,
    position: Option<String>,
}

/// The remedy where nothing short of starting over is exact.
pub(crate) const START_OVER: &str =
    "give the pipeline a new name and `existing_rows: replace`, so that it copies afresh";

/// The remedy where one table is beyond repair.
pub(crate) const COPY_TABLE_AGAIN: &str = "copy the table again: run once without it in `pairs`, \
    drop it at the target, and put it back";

impl Fault {
    pub fn halt(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self(Box::new(Details {
            next: Next::Halt,
            cause: cause.into(),
            remedy: remedy.into(),
            server_code: None,
            table: None,
            key: None,
            position: None,
        }))
    }

    /// `remedy` is for when it does not pass.
    pub fn transient(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let mut fault = Self::halt(cause, remedy);
        fault.0.next = Next::Retry;
        fault
    }

    pub fn next(&self) -> Next {
        self.0.next
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn remedy(&self) -> &str {
        &self.0.remedy
    }

    /// MySQL's error number, if a server reported this.
    pub fn server_code(&self) -> Option<u16> {
        self.0.server_code
    }

    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    pub fn position(&self) -> Option<&str> {
        self.0.position.as_deref()
    }

    pub(crate) fn with_server_code(mut self, code: u16) -> Self {
        self.0.server_code = Some(code);
        self
    }

    pub(crate) fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = remedy.into();
        self
    }

    pub(crate) fn while_doing(mut self, what: impl Display) -> Self {
        self.0.cause = format!("{what}: {}", self.0.cause);
        self
    }

    pub(crate) fn in_table(mut self, table: impl Display) -> Self {
        self.0.table.get_or_insert_with(|| table.to_string());
        self
    }

    pub(crate) fn with_key(mut self, key: Option<String>) -> Self {
        self.0.key = key;
        self
    }

    pub(crate) fn at(mut self, position: impl Display) -> Self {
        self.0.position.get_or_insert_with(|| position.to_string());
        self
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause())?;
        let fix = Some(self.remedy());
        let lines = [("table", self.table()), ("key", self.key()), ("position", self.position())];
        for (label, value) in lines.into_iter().chain([("fix", fix)]) {
            if let Some(value) = value {
                write!(f, "\n  {label}: {value}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Fault {}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Self {
        Self::halt(
            format!("the source's data cannot be carried exactly: {error}"),
            format!("run again in case it was damaged on the way; if this recurs, {START_OVER}"),
        )
    }
}
