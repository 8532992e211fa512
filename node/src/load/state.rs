//! A pipeline's state, as rows in the target's `lontra` schema. `docs/state.md` has the format.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use lontra_shared::{STATE_SCHEMA, TableName, config::PipelineName};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::render::{Expect, Statement};
use crate::{
    Fault, Result,
    catalog::{Catalog, Edit, TableId},
    mysql::{Connection, error, sql::text},
    position::{Coordinates, Position},
};

const FORMAT: u32 = 1;

const TABLES: [(&str, &str); 4] = [
    (
        "pipelines",
        "format INT NOT NULL, epoch BIGINT NOT NULL, owner BIGINT UNSIGNED NOT NULL, \
         position MEDIUMTEXT, ddl_intent TEXT, committed_at TIMESTAMP(3) NULL, PRIMARY KEY (pipeline)",
    ),
    ("schemas", "name VARBINARY(255), collation_name TEXT NOT NULL, PRIMARY KEY (pipeline, name)"),
    (
        "tables",
        "id INT UNSIGNED, entry LONGTEXT NOT NULL, notes LONGTEXT NOT NULL, PRIMARY KEY (pipeline, id)",
    ),
    ("lanes", "lane INT, applied LONGTEXT NOT NULL, PRIMARY KEY (pipeline, lane)"),
];

/// What the target must remember about a table, beyond the catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// The schema's collation and the statement, until the table has been created.
    pub create: Option<(String, String)>,
    /// Names and clauses of indexes that are still to be built.
    pub indexes: Vec<(String, String)>,
    /// It held rows of its own before the copy, and may hold any key.
    pub is_merged: bool,
    /// It began empty and was not copied, so it lacks the source's older rows.
    pub is_sparse: bool,
}

/// DDL that is about to run. DDL commits by itself, so this tells afterwards whether it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub transaction: Coordinates,
    /// Of the tables concerned, before it.
    pub fingerprint: String,
}

#[derive(Default)]
pub struct State {
    /// The pipeline's name, as SQL.
    key: String,
    pub epoch: u64,
    pub owner: u64,
    pub position: Option<Position>,
    pub intent: Option<Intent>,
    pub catalog: Catalog,
    notes: HashMap<TableId, Notes>,
    /// Transactions beyond the position that lanes have committed.
    pub applied_ahead: BTreeSet<Coordinates>,
    unsaved_tables: BTreeSet<TableId>,
    unsaved_schemas: BTreeSet<String>,
}

pub fn key(pipeline: &PipelineName) -> String {
    text(&pipeline.to_string())
}

pub fn tables() -> impl Iterator<Item = TableName> {
    TABLES.into_iter().map(|(name, _)| TableName::new(STATE_SCHEMA, name))
}

/// Creates only what is missing, so that no privilege is needed for what is there.
pub async fn create_tables(connection: &mut Connection) -> Result<()> {
    let listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'lontra'";
    let present = connection.query(listing).await?;
    for (name, columns) in
        TABLES.into_iter().filter(|(name, _)| !present.iter().any(|row| row.text(0) == *name))
    {
        super::ddl::ensure_schema(connection, STATE_SCHEMA, "utf8mb4_bin").await?;
        let create = format!(
            "CREATE TABLE IF NOT EXISTS lontra.`{name}` (pipeline VARBINARY(255), {columns}) \
             ENGINE = InnoDB COLLATE = utf8mb4_bin"
        );
        connection.execute(create).await?;
    }
    Ok(())
}

impl State {
    /// Reads just the pipeline's own row. A new pipeline has epoch zero.
    pub async fn read_head(connection: &mut Connection, pipeline: &PipelineName) -> Result<Self> {
        let key = key(pipeline);
        let query = format!(
            "SELECT format, epoch, owner, position, ddl_intent FROM lontra.pipelines WHERE pipeline = {key}"
        );
        let row = match connection.query(query).await {
            Err(fault) if error::is_missing(&fault) => None,
            rows => rows?.pop(),
        };
        let Some(row) = row else { return Ok(Self { key, ..Self::default() }) };
        if row.number(0) != Some(FORMAT) {
            let cause = format!(
                "the pipeline's state has format {}, and this Lontra knows {FORMAT}",
                row.text(0)
            );
            return Err(Fault::halt(cause, "run the newer Lontra that wrote it"));
        }
        Ok(Self {
            key,
            epoch: row.number(1).unwrap_or_default(),
            owner: row.number(2).unwrap_or_default(),
            position: row.0[3].as_deref().map(decode).transpose()?,
            intent: row.0[4].as_deref().map(decode).transpose()?,
            ..Self::default()
        })
    }

    pub async fn read(connection: &mut Connection, pipeline: &PipelineName) -> Result<Self> {
        let mut state = Self::read_head(connection, pipeline).await?;
        let Some(position) = &state.position else { return Ok(state) };
        let from = |columns, table| {
            format!("SELECT {columns} FROM lontra.`{table}` WHERE pipeline = {}", state.key)
        };
        for row in connection.query(from("name, collation_name", "schemas")).await? {
            state.catalog.apply(Edit::Schema(row.text(0), Some(row.text(1))));
        }
        for row in connection.query(from("id, entry, notes", "tables")).await? {
            state.catalog.apply(Edit::Put(Arc::new(decode(row.bytes(1))?)));
            state.notes.insert(row.number(0).unwrap_or_default(), decode(row.bytes(2))?);
        }
        for row in connection.query(from("applied", "lanes")).await? {
            let applied = decode::<Vec<(u32, u64)>>(row.bytes(0))?.into_iter();
            let applied = applied.map(|(file, offset)| Coordinates { file, offset });
            state.applied_ahead.extend(applied.filter(|transaction| *transaction > position.at));
        }
        Ok(state)
    }

    /// Makes `owner` the owner, if the epoch is still this state's. Returns whether it was.
    pub async fn raise_epoch(&self, connection: &mut Connection, owner: u64) -> Result<bool> {
        let Self { key, epoch, .. } = self;
        let statements = match epoch {
            // Rows of an earlier pipeline of this name must not be taken for this one's.
            0 => format!(
                "DELETE FROM lontra.`schemas` WHERE pipeline = {key}; \
                 DELETE FROM lontra.`tables` WHERE pipeline = {key}; \
                 DELETE FROM lontra.lanes WHERE pipeline = {key}; \
                 INSERT INTO lontra.pipelines (pipeline, format, epoch, owner) VALUES ({key}, {FORMAT}, 1, {owner})"
            ),
            _ => format!(
                "UPDATE lontra.pipelines SET epoch = epoch + 1, owner = {owner} WHERE pipeline = {key} AND epoch = {epoch}"
            ),
        };
        Ok(connection.execute(statements).await?.affected_rows == 1)
    }

    /// The position, once there must be one.
    pub fn reached(&self) -> &Position {
        self.position.as_ref().expect("a checkpoint comes before any change")
    }

    pub fn apply(&mut self, edit: Edit) {
        match &edit {
            Edit::Put(table) => _ = self.unsaved_tables.insert(table.id),
            Edit::Remove(id) => {
                self.notes.remove(id);
                self.unsaved_tables.insert(*id);
            }
            Edit::Schema(schema, _) => _ = self.unsaved_schemas.insert(schema.clone()),
        }
        self.catalog.apply(edit);
    }

    pub fn notes(&self, id: TableId) -> &Notes {
        static NONE: Notes =
            Notes { create: None, indexes: Vec::new(), is_merged: false, is_sparse: false };
        self.notes.get(&id).unwrap_or(&NONE)
    }

    pub fn notes_mut(&mut self, id: TableId) -> &mut Notes {
        self.unsaved_tables.insert(id);
        self.notes.entry(id).or_default()
    }

    pub fn has_unsaved_tables(&self) -> bool {
        !self.unsaved_tables.is_empty() || !self.unsaved_schemas.is_empty()
    }

    /// The statements that store all that has changed. The first fails for a deposed owner.
    pub fn save(&mut self) -> Vec<Statement> {
        let (tables, schemas) =
            (std::mem::take(&mut self.unsaved_tables), std::mem::take(&mut self.unsaved_schemas));
        let Self { key, epoch, .. } = &*self;
        let or_null = |json: Option<String>| json.unwrap_or_else(|| "NULL".to_owned());
        let (position, intent) = (
            or_null(self.position.as_ref().map(encode)),
            or_null(self.intent.as_ref().map(encode)),
        );
        let head = format!(
            "UPDATE lontra.pipelines SET position = {position}, ddl_intent = {intent}, committed_at = NOW(3) \
             WHERE pipeline = {key} AND epoch = {epoch}"
        );
        let tables = tables.into_iter().map(|id| match self.catalog.get(id) {
            Some(table) => format!(
                "REPLACE INTO lontra.`tables` VALUES ({key}, {id}, {}, {})",
                encode(table),
                encode(self.notes(id))
            ),
            None => format!("DELETE FROM lontra.`tables` WHERE pipeline = {key} AND id = {id}"),
        });
        let schemas = schemas.iter().map(|name| match self.catalog.schema_collation(name) {
            Some(collation) => format!(
                "REPLACE INTO lontra.`schemas` VALUES ({key}, {}, {})",
                text(name),
                text(collation)
            ),
            None => format!(
                "DELETE FROM lontra.`schemas` WHERE pipeline = {key} AND name = {}",
                text(name)
            ),
        });
        let rest = tables.chain(schemas).map(|sql| Statement::new(sql, Expect::Anything));
        [Statement::new(head, Expect::Ownership)].into_iter().chain(rest).collect()
    }

    /// The statements that record a lane's transactions, in the lane's own commit.
    pub fn save_lane(&self, lane: usize, applied: &[Coordinates]) -> Vec<Statement> {
        let applied = encode(Vec::from_iter(applied.iter().map(|at| (at.file, at.offset))));
        let record = format!("REPLACE INTO lontra.lanes VALUES ({}, {lane}, {applied})", self.key);
        vec![Statement::new(record, Expect::Anything)]
    }
}

fn encode(value: impl Serialize) -> String {
    text(&serde_json::to_string(&value).expect("state has only string keys"))
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        let cause =
            format!("the pipeline's state in the target's `lontra` schema is damaged: {error}");
        Fault::halt(
            cause,
            format!("restore the target from a backup, or {}", crate::fault::START_OVER),
        )
    })
}
