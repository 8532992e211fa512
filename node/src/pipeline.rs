//! Runs a pipeline's stages, and starts them again after each fault that may pass.

use std::{sync::Arc, time::Duration};

use lontra_shared::config::Pipeline;
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{Instrument, info, warn};

use crate::{
    Next, Progress, Result,
    load::{Claim, Loader},
    pipe, select,
};

const BACKOFF_MIN: Duration = Duration::from_millis(200);
const BACKOFF_MAX: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Stopped,
    /// Until every table is copied, and all that was committed before the start is applied.
    CaughtUp,
}

/// Returns when done, or after the batch in progress once `stop` is cancelled.
#[tracing::instrument(name = "pipeline", skip_all, fields(name = %pipeline.name))]
pub async fn run(
    pipeline: Arc<Pipeline>,
    until: Until,
    progress: Progress,
    stop: CancellationToken,
) -> Result<()> {
    let mut claim = Claim::new();
    let mut backoff = BACKOFF_MIN;
    loop {
        let began = Instant::now();
        let fault = match attempt(&pipeline, until, &mut claim, &progress, &stop).await {
            Err(fault) if fault.next() == Next::Retry => fault,
            outcome => return outcome,
        };
        if began.elapsed() > BACKOFF_MAX {
            backoff = BACKOFF_MIN;
        }
        warn!(cause = fault.cause(), if_it_lasts = fault.remedy(), "retrying in {backoff:?}");
        progress.update(|status| status.fault = Some(fault));
        if stop.run_until_cancelled(sleep(backoff)).await.is_none() {
            return Ok(());
        }
        backoff = BACKOFF_MAX.min(backoff * 2);
    }
}

async fn attempt(
    pipeline: &Arc<Pipeline>,
    until: Until,
    claim: &mut Claim,
    progress: &Progress,
    stop: &CancellationToken,
) -> Result<()> {
    let take_over = Loader::take_over(pipeline.clone(), claim, progress.clone());
    let Some(taken) = stop.run_until_cancelled(take_over).await else { return Ok(()) };
    let (loader, resume) = taken?;
    let (sender, receiver) = pipe::queue();
    let select = select::run(pipeline.clone(), resume, until, sender, progress.clone());
    let select = AbortOnDropHandle::new(tokio::spawn(select.in_current_span()));
    // Load ends last, so whatever Select sent before a fault of its own is applied.
    loader.run(receiver, stop).await?;
    if stop.is_cancelled() {
        info!(position = progress.status().position, "stopped");
        return Ok(());
    }
    joined(select.await)?;
    info!(position = progress.status().position, "caught up");
    Ok(())
}

/// The result of a task that nobody aborts while waiting for it.
pub(crate) fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
