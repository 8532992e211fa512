//! Finds what would stop a pipeline or leave something behind, before it runs. Writes nothing.

mod source;
mod target;

use std::collections::HashMap;

use lontra_shared::{TableName, config::Pipeline};
use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};

use crate::{
    Fault, Result,
    catalog::{Catalog, TableId},
    load::State,
    select::{Source, forget_unpaired},
};

/// What was found for one pipeline.
#[derive(Default)]
pub struct Report {
    /// Each one keeps the pipeline from running.
    pub problems: Vec<Fault>,
    /// What is left behind, or could not be seen.
    pub notes: Vec<String>,
    pub tables: usize,
    /// Where an earlier run left off.
    pub resumes_at: Option<String>,
    routes: Vec<Route>,
}

/// A table on a server, known by its `server_uuid`.
type Place = (String, TableName);

struct Route {
    from: Place,
    to: Place,
}

/// The tables that a run would sync.
struct Forecast {
    catalog: Catalog,
    new: Vec<TableId>,
}

impl Report {
    fn record<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.problems.push(fault)).ok()
    }

    fn problem(&mut self, cause: impl Into<String>, remedy: impl Into<String>) {
        self.problems.push(Fault::halt(cause, remedy));
    }
}

/// One report for each pipeline.
pub async fn check(pipelines: &[Pipeline]) -> Vec<Report> {
    let mut reports = futures_util::future::join_all(pipelines.iter().map(check_one)).await;
    refuse_shared_targets(pipelines, &mut reports);
    refuse_loops(&mut reports);
    reports
}

async fn check_one(pipeline: &Pipeline) -> Report {
    let mut report = Report::default();
    let (source, target) =
        tokio::join!(Source::open(&pipeline.source), target::Target::open(pipeline));
    let (source, mut target) = (report.record(source), report.record(target));
    let mut state = State::default();
    if let Some(target) = &mut target {
        let stored = target.check_server(&mut report).await;
        state = report.record(stored).unwrap_or_default();
    }
    report.resumes_at = state.position.as_ref().map(ToString::to_string);
    report.record(forget_unpaired(pipeline, &mut state.catalog));

    let Some(mut source) = source else { return report };
    let forecast = source::check(&mut source, pipeline, &state, &mut report).await;
    let (Some(Some(forecast)), Some(mut target)) = (report.record(forecast), target) else {
        return report;
    };
    report.tables = forecast.catalog.tables().len();
    let checked = target.check_tables(&forecast, &state, &source.server.uuid, &mut report).await;
    report.record(checked);
    report.routes = Vec::from_iter(forecast.catalog.tables().map(|table| Route {
        from: (source.server.uuid.clone(), table.source.clone()),
        to: (target.uuid().to_owned(), table.target.clone()),
    }));
    report
}

fn refuse_shared_targets(pipelines: &[Pipeline], reports: &mut [Report]) {
    let mut writers: HashMap<Place, usize> = HashMap::new();
    for (index, report) in reports.iter_mut().enumerate() {
        for Route { to, .. } in &report.routes {
            let first = *writers.entry(to.clone()).or_insert(index);
            if first != index {
                let cause = format!("pipeline {} writes to the same table", pipelines[first].name);
                report
                    .problems
                    .push(Fault::halt(cause, "give each table one pipeline").in_table(&to.1));
            }
        }
    }
}

fn refuse_loops(reports: &mut [Report]) {
    let routes = reports.iter().flat_map(|report| &report.routes);
    let graph = DiGraphMap::<&Place, ()>::from_edges(routes.map(|route| (&route.from, &route.to)));
    let loops = kosaraju_scc(&graph).into_iter().filter(|places| places.len() > 1);
    let in_loops = Vec::from_iter(loops.flatten().cloned());
    for report in reports {
        if let Some(route) = report
            .routes
            .iter()
            .find(|route| in_loops.contains(&route.from) && in_loops.contains(&route.to))
        {
            let cause =
                "the file's pipelines would bring the table's changes back to it, without end";
            report.problems.push(
                Fault::halt(cause, "sync each table in one direction").in_table(&route.from.1),
            );
        }
    }
}
