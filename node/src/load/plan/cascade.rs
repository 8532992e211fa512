//! Lets a cascading delete run ahead of folded changes that it cannot meet, so that such deletes
//! do not cut a batch into single transactions.

use std::collections::BTreeMap;

use foldhash::HashSet;
use lontra_codec::row::Cell;

use super::{Destination, fold::Open};
use crate::catalog::TableId;

/// The parent rows that a table's folded changes refer to, or once did.
#[derive(Default)]
pub struct References {
    digests: HashSet<u64>,
    has_unknown: bool,
}

impl References {
    pub fn note(&mut self, table: &Destination, cells: &[Cell]) {
        for link in &table.parents {
            match link.digest_of_child(cells) {
                Some(digest) => _ = self.digests.insert(digest),
                None => self.has_unknown = true,
            }
        }
    }
}

/// Whether no open change concerns this parent row or any row that its delete could reach.
pub fn is_independent(parent: &Destination, row: &[Cell], open: &BTreeMap<TableId, Open>) -> bool {
    let id = parent.table.id;
    let is_untouched = |key: Box<[u8]>| open.get(&id).is_none_or(|open| !open.has_key(&key));
    parent.key(row).is_some_and(is_untouched)
        && !parent.distant.iter().any(|table| open.contains_key(table))
        && parent.children.iter().all(|link| {
            let Some(Open { references, .. }) = open.get(&link.child) else { return true };
            let digest = link.digest_of_parent(row);
            !references.has_unknown
                && digest.is_some_and(|digest| !references.digests.contains(&digest))
        })
}
