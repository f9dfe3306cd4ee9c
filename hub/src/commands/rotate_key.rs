//! Adding a new secret to `hub.key`, and moving a store on to it.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use nomadpaas_shared::api::Retirement;
use nomadpaas_shared::encryption::KeyId;
use nomadpaas_shared::tls::Epoch;
use secrecy::ExposeSecret;
use tokio::time::sleep;

use crate::link::replicas::lease;
use crate::model::{Actor, Draft, Keys, Member, World};
use crate::rules::{authority, members, rekey};
use crate::state::config::Config;
use crate::state::data_dir::{self, DataDir};
use crate::state::master_key::{check_file, follow};
use crate::state::{Head, Roster, State};

/// How many CA epochs a new secret skips. A restored store may have lost rotations of the CA, and
/// the old secret must still cover those epochs for the agents that saw them.
const EPOCHS_SKIPPED: u32 = 1000;

/// Whoever has the old file can pose as an agent, which the hub takes for one that it had lost.
/// Such an agent would be given the new keys, so the operator decides on each.
#[derive(clap::Args)]
pub struct Review {
    /// Revoke the agent with this id first; may be repeated
    #[arg(long, value_name = "ID")]
    revoke: Vec<String>,
    /// Keep the agents that the hub did not see joining with a token
    #[arg(long)]
    keep_unconfirmed: bool,
}

impl Review {
    /// The agents to revoke.
    fn decide(&self, world: &World) -> anyhow::Result<Vec<Arc<Member>>> {
        let (revoked, kept): (Vec<_>, Vec<_>) =
            members::active(world).cloned().partition(|it| self.revoke.contains(&it.short_id()));
        if let Some(id) =
            self.revoke.iter().find(|id| revoked.iter().all(|it| it.short_id() != **id))
        {
            bail!("there is no agent with the id {id} to revoke");
        }
        let unconfirmed = kept
            .iter()
            .filter(|it| (it.token.is_none() || it.had_unknown_key) && !self.keep_unconfirmed);
        let lines: Vec<_> = unconfirmed
            .map(|it| format!("  {}  {} of {}", it.short_id(), it.node, it.cluster))
            .collect();
        ensure!(
            lines.is_empty(),
            "the hub did not see these agents join or get their keys. This is normal after a \
             restore, but an agent made with a stolen hub.key would look the same:\n{}\nGive \
             --revoke ID for each that is not yours, and --keep-unconfirmed for the rest",
            lines.join("\n")
        );
        Ok(revoked)
    }
}

/// Adds the secret, and moves the store on to it.
pub async fn rotate_key(config: &Config, review: &Review) -> anyhow::Result<String> {
    let (data_dir, file) = (&config.data_dir, data_dir::master_key_file(&config.data_dir));
    let old = data_dir::existing_master_key(data_dir)?;
    let _no_hub_runs = DataDir::open(data_dir).context("stop the hub first")?;
    let cannot_use = || format!("cannot use {}", config.store);
    let keys = Keys::derive(&old);
    let state = open_unused(config, &keys).await.with_context(cannot_use)?;
    let world = state.world();
    check_file(&world, &keys).with_context(cannot_use)?;
    let revoked = review.decide(&world)?;
    if !revoked.is_empty() {
        let revoke_all = |draft: &mut Draft| members::revoke_all(draft, &revoked);
        state.update(revoke_all).await?;
    }
    if let Some(agents) = rekey::list_outdated(&state.world()) {
        bail!(
            "these agents have not connected with a release that can take a new key: {agents}. \
             Start the hub, and upgrade or revoke them first"
        );
    }

    let current = world.trust().epoch.max(keys.authority.base());
    let generation = state.change(Actor::hub(), |draft| Ok(draft.generation())).await?;
    let since = KeyId { epoch: Epoch(current.0.saturating_add(EPOCHS_SKIPPED)), generation };
    // The file comes first. If what follows is cut short, the hub's next start finishes it.
    data_dir::write_private(&file, old.rotated(since).expose_secret().as_bytes())
        .with_context(|| format!("cannot write {}", file.display()))?;
    let new = data_dir::existing_master_key(data_dir)?;
    let retire = |draft: &mut Draft| authority::retire(draft, &Retirement { revoke_behind: false });
    let finished = async {
        let state = follow(state, config, &new).await?;
        anyhow::Ok(state.change(Actor::hub(), retire).await?)
    };
    finished
        .await
        .context("hub.key has its new secret, and the hub will use it when it next starts")?;
    Ok(format!(
        "Added a new secret to {}.\nCopy that file to each replica and to where you keep it, since \
         earlier copies no longer open the store. Then start the hub, and each agent gets new keys \
         as it connects.",
        file.display()
    ))
}

/// Opens a store that has data, and that no replica is using.
async fn open_unused(config: &Config, keys: &Keys) -> anyhow::Result<State> {
    let store = config.store.open().await?;
    ensure!(Head::read(&*store).await?.is_some(), "it is empty; restore or recover it first");
    let revision = store.revision().await?;
    if !Roster::read(&*store).await?.replicas.is_empty() {
        // A remote replica holds no lock here, but its next heartbeat changes the store's revision.
        sleep(lease::BEAT * 3).await;
    }
    ensure!(
        store.revision().await? == revision,
        "a hub is writing to it; stop every replica first"
    );
    Ok(State::load(store, keys.authority.pin()).await?)
}
