//! Groups events into transactions.
//!
//! Invariant: nothing leaves here before its transaction has ended. So savepoints, rollbacks and
//! XA concern no later stage.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lontra_codec::{
    Malformed,
    binlog::{Event, GtidEvent, Query, Session},
    sql::{self, Dialect, Parsed, Statement, Xid},
};
use lontra_shared::TableName;

use super::{
    events::{EventReader, RawEvent},
    source::Source,
    spool::Spool,
};
use crate::{
    Fault, Result,
    fault::START_OVER,
    mysql::Server,
    position::{Coordinates, Position},
};

pub struct Transaction {
    pub opening: GtidEvent,
    pub end: Coordinates,
    pub outcome: Outcome,
    pub work: Work,
}

pub enum Outcome {
    Commit,
    Prepare(Xid),
    /// These two have no work of their own.
    CommitPrepared(Xid),
    RollbackPrepared(Xid),
}

#[derive(Default)]
pub struct Work {
    /// The event of a DDL statement. It precedes any rows.
    pub ddl: Option<Vec<u8>>,
    /// Table maps and rows events, a record each.
    pub rows: Spool,
    pub writes: Vec<StatementWrite>,
}

/// A write that was logged as its statement, not as rows.
#[derive(PartialEq)]
pub struct StatementWrite {
    pub table: Option<TableName>,
    pub schemas: Option<Vec<String>>,
}

pub enum Step {
    Ended(Box<Transaction>),
    /// The reader's place has moved, between transactions.
    Moved,
}

pub struct TransactionReader {
    pub events: EventReader,
    server: Server,
    open: Option<Open>,
}

#[derive(Default)]
struct Open {
    opening: GtidEvent,
    /// Without a BEGIN, a transaction is one statement.
    has_begun: bool,
    work: Work,
    /// A digest of each one's name, and the size of the rows before it.
    savepoints: Vec<(u64, u64)>,
    /// The ids of mapped tables whose rows are not wanted.
    skipped: Vec<u64>,
}

impl TransactionReader {
    pub async fn open(source: &Source, from: &Position) -> Result<Self> {
        let events = EventReader::open(&source.address, from).await?;
        Ok(Self { events, server: source.server.clone(), open: None })
    }

    /// The next step among the bytes that have arrived.
    pub fn try_next(&mut self, is_wanted: impl Fn(&TableName) -> bool) -> Result<Option<Step>> {
        let step = self.read(is_wanted);
        step.map_err(|fault| fault.at(self.events.place()))
    }

    /// The next transaction that ends at or before `end`, which must be a boundary.
    pub async fn next_through(
        &mut self,
        end: Coordinates,
        is_wanted: impl Fn(&TableName) -> bool,
    ) -> Result<Option<Transaction>> {
        while self.open.is_some() || self.events.place().at < end {
            match self.try_next(&is_wanted)? {
                Some(Step::Ended(transaction)) => {
                    return Ok(Some(*transaction).filter(|t| t.end <= end));
                }
                Some(Step::Moved) => {}
                None => self.events.fill().await?,
            }
        }
        Ok(None)
    }

    fn read(&mut self, is_wanted: impl Fn(&TableName) -> bool) -> Result<Option<Step>> {
        while let Some(raw) = self.events.try_next()? {
            let outcome = match (raw.parse()?, &mut self.open) {
                (Event::Incident, _) => {
                    return Err(Fault::halt(
                        "the source reports changes that it did not log",
                        START_OVER,
                    ));
                }
                (Event::Unknown(kind), _) => {
                    let cause = format!(
                        "the binlog has an event of unknown type {kind}, which may hold data"
                    );
                    return Err(Fault::halt(
                        cause,
                        "use a version of Lontra that supports this server",
                    ));
                }
                (Event::Gtid(opening), open @ None) => {
                    *open = Some(Open { opening, ..Open::default() });
                    None
                }
                (Event::Heartbeat { .. } | Event::Ignorable, Some(_)) => None,
                (
                    Event::Heartbeat { .. }
                    | Event::Ignorable
                    | Event::Rotate { .. }
                    | Event::FormatDescription,
                    None,
                ) => {
                    return Ok(Some(Step::Moved));
                }
                (event, Some(open)) => open.accept(event, &raw, &self.server, &is_wanted)?,
                (_, None) => {
                    let remedy = "give `start` an offset at which a transaction begins";
                    return Err(Fault::halt("the position is inside a transaction", remedy));
                }
            };
            if let Some(outcome) = outcome
                && let Some(Open { opening, work, .. }) = self.open.take()
            {
                let end = self.events.place().at;
                return Ok(Some(Step::Ended(Box::new(Transaction {
                    opening,
                    end,
                    outcome,
                    work,
                }))));
            }
        }
        Ok(None)
    }
}

impl Open {
    /// Returns the outcome if the event ends the transaction.
    fn accept(
        &mut self,
        event: Event,
        raw: &RawEvent,
        server: &Server,
        is_wanted: impl Fn(&TableName) -> bool,
    ) -> Result<Option<Outcome>> {
        match event {
            Event::Query(query) if query.text == b"BEGIN" => self.has_begun = true,
            Event::Query(query) => return self.statement(query, raw, server),
            Event::LoadData(query) => self.write(None, query.session()?.written_schemas),
            // The table of a CREATE … SELECT is not known to be wanted yet.
            Event::TableMap(map) if self.work.ddl.is_none() && !is_wanted(&map.name()?) => {
                self.skipped
                    .extend((!self.skipped.contains(&map.table_id)).then_some(map.table_id));
            }
            Event::Rows(rows) if self.skipped.contains(&rows.table_id) => {}
            Event::TableMap(_) | Event::Rows(_) => self.work.rows.append_record(&[raw.0])?,
            Event::Commit | Event::XaPrepare { one_phase: true, .. } => {
                return Ok(Some(Outcome::Commit));
            }
            Event::XaPrepare { xid, .. } => return Ok(Some(Outcome::Prepare(xid))),
            _ => return Err(Malformed::new("a transaction has no end").into()),
        }
        Ok(None)
    }

    fn statement(
        &mut self,
        query: Query,
        raw: &RawEvent,
        server: &Server,
    ) -> Result<Option<Outcome>> {
        let (parsed, session, _) = parse_query(&query, server)?;
        match parsed.statement {
            Statement::Begin => self.has_begun = true,
            Statement::Commit => return Ok(Some(Outcome::Commit)),
            // Changes that cannot be rolled back are logged apart, ahead of their transaction.
            Statement::Rollback => {
                self.work.rows.truncate(0);
                return Ok(Some(Outcome::Commit));
            }
            Statement::Savepoint(name) => {
                self.savepoints.push((digest(&name), self.work.rows.len()))
            }
            Statement::RollbackTo(name) => {
                let index = self.savepoints.iter().rposition(|(set, _)| *set == digest(&name));
                let index = index.ok_or_else(|| Malformed::new("a savepoint was never set"))?;
                self.work.rows.truncate(self.savepoints[index].1);
                self.savepoints.truncate(index + 1);
            }
            Statement::XaCommit(xid) => return Ok(Some(Outcome::CommitPrepared(xid))),
            Statement::XaRollback(xid) => return Ok(Some(Outcome::RollbackPrepared(xid))),
            Statement::Ddl(_) if self.work.ddl.is_some() || self.work.rows.len() > 0 => {
                return Err(Malformed::new("DDL is in the middle of a transaction").into());
            }
            Statement::Ddl(_) => self.work.ddl = Some(raw.0.to_vec()),
            Statement::Write(table) => self.write(table, session.written_schemas),
            // Later statements on it could not be told from those on the table that it hides.
            Statement::CreateTemporary(table) => self.write(Some(table), Some(Vec::new())),
            Statement::Harmless => {}
        }
        Ok((!self.has_begun).then_some(Outcome::Commit))
    }

    fn write(&mut self, table: Option<TableName>, schemas: Option<Vec<String>>) {
        let write = StatementWrite { table, schemas };
        if !self.work.writes.contains(&write) {
            self.work.writes.push(write);
        }
    }
}

/// Some frameworks set a savepoint for every row, so their names are not kept.
fn digest(savepoint: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(savepoint.to_lowercase())
}

/// Parses a statement as the session that sent it was read.
pub fn parse_query<'s>(
    query: &Query,
    server: &'s Server,
) -> Result<(Parsed, Session, Dialect<'s>)> {
    let session = query.session()?;
    let charset = match is_regenerated(query.text, &session) {
        true => "utf8mb4",
        false => server.collations.charset_of_id(session.client_collation)?,
    };
    let (sql_mode, lowercase_names) = (session.sql_mode, server.lowercase_names);
    let dialect = Dialect { charset, sql_mode, server_version: server.version, lowercase_names };
    Ok((sql::parse(query.text, query.schema, dialect)?, session, dialect))
}

/// Whether the server wrote this statement itself, which it does in UTF-8 whatever the session's
/// character set: savepoints, and a CREATE TABLE that selects, gains an invisible key or is like a
/// temporary table.
fn is_regenerated(text: &[u8], session: &Session) -> bool {
    let Ok(text) = str::from_utf8(text) else { return false };
    let is_create = text.starts_with("CREATE TABLE ") && text.contains(" (\n  ");
    text.starts_with("SAVEPOINT ")
        || text.starts_with("ROLLBACK TO ")
        || is_create
            && (text.ends_with(" START TRANSACTION")
                || text.contains("AUTO_INCREMENT /*!80023 INVISIBLE */")
                || session.is_thread_specific)
}

/// The statement of [`Work::ddl`].
pub fn ddl_query(event: &[u8]) -> Result<Query<'_>> {
    match RawEvent(event).parse()? {
        Event::Query(query) => Ok(query),
        _ => unreachable!("only a query is kept as DDL"),
    }
}
