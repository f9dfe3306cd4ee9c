//! Issuing join tokens, and enrolling the agents that present them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use nomadpaas_shared::api::NewJoinToken;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::NodeName;
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::Secret;

use super::{members, rekey};
use crate::model::{
    AgentCert, AgentId, Cluster, Draft, EventKind, Member, Refusal, Result, TokenRecord, Validity,
    World,
};

const DEFAULT_TTL: Duration = Duration::from_hours(1);

/// Long enough to bake a token into a machine image.
const MAX_TTL: Duration = Duration::from_hours(24 * 366);

/// For this long an expired token is refused as expired, rather than as unknown.
const REMEMBERED: Duration = Duration::from_hours(24 * 7);

pub fn issue_token(
    draft: &mut Draft,
    made_by: Option<Hash>,
    cluster: &str,
    request: &NewJoinToken,
    secret: &Secret,
) -> Result<Arc<TokenRecord>> {
    let cluster = draft.cluster(cluster)?;
    let ttl = request.ttl.unwrap_or(DEFAULT_TTL);
    if ttl.is_zero() || ttl > MAX_TTL {
        return Err(Refusal::Invalid.at("/ttl", "ttl must be above zero and at most 366 days"));
    }
    if request.uses == Some(0) {
        return Err(
            Refusal::Invalid.at("/uses", "uses must be 1 or more; leave it out for no limit")
        );
    }
    for join_token in draft.join_tokens.clone().values() {
        if join_token.expires_at + REMEMBERED < draft.trusted_now() {
            draft.remove(&**join_token);
        }
    }
    let expires_at = draft.now + ttl;
    let message = format!("issued a join token that expires at {}", seconds(expires_at));
    draft.event(EventKind::ClusterJoinToken, &cluster.name, message);
    let epoch = draft.trust().epoch;
    Ok(draft.put(TokenRecord {
        secret: secret.hash(),
        epoch,
        cluster: cluster.name.clone(),
        expires_at,
        uses: request.uses,
        used_by: BTreeSet::new(),
        made_by,
        issued_at: Some(draft.now),
        roll_call: draft.roll_call().map(|it| it.began),
    }))
}

/// Voids each join token that `is_void` picks. `why` completes "voided a join token, since".
pub fn void_tokens(draft: &mut Draft, why: &str, is_void: impl Fn(&TokenRecord) -> bool) {
    for join_token in draft.join_tokens.clone().values().filter(|it| is_void(it)) {
        draft.remove(&**join_token);
        if join_token.expires_at > draft.now {
            let message = format!("voided a join token, since {why}");
            draft.event(EventKind::ClusterJoinToken, &join_token.cluster, message);
        }
    }
}

/// Spends one use of a join token on the agent that has `key`.
pub fn enrol(draft: &mut Draft, secret: &Secret, node: &NodeName, key: Pin) -> Result<AgentCert> {
    let refuse = |why: &str| {
        Refusal::Forbidden.because(format!(
            "the join token {why}; ask for a new one, which an admin creates with `nomadpaas \
             cluster join-token`"
        ))
    };
    let join_token =
        draft.join_tokens.get(&secret.hash()).ok_or_else(|| refuse("is not known to the hub"))?;
    let mut join_token = TokenRecord::clone(join_token);
    if join_token.expires_at <= draft.now {
        return Err(refuse(&format!("expired at {}", seconds(join_token.expires_at))));
    }
    if join_token.epoch < draft.trust().oldest {
        return Err(refuse("is from a CA that has been retired"));
    }
    if draft.is_in_doubt(join_token.roll_call) {
        return Err(Refusal::Unavailable.because(
            "the hub was restored, and does not know yet whether this join token was revoked \
             after the backup; try again shortly, or use a new token",
        ));
    }
    if let Some(uses) = join_token.uses {
        join_token.used_by.insert(key);
        if join_token.used_by.len() > uses as usize {
            return Err(refuse("is used up"));
        }
    }
    let cluster = draft.cluster(join_token.cluster.as_str())?;
    draft.put(join_token);
    if !cluster.enrolled {
        rekey::inherit(draft, &cluster);
        super::volumes::start_empty(draft, &cluster);
    }
    let cert = cert_for(draft, &cluster, node, key)?;
    let mut member = Member { token: Some(secret.hash()), ..members::new(draft, &cert) };
    if let Some(known) = draft.members.get(&member.id) {
        (member.enrolled_at, member.journal) = (known.enrolled_at, known.journal.clone());
    }
    draft.put(member);
    members::admit(draft, &cert)?;
    draft.event(EventKind::AgentEnrol, &cluster.name, format!("the node {node} enrolled"));
    Ok(cert)
}

/// The contents of the agent's certificate. A known key keeps its agent's id and CA, so joining
/// again escapes no revocation and skips no rotation.
fn cert_for(draft: &Draft, cluster: &Cluster, node: &NodeName, key: Pin) -> Result<AgentCert> {
    let trust = draft.trust();
    let known = draft.members.values().find(|member| member.current_key == key || member.id == key);
    if known.is_some_and(|member| member.current_key != key || member.cluster != cluster.name) {
        return Err(members::must_rejoin(
            "its key has been replaced, or belongs to another cluster",
        ));
    }
    let (id, epoch) = known.map_or((key, trust.epoch), |member| (member.id, member.epoch));
    let agent = AgentId {
        cluster: cluster.name.clone(),
        cluster_id: cluster.id,
        node: node.clone(),
        key: id,
    };
    Ok(AgentCert { agent, key, epoch, validity: Validity::starting(draft.now, trust.lifetime) })
}

/// The cluster that the agent's certificate names, unless it has been deleted since.
pub fn cluster_of<'a>(world: &'a World, agent: &AgentId) -> Result<&'a Cluster> {
    match world.clusters.get(&agent.cluster) {
        Some(cluster) if cluster.id == agent.cluster_id => Ok(cluster),
        _ => Err(Refusal::Forbidden.because(format!(
            "the hub no longer knows this agent's cluster {}; join again with a new token",
            agent.cluster
        ))),
    }
}

pub fn seconds(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::clusters;
    use crate::rules::fixtures::{draft, new_cluster};

    const SECRET: Secret = Secret([1; 16]);

    fn invited(uses: Option<u32>) -> Draft {
        let mut draft = draft();
        issue_token(&mut draft, None, "aws", &NewJoinToken { ttl: None, uses }, &SECRET).unwrap();
        draft
    }

    fn join(draft: &mut Draft, secret: &Secret, key: &[u8]) -> Result<AgentCert, String> {
        enrol(draft, secret, &"n1".parse().unwrap(), Pin::of_public_key(key))
            .map_err(|e| e.to_string())
    }

    #[test]
    fn asking_again_with_the_same_key_costs_no_use() {
        let mut draft = invited(Some(1));
        assert_eq!(
            join(&mut draft, &SECRET, b"a").unwrap(),
            join(&mut draft, &SECRET, b"a").unwrap()
        );
        assert!(join(&mut draft, &SECRET, b"b").unwrap_err().contains("used up"));
    }

    #[test]
    fn a_wrong_or_late_token_is_told_which() {
        let mut draft = invited(None);
        assert!(join(&mut draft, &Secret([2; 16]), b"a").unwrap_err().contains("not known"));
        draft.now += DEFAULT_TTL;
        assert!(join(&mut draft, &SECRET, b"a").unwrap_err().contains("expired at"));
    }

    #[test]
    fn a_cluster_made_again_admits_neither_old_agents_nor_old_tokens() {
        let mut draft = invited(None);
        let agent = join(&mut draft, &SECRET, b"a").unwrap();
        clusters::forget(&mut draft, "aws", false).unwrap();
        clusters::create(&mut draft, &new_cluster("aws")).unwrap();
        assert!(members::check(&draft, &agent).is_err());
        assert!(join(&mut draft, &SECRET, b"a").is_err());
    }
}
