//! Questions about the source's binlog.

use lontra_codec::Malformed;
use lontra_shared::{GtidSet, config::DataSource};

use super::events::EventReader;
use crate::{
    Fault, Result,
    fault::START_OVER,
    mysql::{Connection, Record, Server},
    position::{Coordinates, Position},
};

pub struct Source {
    pub address: DataSource,
    pub connection: Connection,
    pub server: Server,
}

/// The statement whose row [`coordinates`] reads.
pub fn status_query(server: &Server) -> &'static str {
    if server.version >= 80200 { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }
}

/// The end of the binlog. Every transaction that is visible lies before it, though one that lies
/// before it may not be visible yet.
pub fn coordinates(status: &Record) -> Result<Coordinates> {
    Ok(Coordinates::new(&status.text(0), status.number(1).unwrap_or_default())?)
}

pub fn parse_gtids(text: &str) -> Result<GtidSet> {
    Ok(text.parse().map_err(|error| Malformed::new(format!("{error}")))?)
}

impl Source {
    pub async fn open(address: &DataSource) -> Result<Self> {
        let mut connection = Connection::open(address).await?;
        let server = Server::of(&mut connection).await?;
        Ok(Self { address: address.clone(), connection, server })
    }

    pub async fn status(&mut self) -> Result<Record> {
        self.connection.query(status_query(&self.server)).await?.pop().ok_or_else(|| {
            let cause = format!("{} keeps no binlog", self.connection.peer());
            Fault::halt(cause, "remove skip-log-bin from its configuration, and restart it")
        })
    }

    pub async fn end(&mut self) -> Result<Coordinates> {
        coordinates(&self.status().await?)
    }

    pub async fn has_gtids(&mut self) -> Result<bool> {
        Ok(self.connection.query_one("SELECT @@gtid_mode").await?.text(0) == "ON")
    }

    pub async fn position(&mut self) -> Result<Position> {
        let status = self.status().await?;
        let position = self.position_in(&status.text(0), coordinates(&status)?.offset)?;
        let gtids = self.has_gtids().await?.then(|| parse_gtids(&status.text(4)));
        Ok(Position { gtids: gtids.transpose()?, ..position })
    }

    pub fn position_in(&self, file: &str, offset: u64) -> Result<Position> {
        Ok(Position::in_file(&self.server.uuid, file, offset)?)
    }

    /// The start and size of each binlog file, oldest first.
    pub async fn files(&mut self) -> Result<Vec<(Position, u64)>> {
        let rows = self.connection.query("SHOW BINARY LOGS").await?;
        let file = |row: &Record| {
            let start = self.position_in(&row.text(0), Coordinates::FIRST_OFFSET)?;
            Ok((start, row.number(1).unwrap_or_default()))
        };
        rows.iter().map(file).collect()
    }

    /// When the file that starts here was made.
    pub async fn file_created(&self, start: &Position) -> Result<u32> {
        let mut reader = EventReader::open(&self.address, start).await?;
        while reader.place().file_created == 0 {
            if reader.try_next()?.is_none() {
                reader.fill().await?;
            }
        }
        Ok(reader.place().file_created)
    }

    /// Refuses to go on from a position unless this binlog holds all that followed it.
    pub async fn verify_holds(&mut self, position: &Position) -> Result<()> {
        let peer = self.connection.peer().clone();
        let stop = |cause: &str, remedy: &str| {
            Err(Fault::halt(format!("{peer} {cause}"), remedy).at(position))
        };
        if position.server != self.server.uuid {
            let (then, now) = (&position.server, &self.server.uuid);
            let cause = format!("is server {now}, but the pipeline was following server {then}");
            return stop(&cause, &format!("point the data source at that server, or {START_OVER}"));
        }
        let files = self.files().await?;
        let file = files.iter().find(|(start, _)| start.file == position.file);
        let mut is_reset = file.is_some_and(|(_, size)| *size < position.at.offset);
        if let (Some((start, _)), 1..) = (file, position.file_created) {
            is_reset |= self.file_created(start).await? != position.file_created;
        }
        let mut is_purged = file.is_none();
        if let Some(applied) = &position.gtids {
            if !self.has_gtids().await? {
                return stop(
                    "has GTIDs off, but had them on",
                    &format!("turn them on, or {START_OVER}"),
                );
            }
            let sets = self.connection.query_one("SELECT @@gtid_purged").await?;
            is_purged = !parse_gtids(&sets.text(0))?.is_subset(applied);
        }
        if is_reset {
            return stop("has lost or reset the binlog that the pipeline was reading", START_OVER);
        }
        if is_purged {
            let remedy = format!("raise binlog_expire_logs_seconds, and {START_OVER}");
            return stop("has purged binlog that the pipeline has not applied", &remedy);
        }
        Ok(())
    }
}
