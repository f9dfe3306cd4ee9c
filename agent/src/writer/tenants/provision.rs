//! Reads what an environment has, and carries out the steps of its [`plan`](super::plan).

use nomadpaas_shared::names::EnvId;
use uuid::Uuid;

use super::plan::{Desired, Edition, Observed, Step};
use crate::clients::{Consul, Nomad};
use crate::model::error::ApiError;
use crate::writer::{Context, mesh};

pub async fn observe(
    cx: &Context<'_>,
    env: &EnvId,
    tenant: Uuid,
) -> Result<(Desired, Observed), ApiError> {
    let consul = cx.consul;
    let edition = Edition {
        has_acls: consul.has_acls().await?,
        has_namespaces: consul.has_namespaces().await?,
    };
    let wanted = Desired::new(env, tenant, &cx.settings.load().policy.drivers, edition)
        .discovering(&mesh::discoverable(&cx.store.intents(), env));
    let name = &wanted.namespace.name;
    let mut seen = Observed { namespace: cx.nomad.namespace(name).await?, ..Observed::default() };
    if edition.has_namespaces {
        seen.consul_namespace = consul.namespace(name).await?;
    }
    if edition.has_acls {
        seen.policy = consul.policy(name).await?;
        seen.role = consul.role(name).await?;
        seen.token = consul.token(&wanted.token.accessor_id).await?;
    }
    Ok((wanted, seen))
}

pub async fn apply(nomad: &Nomad, consul: &Consul, step: &Step) -> Result<(), ApiError> {
    match step {
        Step::PutNamespace(namespace) => nomad.put_namespace(namespace).await,
        Step::CreateConsulNamespace(namespace) => consul.create_namespace(namespace).await,
        Step::SavePolicy(policy) => consul.save_policy(policy).await,
        Step::SaveRole(role) => consul.save_role(role).await,
        Step::CreateToken(token) => consul.create_token(token).await,
        Step::UpdateToken(token) => consul.update_token(token).await,
    }
}

/// A role that is made again has a new ID, and running workloads hold the old one. This gives them
/// their rights back without a restart.
pub async fn reassign_role(consul: &Consul, old_id: &str, name: &str) -> Result<(), ApiError> {
    for accessor in consul.holders(old_id).await? {
        consul.assign_role(&accessor, name).await?;
    }
    Ok(())
}
