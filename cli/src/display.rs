//! Shows how pipelines are doing: as live bars in a terminal, or as a log line now and then.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    time::{Duration, Instant},
};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressStyle};
use lontra_node::{Progress, Status};
use lontra_shared::{TableName, config::PipelineName};
use tokio::time::sleep;

use crate::{logging::Console, report::count};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// Long enough to span the commits of a backlog's large batches.
const RATE_WINDOW: Duration = Duration::from_secs(10);

pub async fn show(console: &Console, pipelines: &[(PipelineName, Progress)]) -> Infallible {
    let mut views = Vec::from_iter(pipelines.iter().map(|_| View::new()));
    loop {
        sleep(if let Console::Log = console { LOG_INTERVAL } else { REDRAW_INTERVAL }).await;
        for ((name, progress), view) in pipelines.iter().zip(&mut views) {
            let status = progress.status();
            let rate = view.rate(status.changes);
            match console {
                Console::Terminal(bars) => view.draw(bars, name, &status, rate),
                Console::Log => log(name, &status, rate),
            }
        }
    }
}

fn log(name: &PipelineName, status: &Status, changes_per_second: u64) {
    let _span = tracing::info_span!("pipeline", %name).entered();
    for (table, copy) in &status.copies {
        tracing::info!(%table, rows = copy.rows, estimated_rows = copy.estimated_rows, "copying");
    }
    let Status { changes, tables_to_copy, position, .. } = status;
    let (lag_ms, retrying) =
        (status.lag().as_millis() as u64, status.fault.as_ref().map(|fault| fault.cause()));
    tracing::info!(
        lag_ms,
        changes_per_second,
        changes,
        tables_to_copy,
        position,
        retrying,
        "status"
    );
}

struct View {
    samples: VecDeque<(Instant, u64)>,
    line: Option<ProgressBar>,
    copies: BTreeMap<TableName, ProgressBar>,
}

impl View {
    fn new() -> Self {
        Self { samples: [(Instant::now(), 0)].into(), line: None, copies: BTreeMap::new() }
    }

    fn rate(&mut self, changes: u64) -> u64 {
        while self.samples.get(1).is_some_and(|(taken, _)| taken.elapsed() >= RATE_WINDOW) {
            self.samples.pop_front();
        }
        self.samples.push_back((Instant::now(), changes));
        let (since, earlier) = self.samples[0];
        ((changes - earlier) as f64 / since.elapsed().as_secs_f64()).round() as u64
    }

    fn draw(&mut self, bars: &MultiProgress, name: &PipelineName, status: &Status, rate: u64) {
        let line = self.line.get_or_insert_with(|| {
            bars.add(bar("{spinner} {prefix:.bold} {wide_msg}").with_prefix(name.to_string()))
        });
        line.set_message(summary(status, rate));
        line.tick();
        for (_, finished) in
            self.copies.extract_if(.., |table, _| !status.copies.contains_key(table))
        {
            finished.finish_and_clear();
            bars.remove(&finished);
        }
        for (table, copy) in &status.copies {
            let bar = self.copies.entry(table.clone()).or_insert_with(|| {
                let template =
                    "  {prefix} {wide_bar} {human_pos} of about {human_len} rows, ETA {eta}";
                let new = bars.insert_after(
                    line,
                    bar(template).with_prefix(table.to_string()).with_position(copy.rows),
                );
                new.reset_eta();
                new
            });
            bar.set_length(copy.estimated_rows.max(copy.rows));
            bar.set_position(copy.rows);
        }
    }
}

fn bar(template: &str) -> ProgressBar {
    ProgressBar::hidden()
        .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
}

fn summary(status: &Status, rate: u64) -> String {
    let doing = match (&status.fault, status.tables_to_copy) {
        (Some(fault), _) => return format!("retrying: {}", fault.cause()),
        (None, 0) => format!("streaming {}", count(status.tables, "table")),
        (None, left) => {
            format!("copying, {} of {} done", status.tables - left, count(status.tables, "table"))
        }
    };
    let (lag, rate, total) =
        (status.lag().as_secs_f64(), HumanCount(rate), HumanCount(status.changes));
    format!("{doing} · lag {lag:.1} s · {rate} changes/s · {total} in all")
}
