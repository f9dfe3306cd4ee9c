//! What the hub and the agent have in common as services.
//!
//! Each reads its settings through [`Sources`], which lets a [`Reloader`] tell when to read them
//! again, and keeps what may change in a [`snapshot`]. Under [`systemd`], the [`watchdog`] is fed
//! for as long as every loop gets on.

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
pub use reload::{Reloader, Unapplied};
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
