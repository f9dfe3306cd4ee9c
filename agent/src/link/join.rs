//! Decides what a join token does for this data directory, and joins the hub with it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nomadpaas_shared::names::NodeName;
use nomadpaas_shared::wire::trust::Issued;
use nomadpaas_shared::wire::{CAPABILITY, Credentials, Enrol, EnrolReply, JoinToken, Open};
use secrecy::ExposeSecret;
use tokio::time::timeout;

use super::dial::{Dialler, NotTheHub};
use crate::clients::backoff::Backoff;
use crate::model::settings::Config;
use crate::store::identity::{Identity, Key, Machine, leftovers};

/// Short, because an agent that has already joined must start even while the hub is down.
const REJOIN_TIMEOUT: Duration = Duration::from_secs(3);

/// The error for another cluster's token. The ledger would carry this cluster's apps there.
const FOREIGN_TOKEN: &str = "the join token is for another hub or cluster; to move this node \
                             there, first run `nomadpaas-agent leave` or empty its data directory";

/// Reads the identity from the data directory, joining the hub first if there is none.
pub async fn load_or_join(config: &Config) -> anyhow::Result<Identity> {
    let mut identity = open(config).await?;
    if let Err(error) = rejoin(&mut identity, config).await {
        tracing::warn!("ignoring --join, as this agent has joined: {error:#}");
    }
    let node = &identity.enrolment.node;
    if config.node_name.as_ref().is_some_and(|name| name != node) {
        tracing::warn!(
            "this agent keeps the name {node}; to rename it, join again with a new join token"
        );
    }
    // Record this machine's current name and id. A data directory that was copied from another
    // machine keeps that one's, until it is given a join token.
    let here = Machine::this();
    if identity.keyring.machine().is_none_or(|it| it != here && !it.is_other_than(&here))
        && let Err(error) = identity.keyring.set_machine(here).await
    {
        tracing::warn!("{error:#}");
    }
    Ok(identity)
}

/// Like [`load_or_join`], except that a token which cannot be used is an error.
pub async fn enrol(config: &Config) -> anyhow::Result<()> {
    rejoin(&mut open(config).await?, config).await
}

async fn open(config: &Config) -> anyhow::Result<Identity> {
    let dir = &config.data_dir;
    if let Some(identity) = Identity::read(dir)? {
        return Ok(identity);
    }
    let token = config.join.as_ref().context(
        "this agent has not joined a hub yet: run `nomadpaas-agent join`, or give --join TOKEN",
    )?;
    let token: JoinToken = token.expose_secret().parse()?;
    let keyring = leftovers::keyring_for_joining(dir)?;
    let (node, key) = (node_name(config, None)?, keyring.key());
    let granted = redeem(&token, &node, &key).await?;
    Identity::save_enrolment(dir, keyring, key.pin()?, (token, node), granted).await
}

/// Uses a join token that is given to an agent which has joined before.
async fn rejoin(identity: &mut Identity, config: &Config) -> anyhow::Result<()> {
    let Some(token) = &config.join else { return Ok(()) };
    let token: JoinToken = token.expose_secret().parse()?;
    if identity.is_from_another_machine() {
        *identity = join_as_new_agent(config, token).await?;
    } else if !identity.enrolment.was_made_with(&token) {
        *identity = renew(identity, config, token).await?;
    }
    Ok(())
}

/// Enrols as a new agent. The old one's files stay until the hub has agreed, so a data directory
/// that was merely moved, along with a token that has expired, keeps working.
async fn join_as_new_agent(config: &Config, token: JoinToken) -> anyhow::Result<Identity> {
    let (dir, node, key) = (&config.data_dir, node_name(config, None)?, Key::generate()?);
    let granted = redeem_with_timeout(&token, &node, &key).await?;
    tracing::warn!("the data directory is from another machine, so this is a new agent");
    let keyring = leftovers::replace(dir, key.clone())?;
    Identity::save_enrolment(dir, keyring, key.pin()?, (token, node), granted).await
}

/// Redeems a new token for the same cluster, to renew the certificate and the hub's addresses.
async fn renew(identity: &Identity, config: &Config, token: JoinToken) -> anyhow::Result<Identity> {
    let Identity { keyring, enrolment, .. } = identity;
    // After a rotation of the CA, only the hub's reply can show whether it is the same hub.
    let (anchor, _) = keyring.certificate()?;
    let may_be_same_hub = token.anchor == anchor || token.anchor.epoch != anchor.epoch;
    ensure!(may_be_same_hub && token.cluster == enrolment.cluster, FOREIGN_TOKEN);
    let (dir, node) = (&config.data_dir, node_name(config, Some(&enrolment.node))?);
    let granted = redeem_with_timeout(&token, &node, &keyring.key()).await?;
    ensure!(granted.1.intent_key == enrolment.credentials.intent_key, FOREIGN_TOKEN);
    Identity::save_enrolment(dir, keyring.clone(), enrolment.id, (token, node), granted).await
}

/// The node's name: the configured one, or else the `current` one, or else the host name.
fn node_name(config: &Config, current: Option<&NodeName>) -> anyhow::Result<NodeName> {
    if let Some(name) = config.node_name.as_ref().or(current) {
        return Ok(name.clone());
    }
    Machine::this()
        .host
        .parse()
        .context("the host name is not a valid node name; choose one with --node-name")
}

async fn redeem_with_timeout(
    token: &JoinToken,
    node: &NodeName,
    key: &Key,
) -> anyhow::Result<(Issued, Credentials)> {
    timeout(REJOIN_TIMEOUT, redeem(token, node, key)).await.context("the hub did not answer")?
}

/// Trades a join token for a certificate. Waits for a hub that is not up yet, and gives up on a
/// token that will never work.
pub(super) async fn redeem(
    token: &JoinToken,
    node: &NodeName,
    key: &Key,
) -> anyhow::Result<(Issued, Credentials)> {
    let dialler = Dialler::new(&token.hubs, token.anchor, None)?;
    let request = key.signing_request()?;
    let request = Open::Enrol(Enrol {
        secret: token.secret.clone(),
        node: node.clone(),
        request,
        capability: CAPABILITY,
    });
    let mut backoff = Backoff::remote();
    loop {
        match ask(&dialler, &request).await {
            Ok(EnrolReply::Granted(issued, credentials)) => return Ok((issued, credentials)),
            Ok(EnrolReply::Refused(reason)) => {
                bail!("the hub refused to enrol this agent: {reason}")
            }
            Err(error) if error.is::<NotTheHub>() => return Err(error),
            Err(error) => tracing::warn!("cannot join yet: {error:#}"),
        }
        backoff.pause().await;
    }
}

async fn ask(dialler: &Dialler, request: &Open) -> anyhow::Result<EnrolReply> {
    let hub = dialler.dial().await?;
    let (_requests, mut answers) = super::open(&hub.connection, request).await?;
    let reply = answers.receive().await?;
    hub.close("done").await;
    Ok(reply)
}
