//! What all environments share in Vault: the KV engine, and the auth method that trusts Nomad.

use nomadpaas_shared::names::ClusterName;

use super::MARK;
use crate::clients::vault::{JwtConfig, Mount};
use crate::clients::{Nomad, Vault};
use crate::model::error::{ApiError, ReconcileError, Result};

pub const KV: &str = "secret/";

/// The prefix of the auth method's default role. No such role exists: the name only records which
/// cluster's keys the method holds.
const TRUSTS: &str = "nomadpaas-cluster-";

/// Mounts whichever of the two is missing. Returns why one that is there cannot be used.
pub async fn ensure(vault: &Vault, login: &str) -> Result<Option<String>, ApiError> {
    let mount =
        |kind: &str| Mount { r#type: kind.into(), description: MARK.into(), ..Mount::default() };
    let (engine, method) = (vault.engines().await?.remove(KV), vault.auth_method(login).await?);
    if engine.is_none() {
        let options = [("version".to_owned(), "2".to_owned())].into();
        unless_raced(vault.mount_engine(KV, &Mount { options, ..mount("kv") }).await)?;
    }
    if method.is_none() {
        unless_raced(vault.mount_auth_method(login, &mount("jwt")).await)?;
    }
    Ok(obstacle(engine.as_ref(), method.as_ref(), login))
}

pub fn obstacle(engine: Option<&Mount>, method: Option<&Mount>, login: &str) -> Option<String> {
    let is_kv2 =
        |it: &Mount| it.r#type == "kv" && it.options.get("version").is_some_and(|v| v == "2");
    if engine.is_some_and(|engine| !is_kv2(engine)) {
        return Some(format!("Vault's {KV} is not version 2 of the KV engine"));
    }
    let is_other = method.is_some_and(|it| !matches!(&*it.r#type, "jwt" | "oidc"));
    is_other.then(|| format!("Vault's auth/{login}/ is not a JWT auth method"))
}

/// Gives Vault the keys that Nomad signs identities with, so that it need not reach Nomad. A method
/// that an operator configured is left as it is.
pub async fn trust(vault: &Vault, nomad: &Nomad, login: &str, cluster: &ClusterName) -> Result<()> {
    let config = vault.jwt_config(login).await?;
    match config.as_ref().map(|config| config.default_role.strip_prefix(TRUSTS)) {
        Some(None) => return Ok(()),
        Some(Some(other)) if other != cluster.as_str() => {
            return Err(ReconcileError::Terminal(format!(
                "Vault's auth/{login}/ serves the cluster {other}; give each cluster its own Vault"
            )));
        }
        Some(Some(_)) | None => {}
    }
    let keys = nomad.signing_keys().await?;
    let wanted = JwtConfig {
        jwt_validation_pubkeys: keys.iter().map(|key| key.trim().to_owned()).collect(),
        default_role: format!("{TRUSTS}{cluster}"),
    };
    if config.as_ref() != Some(&wanted) {
        vault.put_jwt_config(login, &wanted).await?;
        tracing::info!("gave Vault Nomad's signing keys");
    }
    Ok(())
}

/// Ignores "already in use", since a pass for another environment may have just made the same
/// mount.
fn unless_raced(mounted: Result<(), ApiError>) -> Result<(), ApiError> {
    mounted.or_else(|error| if error.says("already in use") { Ok(()) } else { Err(error) })
}
