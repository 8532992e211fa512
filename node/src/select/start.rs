//! Where a pipeline with `start:` begins, and what its tables looked like there.

use std::collections::{BTreeMap, BTreeSet};

use lontra_codec::{
    binlog::Event,
    sql::{Action, Ddl, Statement},
};
use lontra_shared::{
    TableName,
    config::{Pipeline, Start},
};

use super::{
    events::RawEvent,
    source::Source,
    survey::{Found, Survey},
    transaction::{TransactionReader, ddl_query, parse_query},
};
use crate::{
    Fault, Result,
    catalog::Catalog,
    mysql::parse_definition,
    position::{Coordinates, Position},
};

/// The starting position, and the tables that existed there.
pub async fn resolve(
    source: &mut Source,
    pipeline: &Pipeline,
    start: &Start,
) -> Result<(Position, Survey)> {
    let position = locate(source, start).await?;
    let mut survey = Survey::take(source, pipeline, &Catalog::default(), &BTreeSet::new()).await?;
    let history = History::read(source, pipeline, &position, survey.end).await?;
    survey.tables.retain(|found| !history.first_ddl.contains_key(&found.name));
    survey.refused.retain(|(name, _)| !history.first_ddl.contains_key(name));
    survey.schemas.retain(|(schema, _)| !history.new_schemas.contains(schema));
    for (name, first) in history.first_ddl {
        let found = match (pipeline.definitions.get(&name), first) {
            (Some(sql), _) => {
                let schema = survey.schemas.iter().find(|(schema, _)| *schema == name.schema);
                let collation = schema.map_or("utf8mb4_0900_ai_ci", |(_, collation)| collation);
                let definition = parse_definition(&name, sql, collation, &source.server.collations);
                let remedy = "correct the table's entry under `definitions`";
                definition.map(|definition| (sql.clone(), definition)).map_err(|error| Fault::halt(error.to_string(), remedy))
            }
            (None, FirstDdl::NeedsNoDefinition) => continue,
            (None, FirstDdl::Changes(at)) => Err(Fault::halt(
                "DDL changed the table after `start`, so its definition there is not known",
                format!("give its CREATE TABLE as of `start` under `definitions`, as {name}; or start later"),
            )
            .at(position.describe(at))),
        };
        match found {
            Ok((sql, definition)) => {
                survey.tables.push(Found { name, sql, definition, is_large: false })
            }
            Err(fault) => survey.refused.push((name.clone(), fault.in_table(name))),
        }
    }
    Ok((position, survey))
}

async fn locate(source: &mut Source, start: &Start) -> Result<Position> {
    let now = source.position().await?;
    let refuse =
        |cause: String| Err(Fault::halt(cause, "correct `start`, or remove it to copy the tables"));
    let position = match start {
        Start::Now => now,
        Start::After(_) if now.gtids.is_none() => {
            return refuse("`start` is a GTID set, but the source has GTIDs off".into());
        }
        Start::After(gtids) => {
            Position { gtids: Some(gtids.clone()), at: Coordinates::default(), ..now }
        }
        Start::Offset { file, offset } => {
            let files = source.files().await?;
            let offset = Coordinates::FIRST_OFFSET.max(*offset);
            if !files.iter().any(|(start, size)| start.file == *file && offset <= *size) {
                return refuse(format!("the source's binlog has no {file}:{offset}"));
            }
            source.position_in(file, offset)?
        }
        Start::Time { unix_micros } => {
            let clock = source.connection.query_one("SELECT UNIX_TIMESTAMP() + 1").await?;
            if clock.number::<i64>(0) <= Some(unix_micros / 1_000_000) {
                return refuse("`start` is in the future, by the source's clock".into());
            }
            match locate_time(source, (*unix_micros).max(0) as u64, now.at).await? {
                Some(position) => position,
                None => return refuse("`start` is before the source's oldest binlog".into()),
            }
        }
    };
    source.verify_holds(&position).await?;
    Ok(position)
}

async fn locate_time(
    source: &mut Source,
    unix_micros: u64,
    end: Coordinates,
) -> Result<Option<Position>> {
    for (start, _) in source.files().await?.into_iter().rev() {
        let is_first_ever = start.at.file == 1;
        if !is_first_ever
            && u64::from(source.file_created(&start).await?) >= unix_micros / 1_000_000
        {
            continue;
        }
        let mut reader = TransactionReader::open(source, &start).await?;
        let mut position = start;
        while let Some(transaction) = reader.next_through(end, |_| false).await?
            && transaction.opening.commit_micros < unix_micros
        {
            position = reader.events.place().clone();
        }
        return Ok(Some(position));
    }
    Ok(None)
}

enum FirstDdl {
    /// It makes the table, or drops one that had no changes.
    NeedsNoDefinition,
    Changes(Coordinates),
}

/// What DDL did to paired tables between the start and the present.
#[derive(Default)]
struct History {
    first_ddl: BTreeMap<TableName, FirstDdl>,
    new_schemas: BTreeSet<String>,
    /// Tables with changes before any DDL.
    written: BTreeSet<TableName>,
}

impl History {
    async fn read(
        source: &mut Source,
        pipeline: &Pipeline,
        from: &Position,
        end: Coordinates,
    ) -> Result<Self> {
        let is_paired = |table: &TableName| pipeline.pairs.route(table).is_some();
        let mut history = Self::default();
        let mut reader = TransactionReader::open(source, from).await?;
        while let Some(transaction) = reader.next_through(end, is_paired).await? {
            if let Some(event) = &transaction.work.ddl
                && let Statement::Ddl(ddl) =
                    parse_query(&ddl_query(event)?, &source.server)?.0.statement
            {
                history.note(&ddl, transaction.end);
            }
            let mut records = transaction.work.rows.into_records()?;
            while let Some(record) = records.next()? {
                if let Event::TableMap(map) = RawEvent(record).parse()? {
                    history.written.insert(map.name()?);
                }
            }
        }
        history.first_ddl.retain(|table, _| is_paired(table));
        Ok(history)
    }

    fn note(&mut self, ddl: &Ddl, at: Coordinates) {
        let mut first = |table: &TableName, needs_definition: bool| {
            let is_new = self.new_schemas.contains(&table.schema);
            let effect = if needs_definition && !is_new {
                FirstDdl::Changes(at)
            } else {
                FirstDdl::NeedsNoDefinition
            };
            self.first_ddl.entry(table.clone()).or_insert(effect);
        };
        match ddl {
            Ddl::CreateTable { table, if_not_exists, .. } => {
                if !if_not_exists || self.new_schemas.contains(&table.schema) {
                    first(table, false);
                }
            }
            Ddl::AlterTable { table, actions } => {
                first(table, true);
                for action in actions.iter().flatten() {
                    if let Action::RenameTable(new) = action {
                        first(new, false);
                    }
                }
            }
            Ddl::RenameTables(steps) => steps.iter().for_each(|(from, to)| {
                first(from, true);
                first(to, false);
            }),
            Ddl::DropTables(tables) => {
                tables.iter().for_each(|table| first(table, self.written.contains(table)))
            }
            Ddl::DropSchema(schema) => {
                self.written
                    .iter()
                    .filter(|table| table.schema == *schema)
                    .for_each(|table| first(table, true));
                self.new_schemas.insert(schema.clone());
            }
            Ddl::CreateSchema { schema, if_not_exists: false, .. } => {
                _ = self.new_schemas.insert(schema.clone())
            }
            Ddl::CreateSchema { .. } | Ddl::AlterSchema { .. } | Ddl::Truncate(_) => {}
        }
    }
}
