//! The Consul token of one OpenTofu run. It gives access only to that claim's state, and is deleted
//! when the run ends.

use nomadpaas_shared::model::Hash;
use uuid::Uuid;

use super::state::State;
use crate::clients::Consul;
use crate::clients::consul::{Grants, Policy, Token};
use crate::model::error::ApiError;

/// Both names are derived, so that every writer finds the same two and none makes more.
fn names(state: &State) -> (String, String) {
    let accessor = Uuid::new_v5(&Uuid::NAMESPACE_URL, state.folder().as_bytes());
    (format!("nomadpaas-state-{:.32}", Hash::of_bytes(state.folder())), accessor.to_string())
}

/// Returns the token's secret; `None` where Consul has no ACLs.
pub async fn grant(consul: &Consul, state: &State) -> Result<Option<String>, ApiError> {
    if !consul.has_acls().await? {
        return Ok(None);
    }
    let ((name, accessor_id), folder) = (names(state), state.folder());
    let description = "Managed by NomadPaaS for a run of OpenTofu".to_owned();
    // The folder is made of names, which are plain text in HCL. The lock takes a session.
    let rules = format!(
        "key_prefix \"{folder}\" {{ policy = \"write\" }}\n\
         session_prefix \"\" {{ policy = \"write\" }}\n"
    );
    let token =
        Token { accessor_id, description: description.clone(), grants: Grants::of_policy(&name) };
    revoke(consul, state).await?;
    consul.save_policy(&Policy { name, description, rules, ..Policy::default() }).await?;
    consul.create_token(&token).await?;
    consul.token_secret(&token.accessor_id).await
}

pub async fn revoke(consul: &Consul, state: &State) -> Result<(), ApiError> {
    if !consul.has_acls().await? {
        return Ok(());
    }
    let (name, accessor) = names(state);
    if consul.token(&accessor).await?.is_some() {
        consul.delete_token(&accessor).await?;
    }
    match consul.policy(&name).await?.and_then(|policy| policy.id) {
        Some(id) => consul.delete_policy(&id).await,
        None => Ok(()),
    }
}
