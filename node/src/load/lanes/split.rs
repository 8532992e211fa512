//! Splits a batch into lanes of whole source transactions that do not depend on each other. Pure.

use foldhash::{HashMap, HashSet};
use lontra_codec::row::RowsKind;
use petgraph::unionfind::UnionFind;

use crate::{
    Result,
    catalog::TableId,
    load::destination::{Destination, Destinations},
    pipe::Rows,
    relations::differ,
};

/// A row of a table; or, with no key, a whole family of tables.
type Resource = (TableId, Option<Box<[u8]>>);

/// Each lane keeps source order. Lanes may be empty.
pub fn split<'a>(
    batch: &[Rows<'a>],
    tables: &Destinations,
    count: usize,
) -> Result<Vec<Vec<Rows<'a>>>> {
    let transactions =
        Vec::from_iter(batch.chunk_by(|a, b| a.event.transaction == b.event.transaction));
    let mut entangled = HashSet::default();
    for rows in batch {
        let table = &tables[&rows.event.table];
        if !entangled.contains(&table.family) && reaches_other_rows(table, *rows)? {
            entangled.insert(table.family);
        }
    }

    let mut dependencies = UnionFind::new(transactions.len());
    let mut first_writers: HashMap<Resource, usize> = HashMap::default();
    let mut weights = vec![0; transactions.len()];
    let mut cells = Vec::new();
    for (index, transaction) in transactions.iter().enumerate() {
        let mut writes =
            |what| _ = dependencies.union(*first_writers.entry(what).or_insert(index), index);
        for rows in *transaction {
            let table = &tables[&rows.event.table];
            for change in rows.changes()? {
                let change = change?;
                weights[index] += 1;
                if entangled.contains(&table.family) {
                    writes((table.family, None));
                    continue;
                }
                for row in [change.before, change.after].into_iter().flatten() {
                    row.read(&mut cells);
                    table
                        .key(&cells)
                        .into_iter()
                        .for_each(|key| writes((table.table.id, Some(key))));
                }
            }
        }
    }

    let roots = dependencies.into_labeling();
    let mut group_weights = vec![0; transactions.len()];
    roots.iter().zip(&weights).for_each(|(&root, weight)| group_weights[root] += weight);
    // Lanes fill one after another, so that neighbouring keys stay on one connection.
    let share = weights.iter().sum::<usize>().div_ceil(count).max(1);
    let (mut lane_of, mut dealt) = (vec![None; transactions.len()], 0);
    let mut lanes = vec![Vec::new(); count];
    for (transaction, root) in transactions.into_iter().zip(roots) {
        let lane = *lane_of[root].get_or_insert_with(|| {
            let lane = (dealt / share).min(count - 1);
            dealt += group_weights[root];
            lane
        });
        lanes[lane].extend_from_slice(transaction);
    }
    Ok(lanes)
}

/// Whether these changes may depend on changes to rows with other keys.
fn reaches_other_rows(table: &Destination, rows: Rows) -> Result<bool> {
    if table.has_relatives || table.is_customised {
        return Ok(true);
    }
    if table.identity.is_empty() {
        return Ok(rows.event.kind != RowsKind::Insert);
    }
    let has_shared_values = table.has_shared_values();
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for change in rows.changes()? {
        let change = change?;
        change.before.or(change.after).inspect(|row| row.read(&mut before));
        after.clone_from(&before);
        change.after.inspect(|row| row.overlay(&mut after));
        let moves_key = differ(&before, &after, &table.identity);
        let frees_value =
            change.after.is_none() || moves_key || differ(&before, &after, &table.unique);
        // A partial image holds only the columns of a key that changed.
        let hides_key = !table.knows_identity(&before) || moves_key && table.identity.len() > 1;
        if hides_key || has_shared_values && frees_value {
            return Ok(true);
        }
    }
    Ok(false)
}
