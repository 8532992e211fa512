//! The `lontra` command: arguments and terminal output.

mod display;
mod logging;
mod report;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use clap::{Parser, Subcommand};
use futures_util::future::join_all;
use lontra_node::{Progress, Until, check::check};
use lontra_shared::config::{self, Pipeline};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::logging::{Console, LogFormat};

const BAD_USAGE: u8 = 2;

/// Copies MySQL tables, then follows the binlog.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 fine, 1 a failure, 2 bad usage or a bad file.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Test the file, connections, grants, server settings and tables. Writes nothing
    Check {
        /// The channel file
        file: PathBuf,
    },
    /// Check, then run the file's channels in this process
    Run {
        /// The channel file
        file: PathBuf,
        /// Exit once all that was committed before the start is applied
        #[arg(long)]
        until_caught_up: bool,
        /// Write logs in this form, in a terminal too. LONTRA_LOG=debug shows more
        #[arg(long, env = "LONTRA_LOG_FORMAT")]
        log_format: Option<LogFormat>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let (Command::Check { file } | Command::Run { file, .. }) = &command;
    let Some(pipelines) = read_channel_file(file) else { return BAD_USAGE.into() };
    let is_fine = match command {
        Command::Check { .. } => report::print(&pipelines, &check(&pipelines).await),
        Command::Run { until_caught_up, log_format, .. } => {
            let until = if until_caught_up { Until::CaughtUp } else { Until::Stopped };
            run(pipelines, until, Console::install(log_format)).await
        }
    };
    if is_fine { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints why not, if it cannot.
fn read_channel_file(path: &Path) -> Option<Vec<Pipeline>> {
    let name = path.display();
    let yaml = fs::read_to_string(path)
        .map_err(|error| eprintln!("error: {name} cannot be read: {error}"))
        .ok()?;
    let pipelines = config::parse(&yaml, &|variable| std::env::var(variable).ok());
    pipelines
        .map_err(|errors| errors.iter().for_each(|error| eprintln!("error: {name}, {error}")))
        .ok()
}

/// Returns whether every pipeline ended as asked.
async fn run(pipelines: Vec<Pipeline>, until: Until, console: Console) -> bool {
    let stop = stop_on_signal();
    let Some(reports) = stop.run_until_cancelled(check(&pipelines)).await else {
        return until == Until::Stopped;
    };
    if !report::log(&console, &pipelines, &reports) {
        return false;
    }
    let watched = Vec::from_iter(
        pipelines.iter().map(|pipeline| (pipeline.name.clone(), Progress::default())),
    );
    let runs = pipelines.into_iter().zip(&watched).map(async |(pipeline, (name, progress))| {
        let run = lontra_node::run(Arc::new(pipeline), until, progress.clone(), stop.clone());
        let outcome = tokio::spawn(run).await.expect("a pipeline does not panic");
        outcome.inspect_err(|fault| {
            console.fault(name, fault);
            // A process that ran on with a dead pipeline would page nobody.
            if until == Until::Stopped {
                stop.cancel();
            }
        })
    });
    let outcomes = tokio::select! {
        outcomes = join_all(runs) => outcomes,
        never = display::show(&console, &watched) => match never {},
    };
    // A script must not take an interrupted run for one that caught up.
    outcomes.iter().all(Result::is_ok) && !(until == Until::CaughtUp && stop.is_cancelled())
}

/// The first signal lets the batch finish. The second exits at once, which is just as safe.
fn stop_on_signal() -> CancellationToken {
    let stop = CancellationToken::new();
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| signal(kind).expect("these signals can be handled"));
    let token = stop.clone();
    tokio::spawn(async move {
        let mut next_signal =
            async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        next_signal().await;
        tracing::info!("finishing the batch; signal again to exit at once");
        token.cancel();
        next_signal().await;
        std::process::exit(1);
    });
    stop
}
