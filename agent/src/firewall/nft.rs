//! Keeps the table in the kernel, through the `nft` command.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::ruleset::{Ruleset, TABLE};
use crate::data_dir;

/// Loading thousands of elements takes well under a second.
const TIMEOUT: Duration = Duration::from_secs(30);

/// What was last loaded, and how nft listed it then. It words a table in its own way, so a listing
/// can only be compared with another.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Loaded {
    ruleset: Hash,
    listing: Hash,
}

impl Stored for Loaded {
    const FORMAT: u32 = 1;
}

pub struct Table {
    /// Holds `loaded` across restarts, and marks the table as this agent's.
    note: PathBuf,
    loaded: Option<Loaded>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    None,
    Replaced,
    /// Someone had changed or removed it while this agent was watching.
    Restored,
}

impl Table {
    pub fn new(data_dir: &Path) -> Self {
        let note = data_dir.join("firewall.json");
        // Without it, the table is written once more than it need be.
        let loaded = fs::read(&note).ok().and_then(|bytes| Loaded::decode(&bytes).ok());
        Self { note, loaded }
    }

    pub async fn enforce(&mut self, ruleset: &Ruleset) -> anyhow::Result<Change> {
        let text = ruleset.to_string();
        let found = Loaded { ruleset: Hash::of(&text), listing: Hash::of(&list().await?) };
        if self.loaded == Some(found) {
            return Ok(Change::None);
        }
        // One script is one transaction, so no packet sees the node without a table.
        nft(&["--file", "-"], &(deletion() + &text)).await?;
        let listing = list().await?;
        // Recording this would make a missing table count as the right one from now on.
        ensure!(listing.is_some(), "the table was removed as soon as it was loaded");
        let loaded = Loaded { listing: Hash::of(&listing), ..found };
        let before = self.loaded.replace(loaded);
        data_dir::write(&self.note, &loaded.encode())?;
        let was_disturbed = before.is_some_and(|it| it.listing != found.listing);
        Ok(if was_disturbed { Change::Restored } else { Change::Replaced })
    }

    /// Removes the table if this agent made it. Another agent on the machine may have.
    pub async fn retire(&self) -> anyhow::Result<()> {
        if self.note.exists() {
            nft(&["--file", "-"], &deletion()).await?;
            fs::remove_file(&self.note)
                .with_context(|| format!("cannot remove {}", self.note.display()))?;
            tracing::info!("the firewall is off, and its table has been removed");
        }
        Ok(())
    }
}

/// `None` if there is no table.
pub async fn list() -> anyhow::Result<Option<String>> {
    match nft(&["--stateless", "list", "table", "inet", TABLE], "").await {
        Err(error) if error.to_string().contains("No such file or directory") => Ok(None),
        listing => listing.map(Some),
    }
}

/// Declared first, because deleting what is not there is an error.
fn deletion() -> String {
    format!("table inet {TABLE}\ndelete table inet {TABLE}\n")
}

async fn nft(arguments: &[&str], input: &str) -> anyhow::Result<String> {
    let mut command = Command::new("nft");
    command.args(arguments).env("LC_ALL", "C").kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("nft is not on the agent's PATH; install nftables")
        }
        child => child.context("cannot run nft")?,
    };
    let mut stdin = child.stdin.take().expect("it is piped");
    // If nft stops reading, what it says is of more use than the broken pipe.
    let feed = async move { drop(stdin.write_all(input.as_bytes()).await) };
    let run = async { tokio::join!(feed, child.wait_with_output()).1 };
    let output = watchdog::waiting(timeout(TIMEOUT, run)).await.context("nft did not finish")??;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match complaint.lines().next().unwrap_or_default() {
        _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        line if line.contains("Operation not permitted") => {
            bail!("the agent may not use nftables; give it CAP_NET_ADMIN")
        }
        line => bail!("nft failed: {line}"),
    }
}
