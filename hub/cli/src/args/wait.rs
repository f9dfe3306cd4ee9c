//! The `--wait`, `--detach` and `--timeout` flags, and the polling loop behind them.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use tokio::signal::ctrl_c;
use tokio::time::{Instant, sleep};

use crate::exit::Exit;
use crate::hub::{ApiError, Call, is_transient};
use crate::terminal::{self, Progress, Row, Text, Tone};

/// The hub answers from memory, so asking often costs little.
const POLL: Duration = Duration::from_millis(400);

#[derive(clap::Args)]
pub struct WaitFlags {
    /// Show progress until the work is done, and fail if it fails [default: on in a terminal]
    #[arg(short, long, conflicts_with = "detach")]
    wait: bool,
    /// Return as soon as the hub has accepted the request, without waiting
    #[arg(short, long, conflicts_with = "timeout")]
    detach: bool,
    #[command(flatten)]
    limit: Timeout,
}

impl WaitFlags {
    /// `None` if the command should not wait. `--timeout` implies `--wait`.
    pub fn deadline(&self) -> Option<Deadline> {
        let is_asked = self.wait || self.limit.timeout.is_some();
        (is_asked || (terminal::is_interactive() && !self.detach)).then(|| self.limit.deadline())
    }
}

#[derive(clap::Args)]
pub struct Timeout {
    /// How long to wait, such as 90s or 5m. The work continues after a timeout [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

impl Timeout {
    pub fn deadline(&self) -> Deadline {
        Deadline {
            started: Instant::now(),
            timeout: self.timeout.unwrap_or(Duration::from_mins(10)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Deadline {
    started: Instant,
    timeout: Duration,
}

impl Deadline {
    /// Polls with `read` until `check` returns `Break`. `check` gets `None` for a 404. The clusters
    /// carry on without the hub, so this keeps polling through a restart of the hub.
    pub async fn follow<'a, T: DeserializeOwned, End>(
        self,
        work: &str,
        read: impl Fn() -> Call<'a>,
        mut check: impl FnMut(Option<T>) -> Result<ControlFlow<End, Vec<Row>>>,
    ) -> Result<End> {
        let mut parts = Vec::new();
        let mut progress = Progress::start(format!("waiting for {work}"));
        let poll = async {
            loop {
                let verdict = match read().read().await {
                    Ok(seen) => check(Some(seen))?,
                    Err(error) if ApiError::is(&error, StatusCode::NOT_FOUND) => check(None)?,
                    Err(error) if is_transient(&error) => ControlFlow::Continue(vec![Row::new(
                        "hub",
                        Tone::Warning.on("unreachable"),
                        error,
                    )]),
                    Err(error) => return Err(error),
                };
                parts = match verdict {
                    ControlFlow::Break(end) => return Ok(end),
                    ControlFlow::Continue(parts) => parts,
                };
                progress.update(&parts);
                sleep(POLL).await;
            }
        };
        tokio::select! {
            biased;
            end = poll => return end,
            _ = ctrl_c() => {
                progress.leave_on_screen();
                let message = format!("no longer waiting for {work}; it continues in the background");
                return Err(Exit::Interrupted(message).into());
            }
            () = sleep(self.timeout.saturating_sub(self.started.elapsed())) => {}
        }
        let waited = humantime::format_duration(self.timeout);
        let last = Text::join(parts.iter().take(5).map(Row::in_one_line), "; ").render(false);
        let message =
            format!("gave up waiting for {work} after {waited}; the work goes on. {last}");
        Err(Exit::TimedOut(message).into())
    }
}
