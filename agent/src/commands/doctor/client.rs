//! The settings of this node's Nomad client that can end a task early.

use std::time::Duration;

use humantime_serde::re::humantime::parse_duration;
use serde_json::Value;

use super::Finding;

/// Nomad's default, which lasts about 5 minutes.
const DEFAULT_ATTEMPTS: u64 = 12;

/// The longest time to stop that any shipped resource class asks for.
const LONGEST_STOP: Duration = Duration::from_mins(10);

/// `client` is the `Client` part of the Nomad agent's configuration.
pub(super) fn findings(client: &Value, has_vault: bool) -> Vec<Finding> {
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
             terminationGracePeriodSeconds; the shipped databases ask for 2m and OpenTofu for 10m, \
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
