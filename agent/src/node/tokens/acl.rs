//! The agents' policies and tokens. A second run finds those of the first, and only repairs them.

use anyhow::{Context, ensure};
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::Pin;
use uuid::Uuid;

use super::rights::{self, Role};
use crate::clients::consul::{Grants, Policy, Token};
use crate::clients::nomad::{AgentPolicy, AgentToken};
use crate::clients::{Consul, Nomad};
use crate::model::error::ApiError;
use crate::model::names::AGENT_POLICY_PREFIX;

const DESCRIPTION: &str = "Made by nomadpaas-agent setup";

/// The name of a role's policy, and of the token that `setup` makes for all agents in that role.
pub fn name(cluster: &ClusterName, role: Role) -> String {
    format!("nomadpaas-{cluster}-{role}")
}

/// The name of the tokens that `join` makes for one agent. In Nomad, a space and the node ID
/// follow.
pub fn agent_name(cluster: &ClusterName, agent: Pin) -> String {
    format!("{}{agent:.16}", agent_prefix(cluster))
}

/// The prefix of a cluster's agent tokens. No cluster's name has `--`, so it matches no other's.
pub fn agent_prefix(cluster: &ClusterName) -> String {
    format!("nomadpaas-{cluster}--agent-")
}

/// The name of an agent's own Vault policy. Deleting the policy disables the agent's token.
pub fn vault_policy(agent: Pin) -> String {
    format!("{AGENT_POLICY_PREFIX}{agent:.16}")
}

fn check_ours(server: &str, name: &str, description: Option<&str>) -> anyhow::Result<()> {
    ensure!(
        description.is_none_or(|it| it == DESCRIPTION),
        "the {server} policy {name} was made by someone else; remove or rename it first"
    );
    Ok(())
}

/// Creates or repairs a Nomad token, and returns its secret. `None` if Nomad has no ACLs.
pub async fn nomad(
    nomad: &Nomad,
    cluster: &ClusterName,
    role: Role,
    token_name: &str,
) -> anyhow::Result<Option<String>> {
    let name = name(cluster, role);
    let Some(tokens) = nomad.agent_tokens().await? else { return Ok(None) };
    let wanted = match role {
        Role::Writer => AgentToken::management(token_name),
        Role::Reader => {
            let rules = rights::policy(&rights::nomad_reader());
            let policy = AgentPolicy { name: name.clone(), description: DESCRIPTION.into(), rules };
            let existing = nomad.agent_policy(&name).await?;
            check_ours("Nomad", &name, existing.as_ref().map(|it| &*it.description))?;
            if existing.as_ref() != Some(&policy) {
                nomad.put_agent_policy(&policy).await?;
            }
            AgentToken::client(token_name, &name)
        }
    };
    let existing = tokens.into_iter().find(|token| token.name == token_name);
    let accessor_id = existing.as_ref().and_then(|it| it.accessor_id.clone());
    let create_index = existing.as_ref().map_or(0, |it| it.create_index);
    let token = AgentToken { accessor_id, create_index, ..wanted };
    Ok(Some(match &token.accessor_id {
        Some(accessor) if existing.as_ref() == Some(&token) => nomad.token_secret(accessor).await?,
        _ => nomad.save_agent_token(&token).await?,
    }))
}

pub async fn consul(
    consul: &Consul,
    cluster: &ClusterName,
    role: Role,
    token_name: &str,
) -> anyhow::Result<String> {
    let name = name(cluster, role);
    let existing = consul.policy(&name).await?;
    check_ours("Consul", &name, existing.as_ref().map(|it| &*it.description))?;
    let policy = Policy {
        id: existing.as_ref().and_then(|it| it.id.clone()),
        name: name.clone(),
        description: DESCRIPTION.into(),
        rules: rights::policy(&rights::consul(role, cluster, consul.has_namespaces().await?)),
        datacenters: Vec::new(),
    };
    if existing.as_ref() != Some(&policy) {
        consul.save_policy(&policy).await?;
    }

    let token = Token {
        accessor_id: Uuid::new_v5(&Uuid::NAMESPACE_OID, token_name.as_bytes()).to_string(),
        grants: Grants::of_policy(&name),
        description: token_name.to_owned(),
    };
    match consul.token(&token.accessor_id).await? {
        None => consul.create_token(&token).await?,
        Some(existing) if existing != token => consul.update_token(&token).await?,
        Some(_) => {}
    }
    consul
        .token_secret(&token.accessor_id)
        .await?
        .context("the new Consul token was deleted before it could be read; try again")
}

/// Adds the rights that this release needs to the readers' policy in Consul, if `setup` or `join`
/// has made one. It keeps any rule that an operator has added.
pub async fn extend_reader_policy(consul: &Consul, cluster: &ClusterName) -> Result<(), ApiError> {
    if !consul.has_acls().await? {
        return Ok(());
    }
    let existing = consul.policy(&name(cluster, Role::Reader)).await?;
    let Some(existing) = existing.filter(|it| it.description == DESCRIPTION) else { return Ok(()) };
    let mut lacking = rights::consul(Role::Reader, cluster, false);
    lacking.retain(|right| !existing.rules.contains(&right.rule));
    if !lacking.is_empty() {
        let rules = format!("{}\n{}", existing.rules, rights::policy(&lacking));
        consul.save_policy(&Policy { rules, ..existing }).await?;
    }
    Ok(())
}
