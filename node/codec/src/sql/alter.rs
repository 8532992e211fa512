//! The clauses of `ALTER TABLE`.

use lontra_shared::TableName;

use super::{Action, MarkKind, parser::Parser};
use crate::{Result, schema::CharsetClause};

/// These come last or alone, and a target that is partitioned alike moves the same rows.
const PARTITION_CLAUSES: &[&str] = &[
    "PARTITION BY",
    "REMOVE PARTITIONING",
    "ADD PARTITION",
    "ANALYZE PARTITION",
    "CHECK PARTITION",
    "COALESCE PARTITION",
    "DROP PARTITION",
    "OPTIMIZE PARTITION",
    "REBUILD PARTITION",
    "REORGANIZE PARTITION",
    "REPAIR PARTITION",
    "TRUNCATE PARTITION",
    "ORDER BY",
];

const NO_EFFECT: &[&str] = &[
    ",",
    "DISABLE KEYS",
    "ENABLE KEYS",
    "FORCE",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
    "UPGRADE PARTITIONING",
];

impl Parser<'_> {
    pub fn alterations(&mut self, table: &TableName) -> Result<Vec<Action>> {
        let mut actions = Vec::new();
        let mut charset = CharsetClause::default();
        while !self.at_end() {
            if self.at_any(PARTITION_CLAUSES) {
                self.partitioning()?;
                break;
            }
            let is_option = self.eat_any(NO_EFFECT)
                || self.method_option()?
                || self.table_option(&mut charset, &mut actions)?;
            if !is_option {
                let action = self.alteration(table, &mut actions)?;
                actions.extend(action);
            }
        }
        actions.extend((!charset.is_empty()).then_some(Action::DefaultCharset(charset)));
        Ok(actions)
    }

    /// Clauses that amount to several actions push them.
    fn alteration(
        &mut self,
        table: &TableName,
        actions: &mut Vec<Action>,
    ) -> Result<Option<Action>> {
        let action = if self.eat_any(&["ADD COLUMN", "ADD"]) {
            match self.at("(") {
                true => self.elements(table, actions)?,
                false => self.element(table, self.consumed, actions)?,
            }
            return Ok(None);
        } else if self.eat_any(&["MODIFY COLUMN", "MODIFY"]) {
            let new = self.column(table, actions)?;
            Action::ChangeColumn { old: new.name.clone(), new }
        } else if self.eat_any(&["CHANGE COLUMN", "CHANGE"]) {
            Action::ChangeColumn { old: self.name()?, new: self.column(table, actions)? }
        } else if self.eat("DROP") {
            self.drop_clause()?
        } else if self.eat("RENAME") {
            self.rename_clause()?
        } else if self.eat("ALTER") {
            return self.alter_clause();
        } else if self.eat("CONVERT TO") {
            let mut charset = CharsetClause::default();
            while self.charset_option(&mut charset)? {}
            Action::Convert(charset)
        } else if self.eat("EXCHANGE PARTITION") {
            self.skip()?;
            self.expect("WITH TABLE")?;
            Action::ExchangePartition(self.other_table()?)
        } else if self.eat("IMPORT") {
            self.partitioning().map(|_| Action::ImportTablespace)?
        } else if self.eat("DISCARD") {
            self.partitioning().map(|_| Action::DiscardTablespace)?
        } else {
            return Err(self.unexpected());
        };
        Ok(Some(action))
    }

    fn drop_clause(&mut self) -> Result<Action> {
        Ok(if self.eat("PRIMARY KEY") {
            Action::DropKey("PRIMARY".to_owned())
        } else if self.eat_any(&["INDEX", "KEY"]) {
            Action::DropKey(self.name()?)
        } else if self.eat("FOREIGN KEY") {
            Action::DropForeignKey(self.constraint_name()?)
        } else if self.eat("CHECK") {
            self.constraint_name().map(|_| Action::DropCheck)?
        } else if self.eat("CONSTRAINT") {
            Action::DropConstraint(self.constraint_name()?)
        } else {
            self.eat("COLUMN");
            let column = self.name()?;
            self.eat_any(&["RESTRICT", "CASCADE"]);
            Action::DropColumn(column)
        })
    }

    fn rename_clause(&mut self) -> Result<Action> {
        let is_column = self.eat("COLUMN");
        if !is_column && !self.eat_any(&["INDEX", "KEY"]) {
            self.eat_any(&["TO", "AS", "="]);
            return self.marked(Self::table_name, |_| MarkKind::NewName).map(Action::RenameTable);
        }
        let old = self.name()?;
        self.expect("TO")?;
        let new = self.name()?;
        Ok(if is_column {
            Action::RenameColumn { old, new }
        } else {
            Action::RenameKey { old, new }
        })
    }

    fn alter_clause(&mut self) -> Result<Option<Action>> {
        let mut action = None;
        if self.eat_any(&["CHECK", "CONSTRAINT"]) {
            self.constraint_name()?;
        } else if !self.eat("INDEX") {
            self.eat("COLUMN");
            let column = self.name()?;
            if self.eat("SET DEFAULT") && self.default_value(&mut Vec::new())? {
                action = Some(Action::SetLiteralDefault(column));
            } else if self.at_any(&["SET VISIBLE", "SET INVISIBLE"]) {
                action =
                    Some(Action::SetVisibility { column, invisible: self.at("SET INVISIBLE") });
            }
        }
        self.skip_clause()?;
        Ok(action)
    }
}
