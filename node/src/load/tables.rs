//! The life of tables at the target: adopted, created, emptied, altered and indexed.

use std::sync::Arc;

use lontra_shared::config::ExistingRows;
use tracing::info;

use super::{
    Loader,
    background::IndexBuild,
    ddl::{Ddl, ensure_schema, execute_leniently},
    destination::Destination,
    inspect::Existing,
    state::{Intent, Notes},
};
use crate::{
    Fault, Next, Result,
    catalog::{Edit, Phase, TableId},
    crash_site,
    fault::COPY_TABLE_AGAIN,
    mysql::{show_create_table, sql::qualified},
    pipe::{SchemaChange, Setup},
    select::survey::has_more_rows,
};

impl Loader {
    /// How to write a table. The target's is inspected on first use, and again after DDL.
    pub(super) async fn destination(&mut self, id: TableId) -> Result<Arc<Destination>> {
        if let Some(destination) = self.destinations.get(&id) {
            return Ok(destination.clone());
        }
        let (catalog, table) = (&self.state.catalog, self.state.catalog[id].clone());
        if !self.fits.contains_key(&id) {
            let fit = self
                .inspector
                .inspect(&mut self.connection, &self.pipeline, catalog, &table)
                .await?;
            let gone = || {
                Fault::halt("the target's table is gone", COPY_TABLE_AGAIN).in_table(&table.target)
            };
            self.fits.insert(id, fit.ok_or_else(gone)?);
        }
        let destination = Arc::new(Destination::new(
            table,
            catalog.relations(),
            self.state.notes(id),
            &self.fits[&id],
        ));
        self.destinations.insert(id, destination.clone());
        Ok(destination)
    }

    pub(super) fn edit(&mut self, edit: Edit) -> Result<()> {
        match &edit {
            Edit::Put(table) => {
                let old = self.state.catalog.get(table.id);
                if old.is_some_and(|old| {
                    old.source == table.source && old.definition == table.definition
                }) {
                    self.destinations.remove(&table.id);
                } else {
                    // Its relatives' links to it may have changed too.
                    self.destinations.clear();
                    self.fits.remove(&table.id);
                }
                match (old.map(|old| &old.phase), &table.phase) {
                    (Some(Phase::Pending), Phase::Pending)
                    | (None | Some(Phase::Live), Phase::Live) => {}
                    (Some(_), Phase::Pending | Phase::Snapshot)
                        if self.state.notes(table.id).is_merged =>
                    {
                        let cause = "the table must be copied again, which would delete the rows that it was merged with";
                        return Err(Fault::halt(cause, COPY_TABLE_AGAIN).in_table(&table.target));
                    }
                    (_, Phase::Pending) => {
                        self.state.notes_mut(table.id).is_sparse = false;
                        self.to_prepare.insert(table.id);
                    }
                    (_, Phase::Live) => {
                        info!(table = %table.source, "copied");
                        self.to_index.insert(table.id);
                    }
                    _ => {}
                }
            }
            Edit::Remove(id) => {
                self.destinations.clear();
                self.fits.remove(id);
                self.index_build.take_if(|build| build.table == *id);
            }
            Edit::Schema(..) => {}
        }
        self.state.apply(edit);
        Ok(())
    }

    /// Decides what to do about each new table. Nothing is touched until that is committed.
    pub(super) async fn adopt(
        &mut self,
        setups: Vec<(TableId, Setup)>,
        source_uuid: &str,
    ) -> Result<()> {
        for (id, Setup { schema_collation, create, indexes }) in setups {
            let (catalog, table) = (&self.state.catalog, &self.state.catalog[id]);
            let existing = self
                .inspector
                .inspect_new(&mut self.connection, &self.pipeline, catalog, table, source_uuid)
                .await?;
            let is_copied = table.phase == Phase::Pending;
            let is_new = existing == Existing::Nothing;
            *self.state.notes_mut(id) = Notes {
                create: is_new.then_some((schema_collation, create)),
                indexes: if is_new { indexes } else { Vec::new() },
                is_merged: is_copied
                    && existing == Existing::Rows
                    && self.pipeline.existing_rows == ExistingRows::Merge,
                is_sparse: !is_copied && existing != Existing::Rows,
            };
            self.to_prepare.insert(id);
        }
        Ok(())
    }

    /// Makes the tables what the committed state says: existing, and empty if they are pending.
    /// Every step can be repeated after a crash.
    pub(super) async fn prepare_tables(&mut self) -> Result<()> {
        while let Some(id) = self.to_prepare.pop_first() {
            let Some(table) = self.state.catalog.get(id).cloned() else { continue };
            let (connection, notes, target) =
                (&mut self.connection, self.state.notes(id), &table.target);
            let prepared = async {
                if let Some((schema_collation, create)) = &notes.create
                    && show_create_table(connection, target).await?.is_none()
                {
                    ensure_schema(connection, &target.schema, schema_collation).await?;
                    execute_leniently(connection, create).await?;
                    crash_site("table_created_not_noted");
                } else if table.phase == Phase::Pending
                    && !notes.is_merged
                    && has_more_rows(connection, target, 0).await?
                {
                    info!(table = %target, "emptying the target's table for its copy");
                    connection.execute(format!("TRUNCATE TABLE {}", qualified(target))).await?;
                }
                Ok(())
            };
            prepared.await.map_err(|fault: Fault| fault.in_table(target))?;
            if notes.create.is_some() {
                self.state.notes_mut(id).create = None;
            }
        }
        Ok(())
    }

    /// Starts the next table's put-off indexes, unless some are being built.
    pub(super) fn build_indexes(&mut self) {
        while self.index_build.is_none()
            && let Some(id) = self.to_index.pop_first()
        {
            let indexes = self.state.notes(id).indexes.clone();
            let table = self.state.catalog.get(id).filter(|_| !indexes.is_empty());
            self.index_build =
                table.map(|table| IndexBuild::start(self.fence.clone(), table.clone(), indexes));
        }
    }

    pub(super) fn note_indexes_built(&mut self, id: TableId) {
        self.state.notes_mut(id).indexes.clear();
        self.build_indexes();
    }

    pub(super) async fn finish_indexes(&mut self, tables: &[TableId]) -> Result<()> {
        self.to_index.extend(tables);
        self.build_indexes();
        while self.index_build.is_some()
            && tables.iter().any(|&id| !self.state.notes(id).indexes.is_empty())
        {
            let id = IndexBuild::finished(&mut self.index_build).await?;
            self.note_indexes_built(id);
        }
        Ok(())
    }

    pub(super) async fn change_schema(&mut self, change: SchemaChange) -> Result<()> {
        let SchemaChange { transaction, schemas, operation, edits } = change;
        let ddl = Ddl::new(&operation, &self.pipeline.name);
        let names = ddl.tables();
        self.finish_chunks().await?;
        // The statement may name an index that was put off.
        let concerned = self.state.catalog.tables().filter(|table| names.contains(&&table.target));
        let concerned = Vec::from_iter(concerned.map(|table| table.id));
        self.finish_indexes(&concerned).await?;

        let has_run =
            match self.state.intent.clone().filter(|intent| intent.transaction == transaction) {
                Some(intent) => ddl.fingerprint(&mut self.connection).await? != intent.fingerprint,
                None => {
                    ddl.prepare(&mut self.connection).await?;
                    let fingerprint = ddl.fingerprint(&mut self.connection).await?;
                    self.state.intent = Some(Intent { transaction, fingerprint });
                    self.save().await?;
                    crash_site("ddl_intended_not_run");
                    false
                }
            };
        if !has_run && let Err(fault) = self.run_ddl(&ddl, &schemas).await {
            if fault.next() == Next::Halt {
                // Whatever an operator now does to the tables must not pass for this statement.
                self.state.intent = None;
                self.save().await?;
            }
            let fault = fault
                .while_doing("the target refused the source's DDL")
                .at(self.state.reached().describe(transaction));
            return Err(match names.last() {
                Some(table) => fault.in_table(table),
                None => fault,
            });
        }
        crash_site("ddl_ran_intent_still_open");
        ddl.clean_up(&mut self.connection).await?;
        self.inspector.forget();
        edits.into_iter().try_for_each(|edit| self.edit(edit))?;
        self.is_amid_transaction = true;
        Ok(())
    }

    async fn run_ddl(&mut self, ddl: &Ddl<'_>, schemas: &[(String, String)]) -> Result<()> {
        for (schema, collation) in schemas {
            ensure_schema(&mut self.connection, schema, collation).await?;
        }
        info!(table = ddl.tables().last().map(ToString::to_string), "applying DDL");
        ddl.run(&mut self.connection).await
    }
}
