//! Trading a join token for a certificate.

use anyhow::bail;
use nomadpaas_shared::names::NodeName;
use nomadpaas_shared::wire::trust::Issued;
use nomadpaas_shared::wire::{Admission, CAPABILITY, Credentials, Enrol, JoinToken, Open};

use super::dial::{Dialler, NotTheHub};
use super::open;
use crate::clients::backoff::Backoff;
use crate::store::identity::Key;

/// Waits for a hub that is not up yet, and gives up on a token that will never work.
pub async fn enrol(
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
            Ok(Admission::Granted(issued, credentials)) => return Ok((issued, credentials)),
            Ok(Admission::Refused(reason)) => {
                bail!("the hub refused to enrol this agent: {reason}")
            }
            Err(error) if error.is::<NotTheHub>() => return Err(error),
            Err(error) => tracing::warn!("cannot join yet: {error:#}"),
        }
        backoff.pause().await;
    }
}

async fn ask(dialler: &Dialler, request: &Open) -> anyhow::Result<Admission> {
    let hub = dialler.dial().await?;
    let (_requests, mut answers) = open(&hub.connection, request).await?;
    let admission = answers.receive().await?;
    hub.close("done").await;
    Ok(admission)
}
