//! Brings in tables whose history the stream has not seen: those present at the start, added to
//! the file, or renamed into a pair.
//!
//! Their definitions are read in the present, which is ahead of the stream. They join the catalog
//! once the stream gets there, unless it met DDL on them on the way; then they are read again.

use std::collections::BTreeSet;

use lontra_codec::sql::Ddl;
use lontra_shared::{TableName, config::Pipeline};

use super::{output::Output, source::Source, survey::Survey};
use crate::{Result, catalog::Phase, pipe::Item, position::Coordinates};

pub struct Discovery {
    survey: Option<Survey>,
    /// Whether a new survey is needed. One that is under way is then void.
    is_due: bool,
    named: BTreeSet<TableName>,
}

impl Discovery {
    pub fn new() -> Self {
        Self { survey: None, is_due: true, named: BTreeSet::new() }
    }

    /// Whether there may be paired tables that the catalog lacks.
    pub fn is_pending(&self) -> bool {
        self.is_due || self.survey.is_some()
    }

    pub fn request(&mut self, tables: impl IntoIterator<Item = TableName>) {
        for table in tables {
            self.named.insert(table);
            self.is_due = true;
        }
    }

    pub fn observe(&mut self, ddl: &Ddl) {
        let Some(survey) = &self.survey else { return };
        let in_schema = |schema| {
            survey.schemas.iter().any(|(name, _)| name == schema)
                || survey.tables.iter().any(|found| found.name.schema == schema)
        };
        self.is_due |= ddl.schema().is_some_and(in_schema)
            || ddl.tables().into_iter().any(|table| survey.rests_on(table));
    }

    /// Call at a boundary. Returns whether tables have joined the catalog.
    pub async fn advance(
        &mut self,
        reached: Coordinates,
        source: &mut Source,
        pipeline: &Pipeline,
        output: &mut Output,
    ) -> Result<bool> {
        loop {
            match self.survey.take_if(|survey| reached >= survey.end) {
                Some(survey) if !self.is_due => {
                    self.named.clear();
                    output.checkpoint().await?;
                    let setups = survey
                        .adopt(pipeline, &mut output.catalog, &Phase::Pending)
                        .into_setups()?;
                    output.send(Item::Adopt(setups)).await?;
                    return Ok(true);
                }
                _ if self.is_due && self.survey.is_none() => {
                    self.is_due = false;
                    self.survey =
                        Some(Survey::take(source, pipeline, &output.catalog, &self.named).await?);
                }
                _ => return Ok(false),
            }
        }
    }
}
