//! The findings of `check`. Each function returns whether there were no problems.

use std::io::{self, Write};

use lontra_node::check::Report;
use lontra_shared::config::Pipeline;

use crate::logging::Console;

pub fn print(pipelines: &[Pipeline], reports: &[Report]) -> bool {
    let text = String::from_iter(
        pipelines.iter().zip(reports).map(|(pipeline, report)| describe(pipeline, report)),
    );
    // A reader that has gone away changes nothing about the verdict.
    _ = io::stdout().write_all(text.as_bytes());
    are_fine(reports)
}

pub fn log(console: &Console, pipelines: &[Pipeline], reports: &[Report]) -> bool {
    for (Pipeline { name, .. }, report) in pipelines.iter().zip(reports) {
        let span = tracing::info_span!("pipeline", %name);
        report
            .notes
            .iter()
            .for_each(|note| span.in_scope(|| tracing::info!("{}", note.replace("\n  ", "; "))));
        report.problems.iter().for_each(|problem| console.fault(name, problem));
    }
    are_fine(reports)
}

fn are_fine(reports: &[Report]) -> bool {
    reports.iter().all(|report| report.problems.is_empty())
}

fn describe(pipeline: &Pipeline, report: &Report) -> String {
    let verdict = match (report.problems.len(), &report.resumes_at) {
        (0, Some(position)) => {
            format!("ready to resume at {position}, with {}", count(report.tables, "table"))
        }
        (0, None) => format!("ready to start, with {}", count(report.tables, "table")),
        (problems, _) => count(problems, "problem"),
    };
    let problems = report.problems.iter().map(|problem| format!("problem: {problem}"));
    let findings = problems.chain(report.notes.iter().map(|note| format!("note: {note}")));
    let findings =
        String::from_iter(findings.map(|finding| format!("  {}\n", finding.replace('\n', "\n  "))));
    format!(
        "{} ({} → {}): {verdict}\n{findings}",
        pipeline.name, pipeline.source.name, pipeline.target.name
    )
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
