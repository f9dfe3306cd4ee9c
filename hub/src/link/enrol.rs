//! Trading a join token for a certificate.

use anyhow::{Context, bail};
use nomadpaas_shared::wire::{Enrol, EnrolReply, IDLE_TIMEOUT, Open, Reader, Writer};
use quinn::Connection;
use tokio::time::timeout;

use crate::model::{Actor, RequestedKey};
use crate::rules::{enrolment, rekey};
use crate::state::Hub;

/// Anyone may send this frame, so it has room for an RSA signing request and little more.
const MAX_REQUEST_BYTES: usize = 8 * 1024;

/// Serves a connection that has no certificate.
pub async fn serve(hub: &Hub, connection: &Connection) -> anyhow::Result<()> {
    let exchange = async {
        let (send, receive) = connection.accept_bi().await?;
        let open = Reader::with_limit(receive, MAX_REQUEST_BYTES).receive().await?;
        let Open::Enrol(request) = open else { bail!("only enrolment needs no certificate") };
        Writer::new(send).send(&admit(hub, &request).await?).await?;
        // Closing first could discard the answer.
        connection.closed().await;
        Ok(())
    };
    timeout(IDLE_TIMEOUT, exchange).await.context("the agent took too long")?
}

async fn admit(hub: &Hub, enrol: &Enrol) -> anyhow::Result<EnrolReply> {
    let Enrol { secret, node, request, capability } = enrol;
    let key = RequestedKey::parse(&request.0).context("the signing request is not valid")?;
    let enrolled = hub.state.change(Actor::named("agent"), |draft| {
        let cert = enrolment::enrol(draft, secret, node, key.pin())?;
        rekey::note_release(draft, &cert.agent, *capability).map(|()| cert)
    });
    match enrolled.await {
        Ok(cert) => {
            let mut credentials = hub.keys.credentials(&cert.agent.cluster);
            // Only a writer reports a count of nodes.
            let cluster = hub.state.world().clusters.get(&cert.agent.cluster).cloned();
            credentials.is_bound = cluster.is_some_and(|it| it.nodes.is_some());
            Ok(EnrolReply::Granted(hub.keys.authority.issue_to_agent(&cert, &key)?, credentials))
        }
        // With no answer, the agent tries again.
        Err(error) if error.is_retryable() => Err(error.into()),
        Err(refusal) => {
            tracing::warn!(%node, "refused an enrolment: {refusal}");
            Ok(EnrolReply::Refused(refusal.to_string()))
        }
    }
}
