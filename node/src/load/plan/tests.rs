//! The planner against row-by-row application, on a model of a server that enforces keys.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use lontra_codec::row::{Cell, Layout, RowsKind};

use super::{
    super::{inspect::Fit, state::Notes},
    *,
};
use crate::{
    catalog::fixture::catalog,
    pipe::{RowsEvent, Segment},
};

/// The key, a unique value, a plain one, and the key of a row in the table before.
type Values = [u8; 4];
/// `None` where an image leaves a column out.
type Image = [Option<u8>; 4];
const TABLES: usize = 3;
const DEFAULT: u8 = 0;

#[derive(Clone, Debug, Default, PartialEq)]
struct Server([BTreeMap<u8, Values>; TABLES]);

impl Server {
    fn insert(&mut self, table: usize, row: Values) -> Option<()> {
        let collides = self.0[table].values().any(|other| other[0] == row[0] || other[1] == row[1]);
        (!collides).then(|| _ = self.0[table].insert(row[0], row))
    }

    fn delete(&mut self, table: usize, key: u8, cascades: bool) -> Option<Values> {
        let children = self
            .0
            .get(table + 1)
            .into_iter()
            .flatten()
            .filter(|(_, child)| cascades && child[3] == key);
        for child in Vec::from_iter(children.map(|(key, _)| *key)) {
            self.delete(table + 1, child, true);
        }
        self.0[table].remove(&key)
    }

    /// `None` if the server would refuse the change, or not find its row.
    fn apply(
        &mut self,
        table: usize,
        before: Option<Image>,
        after: Option<Image>,
        cascades: bool,
    ) -> Option<()> {
        let old = match before {
            Some(before) => self.delete(table, before[0]?, cascades && after.is_none())?,
            None => [DEFAULT; 4],
        };
        after.map_or(Some(()), |after| {
            self.insert(table, std::array::from_fn(|c| after[c].unwrap_or(old[c])))
        })
    }
}

/// A change that the source may or may not accept.
fn random_change(
    rng: &mut Rng,
    rows: &BTreeMap<u8, Values>,
    is_minimal: bool,
) -> (Option<Image>, Option<Image>) {
    let old = rng.choice(Vec::from_iter(rows.values())).filter(|_| rng.u8(..3) > 0);
    let assigned: Image =
        std::array::from_fn(|c| (rng.u8(..3) == 0 || old.is_none() && c < 2).then(|| rng.u8(..12)));
    let whole = std::array::from_fn(|c| assigned[c].or(Some(old.map_or(DEFAULT, |old| old[c]))));
    let before =
        old.map(|old| if is_minimal { [Some(old[0]), None, None, None] } else { old.map(Some) });
    (
        before,
        (old.is_none() || rng.u8(..4) > 0).then_some(if is_minimal { assigned } else { whole }),
    )
}

fn log(
    segment: &mut Segment,
    table: usize,
    layout: &Arc<Layout>,
    before: Option<Image>,
    after: Option<Image>,
) {
    let start = segment.bytes.len();
    let images = || before.iter().chain(&after);
    segment.bytes.push(4);
    segment.bytes.extend(
        images().map(|image| (0..4).map(|c| u8::from(image[c].is_some()) << c).sum::<u8>()),
    );
    for image in images().filter(|image| image.iter().any(Option::is_some)) {
        segment.bytes.push(0); // no NULLs
        segment.bytes.extend(image.iter().flatten());
    }
    segment.events.push(RowsEvent {
        table: table as TableId + 1,
        layout: layout.clone(),
        kind: before
            .map_or(RowsKind::Insert, |_| after.map_or(RowsKind::Delete, |_| RowsKind::Update)),
        foreign_key_checks: true,
        transaction: Coordinates::default(),
        body: start..segment.bytes.len(),
    });
}

fn execute(server: &mut Server, step: &Step) {
    let image = |cells: &[Cell]| -> Image {
        std::array::from_fn(
            |c| if let Cell::Stored(bytes) = cells[c] { Some(bytes[0]) } else { None },
        )
    };
    let mut rows = Vec::from_iter(&step.rows);
    if !step.is_ordered {
        rows.reverse();
    }
    for net in rows {
        let mut images = Images::default();
        images.read(net);
        let before = (step.verb != Verb::Insert).then(|| image(&images.before));
        let after = (step.verb != Verb::Delete).then(|| image(&images.after));
        server
            .apply(step.table.table.id as usize - 1, before, after, step.cascades)
            .expect("the target accepts it");
    }
}

#[test]
fn a_plan_ends_where_the_changes_did_in_fewer_steps() {
    let statements = Vec::from_iter((0..TABLES).map(|n| {
        let parent = n
            .checked_sub(1)
            .map(|up| format!(", FOREIGN KEY (up) REFERENCES t{up} (id) ON DELETE CASCADE"));
        format!(
            "CREATE TABLE t{n} (id TINYINT KEY, u TINYINT UNIQUE, v TINYINT, up TINYINT{})",
            parent.unwrap_or_default()
        )
    }));
    let catalog = catalog(&Vec::from_iter(statements.iter().map(String::as_str)));
    let destination = |table: &Arc<_>| {
        Arc::new(Destination::new(
            Arc::clone(table),
            catalog.relations(),
            &Notes::default(),
            &Fit::default(),
        ))
    };
    let tables =
        Destinations::from_iter(catalog.tables().map(|table| (table.id, destination(table))));
    let layout = Arc::new(Layout::of(&catalog[1].definition));

    let (mut source, mut changes, mut steps) = (Server::default(), 0, 0);
    for seed in 0..2000 {
        let (mut rng, start, mut segment) =
            (Rng::with_seed(seed), source.clone(), Segment::default());
        let busy = Vec::from_iter((0..TABLES).filter(|_| rng.bool()));
        for _ in 0..rng.u8(..80) {
            let Some(&table) = rng.choice(&busy) else { break };
            let is_minimal = seed % 2 == 0 && rng.bool();
            let (before, after) = random_change(&mut rng, &source.0[table], is_minimal);
            let mut attempt = source.clone();
            if attempt.apply(table, before, after, true).is_some() {
                source = attempt;
                log(&mut segment, table, &layout, before, after);
            }
        }
        let batch = Vec::from_iter(segment.rows());
        for mode in [Mode::OneByOne, Mode::Folded] {
            let (mut target, plan) = (start.clone(), plan(&batch, &tables, mode).unwrap());
            plan.iter().for_each(|step| execute(&mut target, step));
            assert_eq!(target, source, "seed {seed}");
            steps += if mode == Mode::Folded { plan.len() } else { 0 };
        }
        changes += batch.len();
    }
    assert!(steps * 3 < changes * 2, "{steps} steps for {changes} changes");
}
