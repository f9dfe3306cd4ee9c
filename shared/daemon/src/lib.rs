//! What the hub and the agent need to run as services: logs, reloads and systemd's watchdog.
//!
//! Start at [`Sources`], through which a service reads its settings. A [`Reloader`] watches those
//! files, and the service publishes new settings in a [`snapshot`]. This crate knows nothing of
//! apps or clusters, and uses `nomadpaas_shared` only to decode text.

mod log;
mod manual;
mod reload;
pub mod snapshot;
mod sources;
pub mod systemd;
pub mod watchdog;

use std::io;

pub use log::Log;
pub use manual::Manual;
pub use reload::{NeedsRestart, Reloader};
pub use sources::{Sources, parse_toml};
use tokio::signal::unix::{SignalKind, signal};

/// Resolves on `TERM` or `INT`. From this call on, neither ends the process by itself.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        systemd::stopping();
    })
}
