//! Select: reads the binlog and the tables, and sends Load one ordered stream of both.
//!
//! One task owns the catalog and takes transactions one at a time. Between two of them, at a
//! *boundary*, it lets discovery and the copy act on what they have read meanwhile.

mod copy;
mod ddl;
mod discovery;
mod events;
mod output;
mod prepared;
mod shown;
mod source;
mod spool;
pub(crate) mod start;
mod statements;
pub(crate) mod survey;
mod transaction;

use std::{collections::HashMap, sync::Arc};

pub(crate) use copy::needs_consent;
use lontra_codec::{
    Malformed,
    binlog::{Event, GtidEvent, TableMap},
    row::Layout,
    sql::Statement,
};
use lontra_shared::config::Pipeline;
pub(crate) use source::Source;
use tracing::info;

use self::{
    copy::Copier,
    ddl::{Effect, Follower},
    discovery::Discovery,
    events::RawEvent,
    output::{Output, TableRows},
    prepared::Prepared,
    transaction::{Outcome, Step, Transaction, TransactionReader, Work, ddl_query, parse_query},
};
use crate::{
    Fault, Progress, Result, Until,
    catalog::{Catalog, Edit, Phase, TableId},
    fault::COPY_TABLE_AGAIN,
    mysql::zone_offsets,
    pipe::{Item, Operation, SchemaChange, Sender},
    position::{Coordinates, Position},
    transform::Names,
};

/// What the target holds.
#[derive(Default)]
pub struct Resume {
    /// `None` for a new pipeline.
    pub position: Option<Position>,
    pub catalog: Catalog,
    /// DDL that the target may have run already. Until the stream is past it, the target's tables
    /// may be ahead of the catalog.
    pub ddl_in_doubt: Option<Coordinates>,
}

/// Removes the tables that the pairs no longer ask for. They stay at the target as they are.
pub(crate) fn forget_unpaired(pipeline: &Pipeline, catalog: &mut Catalog) -> Result<()> {
    let names = Names { pairs: &pipeline.pairs, catalog };
    let unpaired = catalog.tables().filter(|table| !names.keeps(table)).map(|table| table.id);
    for id in Vec::from_iter(unpaired) {
        catalog.edit(Edit::Remove(id));
    }
    let stale = catalog.schemas().filter(|schema| !pipeline.pairs.match_schema(schema));
    for schema in Vec::from_iter(stale.cloned()) {
        catalog.edit(Edit::Schema(schema, None));
    }
    let names = Names { pairs: &pipeline.pairs, catalog };
    let mut children = catalog.tables().filter(|table| !table.definition.foreign_keys.is_empty());
    children.try_for_each(|child| names.admit(child))
}

pub async fn run(
    pipeline: Arc<Pipeline>,
    resume: Resume,
    until: Until,
    sender: Sender,
    progress: Progress,
) -> Result<()> {
    let mut source = Source::open(&pipeline.source).await?;
    let Resume { position, mut catalog, ddl_in_doubt } = resume;
    forget_unpaired(&pipeline, &mut catalog)?;
    let position = match (position, &pipeline.start) {
        (Some(position), _) => source.verify_holds(&position).await.map(|()| position)?,
        (None, None) => source.position().await?,
        (None, Some(start)) => {
            let (position, survey) = start::resolve(&mut source, &pipeline, start).await?;
            let setups = survey.adopt(&pipeline, &mut catalog, &Phase::Live).into_setups()?;
            sender.send(Item::Adopt(setups)).await?;
            position
        }
    };
    let goal = if until == Until::CaughtUp { Some(source.end().await?) } else { None };
    let mut reader = TransactionReader::open(&source, &position).await?;
    info!(%position, "following the binlog");
    progress.update(|status| status.fault = None);

    let mut selector = Selector {
        copier: Copier::new(pipeline.clone(), &source, &mut catalog, progress),
        output: Output::new(catalog, position, sender),
        pipeline,
        source,
        reached: Coordinates::default(),
        ddl_in_doubt: ddl_in_doubt.unwrap_or_default(),
        discovery: Discovery::new(),
        prepared: Prepared::default(),
        layouts: HashMap::default(),
    };
    let result = selector.follow(&mut reader, goal).await;
    if result.is_err() {
        selector.output.abandon().await;
    }
    result
}

struct Selector {
    pipeline: Arc<Pipeline>,
    source: Source,
    output: Output,
    /// How far this dump has come. A dump by GTID may begin before the stored coordinates.
    reached: Coordinates,
    /// See [`Resume::ddl_in_doubt`]. The copy waits until the stream is there.
    ddl_in_doubt: Coordinates,
    discovery: Discovery,
    copier: Copier,
    prepared: Prepared,
    /// By a table map's description, until the catalog's definitions next change.
    layouts: foldhash::HashMap<Box<[u8]>, Mapped>,
}

type Mapped = (TableId, Arc<Layout>);

impl Selector {
    async fn follow(
        &mut self,
        reader: &mut TransactionReader,
        goal: Option<Coordinates>,
    ) -> Result<()> {
        self.output.checkpoint().await?;
        loop {
            while let Some(step) = reader.try_next(|table| self.names().is_relevant(table))? {
                let place = reader.events.place();
                if let Step::Ended(transaction) = step {
                    self.transaction(*transaction).await.map_err(|fault| fault.at(place))?;
                } else if (place.at, place.file_created)
                    == (self.reached, self.output.position.file_created)
                {
                    continue;
                } else {
                    self.output.position.file.clone_from(&place.file);
                    self.output.position.file_created = place.file_created;
                }
                (self.output.position.at, self.reached) = (place.at, place.at);
                self.output.reach_boundary().await?;
                self.use_boundary().await?;
            }
            self.output.checkpoint().await?;
            let is_complete =
                !self.discovery.is_pending() && self.output.catalog.unfinished().is_empty();
            if is_complete && goal.is_some_and(|goal| self.reached >= goal) {
                return self.output.send(Item::CaughtUp).await;
            }
            tokio::select! {
                filled = reader.events.fill() => filled?,
                () = self.copier.wait(), if self.reached >= self.ddl_in_doubt => self.use_boundary().await?,
            }
        }
    }

    fn names(&self) -> Names<'_> {
        Names { pairs: &self.pipeline.pairs, catalog: &self.output.catalog }
    }

    async fn use_boundary(&mut self) -> Result<()> {
        let Self { source, pipeline, output, reached, .. } = self;
        while self.discovery.advance(*reached, source, pipeline, output).await? {
            self.copier.reconsider(&mut output.catalog, &[], &[]);
            output.reach_boundary().await?;
        }
        self.copier.advance(*reached, output).await
    }

    async fn transaction(&mut self, transaction: Transaction) -> Result<()> {
        let Transaction { opening, end, outcome, work } = transaction;
        match outcome {
            Outcome::Commit => self.commit(work, &opening, end).await?,
            Outcome::Prepare(xid) => self.prepared.hold(xid, work)?,
            Outcome::RollbackPrepared(xid) => self.prepared.forget(&xid),
            Outcome::CommitPrepared(xid) => {
                let names = Names { pairs: &self.pipeline.pairs, catalog: &self.output.catalog };
                let work = self
                    .prepared
                    .take(&xid, end, &mut self.source, |t| names.is_relevant(t))
                    .await?;
                self.commit(work, &opening, end).await?;
            }
        }
        match (&mut self.output.position.gtids, &opening.gtid) {
            (Some(gtids), Some(gtid)) => gtids.insert(gtid),
            (gtids, _) => *gtids = None,
        }
        Ok(())
    }

    async fn commit(&mut self, work: Work, opening: &GtidEvent, end: Coordinates) -> Result<()> {
        for write in &work.writes {
            let names = Names { pairs: &self.pipeline.pairs, catalog: &self.output.catalog };
            statements::refuse_if_synced(write, names, &mut self.source.connection).await?;
        }
        if let Some(event) = &work.ddl {
            self.schema_change(event, end).await?;
        }
        let mut tables: Vec<(u64, Option<Mapped>)> = Vec::new();
        let mut records = work.rows.into_records()?;
        while let Some(record) = records.next()? {
            match RawEvent(record).parse()? {
                Event::TableMap(map) => {
                    tables.retain(|(id, _)| *id != map.table_id);
                    tables.push((map.table_id, self.resolve(&map)?));
                }
                Event::Rows(event) => {
                    let mapped = tables.iter().find(|(id, _)| *id == event.table_id);
                    let (_, mapped) =
                        mapped.ok_or_else(|| Malformed::new("rows have no table map"))?;
                    let Some(&(table, ref layout)) = mapped.as_ref() else { continue };
                    let (kind, foreign_key_checks, body) =
                        (event.kind, event.foreign_key_checks, event.body);
                    let rows = TableRows { table, layout, kind, foreign_key_checks, body };
                    if self.copier.admit(rows, opening, end, &mut self.output).await? {
                        self.output.push(rows, end, opening.commit_micros).await?;
                    }
                }
                _ => unreachable!("only table maps and rows are spooled"),
            }
        }
        Ok(())
    }

    fn resolve(&mut self, map: &TableMap) -> Result<Option<Mapped>> {
        if let Some(mapped) = self.layouts.get(map.description) {
            return Ok(Some(mapped.clone()));
        }
        let name = map.name()?;
        let Some(table) = self.output.catalog.find(&name) else {
            if !self.discovery.is_pending() && self.names().is_paired(&name) {
                self.discovery.request([name]);
            }
            return Ok(None);
        };
        let layout =
            map.layout(&table.definition, &self.source.server.collations).map_err(|error| {
                let cause = format!("the table is not as DDL in the binlog has left it: {error}");
                Fault::halt(cause, COPY_TABLE_AGAIN).in_table(name)
            })?;
        let mapped = (table.id, Arc::new(layout));
        self.layouts.insert(map.description.into(), mapped.clone());
        Ok(Some(mapped))
    }

    async fn schema_change(&mut self, event: &[u8], transaction: Coordinates) -> Result<()> {
        self.output.checkpoint().await?;
        let (query, server) = (ddl_query(event)?, &self.source.server);
        let (parsed, session, dialect) = parse_query(&query, server)?;
        let Statement::Ddl(ddl) = &parsed.statement else { unreachable!("it was DDL when read") };
        let follower = Follower {
            catalog: &mut self.output.catalog,
            pairs: &self.pipeline.pairs,
            collations: &server.collations,
            // DDL in doubt was issued by an earlier run, which knew the table not to exist.
            is_discovering: self.discovery.is_pending() && transaction != self.ddl_in_doubt,
            text: query.text,
            marks: &parsed.marks,
            dialect,
            session: &session,
            effect: Effect::default(),
        };
        let Effect { operation, schemas, touched, to_copy_again, undiscovered } =
            follower.follow(ddl)?;
        self.discovery.observe(ddl);
        self.discovery.request(undiscovered);
        self.layouts.clear();
        if let Some(mut operation) = operation {
            if let (Operation::Statement(statement), Some(zone)) =
                (&mut operation, &session.time_zone)
            {
                let offsets = zone_offsets(&mut self.source.connection, zone, session.unix_seconds);
                statement.session.zone_offsets = offsets.await?;
            }
            let edits = self.output.catalog.take_edits();
            let change = SchemaChange { transaction, schemas, operation, edits };
            self.output.send(Item::SchemaChange(Box::new(change))).await?;
        }
        self.copier.reconsider(&mut self.output.catalog, &touched, &to_copy_again);
        Ok(())
    }
}
