//! Runs the programs that talk to the kernel's packet filter.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use nomadpaas_daemon::watchdog;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

/// Loading thousands of elements takes well under a second.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Returns what `program` printed. `package` is the one to install if it is missing.
pub async fn run(
    (program, package): (&str, &str),
    arguments: &[&str],
    input: &str,
) -> anyhow::Result<String> {
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C").kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{program} is not on the agent's PATH; install {package}")
        }
        child => child.with_context(|| format!("cannot run {program}"))?,
    };
    let mut stdin = child.stdin.take().expect("it is piped");
    // Ignore a broken pipe: the program's own error message says more.
    let feed = async move { drop(stdin.write_all(input.as_bytes()).await) };
    let run = async { tokio::join!(feed, child.wait_with_output()).1 };
    let output = watchdog::waiting(timeout(TIMEOUT, run)).await;
    let output = output.with_context(|| format!("{program} did not finish"))??;
    let stderr = String::from_utf8_lossy(&output.stderr);
    match stderr.lines().find(|line| !line.starts_with('#')).unwrap_or_default() {
        _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        line if line.contains("Operation not permitted") => {
            bail!("the agent may not use {package}; give it CAP_NET_ADMIN")
        }
        line => bail!("{program} failed: {line}"),
    }
}
