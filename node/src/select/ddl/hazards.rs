//! The ways in which running the same DDL at the target might not give the same rows.

use lontra_codec::{
    schema::{DataType, TableDefinition, same_name},
    sql::Action,
};

use crate::catalog::{Phase, Table};

/// Whether a stored value or a default passes between a local time and an instant.
pub fn converts_times(old: Option<&TableDefinition>, actions: &[Action]) -> bool {
    let is_instant = |data_type: &DataType| matches!(data_type, DataType::Timestamp { .. });
    let was_instant =
        |name| old.and_then(|old| Some(is_instant(&old.columns[old.position(name)?].data_type)));
    actions.iter().any(|action| match action {
        Action::AddColumn(new) => is_instant(&new.data_type) && new.has_literal_default,
        Action::ChangeColumn { old, new } => {
            let is_instant = is_instant(&new.data_type);
            is_instant && new.has_literal_default || was_instant(old) != Some(is_instant)
        }
        Action::SetLiteralDefault(column) => was_instant(column) == Some(true),
        _ => false,
    })
}

/// Whether values change places while every name stays where it was.
pub fn shuffles_data(old: &TableDefinition, new: &TableDefinition, actions: &[Action]) -> bool {
    let names = |definition: &TableDefinition| {
        Vec::from_iter(definition.columns.iter().map(|c| c.name.clone()))
    };
    actions.iter().any(|action| match action {
        Action::ExchangePartition(_) => true,
        Action::RenameColumn { old: from, new: to } => {
            !same_name(from, to) && names(old) == names(new)
        }
        Action::ChangeColumn { old: from, new: to } => {
            !same_name(from, &to.name) && names(old) == names(new)
        }
        _ => false,
    })
}

pub fn must_copy_again(old: &Table, new: &Table, actions: &[Action]) -> bool {
    // New numbers are dealt out in storage order, which only a whole, keyed table shares with its copy.
    let was_numbered = |name| {
        old.definition.position(name).is_some_and(|c| old.definition.columns[c].auto_increment)
    };
    let numbers_rows = actions.iter().any(|action| match action {
        Action::AddColumn(new) => new.auto_increment,
        Action::ChangeColumn { old, new } => new.auto_increment && !was_numbered(old),
        _ => false,
    });
    let has_same_order = old.phase == Phase::Live
        && old.definition.is_innodb()
        && old.definition.identity().is_some_and(|key| key.name == "PRIMARY");
    // A copy in chunks resumes after a key, which must mean what it did.
    let key = |table: &Table| {
        let columns =
            table.identity().into_iter().map(|column| table.definition.columns[column].clone());
        (table.definition.identity().map(|key| key.parts.clone()), Vec::from_iter(columns))
    };
    let replaces_key_column = actions.iter().any(|action| match action {
        Action::DropColumn(name)
        | Action::RenameColumn { old: name, .. }
        | Action::ChangeColumn { old: name, .. } => {
            old.definition.position(name).is_some_and(|column| old.identity().contains(&column))
        }
        _ => false,
    });
    let loses_cursor =
        matches!(old.phase, Phase::Chunks { .. }) && (replaces_key_column || key(old) != key(new));
    numbers_rows && !has_same_order || loses_cursor
}
