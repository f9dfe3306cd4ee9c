//! The policies and the role that let an environment's tasks read its secrets. Names need no
//! escaping, since they have no character that is special in a policy.

use nomadpaas_shared::names::EnvId;
use nomadpaas_shared::translate::VAULT_AUDIENCE;

use super::MARK;
use crate::clients::nomad::{WorkloadPolicy, Workloads};
use crate::clients::vault::JwtRole;

/// Nomad renews a task's token for as long as it runs, and its leases end with the token.
const TOKEN_PERIOD_SECONDS: u64 = 3600;

/// The folder with the environment's entries.
pub fn vault_folder(env: &EnvId) -> String {
    format!("secret/data/{}/", env.vault_folder())
}

pub fn vault_policy(env: &EnvId) -> String {
    let (folder, roles) = (vault_folder(env), env.engine_role_prefix());
    format!(
        r#"# {MARK}
path "{folder}*" {{ capabilities = ["read"] }}
path "+/creds/{roles}*" {{ capabilities = ["read"] }}
path "+/issue/{roles}*" {{ capabilities = ["update"] }}
"#
    )
}

/// The namespace is also the user, so an environment has one entity however many jobs it has.
pub fn vault_role(env: &EnvId, policy: &str) -> JwtRole {
    const CLAIM: &str = "nomad_namespace";

    JwtRole {
        role_type: "jwt".to_owned(),
        bound_audiences: vec![VAULT_AUDIENCE.to_owned()],
        bound_claims_type: "string".to_owned(),
        bound_claims: [(CLAIM.to_owned(), env.namespace().as_str().into())].into(),
        user_claim: CLAIM.to_owned(),
        token_policies: vec![policy.to_owned()],
        token_period: TOKEN_PERIOD_SECONDS,
        ..JwtRole::default()
    }
}

/// The copies that jobs read are under `pins/`. Jobs from release 0.1.0 need that with Vault too.
pub fn nomad_policy(env: &EnvId) -> WorkloadPolicy {
    let namespace = env.namespace().to_string();
    let rules = format!(
        r#"namespace "{namespace}" {{
  variables {{
    path "secrets/*" {{ capabilities = ["read"] }}
    path "logins/*" {{ capabilities = ["read"] }}
    path "pins/*" {{ capabilities = ["read"] }}
  }}
}}
"#
    );
    WorkloadPolicy {
        name: format!("{}--secrets", env.vault_role()),
        description: MARK.to_owned(),
        rules,
        workloads: Some(Workloads { namespace, job: String::new() }),
    }
}
