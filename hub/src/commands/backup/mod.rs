//! Copying the store to a file, and back.
//!
//! The file leaves out `hub.key`. Secrets in the store are encrypted under that key, so a backup
//! can go where the key may not.

mod archive;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use archive::{Archive, MAGIC};
use chrono::{SecondsFormat, Utc};
use tokio::time::sleep;

use crate::link::replicas::lease;
use crate::model::{ClusterInventory, Entry, Keys, World, Write};
use crate::rules::recovery::recovery_data::{self, RecoveryData};
use crate::rules::recovery::roll_call;
use crate::state::config::Config;
use crate::state::data_dir::{self, DataDir};
use crate::state::store::{Commit, Location, Memory, Store, Transaction};
use crate::state::{self, Head, Roster, State};

const IN_USE: &str = "a hub is writing to it; stop every replica first";

/// What [`restore`] does about a store that is not empty.
#[derive(Clone, Copy, PartialEq)]
pub enum IfNotEmpty {
    Refuse,
    Replace,
}

/// Writes the store as of one moment to `file`, whether or not a hub is using it. Returns what to
/// tell the operator.
pub async fn backup(config: &Config, file: &Path) -> anyhow::Result<String> {
    let cannot_read = || format!("cannot back up {}", config.store);
    let store = config.store.open_to_read().await.with_context(cannot_read)?;
    let mut entries = store.snapshot().await.with_context(cannot_read)?;
    // The running replicas are no part of the state, and clusters report their inventories again.
    entries.retain(|entry| entry.key != Roster::KEY);
    entries.retain(|entry| !ClusterInventory::is_key(&entry.key));
    let archive = Archive::new(entries, Utc::now());
    // A store that no hub could start from must not take the place of a good backup.
    let (head, world) = inspect(&archive).await.with_context(cannot_read)?;
    check_succession(file, head, &world).await?;
    save(&archive, file)?;
    Ok(format!(
        "Wrote {} to {}.\nIt is useless without {}, which it does not hold. Keep a copy of that \
         key apart from the backups.",
        summary(&world),
        file.display(),
        data_dir::master_key_file(&config.data_dir).display(),
    ))
}

/// Refuses to replace the backup in `file` with one of a store that has started over since.
async fn check_succession(file: &Path, head: Head, world: &World) -> anyhow::Result<()> {
    if !is_backup(file).with_context(|| format!("cannot read {}", file.display()))? {
        return Ok(());
    }
    // Nothing is lost with a backup that cannot be restored.
    let Ok(old) = Archive::decode(&fs::read(file)?) else { return Ok(()) };
    let Ok((old_head, old_world)) = inspect(&old).await else { return Ok(()) };
    // Deleting a tenant or a cluster leaves a record, so a store never comes to look like this.
    let is_blank = |it: &World| {
        it.tenants.is_empty()
            && it.clusters.is_empty()
            && it.tombstones.is_empty()
            && it.histories.is_empty()
    };
    ensure!(
        is_blank(&old_world) || (head.store_id == old_head.store_id && !is_blank(world)),
        "{} has {} of another store than this one, which has {}; restore that backup if the store \
         was lost, or else move it aside",
        file.display(),
        summary(&old_world),
        summary(world),
    );
    Ok(())
}

/// Makes the store hold what `file` does, less what the store knows to be revoked, or changes
/// nothing. Returns what to tell the operator.
pub async fn restore(
    config: &Config,
    file: &Path,
    if_not_empty: IfNotEmpty,
) -> anyhow::Result<String> {
    let cannot_use = || format!("cannot restore {}", file.display());
    let archive = Archive::decode(&fs::read(file).with_context(cannot_use)?);
    let archive = archive.with_context(cannot_use)?;
    let (head, world) = inspect(&archive).await.with_context(cannot_use)?;

    let keys = Keys::derive(&data_dir::existing_master_key(&config.data_dir)?);
    ensure!(
        head.authority == keys.authority.pin(),
        "{} is from a hub with another key than {}",
        file.display(),
        data_dir::master_key_file(&config.data_dir).display(),
    );
    let _no_hub_runs = DataDir::open(&config.data_dir).context("stop the hub first")?;

    let cannot_write = || format!("cannot restore to {}", config.store);
    ensure!(
        !matches!(config.store, Location::Memory),
        "{}: nothing would last, because this store is only in memory",
        cannot_write()
    );
    let store = config.store.open().await.with_context(cannot_write)?;
    let aside = replace(&*store, &archive, if_not_empty, &config.data_dir).await;
    let aside = aside.with_context(cannot_write)?;
    let aside = aside.map(|file| format!("What the store held is in {}.\n", file.display()));
    let keys = if world.clusters.values().any(|cluster| cluster.enrolled) {
        "Until they have said what was revoked since, the backup's API keys are suspended."
    } else {
        "The backup has no agent to ask what was revoked since, so check `nomadpaas key list`."
    };
    Ok(format!(
        "Restored {} as of {}.\n{}Start the hub, and it recovers from its agents what is newer. {keys}",
        summary(&world),
        archive.taken_at.to_rfc3339_opts(SecondsFormat::Secs, true),
        aside.unwrap_or_default(),
    ))
}

/// Reads the archive as a starting hub would read its store.
async fn inspect(archive: &Archive) -> anyhow::Result<(Head, World)> {
    let store: Memory = archive.entries().collect();
    state::read(&store).await?.context("it is empty")
}

/// The entries to restore: the archive's, plus the revocations found in `replaced`. If any cluster
/// is enrolled, they also start a roll call, which suspends API keys until the agents have reported
/// later revocations.
async fn prepare(archive: &Archive, replaced: &[Entry]) -> anyhow::Result<Vec<Entry>> {
    let (head, _) = inspect(archive).await?;
    // A store may be replaced just because it cannot be read.
    let replaced = state::read(&replaced.iter().cloned().collect::<Memory>()).await.ok().flatten();
    let replaced = replaced.filter(|(old, _)| old.authority == head.authority);
    let recovery_data = replaced.map(|(_, world)| RecoveryData::of(&world.trust()));

    let store: Memory = archive.entries().collect();
    let state = State::load(Box::new(store.clone()), head.authority).await?;
    state
        .update(|draft| {
            if let Some(recovery_data) = &recovery_data {
                recovery_data::merge(draft, recovery_data, "the replaced store");
            }
            if draft.clusters.values().any(|cluster| cluster.enrolled) {
                roll_call::begin(draft, false);
            }
        })
        .await?;
    Ok(store.snapshot().await?)
}

/// Swaps the store's entries for the archive's in one transaction. Any that it had are first saved
/// in `dir`, in the file that is returned.
async fn replace(
    store: &dyn Store,
    archive: &Archive,
    if_not_empty: IfNotEmpty,
    dir: &Path,
) -> anyhow::Result<Option<PathBuf>> {
    let (revision, mut old) = (store.revision().await?, store.snapshot().await?);
    ensure!(
        old.is_empty() || if_not_empty == IfNotEmpty::Replace,
        "it is not empty; give --replace to put the backup in its place"
    );
    let new = prepare(archive, &old).await?;
    let kept: BTreeSet<_> = new.iter().map(|entry| &entry.key).collect();
    let stale = old.iter().filter(|entry| !kept.contains(&entry.key));
    let mut writes: Vec<_> = stale.map(|entry| Write::Delete(entry.key.clone())).collect();
    writes.extend(new.into_iter().map(Write::Put));
    if let Some(roster) = old.iter().position(|entry| entry.key == Roster::KEY) {
        // A remote replica holds no lock here, but its next heartbeat changes the revision.
        if !old.remove(roster).decode::<Roster>().is_ok_and(|it| it.replicas.is_empty()) {
            sleep(lease::BEAT * 3).await;
        }
    }
    ensure!(store.revision().await? == revision, IN_USE);

    let now = Utc::now();
    let aside = dir.join(format!("replaced-{}.backup", now.timestamp_millis()));
    let aside = (!old.is_empty()).then_some(aside);
    if let Some(aside) = &aside {
        save(&Archive::new(old, now), aside)?;
    }
    ensure!(store.commit(&Transaction::new(revision, writes)).await? == Commit::Done, IN_USE);
    Ok(aside)
}

/// Writes the archive atomically. It may replace an earlier backup, but no other file.
fn save(archive: &Archive, file: &Path) -> anyhow::Result<()> {
    let cannot_write = || format!("cannot write {}", file.display());
    ensure!(
        !file.exists() || is_backup(file).with_context(cannot_write)?,
        "{} exists and is not a backup",
        file.display()
    );
    data_dir::write_private(file, &archive.encode()).with_context(cannot_write)
}

/// Whether the file starts as a backup does. An empty file counts, since `mktemp` makes one.
fn is_backup(file: &Path) -> io::Result<bool> {
    if !file.is_file() {
        return Ok(false);
    }
    let mut start = Vec::new();
    File::open(file)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(MAGIC.starts_with(&start))
}

fn summary(world: &World) -> String {
    let counts = [
        (world.clusters.len(), "cluster"),
        (world.tenants.len(), "tenant"),
        (world.apps.len(), "app"),
        (world.secrets.len(), "secret"),
    ];
    counts.map(|(n, noun)| format!("{n} {noun}{}", if n == 1 { "" } else { "s" })).join(", ")
}

#[cfg(test)]
mod tests;
