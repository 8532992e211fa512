//! Brings in tables whose history the stream has not seen: those present at the start, added to
//! the file, or renamed into a pair.
//!
//! Their definitions are read in the present, which is ahead of the stream. They join the catalog
//! once the stream gets there, except those that it met DDL on along the way; they are read again.

use std::collections::BTreeSet;

use lontra_codec::sql::Ddl;
use lontra_shared::{TableName, config::Pipeline};

use super::{output::Output, source::Source, survey::Survey};
use crate::{Result, catalog::Phase, pipe::Item, position::Coordinates};

pub struct Discovery {
    survey: Option<Survey>,
    /// Whether another survey is needed.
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
        if let Some(survey) = self.survey.as_mut().filter(|_| !matches!(ddl, Ddl::Truncate(_))) {
            self.is_due |= survey.discard(&ddl.tables(), ddl.schema());
        }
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
            if let Some(survey) = self.survey.take_if(|survey| reached >= survey.end) {
                output.checkpoint().await?;
                let adopted = survey.adopt(pipeline, &mut output.catalog, &Phase::Pending);
                output.send(Item::Adopt(adopted.into_setups()?)).await?;
                return Ok(true);
            }
            if self.survey.is_some() || !std::mem::take(&mut self.is_due) {
                return Ok(false);
            }
            let named = std::mem::take(&mut self.named);
            self.survey = Some(Survey::take(source, pipeline, &output.catalog, &named).await?);
        }
    }
}
