//! Prints a command's error and picks its exit code. clap itself exits with 2 for a usage error.
//! Start at [`report`]. This module uses `hub` and `terminal`.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use nomadpaas_shared::api::Problem;

use crate::hub::ApiError;
use crate::terminal::{self, Tone};

/// An error that has an exit code or a hint of its own.
#[derive(Debug, thiserror::Error)]
pub enum Exit {
    /// A revision of `app` has failed, and its logs may say why.
    #[error("{message}")]
    Unhealthy { app: String, message: String },
    /// The work goes on, and may yet succeed.
    #[error("{0}")]
    TimedOut(String),
    #[error("{0}")]
    Interrupted(String),
    /// The exit code of the command that `exec` ran. Nothing more is printed.
    #[error("the command exited with {0}")]
    Remote(u8),
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // A broken pipe means that a reader such as `head` has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let code = match error.downcast_ref() {
        Some(Exit::Remote(code)) => return (*code).into(),
        Some(Exit::Interrupted(message)) => {
            terminal::note(message);
            return 130.into();
        }
        Some(Exit::TimedOut(_)) => 3,
        Some(Exit::Unhealthy { .. }) | None => 1,
    };
    let message = format!("{error:#}");
    let mut lines = message.lines();
    terminal::explain(Tone::Error.on("error: "), lines.next().unwrap_or_default());
    lines.for_each(terminal::note);
    if let Some(ApiError(Problem { status: 401, .. })) = error.downcast_ref() {
        terminal::hint("sign in again with", "login");
    }
    if message.contains("its writer is not connected") {
        terminal::hint("an admin can check the cluster's agents with", "cluster list");
    }
    if let Some(Exit::Unhealthy { app, .. }) = error.downcast_ref() {
        terminal::hint("see what it printed with", format_args!("logs {app}"));
    }
    code.into()
}
