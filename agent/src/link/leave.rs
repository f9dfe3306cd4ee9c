//! Telling the hub that this agent leaves its cluster.

use anyhow::anyhow;
use nomadpaas_shared::wire::{HEARTBEAT, LeaveReply, Open};
use tokio::time::sleep;

use super::dial::Dialler;
use crate::store::identity::Identity;

/// Asks the hub to revoke this agent, which must already be stopped. It tries once.
pub async fn leave(identity: &Identity) -> anyhow::Result<LeaveReply> {
    let (anchor, own) = identity.keyring.certificate()?;
    let hub = Dialler::new(&identity.enrolment.hubs, anchor, Some(own))?.dial().await?;
    let (mut requests, mut answers) = super::open(&hub.connection, &Open::Leave).await?;
    // The hub may take longer to answer than an idle connection lasts.
    let keep_alive = async {
        loop {
            sleep(HEARTBEAT).await;
            requests.send(&()).await?;
        }
    };
    let reply = tokio::select! {
        answer = answers.receive() => answer,
        lost = keep_alive => lost,
    };
    let reason = hub.connection.close_reason();
    hub.close("done").await;
    reply.map_err(|error| reason.map_or_else(|| error.into(), |reason| anyhow!("{reason}")))
}
