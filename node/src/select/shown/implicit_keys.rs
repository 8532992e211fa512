//! An index that the server made for a foreign key is printed like any other, yet the server drops
//! it unasked once another key serves. Later DDL counts on that, so an index that looks just like
//! such a one is left for the target to make.

use lontra_codec::{
    Malformed,
    schema::{ForeignKey, Key, KeyKind},
    sql::Action,
};
use lontra_shared::TableName;

use crate::{
    mysql::{parse_create, sql::identifier},
    transform::Replacement,
};

/// Moves each foreign key's clause into the place of its index, so that keys keep their order.
pub fn restore(table: &TableName, shown: &str) -> Result<Vec<Replacement>, Malformed> {
    let actions = parse_create(table, shown)?.0;
    let keys = Vec::from_iter(actions.iter().filter_map(|action| match action {
        Action::AddKey { key, span } => Some((key, span)),
        _ => None,
    }));
    let foreign_keys = Vec::from_iter(actions.windows(2).filter_map(|pair| match pair {
        [Action::AddForeignKey(foreign), Action::AddKey { key, span }] => {
            Some((foreign, key, span))
        }
        _ => None,
    }));
    let (mut replacements, mut unnamed) = (Vec::new(), 0);
    for &(index, place) in keys.iter().filter(|(key, _)| key.kind == KeyKind::Plain) {
        let serves = |(_, wanted, _): &&(&ForeignKey, &Key, _)| wanted.parts == index.parts;
        let Some(&(foreign, _, clause)) = foreign_keys.iter().find(serves) else { continue };
        // Itself and the foreign key's own; with a third, the server would have dropped it.
        let is_needed = keys.iter().filter(|(other, _)| starts_with(other, index)).count() == 2;
        let has_options = !shown[place.clone()].trim_end().ends_with("`)");
        let text = &shown[clause.clone()];
        let moved = if !is_needed || has_options {
            continue;
        } else if index.name == foreign.name {
            text.to_owned()
        } else if index.name == foreign.columns[0]
            && foreign.name == format!("{}_ibfk_{}", table.table, unnamed + 1)
            && let Some((_, rest)) = text.split_once("` FOREIGN KEY ")
        {
            unnamed += 1;
            format!(",\n  FOREIGN KEY {} {rest}", identifier(&index.name))
        } else {
            continue;
        };
        replacements.extend([(place.clone(), moved), (clause.clone(), String::new())]);
    }
    Ok(replacements)
}

fn starts_with(key: &Key, prefix: &Key) -> bool {
    key.parts.len() >= prefix.parts.len()
        && key.parts.iter().zip(&prefix.parts).all(|(a, b)| a.column == b.column)
}
