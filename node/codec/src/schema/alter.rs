//! Applies DDL to a definition as the server would. `CREATE TABLE` alters an empty table.
//!
//! The clauses of one statement are not sequential: drops, renames and changes all name the
//! columns as they were, while `AFTER` and new keys name them as they will be.

use lontra_shared::TableName;

use super::{
    CharsetClause, Collations, Column, DataType, StringKind, TableDefinition, renamed_constraint,
    same_name,
};
use crate::{
    Malformed, Result,
    sql::{Action, ColumnClause, Place},
};

/// What a statement inherits from its schema and session.
#[derive(Clone, Copy)]
pub struct Defaults<'a> {
    pub collations: &'a Collations,
    pub schema_collation: &'a str,
    pub utf8mb4_collation: Option<&'a str>,
    /// When off, a TIMESTAMP is NOT NULL unless it says otherwise.
    pub explicit_timestamp_defaults: bool,
}

impl Defaults<'_> {
    pub fn resolve(&self, clause: &CharsetClause, inherited: &str) -> Result<String> {
        clause.resolve(inherited, self.collations, self.utf8mb4_collation)
    }
}

/// A column of the result, and the name that it had before the statement.
pub(super) struct Slot {
    pub column: Column,
    pub old_name: Option<String>,
}

impl TableDefinition {
    pub fn create(table: &TableName, actions: &[Action], defaults: Defaults) -> Result<Self> {
        let empty = Self {
            columns: Vec::new(),
            keys: Vec::new(),
            foreign_keys: Vec::new(),
            collation: defaults.schema_collation.to_owned(),
            engine: "innodb".to_owned(),
        };
        empty.alter(table, actions, defaults)
    }

    pub fn alter(&self, table: &TableName, actions: &[Action], defaults: Defaults) -> Result<Self> {
        let mut altered = self.clone();
        let mut conversion = None;
        for action in actions {
            match action {
                Action::Engine(engine) => altered.engine = engine.to_ascii_lowercase(),
                Action::Convert(clause) => {
                    altered.collation = defaults.resolve(clause, defaults.schema_collation)?;
                    conversion = Some(altered.collation.clone());
                }
                Action::DefaultCharset(clause) => {
                    altered.collation = defaults.resolve(clause, defaults.schema_collation)?;
                }
                _ => {}
            }
        }
        let builder = ColumnBuilder { defaults, table_collation: &altered.collation, conversion };
        let slots = builder.columns(&self.columns, actions)?;
        altered.columns = slots.iter().map(|slot| slot.column.clone()).collect();
        altered.alter_keys(&slots, actions)?;
        altered.alter_foreign_keys(table, actions);
        Ok(altered)
    }

    /// Updates this table's references to a parent that `actions` have altered.
    pub fn follow_parent_columns(&mut self, parent: &TableName, actions: &[Action]) {
        let references = self.foreign_keys.iter_mut().filter(|key| key.parent == *parent);
        for column in references.flat_map(|key| &mut key.parent_columns) {
            *column = new_name(column, actions).to_owned();
        }
    }

    /// Updates this table, which is called `own`, for the rename of any table.
    pub fn follow_rename(&mut self, own: &TableName, from: &TableName, to: &TableName) {
        for key in &mut self.foreign_keys {
            if key.parent == *from {
                key.parent = to.clone();
            }
            if own == from
                && let Some(name) = renamed_constraint(&key.name, &from.table, &to.table)
            {
                key.name = name;
            }
        }
    }
}

pub(super) fn new_name<'a>(column: &'a str, actions: &'a [Action]) -> &'a str {
    let renamed = actions.iter().find_map(|action| match action {
        Action::RenameColumn { old, new } if same_name(old, column) => Some(new),
        Action::ChangeColumn { old, new } if same_name(old, column) => Some(&new.name),
        _ => None,
    });
    renamed.map_or(column, String::as_str)
}

struct ColumnBuilder<'a> {
    defaults: Defaults<'a>,
    table_collation: &'a str,
    /// The collation of `CONVERT TO CHARACTER SET`.
    conversion: Option<String>,
}

impl ColumnBuilder<'_> {
    fn columns(&self, old: &[Column], actions: &[Action]) -> Result<Vec<Slot>> {
        let is_dropped = |column: &Column| {
            let drops =
                |a: &Action| matches!(a, Action::DropColumn(n) if same_name(n, &column.name));
            actions.iter().any(drops)
        };
        let mut slots = Vec::new();
        for column in old.iter().filter(|column| !is_dropped(column)) {
            let name = new_name(&column.name, actions).to_owned();
            let kept = Column { name, ..self.converted(column)? };
            slots.push(Slot { column: kept, old_name: Some(column.name.clone()) });
        }
        for action in actions {
            let (index, clause) = match action {
                Action::AddColumn(new) => {
                    slots.push(Slot { column: self.column(new)?, old_name: None });
                    (slots.len() - 1, new)
                }
                Action::ChangeColumn { old, new } => {
                    let index = position_by_old_name(&slots, old)?;
                    slots[index].column = self.column(new)?;
                    (index, new)
                }
                Action::SetVisibility { column, invisible } => {
                    let index = position_by_old_name(&slots, column)?;
                    slots[index].column.invisible = *invisible;
                    continue;
                }
                _ => continue,
            };
            let Some(place) = &clause.place else { continue };
            let slot = slots.remove(index);
            let index = match place {
                Place::First => 0,
                Place::After(name) => {
                    let before = slots.iter().position(|slot| same_name(&slot.column.name, name));
                    before.ok_or_else(|| no_column(name))? + 1
                }
            };
            slots.insert(index, slot);
        }
        // The server keeps a key that it generated in first place, whatever the statement says.
        if old.first().is_some_and(is_generated_key)
            && let Some(index) =
                slots.iter().position(|slot| same_name(&slot.column.name, GENERATED_KEY))
        {
            slots[..=index].rotate_right(1);
        }
        Ok(slots)
    }

    fn column(&self, clause: &ColumnClause) -> Result<Column> {
        let is_timestamp = matches!(clause.data_type, DataType::Timestamp { .. });
        let implied_not_null = is_timestamp
            && !self.defaults.explicit_timestamp_defaults
            && clause.generated.is_none();
        let mut column = Column {
            name: clause.name.clone(),
            data_type: clause.data_type.clone(),
            collation: None,
            nullable: clause.nullable.unwrap_or(!implied_not_null),
            auto_increment: clause.auto_increment,
            invisible: clause.invisible,
            generated: clause.generated,
            formula: clause.formula.clone(),
            decimals: clause.decimals,
        };
        if let DataType::String { .. } | DataType::Enum(_) | DataType::Set(_) = column.data_type {
            let declared = self.defaults.resolve(&clause.charset, self.table_collation)?;
            let converted = self.conversion.clone().filter(|_| declared != "binary");
            self.set_collation(&mut column, converted.unwrap_or(declared), clause.characters)?;
        }
        Ok(column)
    }

    fn converted(&self, column: &Column) -> Result<Column> {
        let mut converted = column.clone();
        if let (Some(new), Some(old), false) =
            (&self.conversion, &column.collation, column.is_binary())
        {
            let characters = match column.data_type {
                DataType::String { kind: StringKind::Large, length } => {
                    Some(length / self.defaults.collations.character_width(old)?)
                }
                _ => None,
            };
            self.set_collation(&mut converted, new.clone(), characters)?;
        }
        Ok(converted)
    }

    /// Also sizes a TEXT for its `characters`, and makes one of a VARCHAR that has grown too long.
    fn set_collation(
        &self,
        column: &mut Column,
        collation: String,
        characters: Option<u32>,
    ) -> Result<()> {
        let width = self.defaults.collations.character_width(&collation)?;
        column.collation = Some(collation);
        let bytes = match (&column.data_type, characters) {
            (_, Some(characters)) => characters.saturating_mul(width),
            (DataType::String { kind: StringKind::Variable, length }, _)
                if length.saturating_mul(width) > 0xffff =>
            {
                length.saturating_mul(width)
            }
            _ => return Ok(()),
        };
        let length = [0xff, 0xffff, 0xff_ffff].into_iter().find(|size| bytes <= *size);
        column.data_type =
            DataType::String { kind: StringKind::Large, length: length.unwrap_or(u32::MAX) };
        Ok(())
    }
}

fn position_by_old_name(slots: &[Slot], name: &str) -> Result<usize> {
    let had_name = |slot: &Slot| slot.old_name.as_ref().is_some_and(|old| same_name(old, name));
    slots.iter().position(had_name).ok_or_else(|| no_column(name))
}

const GENERATED_KEY: &str = "my_row_id";

fn is_generated_key(column: &Column) -> bool {
    same_name(&column.name, GENERATED_KEY)
        && column.data_type == DataType::Integer { width: 8, unsigned: true }
        && column.auto_increment
        && column.invisible
}

pub(super) fn no_column(name: &str) -> Malformed {
    Malformed::new(format!("the table has no column {name}"))
}
