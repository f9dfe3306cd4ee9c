//! How a task is asked to stop, and how long it may take.

use serde::{Deserialize, Serialize};

use crate::names::checked_type;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stop {
    /// The time from the signal until the task is killed, if the file gives one.
    pub grace_seconds: Option<u32>,
    /// Without one, a container gets its image's stop signal, and a plain process gets `SIGINT`.
    pub signal: Option<Signal>,
}

checked_type! {
    /// The name of a signal, such as `SIGTERM`.
    Signal, "signal", signal
}

/// The signals that programs take as a request to stop. Nomad knows each of them by this name.
const SIGNALS: [&str; 10] = [
    "SIGTERM", "SIGINT", "SIGQUIT", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGALRM",
    "SIGABRT", "SIGKILL",
];

impl Stop {
    /// As in Kubernetes.
    pub const DEFAULT_GRACE_SECONDS: u32 = 30;

    /// A Nomad client cuts every grace period to its `max_kill_timeout`, which is this by default.
    pub const NOMAD_LIMIT_SECONDS: u32 = 30;

    /// The grace period. It is never 0, which Nomad would replace with its own default of 5 s.
    pub fn seconds(&self) -> u32 {
        self.grace_seconds.unwrap_or(Self::DEFAULT_GRACE_SECONDS).max(1)
    }
}

/// As with `kill` and Docker, the case does not matter and `SIG` may be left out.
fn signal(text: &str) -> Result<String, String> {
    let name = text.trim().to_ascii_uppercase();
    let name = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name));
    if SIGNALS.contains(&name.as_str()) {
        Ok(name)
    } else {
        Err(format!("use one of the names {}", SIGNALS.join(", ")))
    }
}
