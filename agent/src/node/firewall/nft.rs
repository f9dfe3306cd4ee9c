//! Keeps the table in the kernel, through the `nft` command.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use anyhow::{Context, bail};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::plan::ClosedTargets;
use super::ruleset::{Ruleset, TABLE};
use super::{command, iptables};
use crate::node::state_file::StateFile;

/// The lock of `firewall.json`.
static WRITING: Mutex<()> = Mutex::const_new(());

/// What `nft --handle` puts between a listed line and its handle number.
const HANDLE: &str = " # handle ";

/// The last loaded table. nft lists a table in its own wording, so drift is found by comparing a
/// new listing with the one taken just after loading.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Loaded {
    ruleset: Hash,
    listing: Hash,
    /// What to close in a table loaded before the servers answer. Release 0.1.0 did not store it.
    #[serde(default)]
    closed: ClosedTargets,
}

impl Stored for Loaded {}

pub struct Table {
    /// Holds `loaded` across restarts, and marks the table as this agent's.
    file: StateFile<Loaded>,
    loaded: Option<Loaded>,
}

/// Takes the lock that keeps two agents on one machine from overwriting each other's table. It is
/// an abstract socket, so it belongs to the network namespace and ends with the process.
pub fn lock() -> anyhow::Result<UnixDatagram> {
    match UnixDatagram::bind_addr(&SocketAddr::from_abstract_name("nomadpaas-firewall")?) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            bail!(
                "another agent on this machine manages the firewall's nftables table; run only \
                 one agent on each machine"
            )
        }
        socket => socket.context("cannot lock the firewall's nftables table"),
    }
}

impl Table {
    pub fn new(data_dir: &Path) -> Self {
        let file = StateFile::<Loaded>::open(data_dir.join("firewall.json"), &WRITING);
        Self { loaded: file.saved.clone(), file }
    }

    /// Whether this agent has loaded a table, in this run or an earlier one.
    pub fn is_ours(&self) -> bool {
        self.loaded.is_some() || self.file.path.exists()
    }

    /// What the last table closed.
    pub fn last_closed(&self) -> ClosedTargets {
        self.loaded.as_ref().map(|it| it.closed.clone()).unwrap_or_default()
    }

    /// Loads `ruleset`, which was planned from `closed`, unless the kernel has it already. Returns
    /// whether someone else had changed or removed the last table.
    pub async fn enforce(
        &mut self,
        ruleset: &Ruleset,
        closed: &ClosedTargets,
    ) -> anyhow::Result<bool> {
        let text = ruleset.to_string();
        let (wanted, found) = (Hash::of(&text), Hash::of(&list().await?.unwrap_or_default().text));
        let has_drifted = self.loaded.as_ref().is_some_and(|it| it.listing != found);
        if has_drifted || self.loaded.as_ref().is_none_or(|it| it.ruleset != wanted) {
            // One script is one transaction, so no packet sees the node without a table.
            nft(&["--file", "-"], &(deletion() + &text)).await?;
            let listing = confirm(list().await?, ruleset)?;
            self.loaded = Some(Loaded { ruleset: wanted, listing, closed: closed.clone() });
        }
        if let Some(loaded) = &self.loaded {
            // The table works without the file, so a failed write is only retried at the next pass.
            self.file.save(loaded).await;
        }
        Ok(has_drifted)
    }

    /// Removes the table and the chains for probes, if this agent made them.
    /// Another agent on the machine may have.
    pub async fn remove(&mut self) -> anyhow::Result<()> {
        if self.file.exists().await {
            nft(&["--file", "-"], &deletion()).await?;
            iptables::remove().await?;
            self.file.remove().await?;
            tracing::info!("the firewall is off, and its table has been removed");
        }
        Ok(())
    }
}

/// The output of `nft list table`.
#[derive(Default)]
pub struct Listing {
    /// Without the handles, which differ each time that the table is loaded.
    text: String,
    handles: usize,
}

impl Listing {
    fn parse(output: &str) -> Self {
        let lines = output.lines().map(|it| it.split_once(HANDLE).map_or(it, |(line, _)| line));
        let text = lines.collect::<Vec<_>>().join("\n");
        Self { text, handles: output.matches(HANDLE).count() }
    }
}

/// `None` if there is no table.
pub async fn list() -> anyhow::Result<Option<Listing>> {
    match nft(&["--stateless", "--handle", "list", "table", "inet", TABLE], "").await {
        Err(error) if error.to_string().contains("No such file or directory") => Ok(None),
        output => Ok(Some(Listing::parse(&output?))),
    }
}

/// The hash to compare later listings with. Someone may have flushed or deleted the table since
/// `ruleset` was loaded, and recording that would make it count as the right one from now on.
fn confirm(listing: Option<Listing>, ruleset: &Ruleset) -> anyhow::Result<Hash> {
    let whole = listing.filter(|it| it.handles == ruleset.handles());
    Ok(Hash::of(
        &whole
            .context(
                "another program changed the firewall's nftables table as soon as it was loaded",
            )?
            .text,
    ))
}

/// The script that deletes the table. It declares it first, since deleting a missing one fails.
fn deletion() -> String {
    format!("table inet {TABLE}\ndelete table inet {TABLE}\n")
}

async fn nft(arguments: &[&str], input: &str) -> anyhow::Result<String> {
    command::run(("nft", "nftables"), arguments, input).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::settings::firewall::Settings;
    use crate::node::firewall::plan::{Observed, plan};

    #[test]
    fn a_second_agent_on_the_machine_does_not_get_the_table() {
        let _first = lock();
        assert!(lock().is_err_and(|it| it.to_string().contains("another agent")));
    }

    #[test]
    fn a_table_that_was_flushed_before_it_was_listed_is_not_recorded() {
        let nothing =
            Observed { closed: &ClosedTargets::default(), allocations: &[], attachments: &[] };
        let ruleset = plan(&Settings::default(), None, nothing);
        let text = ruleset.to_string();
        let listed = |is_kept: fn(&&str) -> bool, handle: u8| {
            let lines = text.lines().filter(|it| it.trim() != "}" && !it.contains(" hook "));
            let lines = lines.filter(is_kept).map(|line| format!("{line}{HANDLE}{handle}"));
            confirm(Some(Listing::parse(&lines.collect::<Vec<_>>().join("\n"))), &ruleset).ok()
        };
        assert!(listed(|_| true, 1).is_some_and(|it| Some(it) == listed(|_| true, 2)));
        assert_eq!(listed(|line| line.ends_with('{'), 1), None);
        assert!(confirm(None, &ruleset).is_err());
    }
}
