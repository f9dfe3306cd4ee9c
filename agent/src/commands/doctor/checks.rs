//! The checks that `doctor` makes against Nomad, Consul, Vault and the node's firewall.

use std::time::Duration;

use humantime_serde::re::humantime::parse_duration;
use nomadpaas_shared::names::ClusterName;
use serde_json::Value;

use super::report::Finding;
use crate::clients::consul::Permission;
use crate::clients::{Consul, Nomad, Vault};
use crate::commands::diagnosis::{Cause, Diagnosis};
use crate::model::error::{ApiError, ReconcileError};
use crate::model::settings::firewall::Settings;
use crate::node::firewall;
use crate::node::tokens::rights::{self, Right, Role};
use crate::writer::secrets;
use crate::writer::tenants::login;

type Report = Result<Vec<Finding>, ApiError>;

/// The namespaces in which read rights are tested: a tenant's and another, since the firewall must
/// see allocations in both. Listing all namespaces would prove nothing, because Nomad silently
/// leaves out those that are denied.
const NAMESPACES: [&str; 2] = ["default", "tenant-nomadpaas-doctor"];

fn failed(server: &'static str, cause: Cause, what: String, remedy: &str) -> Finding {
    Finding::Failed(Diagnosis { server, cause, what, remedy: remedy.to_owned() })
}

fn finding_for<Probe>(server: &'static str, right: &Right<Probe>, is_granted: bool) -> Finding {
    let what = format!("the right to {}", right.purpose);
    if is_granted {
        Finding::Fine(what)
    } else {
        failed(
            server,
            Cause::MissingRight,
            what,
            &format!("Add to the token's policy: {}", right.rule),
        )
    }
}

pub(super) async fn nomad(nomad: &Nomad, role: Role) -> Report {
    let mut findings = Vec::new();
    for right in rights::nomad_reader() {
        let mut is_granted = true;
        for path in right.probe {
            for namespace in NAMESPACES {
                is_granted &= nomad.within(namespace).may_read(path).await?;
            }
        }
        findings.push(finding_for("Nomad", &right, is_granted));
    }
    let may_read = findings.iter().all(|it| it.failure().is_none());
    if may_read {
        let has_vault = nomad.vault_login().await?.is_some();
        findings.extend(client_findings(&nomad.client_settings().await?, has_vault));
    } else {
        // Nomad denies an unknown token just as it denies a weak one. This fails only for the
        // first.
        nomad.own_token().await?;
    }
    let is_management = may_read && nomad.has_management_token().await?;
    let what = "a management token, to make namespaces and run jobs".to_owned();
    findings.extend(match (role, is_management) {
        (Role::Writer, true) => Some(Finding::Fine(what)),
        (Role::Writer, false) => Some(failed(
            "Nomad",
            Cause::MissingRight,
            what,
            "Set NOMAD_TOKEN to one, or use --role reader.",
        )),
        (Role::Reader, true) => Some(Finding::Warning(
            "this is a management token, so the agent may become the writer unless the config \
             file has `writer = false`"
                .to_owned(),
        )),
        (Role::Reader, false) => None,
    });
    Ok(findings)
}

pub(super) async fn consul(consul: &Consul, role: Role, cluster: &ClusterName) -> Report {
    let open = |why: &str| Finding::Warning(format!("{why}, so it cannot keep tenants apart"));
    if !consul.has_acls().await? {
        return Ok(vec![open("Consul has no ACLs")]);
    }
    let mut findings = Vec::new();
    let has_namespaces = role == Role::Writer && consul.has_namespaces().await?;
    for right in rights::consul(role, cluster, has_namespaces) {
        findings.push(finding_for("Consul", &right, consul.allows(&right.probe).await?));
    }
    if consul.allows_anyone(&Permission::new("service", "any--default--app", "write")).await? {
        findings.push(open("Consul lets a caller with no token register any service"));
    }
    Ok(findings)
}

pub(super) async fn logins(nomad: &Nomad, consul: &Consul) -> Report {
    if !consul.has_acls().await? {
        return Ok(vec![Finding::Fine(
            "Consul has no ACLs, so workloads need not log in to it".to_owned(),
        )]);
    }
    let what = "the auth method with which workloads log in to Consul".to_owned();
    match login::pending_changes(nomad, consul, &nomad.signing_keys().await?).await {
        Ok(changes) if changes.is_empty() => Ok(vec![Finding::Fine(what)]),
        Ok(changes) => Ok(changes
            .iter()
            .map(|it| Finding::Warning(format!("{}; the writer will fix that", it.finding)))
            .collect()),
        Err(ReconcileError::Api(error)) => Err(error),
        Err(error) => Ok(vec![failed("Consul", Cause::NotSetUp, what, &error.to_string())]),
    }
}

pub(super) async fn vault(vault: Option<&Vault>, nomad: &Nomad) -> Report {
    let Some(vault) = vault else {
        return Ok(vec![if nomad.vault_login().await?.is_some() {
            Finding::Warning(
                "Nomad uses Vault, but VAULT_ADDR is not set; set it if this cluster is to keep \
                 secrets in Vault"
                    .to_owned(),
            )
        } else {
            Finding::Fine(
                "no Vault is configured, so secrets are stored as Nomad variables".to_owned(),
            )
        }]);
    };
    // Vault is asked before Nomad, so that its own failure shows even while Nomad is down.
    vault.capabilities("sys/mounts").await?;
    let (mut cause, mut missing) =
        (Cause::MissingRight, secrets::rights::missing(vault, nomad).await?);
    let mut remedy =
        "Run `nomadpaas-agent setup` with a root token, and use the token that it writes.";
    if missing.is_empty() {
        (cause, missing) = (Cause::NotSetUp, secrets::rights::mount_problems(vault, nomad).await?);
        remedy =
            "With a root token, `nomadpaas-agent setup` makes missing mounts. It replaces none.";
    }
    if missing.is_empty() {
        return Ok(vec![Finding::Fine(
            "Vault's mounts, and the rights to store secrets in them".to_owned(),
        )]);
    }
    Ok(missing.into_iter().map(|what| failed("Vault", cause, what, remedy)).collect())
}

/// Checks that this node can run the firewall that keeps tenants apart.
pub(super) async fn firewall(settings: &Settings) -> Vec<Finding> {
    if settings.is_off() {
        let what =
            "the firewall is turned off, so a container on this node can call every tenant's ports";
        return vec![Finding::Warning(what.to_owned())];
    }
    let missing = firewall::missing_requirements(settings).await;
    if missing.is_empty() {
        return vec![Finding::Fine("this node can keep tenants apart".to_owned())];
    }
    // The agent's systemd unit may have a capability and a PATH that this command lacks.
    if !rustix::process::geteuid().is_root() {
        let what = "the firewall needs nft and CAP_NET_ADMIN; run this as root to check for them";
        return vec![Finding::Unchecked(what.to_owned())];
    }
    missing.into_iter().map(Finding::Warning).collect()
}

/// Nomad's default for `vault_retry.attempts`. They take about 5 minutes.
const DEFAULT_ATTEMPTS: u64 = 12;

/// The longest termination grace period that any of the shipped resource classes asks for.
const LONGEST_STOP: Duration = Duration::from_mins(10);

/// Checks the Nomad client's settings that can kill a task early, from its `Client` block.
fn client_findings(client: &Value, has_vault: bool) -> Vec<Finding> {
    if client["Enabled"] != true {
        return Vec::new();
    }
    kill_timeout(client).into_iter().chain(has_vault.then(|| vault_retries(client))).collect()
}

fn kill_timeout(client: &Value) -> Option<Finding> {
    let limit = client["MaxKillTimeout"].as_str()?;
    Some(if parse_duration(limit).ok()? < LONGEST_STOP {
        Finding::Warning(format!(
            "Nomad kills every task at most {limit} after its stop signal, whatever its \
             terminationGracePeriodSeconds; that can be too short for a database or for OpenTofu, \
             so set `max_kill_timeout = \"10m\"` or more in the client block"
        ))
    } else {
        Finding::Fine(format!("tasks get up to {limit} to stop"))
    })
}

/// Leased and PKI secrets must be renewed, so their templates keep asking Vault while a task runs.
fn vault_retries(client: &Value) -> Finding {
    let attempts = client["TemplateConfig"]["VaultRetry"]["Attempts"].as_u64();
    match attempts.unwrap_or(DEFAULT_ATTEMPTS) {
        0 => {
            Finding::Fine("tasks with leased or PKI secrets outlast an outage of Vault".to_owned())
        }
        attempts => Finding::Warning(format!(
            "Nomad kills a task with a leased or PKI secret after {attempts} failed tries to reach \
             Vault, so set `attempts = 0` under `template.vault_retry` in the client block"
        )),
    }
}
