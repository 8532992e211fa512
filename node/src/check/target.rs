//! Checks of the target: its settings, the account, and the tables that are there already.

use std::collections::{BTreeMap, BTreeSet};

use lontra_shared::{TableName, config::Pipeline};

use super::{Forecast, Report};
use crate::{
    Result,
    load::{Inspector, State, is_held, state_tables},
    mysql::{Connection, Server, grants::Grants, sql::identifier},
};

const STATE_PRIVILEGES: &[&str] =
    &["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER"];
const TABLE_PRIVILEGES: &[&str] =
    &["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "INDEX", "REFERENCES"];
const PACKET_BYTES_MIN: usize = 4 << 20;

pub struct Target<'p> {
    pipeline: &'p Pipeline,
    connection: Connection,
    inspector: Inspector,
    grants: Grants,
}

impl<'p> Target<'p> {
    pub async fn open(pipeline: &'p Pipeline) -> Result<Self> {
        let mut connection = Connection::open(&pipeline.target).await?;
        let inspector = Inspector::new(Server::of(&mut connection).await?);
        let grants = Grants::of(&mut connection).await?;
        Ok(Self { pipeline, connection, inspector, grants })
    }

    pub fn uuid(&self) -> &str {
        &self.inspector.server.uuid
    }

    /// Returns the stored state, or a new one if it cannot be read.
    pub async fn check_server(&mut self, report: &mut Report) -> Result<State> {
        let name = &self.pipeline.target.name;
        let settings = self.connection.query_one("SELECT @@read_only, @@super_read_only").await?;
        let may_override = ["SUPER", "CONNECTION_ADMIN"]
            .iter()
            .any(|p| self.grants.allow(p, &TableName::new("", "")));
        if settings.text(1) == "1" || settings.text(0) == "1" && !may_override {
            report.problem(
                format!("{name} is read-only"),
                "run SET GLOBAL read_only = OFF, or grant CONNECTION_ADMIN",
            );
        }
        if self.inspector.server.packet_bytes_max < PACKET_BYTES_MIN {
            report.problem(
                format!("{name} has a max_allowed_packet under 4 MiB"),
                "raise it; MySQL's default is 64 MiB",
            );
        }
        if !self.check_grants(state_tables(), STATE_PRIVILEGES, report).is_empty() {
            return Ok(State::default());
        }
        State::read(&mut self.connection, &self.pipeline.name).await
    }

    pub async fn check_tables(
        &mut self,
        forecast: &Forecast,
        state: &State,
        source_uuid: &str,
        report: &mut Report,
    ) -> Result<()> {
        let catalog = &forecast.catalog;
        let denied = self.check_grants(
            catalog.tables().map(|table| table.target.clone()),
            TABLE_PRIVILEGES,
            report,
        );
        if state.intent.is_some() || is_held(&mut self.connection, &self.pipeline.name).await? {
            report.notes.push("the target's tables were not compared, since the pipeline is running or stopped amid DDL".into());
            return Ok(());
        }
        let mut hidden = BTreeSet::new();
        for table in catalog.tables().filter(|table| !denied.contains(&table.target.schema)) {
            let Self { pipeline, connection, inspector, grants } = self;
            if forecast.new.binary_search(&table.id).is_ok() {
                report.record(
                    inspector.inspect_new(connection, pipeline, catalog, table, source_uuid).await,
                );
            } else {
                report.record(inspector.inspect(connection, pipeline, catalog, table).await);
            }
            if !grants.allow("TRIGGER", &table.target) && !pipeline.allow_target_triggers {
                hidden.insert(identifier(&table.target.schema));
            }
        }
        report.notes.extend(hidden.iter().map(|schema| {
            format!("triggers added at the target in {schema} would go unseen without TRIGGER")
        }));
        Ok(())
    }

    /// Returns the schemas in which something is missing.
    fn check_grants(
        &self,
        tables: impl Iterator<Item = TableName>,
        needed: &[&'static str],
        report: &mut Report,
    ) -> BTreeSet<String> {
        let mut missing: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        for table in tables {
            for privilege in needed.iter().filter(|privilege| !self.grants.allow(privilege, &table))
            {
                missing.entry(table.schema.clone()).or_default().insert(privilege);
            }
        }
        let name = &self.pipeline.target.name;
        for (schema, privileges) in &missing {
            let (schema, privileges) =
                (identifier(schema), Vec::from_iter(privileges.iter().copied()).join(", "));
            let remedy = format!("GRANT {privileges} ON {schema}.* TO the account of {name}");
            report.problem(format!("the account of {name} lacks privileges in {schema}"), remedy);
        }
        missing.into_keys().collect()
    }
}
