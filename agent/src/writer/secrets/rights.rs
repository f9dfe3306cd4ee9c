//! The rights that the agent's own Vault token needs, and how to create and check such a token.

use std::time::Duration;

use secrecy::SecretString;

use super::access::ROLE_FOLDERS;
use super::{MARK, mounts};
use crate::clients::{Nomad, Vault};
use crate::model::error::ApiError;
use crate::model::names::AGENT_POLICY_PREFIX;

const POLICY: &str = "nomadpaas-writer";

/// Vault's default limit. An agent that is off for longer needs a new token.
const TOKEN_PERIOD: Duration = Duration::from_hours(32 * 24);

/// Each path that a writer uses, and how. It writes policies, so it is an admin in effect.
fn rules(login: &str) -> Vec<(String, &'static [&'static str])> {
    const ALL: &[&str] = &["create", "read", "update", "delete"];

    let mut rules: Vec<(String, &[&str])> = vec![
        ("sys/mounts".into(), &["read"]),
        ("sys/auth".into(), &["read"]),
        ("sys/policies/acl/tenant-*".into(), ALL),
        (format!("auth/{login}/config"), &["read", "update"]),
        (format!("auth/{login}/role/tenant-*"), ALL),
        ("secret/data/tenant-*".into(), &["create", "read", "update"]),
        ("secret/metadata/tenant-*".into(), &["create", "read", "update", "delete", "list"]),
        ("identity/lookup/entity".into(), &["update"]),
        ("identity/entity/id/*".into(), &["delete"]),
        ("sys/leases/revoke-prefix/+/creds/tenant-*".into(), &["update", "sudo"]),
        ("+/issue/*".into(), &["update"]),
    ];
    for folder in ROLE_FOLDERS {
        rules.push((format!("+/{folder}/"), &["list"]));
        rules.push((format!("+/{folder}/tenant-*"), &["delete"]));
    }
    rules
}

/// Makes the mounts and the writers' policy. It takes a token that may do anything.
pub async fn set_up(vault: &Vault, nomad: &Nomad) -> Result<(), ApiError> {
    set_up_as(vault, nomad, POLICY).await
}

/// The same, with the policy under another `name`.
pub async fn set_up_as(vault: &Vault, nomad: &Nomad, name: &str) -> Result<(), ApiError> {
    let login = login(nomad).await?;
    mounts::ensure(vault, &login).await?;
    // These let a writer delete a revoked agent's policy. Without them it still does all its other
    // work.
    let revoking: [(String, &[&str]); 2] = [
        ("sys/policies/acl/".into(), &["list"]),
        (format!("sys/policies/acl/{AGENT_POLICY_PREFIX}*"), &["delete"]),
    ];
    let rules = rules(&login).into_iter().chain(revoking);
    let lines = rules.map(|(path, uses)| format!("path {path:?} {{ capabilities = {uses:?} }}\n"));
    let policy: String = [format!("# {MARK}\n")].into_iter().chain(lines).collect();
    if vault.policy(name).await?.as_ref() != Some(&policy) {
        vault.put_policy(name, policy).await?;
    }
    Ok(())
}

/// A new token for agents that may become the writer.
pub async fn mint(vault: &Vault) -> Result<SecretString, ApiError> {
    mint_with(vault, POLICY).await
}

pub async fn mint_with(vault: &Vault, policy: &str) -> Result<SecretString, ApiError> {
    vault.create_token(policy, TOKEN_PERIOD).await
}

/// A sentence for each right that a writer needs and this token lacks.
pub async fn missing(vault: &Vault, nomad: &Nomad) -> Result<Vec<String>, ApiError> {
    let (login, mut missing) = (login(nomad).await?, Vec::new());
    for (path, uses) in rules(&login) {
        let granted = vault.capabilities(&path.replace(['*', '+'], "any")).await?;
        let lacking: Vec<_> = uses.iter().copied().filter(|it| !granted.contains(*it)).collect();
        if !lacking.is_empty() && !granted.contains("root") {
            missing.push(format!("the Vault token lacks {} on {path}", lacking.join(", ")));
        }
    }
    Ok(missing)
}

/// A sentence for each mount that a writer cannot use, or lacks and may not make.
pub async fn mount_problems(vault: &Vault, nomad: &Nomad) -> Result<Vec<String>, ApiError> {
    let (login, mut missing) = (login(nomad).await?, Vec::new());
    let engine = vault.engines().await?.remove(mounts::KV);
    let method = vault.auth_method(&login).await?;
    missing.extend(mounts::obstacle(engine.as_ref(), method.as_ref(), &login));
    for (mount, path) in [(engine, mounts::KV.to_owned()), (method, format!("auth/{login}/"))] {
        let may_mount = vault.capabilities("sys/mounts").await?.contains("root");
        if mount.is_none() && !may_mount {
            missing.push(format!("Vault has nothing mounted at {path}"));
        }
    }
    Ok(missing)
}

/// Set-up may come before Nomad is told of Vault.
async fn login(nomad: &Nomad) -> Result<String, ApiError> {
    Ok(nomad.vault_login().await?.unwrap_or_else(|| Nomad::DEFAULT_VAULT_LOGIN.to_owned()))
}
