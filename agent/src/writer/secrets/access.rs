//! Gives an environment its [`grants`], and removes them along with all of its secrets.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::EnvId;
use nomadpaas_shared::translate::SecretStore;
use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::{MARK, choice, grants, mounts, needs, source};
use crate::clients::nomad::WorkloadPolicy;
use crate::clients::vault::JwtRole;
use crate::clients::{Nomad, Vault};
use crate::model::error::{ApiError, Fault, ReconcileError, Result};
use crate::model::event_kind::EventKind;
use crate::store::{Store, cluster};
use crate::writer::{Context, Term};

/// Engines keep their roles under one of these two names.
pub const ROLE_FOLDERS: [&str; 2] = ["roles", "role"];

/// The record of an environment's access to secrets, written before anything is created. From then
/// on, a policy or role with the environment's name counts as the platform's, even if edited.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct AccessRecord {
    /// The auth mount with the environment's role, if it has ever had one.
    vault_login: Option<String>,
    /// The name of that role's policy, where it is not the role's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    vault_policy: Option<String>,
    /// All of it has been made, so a difference is someone's edit.
    is_complete: bool,
}

impl Stored for AccessRecord {}

enum Step<'a> {
    NomadPolicy(WorkloadPolicy),
    VaultPolicy(&'a Vault, String),
    VaultRole(&'a Vault, &'a str, JwtRole),
}

/// One thing that differs from what it should be.
struct Difference<'a> {
    what: &'static str,
    /// It exists, and nothing says that the platform made it.
    is_foreign: bool,
    step: Step<'a>,
}

/// Repairs the right of the environment's jobs to read its secrets, and its copies of the logins
/// for image registries.
pub async fn provision(term: &Term<'_>, env: &EnvId) -> Result<()> {
    grant(term, env).await?;
    let backend = Backend::open(term, choice::chosen(term).await?, env)?;
    for path in needs::logins(&term.store.intents(), env) {
        let given = source::given(term.store, env, &path).await?;
        let found = backend.read(&path).await?;
        let is_foreign = found.as_ref().is_some_and(|found| !found.is_marked);
        let items = given.filter(|_| !is_foreign).or(found.and_then(|found| found.items));
        backend.ensure_login(&path, &items.unwrap_or_default()).await?;
    }
    Ok(())
}

pub(super) async fn grant(term: &Term<'_>, env: &EnvId) -> Result<()> {
    let mut slot = term.records.slot(record_path(term.store, env)).await?;
    let recorded = slot.get::<AccessRecord>()?;
    let login = match choice::chosen(term).await? {
        SecretStore::Vault => Some(prepare_vault(term).await?),
        SecretStore::NomadVariables => None,
    };
    let mut differences = Vec::from_iter(in_nomad(term.nomad, env).await?);
    let vault_policy = match recorded.as_ref().filter(|it| it.vault_login.is_some()) {
        Some(recorded) => recorded.vault_policy.clone(),
        None => own_policy_name(term.store, env).filter(|_| login.is_some()),
    };
    let policy_name = vault_policy.clone().unwrap_or_else(|| env.vault_role());
    if let Some(login) = &login {
        differences.extend(in_vault(choice::vault(term)?, login, env, &policy_name).await?);
    }

    let former = recorded.as_ref().and_then(|recorded| recorded.vault_login.clone());
    let wanted =
        AccessRecord { vault_login: login.clone().or(former), vault_policy, is_complete: true };
    let is_recorded =
        recorded.as_ref().is_some_and(|recorded| recorded.vault_login == wanted.vault_login);
    let was_complete = recorded.as_ref() == Some(&wanted);
    if was_complete && differences.is_empty() {
        return Ok(());
    }
    let name = env.vault_role();
    if !is_recorded
        && let Some(Difference { what, .. }) = differences.iter().find(|it| it.is_foreign)
    {
        return Err(ReconcileError::Terminal(format!(
            "the {what} of {name} already exists, and NomadPaaS did not create it; an operator \
             must remove it"
        )));
    }
    // The tenant may have been deleted, and its rights revoked, since this pass began.
    if term.store.intents().tenants().all(|tenant| tenant.name != env.tenant) {
        return Err(ReconcileError::Conflict);
    }
    let under_way = AccessRecord { is_complete: was_complete, ..wanted.clone() };
    slot.set(&under_way).await?;
    for Difference { what, step, .. } in differences {
        match step {
            Step::NomadPolicy(policy) => term.nomad.put_workload_policy(&policy).await?,
            Step::VaultPolicy(vault, policy) => vault.put_policy(&policy_name, policy).await?,
            Step::VaultRole(vault, login, role) => vault.put_jwt_role(login, &name, &role).await?,
        }
        if was_complete {
            let message = format!("restored the {what} of {env}, which was changed or deleted");
            let about = ObjectKey::Tenant(env.tenant.clone());
            term.store.journal.record(EventKind::TenantDrift, Some(&about), &message).await;
        }
    }
    if !was_complete {
        slot.set(&wanted).await?;
        tracing::info!("let the environment {env} read its secrets");
    }
    Ok(())
}

/// Removes the environment's rights and secrets. Each step can be repeated and the record goes
/// last, so a crash loses nothing. Nomad's variables go with the environment's namespace.
pub async fn tear_down(term: &Term<'_>, env: &EnvId) -> Result<()> {
    let mut slot = term.records.slot(record_path(term.store, env)).await?;
    let secrets = cluster::key(term.store, format_args!("records/secret/{env}/"));
    let Some(recorded) = slot.get::<AccessRecord>()? else {
        return term.records.clear(&secrets).await;
    };
    slot.set(&recorded).await?;
    if let Some(login) = &recorded.vault_login {
        let policy = recorded.vault_policy.clone().unwrap_or_else(|| env.vault_role());
        clear_vault(choice::vault(term)?, login, env, &policy).await?;
    }
    let name = grants::nomad_policy(env).name;
    match term.nomad.delete_workload_policy(&name).await {
        Err(error) if error.says(Nomad::ACLS_OFF) => {}
        answer => answer?,
    }
    term.records.clear(&secrets).await?;
    slot.delete().await
}

/// A policy name with the tenant's id in it, if an earlier tenant had the same name. That tenant's
/// tasks may have left Vault tokens, which would get any new policy of the old name.
fn own_policy_name(store: &Store, env: &EnvId) -> Option<String> {
    let intents = store.intents();
    intents.tenant(&env.tenant)?.since?;
    let tenant = intents.tenants().find(|it| it.name == env.tenant)?;
    Some(format!("{}--{}", env.vault_role(), tenant.id))
}

fn record_path(store: &Store, env: &EnvId) -> String {
    cluster::key(store, format_args!("secret-access/{env}"))
}

/// Returns the auth mount that tasks log in at.
async fn prepare_vault(cx: &Context<'_>) -> Result<String> {
    let vault = choice::vault(cx)?;
    let login = cx.nomad.vault_login().await?.ok_or_else(|| {
        ReconcileError::Terminal(
            "this cluster keeps secrets in Vault, but Vault is disabled in Nomad; an operator \
             must enable it in Nomad's `vault` block"
                .into(),
        )
    })?;
    if let Some(obstacle) = mounts::ensure(vault, &login).await? {
        return Err(ReconcileError::Terminal(obstacle));
    }
    mounts::trust(vault, cx.nomad, &login, cx.store.cluster()).await?;
    Ok(login)
}

async fn in_nomad<'a>(nomad: &Nomad, env: &EnvId) -> Result<Option<Difference<'a>>, ApiError> {
    let wanted = grants::nomad_policy(env);
    let seen = match nomad.workload_policy(&wanted.name).await {
        Err(error) if error.says(Nomad::ACLS_OFF) => return Ok(None),
        answer => answer?,
    };
    Ok((seen.as_ref() != Some(&wanted)).then(|| Difference {
        what: "Nomad policy",
        is_foreign: seen.is_some_and(|seen| seen.description != MARK),
        step: Step::NomadPolicy(wanted),
    }))
}

async fn in_vault<'a>(
    vault: &'a Vault,
    login: &'a str,
    env: &EnvId,
    policy_name: &str,
) -> Result<impl Iterator<Item = Difference<'a>> + use<'a>, ApiError> {
    let (name, policy, role) =
        (env.vault_role(), grants::vault_policy(env), grants::vault_role(env, policy_name));
    let (seen_policy, seen_role) =
        (vault.policy(policy_name).await?, vault.jwt_role(login, &name).await?);
    // A role has no field for our mark, so it counts as ours if its policy does.
    let is_marked = seen_policy.as_ref().is_some_and(|policy| policy.contains(MARK));
    let policy = (seen_policy.as_ref() != Some(&policy)).then(|| Difference {
        what: "Vault policy",
        is_foreign: seen_policy.is_some() && !is_marked,
        step: Step::VaultPolicy(vault, policy),
    });
    let role = (seen_role.as_ref() != Some(&role)).then(|| Difference {
        what: "Vault role",
        is_foreign: seen_role.is_some() && !is_marked,
        step: Step::VaultRole(vault, login, role),
    });
    Ok(policy.into_iter().chain(role))
}

/// Whatever is under the environment's names goes, whoever put it there: the next owner of those
/// names could read it.
async fn clear_vault(
    vault: &Vault,
    login: &str,
    env: &EnvId,
    policy: &str,
) -> Result<(), ApiError> {
    let name = env.vault_role();
    if let Some(method) = vault.auth_method(login).await? {
        vault.delete_jwt_role(login, &name).await?;
        vault.delete_entity(&method, env.namespace().as_str()).await?;
    }
    vault.delete_policy(policy).await?;
    vault.destroy_folder(&grants::vault_folder(env)).await?;

    let engines = vault.engines().await?;
    let issuing = engines.iter().filter(|(mount, engine)| {
        let is_plain = matches!(&*engine.r#type, "kv" | "cubbyhole" | "identity" | "system");
        // The environment's policy reaches no engine that is mounted deeper.
        !is_plain && mount.matches('/').count() == 1
    });
    for (mount, _) in issuing {
        for folder in ROLE_FOLDERS.map(|it| format!("{mount}{it}")) {
            let roles = vault.roles(&folder).await?;
            for role in roles.iter().filter(|it| it.starts_with(&env.engine_role_prefix())) {
                match vault.revoke_leases(&format!("{mount}creds/{role}/")).await {
                    // They then end with their tasks' tokens, within an hour.
                    Err(error @ ApiError { fault: Fault::Denied { .. }, .. }) => {
                        tracing::warn!("cannot revoke the leases of {role}: {error}");
                    }
                    revoked => revoked?,
                }
                vault.delete_role(&folder, role).await?;
            }
        }
    }
    Ok(())
}
