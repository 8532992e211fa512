//! Lets only the newest process write.
//!
//! Every connection that writes holds one of a fixed set of the server's named locks. A new owner
//! kills their holders, takes them all, and only then raises the epoch. A connection checks the
//! epoch once it holds its lock. So no older owner can commit rows, run DDL or keep row locks
//! afterwards, however long it was paused.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use lontra_shared::config::{COPY_CONNECTIONS_MAX, LANES_MAX, Pipeline, PipelineName};
use tracing::info;

use super::state::{self, State};
use crate::{
    Fault, Result,
    mysql::{Connection, error::NO_SUCH_THREAD},
};

const LOCK_WAIT: Duration = Duration::from_secs(1);

/// Rows arrive with their constraints already checked, and in an order of the planner's choosing.
pub const WRITER_SESSION: &str = "SET foreign_key_checks = 0, unique_checks = 1, sql_mode = \
    'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'";

/// The connections beside the main one, whose lock is number zero.
#[derive(Clone, Copy)]
pub enum Slot {
    Indexes,
    Copy(usize),
    Lane(usize),
}

const SLOTS: usize = 2 + COPY_CONNECTIONS_MAX + LANES_MAX;

impl Slot {
    fn number(self) -> usize {
        match self {
            Self::Indexes => 1,
            Self::Copy(n) => 2 + n,
            Self::Lane(n) => 2 + COPY_CONNECTIONS_MAX + n,
        }
    }
}

/// One process's claim on a pipeline. It outlives connections, so that a process that reconnects
/// can tell whether it is still the newest.
pub struct Claim {
    owner: u64,
    /// The epoch that this process found when it first looked.
    first_seen: Option<u64>,
    /// Its last connection to enter the contest for the locks.
    contender: Option<u64>,
}

impl Claim {
    pub fn new() -> Self {
        Self { owner: fastrand::u64(1..), first_seen: None, contender: None }
    }

    /// Takes the lock that admits one process at a time to [`seize`]. A process that has just
    /// started takes it by force; one that is reconnecting gives way, since it is the older.
    async fn contend(&mut self, connection: &mut Connection, lock: String) -> Result<()> {
        let ids =
            connection.query_one(format!("SELECT IS_USED_LOCK({lock}), CONNECTION_ID()")).await?;
        if self.contender.is_some()
            && ids.number::<u64>(0).is_some_and(|holder| Some(holder) != self.contender)
        {
            return Err(Fault::transient(
                "another process is taking the pipeline over",
                "end one of the two",
            ));
        }
        self.contender = ids.number(1);
        seize(connection, &[lock]).await
    }

    fn verify(&mut self, state: &State) -> Result<()> {
        let first_seen = *self.first_seen.get_or_insert(state.epoch);
        // A lower epoch is a target restored from a backup.
        if state.owner == self.owner || state.epoch <= first_seen {
            Ok(())
        } else {
            Err(superseded())
        }
    }
}

pub fn superseded() -> Fault {
    Fault::halt(
        "a newer process has taken this pipeline over",
        "let that one run; one process serves a pipeline",
    )
}

/// Opens writing connections for the owner of one epoch.
#[derive(Clone)]
pub struct Fence {
    pipeline: Arc<Pipeline>,
    epoch: u64,
}

/// A short, stable name for a pipeline's objects.
pub fn tag(pipeline: &PipelineName) -> String {
    String::from_iter(
        digest(&SHA256, pipeline.to_string().as_bytes()).as_ref()[..12]
            .iter()
            .map(|b| format!("{b:02x}")),
    )
}

pub fn hash(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, bytes))
}

fn lock_name(pipeline: &PipelineName, slot: usize) -> String {
    format!("'lontra:{}:{slot}'", tag(pipeline))
}

/// Whether some process is running the pipeline.
pub async fn is_held(connection: &mut Connection, pipeline: &PipelineName) -> Result<bool> {
    let holder =
        connection.query_one(format!("SELECT IS_USED_LOCK({})", lock_name(pipeline, 0))).await?;
    Ok(holder.number::<u64>(0).is_some())
}

impl Fence {
    /// Returns the main connection, and the state as the last owner left it.
    pub async fn take_over(
        pipeline: Arc<Pipeline>,
        claim: &mut Claim,
    ) -> Result<(Self, Connection, State)> {
        let name = &pipeline.name;
        let mut connection = Connection::open(&pipeline.target).await?;
        claim.verify(&State::read_head(&mut connection, name).await?)?;
        let locks = Vec::from_iter((0..=SLOTS).map(|slot| lock_name(name, slot)));
        claim.contend(&mut connection, locks[SLOTS].clone()).await?;
        seize(&mut connection, &locks).await?;
        state::create_tables(&mut connection).await?;
        let mut state = State::read(&mut connection, name).await?;
        claim.verify(&state)?;
        if !state.raise_epoch(&mut connection, claim.owner).await? {
            return Err(superseded());
        }
        state.epoch += 1;
        let releases =
            Vec::from_iter(locks[1..].iter().map(|lock| format!("RELEASE_LOCK({lock})")));
        connection.execute(format!("DO {}; {WRITER_SESSION}", releases.join(","))).await?;
        Ok((Self { pipeline, epoch: state.epoch }, connection, state))
    }

    pub async fn connect(&self, slot: Slot) -> Result<Connection> {
        let name = &self.pipeline.name;
        let mut connection = Connection::open(&self.pipeline.target).await?;
        self.verify(&mut connection).await?;
        seize(&mut connection, &[lock_name(name, slot.number())]).await?;
        self.verify(&mut connection).await?;
        connection.execute(WRITER_SESSION).await?;
        Ok(connection)
    }

    async fn verify(&self, connection: &mut Connection) -> Result<()> {
        let state = State::read_head(connection, &self.pipeline.name).await?;
        if state.epoch == self.epoch { Ok(()) } else { Err(epoch_moved()) }
    }
}

/// Taking over again tells a newer owner from a restored target.
pub fn epoch_moved() -> Fault {
    Fault::transient(
        "the pipeline's state has changed under it",
        "make sure that nothing else edits the `lontra` schema",
    )
}

/// A killed connection frees its locks only once its transaction has rolled back.
async fn seize(connection: &mut Connection, locks: &[String]) -> Result<()> {
    let each = |call: &dyn Fn(&String) -> String| Vec::from_iter(locks.iter().map(call)).join(",");
    let holders = format!(
        "SELECT {}",
        each(&|lock| format!("NULLIF(IS_USED_LOCK({lock}), CONNECTION_ID())"))
    );
    let take = |lock: &String| {
        format!(
            "IF(IS_USED_LOCK({lock}) <=> CONNECTION_ID(), 1, GET_LOCK({lock}, {}))",
            LOCK_WAIT.as_secs()
        )
    };
    let take_all = format!("SELECT {}", each(&take));
    loop {
        let holders = connection.query_one(&holders).await?;
        for holder in (0..locks.len()).filter_map(|slot| holders.number::<u64>(slot)) {
            match connection.execute(format!("KILL {holder}")).await {
                Err(fault) if fault.server_code() != Some(NO_SUCH_THREAD) => {
                    return Err(fault.while_doing("ending the pipeline's earlier process"));
                }
                _ => {}
            }
        }
        let taken = connection.query_one(&take_all).await?;
        if (0..locks.len()).all(|slot| taken.number(slot) == Some(1)) {
            return Ok(());
        }
        info!("waiting for the pipeline's earlier process to roll back");
    }
}
