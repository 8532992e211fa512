//! Where messages go: above live bars in a terminal, or else into a log on standard error.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use indicatif::MultiProgress;
use lontra_node::Fault;
use lontra_shared::config::PipelineName;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object to a line
    Json,
}

#[derive(Clone)]
pub enum Console {
    Terminal(MultiProgress),
    Log,
}

impl Console {
    pub fn install(format: Option<LogFormat>) -> Self {
        let filter = EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .with_env_var("LONTRA_LOG");
        let log =
            tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy()).with_target(false);
        match format {
            None if io::stderr().is_terminal() => {
                let bars = MultiProgress::new();
                let writer = AboveBars(bars.clone());
                log.without_time().with_writer(move || writer.clone()).init();
                return Self::Terminal(bars);
            }
            None | Some(LogFormat::Text) => log.with_ansi(false).with_writer(io::stderr).init(),
            Some(LogFormat::Json) => {
                log.json().flatten_event(true).with_span_list(false).with_writer(io::stderr).init()
            }
        }
        Self::Log
    }

    pub fn fault(&self, pipeline: &PipelineName, fault: &Fault) {
        match self {
            Self::Terminal(bars) => bars.suspend(|| eprintln!("error: {pipeline}: {fault}")),
            Self::Log => {
                let _span = tracing::error_span!("pipeline", name = %pipeline).entered();
                let (table, key, position) = (fault.table(), fault.key(), fault.position());
                tracing::error!(table, key, position, fix = fault.remedy(), "{}", fault.cause());
            }
        }
    }
}

#[derive(Clone)]
struct AboveBars(MultiProgress);

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
