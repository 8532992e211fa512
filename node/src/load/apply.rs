//! Runs a plan in a target transaction.
//!
//! A statement of thousands of rows cannot say which of them failed. So after a failure the same
//! changes run again one by one, in source order, and the fault then names its row.

use tracing::warn;

use super::{
    fence::{WRITER_SESSION, epoch_moved},
    plan::{Mode, Step},
    render::{Expect, Renderer, Statement, Subject},
};
use crate::{
    Fault, Next, Result,
    fault::{COPY_TABLE_AGAIN, START_OVER},
    mysql::{Connection, Outcome, Server},
    position::Position,
};

/// Statements travel together up to this size.
const PACKET_BYTES: usize = 512 << 10;

pub struct Application<'c> {
    pub connection: &'c mut Connection,
    packet_bytes_max: usize,
    /// Any position on the source, to name others by.
    source: &'c Position,
    /// Whether earlier batches are in the same target transaction.
    pub continues: bool,
    /// Runs after the plan.
    epilogue: Vec<Statement>,
}

impl<'c> Application<'c> {
    pub fn new(
        connection: &'c mut Connection,
        target: &Server,
        source: &'c Position,
        epilogue: Vec<Statement>,
    ) -> Self {
        Self {
            connection,
            packet_bytes_max: target.packet_bytes_max,
            source,
            continues: false,
            epilogue,
        }
    }

    /// Undoes what [`Self::run`] has done.
    pub async fn roll_back(&mut self) -> Result<()> {
        let undo = if self.continues { "ROLLBACK TO SAVEPOINT batch" } else { "ROLLBACK" };
        self.connection.execute(format!("{undo}; {WRITER_SESSION}")).await.map(drop)
    }

    /// Leaves the transaction open.
    pub async fn run<'a>(&mut self, plan: impl Fn(Mode) -> Result<Vec<Step<'a>>>) -> Result<()> {
        let begin = if self.continues { "SAVEPOINT batch" } else { "BEGIN" };
        match self.attempt(begin, plan(Mode::Folded)?, Mode::Folded).await {
            Err(fault) if fault.next() == Next::Halt && fault.table().is_some() => {
                self.roll_back().await?;
                self.attempt(begin, plan(Mode::OneByOne)?, Mode::OneByOne).await?;
                warn!(
                    table = fault.table(),
                    code = fault.server_code(),
                    "a batch went in only row by row, which is slow"
                );
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn attempt(&mut self, begin: &str, steps: Vec<Step<'_>>, mode: Mode) -> Result<()> {
        let mut packets = Packets {
            renderer: Renderer::new(&steps, mode),
            waiting: vec![(None, Statement::new(begin, Expect::Anything))],
            epilogue: Some(&self.epilogue),
        };
        let blame = |subject: Option<Subject>, fault| match subject {
            Some(subject) => subject.blame(fault, self.source),
            None => fault,
        };
        let mut next = packets.next();
        loop {
            let packet = next.map_err(|(subject, fault)| blame(subject, fault))?;
            let Some((last, _)) = packet.checks.last() else { return Ok(()) };
            if packet.sql.len() >= self.packet_bytes_max {
                return Err(blame(*last, too_large(packet.sql.len())));
            }
            self.connection.send(&packet.sql).await?;
            drop(packet.sql);
            // The next one is written while the server works.
            next = packets.next();
            let mut drift = None;
            for (subject, expect) in packet.checks {
                match self.connection.outcome().await {
                    Ok(outcome) => {
                        drift = drift.or(verify(outcome, expect).err().map(|f| blame(subject, f)))
                    }
                    Err(fault) if fault.next() == Next::Retry => return Err(fault),
                    Err(fault) => {
                        return Err(drift.unwrap_or_else(|| blame(subject, explain(fault))));
                    }
                }
            }
            drift.map_or(Ok(()), Err)?;
        }
    }
}

#[derive(Default)]
struct Packet<'s, 'a> {
    sql: Vec<u8>,
    checks: Vec<(Option<Subject<'s, 'a>>, Expect)>,
}

struct Packets<'s, 'a> {
    renderer: Renderer<'s, 'a>,
    /// Last first.
    waiting: Vec<(Option<Subject<'s, 'a>>, Statement)>,
    epilogue: Option<&'s [Statement]>,
}

impl<'s, 'a> Packets<'s, 'a> {
    /// Empty at the end. A statement that is larger than a packet goes alone.
    fn next(&mut self) -> Result<Packet<'s, 'a>, (Option<Subject<'s, 'a>>, Fault)> {
        let mut packet = Packet::default();
        loop {
            if self.waiting.is_empty() {
                let (subject, statements) = self.renderer.next();
                let mut statements = statements.map_err(|fault| (subject, fault))?;
                if subject.is_none() {
                    statements.extend_from_slice(self.epilogue.take().unwrap_or_default());
                }
                self.waiting
                    .extend(statements.into_iter().rev().map(|statement| (subject, statement)));
            }
            let fits = |(_, next): &mut (_, Statement)| {
                packet.sql.is_empty() || packet.sql.len() + next.sql.len() < PACKET_BYTES
            };
            let Some((subject, statement)) = self.waiting.pop_if(fits) else { return Ok(packet) };
            if packet.sql.is_empty() {
                packet.sql = statement.sql;
            } else {
                packet.sql.push(b';');
                packet.sql.extend(statement.sql);
            }
            packet.checks.push((subject, statement.expect));
        }
    }
}

fn verify(outcome: Outcome, expect: Expect) -> Result<()> {
    match expect {
        Expect::Ownership if outcome.affected_rows != 1 => Err(epoch_moved()),
        Expect::Generated if outcome.affected_rows != 1 => Err(Fault::halt(
            "a stored column that is generated from a TIMESTAMP comes out otherwise in UTC than in the source's session",
            "make it a plain column at the target, with ALTER TABLE … MODIFY, so that it takes the source's values",
        )),
        Expect::Rows(rows) if outcome.affected_rows != rows => Err(missing_row()),
        Expect::Duplicates(rows) if outcome.duplicates != rows => Err(missing_row()),
        _ => Ok(()),
    }
}

fn missing_row() -> Fault {
    let cause = "the target has drifted: it lacks a row that the source changed";
    Fault::halt(cause, format!("put the row back at the target, or {COPY_TABLE_AGAIN}"))
}

fn too_large(bytes: usize) -> Fault {
    let cause = format!("a row takes {bytes} bytes as SQL, which is more than the target accepts");
    Fault::halt(cause, "raise the target's max_allowed_packet above that")
}

fn explain(fault: Fault) -> Fault {
    const DUPLICATE: u16 = 1062;
    const COLLISION_GUARD: u16 = 1242;
    const NO_PARENT: u16 = 1452;
    match fault.server_code() {
        Some(DUPLICATE | COLLISION_GUARD) => fault
            .while_doing(
                "another row at the target holds this row's key or one of its unique values",
            )
            .with_remedy(format!("delete that other row at the target, or {COPY_TABLE_AGAIN}")),
        Some(NO_PARENT) => fault
            .while_doing("a key change that cascades needs every table that its rows refer to")
            .with_remedy(format!("add the missing parent to `pairs`, and {START_OVER}")),
        _ => fault,
    }
}
