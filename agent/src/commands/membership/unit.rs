//! The agent's systemd unit, and its user.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

/// The name of the unit, and of its user and group.
const NAME: &str = "nomadpaas-agent";

pub fn ensure_installed() -> anyhow::Result<()> {
    ensure!(Path::new("/run/systemd/system").is_dir(), "systemd is not running");
    systemctl(&["cat"]).context("the package nomadpaas-agent is not installed")
}

/// Starts the unit and waits until the agent is ready. On failure, prints the end of its log.
pub fn start() -> anyhow::Result<()> {
    systemctl(&["enable", "--now"]).inspect_err(|_| {
        let mut log = Command::new("journalctl");
        log.args(["--unit", NAME, "--lines", "10", "--output", "cat", "--no-pager"]);
        // Ignore a failure here: systemctl's error already says how to read the log.
        let _ = log.stdout(io::stderr()).status();
    })
}

/// Does `work` with the agent stopped. After a failure, it is started only if it was running.
pub async fn start_after(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let was_running = systemctl(&["is-active"]).is_ok();
    let done = async {
        systemctl(&["stop"])?;
        work.await
    }
    .await;
    let started = if done.is_ok() || was_running { start() } else { Ok(()) };
    done.and(started)
}

pub fn disable() -> anyhow::Result<()> {
    systemctl(&["disable", "--now"])
}

/// This program as the unit would run it: as its user, and with none of the caller's variables.
pub fn as_its_user() -> io::Result<Command> {
    let mut command = Command::new("setpriv");
    command.args(["--reuid", NAME, "--regid", NAME, "--init-groups"]).arg(std::env::current_exe()?);
    command.env_clear().current_dir("/").stdin(Stdio::null());
    Ok(command)
}

fn systemctl(arguments: &[&str]) -> anyhow::Result<()> {
    let output = Command::new("systemctl").args(arguments).arg(NAME).output();
    let output = output.context("cannot run systemctl")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "systemctl {}: {}", arguments[0], stderr.trim());
    Ok(())
}
