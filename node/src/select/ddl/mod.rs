//! Follows one DDL statement: edits the catalog, and says what the target must do. Pure.

mod hazards;

use std::sync::Arc;

use lontra_codec::{
    Malformed,
    binlog::Session,
    schema::{CharsetClause, Collations, Defaults, TableDefinition},
    sql::{Action, Ddl, Dialect, Mark, MarkKind, TableBody},
};
use lontra_shared::{TableName, config::Pairs};

use self::hazards::{converts_times, must_copy_again, shuffles_data};
use crate::{
    Fault, Result,
    catalog::{Catalog, Edit, Phase, Table, TableId},
    fault::COPY_TABLE_AGAIN,
    pipe::{DdlSession, Operation, Statement},
    transform::{Names, Rewrite, Route},
};

pub struct Follower<'a> {
    pub catalog: &'a mut Catalog,
    pub pairs: &'a Pairs,
    pub collations: &'a Collations,
    /// Whether a paired table or schema may exist that the catalog lacks.
    pub is_discovering: bool,
    pub text: &'a [u8],
    pub marks: &'a [Mark],
    pub dialect: Dialect<'a>,
    pub session: &'a Session,
    pub effect: Effect,
}

#[derive(Default)]
pub struct Effect {
    pub operation: Option<Operation>,
    /// Target schemas that the operation needs, with their collations.
    pub schemas: Vec<(String, String)>,
    /// Tables whose rows or definition it may have changed.
    pub touched: Vec<TableId>,
    /// Tables whose rows it changed in a way that the target cannot repeat.
    pub to_copy_again: Vec<TableId>,
    /// Paired tables that exist now, with a definition that the statement does not give.
    pub undiscovered: Vec<TableName>,
}

impl Follower<'_> {
    pub fn follow(mut self, ddl: &Ddl) -> Result<Effect> {
        let tracked = ddl.tables().into_iter().filter_map(|table| self.catalog.find(table));
        self.effect.touched = tracked.map(|table| table.id).collect();
        self.effect.operation = match ddl {
            Ddl::CreateSchema { schema, if_not_exists, charset } => {
                self.create_schema(schema, *if_not_exists, charset)
            }
            Ddl::AlterSchema { schema, charset } => self.alter_schema(schema, charset),
            Ddl::DropSchema(schema) => Ok(self.drop_schema(schema)),
            Ddl::CreateTable { table, if_not_exists, body } => {
                self.create(table, *if_not_exists, body)
            }
            Ddl::AlterTable { table, actions } => self.alter(table, actions),
            Ddl::RenameTables(steps) => self.rename_tables(steps),
            Ddl::DropTables(tables) => Ok(self.drop(tables, None)),
            Ddl::Truncate(table) => self.truncate(table),
        }
        .map_err(|fault| match ddl.tables().first() {
            Some(table) => fault.in_table(table),
            None => fault,
        })?;
        if !matches!(ddl, Ddl::DropTables(_) | Ddl::Truncate(_)) {
            let undiscovered =
                ddl.tables().into_iter().filter(|table| self.names().is_undiscovered(table));
            self.effect.undiscovered = undiscovered.cloned().collect();
        }
        Ok(self.effect)
    }

    fn names(&self) -> Names<'_> {
        Names { pairs: self.pairs, catalog: self.catalog }
    }

    fn defaults<'d>(&'d self, schema_collation: &'d str) -> Result<Defaults<'d>> {
        let utf8mb4 = self.session.default_utf8mb4_collation.map(|id| self.collations.name(id));
        Ok(Defaults {
            collations: self.collations,
            schema_collation,
            utf8mb4_collation: utf8mb4.transpose()?,
            explicit_timestamp_defaults: self.session.explicit_timestamp_defaults != Some(false),
        })
    }

    /// Returns the collation, and the target's name for the schema if all of it is synced.
    fn set_schema_collation(
        &mut self,
        schema: &str,
        charset: &CharsetClause,
    ) -> Result<Option<(String, String)>> {
        let server_default = self.collations.name(self.session.server_collation)?;
        let collation = self.defaults(server_default)?.resolve(charset, server_default)?;
        self.catalog.edit(Edit::Schema(schema.to_owned(), Some(collation.clone())));
        Ok(self.pairs.route_schema(schema).map(|target| (target.to_owned(), collation)))
    }

    fn create_schema(
        &mut self,
        schema: &str,
        if_not_exists: bool,
        charset: &CharsetClause,
    ) -> Result<Option<Operation>> {
        let may_exist = self.is_discovering || self.catalog.schema_collation(schema).is_some();
        if !self.pairs.match_schema(schema) || if_not_exists && may_exist {
            return Ok(None);
        }
        self.effect.schemas = Vec::from_iter(self.set_schema_collation(schema, charset)?);
        Ok((!self.effect.schemas.is_empty()).then_some(Operation::CreateSchema))
    }

    fn alter_schema(&mut self, schema: &str, charset: &CharsetClause) -> Result<Option<Operation>> {
        if !self.pairs.match_schema(schema) || charset.is_empty() {
            return Ok(None);
        }
        let target = self.set_schema_collation(schema, charset)?;
        self.effect.schemas = Vec::from_iter(target.clone());
        Ok(target.map(|(schema, collation)| Operation::SetSchemaCollation { schema, collation }))
    }

    fn drop_schema(&mut self, schema: &str) -> Option<Operation> {
        let inside = self.catalog.tables().filter(|table| table.source.schema == schema);
        let tables: Vec<_>;
        (self.effect.touched, tables) =
            inside.map(|table| (table.id, table.source.clone())).unzip();
        if self.catalog.schema_collation(schema).is_some() {
            self.catalog.edit(Edit::Schema(schema.to_owned(), None));
        }
        self.drop(&tables, self.pairs.route_schema(schema).map(str::to_owned))
    }

    fn drop(&mut self, sources: &[TableName], schema: Option<String>) -> Option<Operation> {
        let mut tables = Vec::new();
        for source in sources {
            if let Some(table) = self.catalog.find(source).cloned() {
                self.catalog.edit(Edit::Remove(table.id));
                tables.push(table.target.clone());
            }
        }
        (!tables.is_empty() || schema.is_some()).then_some(Operation::Drop { tables, schema })
    }

    /// A table that cannot be followed from its creation is left to discovery, which copies it.
    fn create(
        &mut self,
        source: &TableName,
        if_not_exists: bool,
        body: &Result<TableBody, Malformed>,
    ) -> Result<Option<Operation>> {
        let may_exist = self.is_discovering || self.catalog.find(source).is_some();
        let schema_collation = self.catalog.schema_collation(&source.schema).map(str::to_owned);
        let (Some(route), Some(schema_collation), false) =
            (self.names().route(source), schema_collation, if_not_exists && may_exist)
        else {
            return Ok(None);
        };
        let (definition, actions) = match body {
            Ok(TableBody::Defined(actions)) => {
                let definition =
                    TableDefinition::create(source, actions, self.defaults(&schema_collation)?);
                (definition.map_err(not_understood)?, &actions[..])
            }
            Ok(TableBody::Like(other)) => match self.catalog.find(other) {
                Some(other) => (
                    TableDefinition { foreign_keys: Vec::new(), ..(*other.definition).clone() },
                    &[][..],
                ),
                None => return Ok(None),
            },
            Ok(TableBody::Selected) | Err(_) => return Ok(None),
        };
        if self.catalog.find(source).is_some() {
            let cause = "the table is created, though it was dropped nowhere in the binlog";
            return Err(Fault::halt(cause, COPY_TABLE_AGAIN));
        }
        let Route { target, paired_as } = route;
        let (id, source, definition) =
            (self.catalog.unused_id(), source.clone(), Arc::new(definition));
        let table = Table { id, source, target, paired_as, definition, phase: Phase::Live };
        self.names().admit(&table)?;
        let states_charset =
            actions.iter().any(|action| matches!(action, Action::DefaultCharset(_)));
        let mut statement =
            self.statement(&table, None, (!states_charset).then_some(&schema_collation))?;
        statement.session.converts_times = converts_times(None, actions);
        self.effect.schemas.push((table.target.schema.clone(), schema_collation));
        self.catalog.put(table);
        Ok(Some(Operation::Statement(statement)))
    }

    fn truncate(&mut self, source: &TableName) -> Result<Option<Operation>> {
        let statement = self.catalog.find(source).map(|table| self.statement(table, None, None));
        Ok(statement.transpose()?.map(Operation::Statement))
    }

    fn alter(
        &mut self,
        source: &TableName,
        actions: &Result<Vec<Action>, Malformed>,
    ) -> Result<Option<Operation>> {
        let table = self.catalog.find(source).cloned();
        let actions = match (actions, &table) {
            (Ok(actions), _) => actions,
            (Err(error), Some(_)) => return Err(not_understood(error.clone())),
            (Err(_), None) => return Ok(None),
        };
        let (mut new_name, mut is_repeatable) = (None, true);
        for action in actions {
            match action {
                Action::RenameTable(name) => new_name = Some(name).filter(|name| *name != source),
                Action::ExchangePartition(other) => {
                    let is_live =
                        |name| self.catalog.find(name).is_some_and(|t| t.phase == Phase::Live);
                    is_repeatable = is_live(source) && is_live(other);
                }
                Action::ImportTablespace => is_repeatable = false,
                Action::DiscardTablespace => return Ok(None),
                _ => {}
            }
        }
        if !is_repeatable {
            self.effect.to_copy_again = self.effect.touched.clone();
            return Ok(None);
        }
        let statement =
            table.map(|table| self.alter_synced(&table, actions, new_name)).transpose()?;
        self.edit_definitions(|child, definition| {
            if child.source != *source {
                definition.follow_parent_columns(source, actions);
            }
        });
        if let Some(new_name) = new_name {
            self.rename(source, new_name)?;
        }
        Ok(statement.map(Operation::Statement))
    }

    fn alter_synced(
        &mut self,
        table: &Table,
        actions: &[Action],
        new_name: Option<&TableName>,
    ) -> Result<Statement> {
        let old = &table.definition;
        let schema_collation =
            self.catalog.schema_collation(&table.source.schema).unwrap_or(&old.collation);
        let new = old
            .alter(&table.source, actions, self.defaults(schema_collation)?)
            .map_err(not_understood)?;
        let new_target = new_name.map(|name| self.names().route_renamed(table, name).target);
        let mut statement =
            self.statement(table, Some(new_target.as_ref().unwrap_or(&table.target)), None)?;
        statement.session.converts_times = converts_times(Some(old), actions)
            || new.generates_from_instants() && !old.generates_from_instants();
        statement.shuffles_data = shuffles_data(old, &new, actions);

        let altered = Table { definition: Arc::new(new), ..table.clone() };
        if must_copy_again(table, &altered, actions) {
            self.effect.to_copy_again.push(table.id);
        }
        self.names().admit(&altered)?;
        self.catalog.put(altered);
        Ok(statement)
    }

    fn rename_tables(&mut self, steps: &[(TableName, TableName)]) -> Result<Option<Operation>> {
        let mut renames = Vec::new();
        for (from, to) in steps {
            renames.extend(self.rename(from, to)?.filter(|(from, to)| from != to));
        }
        Ok((!renames.is_empty()).then_some(Operation::Rename(renames)))
    }

    /// Returns the old and new names at the target, if the table is synced.
    fn rename(
        &mut self,
        from: &TableName,
        to: &TableName,
    ) -> Result<Option<(TableName, TableName)>> {
        self.edit_definitions(|table, definition| {
            definition.follow_rename(&table.source, from, to)
        });
        let Some(table) = self.catalog.find(from).cloned() else { return Ok(None) };
        let Route { target, paired_as } = self.names().route_renamed(&table, to);
        let renamed =
            Table { source: to.clone(), target: target.clone(), paired_as, ..(*table).clone() };
        self.names().admit(&renamed)?;
        self.catalog.put(renamed);
        let collation =
            self.catalog.schema_collation(&to.schema).unwrap_or(&table.definition.collation);
        self.effect.schemas.push((target.schema.clone(), collation.to_owned()));
        Ok(Some((table.target.clone(), target)))
    }

    /// Offers each table that has foreign keys for change.
    fn edit_definitions(&mut self, edit: impl Fn(&Table, &mut TableDefinition)) {
        let children =
            self.catalog.tables().filter(|table| !table.definition.foreign_keys.is_empty());
        for table in Vec::from_iter(children.cloned()) {
            let mut definition = (*table.definition).clone();
            edit(&table, &mut definition);
            if definition != *table.definition {
                self.catalog.put(Table { definition: Arc::new(definition), ..(*table).clone() });
            }
        }
    }

    fn statement(
        &self,
        subject: &Table,
        new_name: Option<&TableName>,
        collation: Option<&str>,
    ) -> Result<Statement> {
        let names = self.names();
        let mentioned = self.marks.iter().filter_map(|mark| match &mark.kind {
            MarkKind::Table(other) => Some(names.catalog.find(other)?.target.clone()),
            _ => None,
        });
        let name = |id| self.collations.name(id).map(str::to_owned);
        Ok(Statement {
            sql: Rewrite { names, subject, new_name, collation }.apply(
                self.text,
                self.marks,
                self.dialect,
            )?,
            tables: mentioned.chain([subject.target.clone()]).chain(new_name.cloned()).collect(),
            shuffles_data: false,
            session: DdlSession {
                logged: self.session.clone(),
                client_charset: self.dialect.charset.to_owned(),
                connection_collation: name(self.session.connection_collation)?,
                default_utf8mb4_collation: self
                    .session
                    .default_utf8mb4_collation
                    .map(name)
                    .transpose()?,
                zone_offsets: None,
                converts_times: false,
            },
        })
    }
}

fn not_understood(error: Malformed) -> Fault {
    Fault::halt(format!("DDL on a synced table cannot be followed: {error}"), COPY_TABLE_AGAIN)
}
