//! The templates with which a task's node fetches its secrets, so that no value is ever in a job.

use std::collections::BTreeMap;

use super::identity::Identity;
use super::spec::{DockerAuth, Secret, SecretConfig, Template, Vault};
use super::{SecretStore, Target, escape};
use crate::model::Hash;
use crate::model::app::{IssuedRef, Issuer, SecretRef, Task, Value};
use crate::names::{EnvId, SecretKey, SecretPath};

/// The version of each stored secret that a job reads. A new version changes the job, so Nomad
/// rolls it out as it does a new image.
pub type SecretVersions = BTreeMap<SecretPath, Hash>;

/// The JWT audience of a task's identity for Vault.
pub const VAULT_AUDIENCE: &str = "vault.io";

/// The item that holds the version in the Nomad variable at [`EnvId::pin_path`].
pub const PIN_KEY: &str = "version";

/// The keys of a secret that logs in to a registry.
pub const LOGIN_KEYS: [&str; 2] = ["username", "password"];

/// What a task's configuration calls its registry login.
const LOGIN: &str = "registry";

impl EnvId {
    /// The Vault path of one immutable version of a secret. No secret's own path has a tilde.
    pub fn versioned_vault_path(&self, secret: &SecretPath, version: Hash) -> String {
        format!("{}~{version:.32}", self.vault_path(secret))
    }

    /// The Nomad variable with one version of a secret. It leaves out the environment, which the
    /// namespace gives, to stay within 128 characters.
    pub fn versioned_variable_path(secret: &SecretPath, version: Hash) -> String {
        format!("pins/{}~{version:.32}", secret.as_str().replace('.', "~"))
    }
}

fn uses_vault(target: &Target, task: &Task) -> bool {
    target.secrets == SecretStore::Vault && task.needs_secrets()
}

pub(super) fn vault(target: &Target, task: &Task) -> Option<Vault> {
    uses_vault(target, task).then(|| Vault {
        role: target.app.env_id().vault_role(),
        env: false,
        disable_file: true,
        // A new token needs no restart. If it brings a new value, the template restarts the task.
        change_mode: "noop",
    })
}

/// Stated in the job, so that Nomad needs no `default_identity`.
pub(super) fn identity(target: &Target, task: &Task) -> Option<Identity> {
    uses_vault(target, task).then(|| Identity::new(Some("vault_default"), VAULT_AUDIENCE))
}

/// The `secret` block for a registry login, which Nomad gives to the driver and not to the task.
/// Nomad parses each value as a line of an env file, so the agent keeps a copy quoted for that.
pub(super) fn login(target: &Target, task: &Task) -> Option<Secret> {
    let (env, secret) = (target.app.env_id(), task.pull_secret()?);
    let (provider, path, config) = match target.secrets {
        SecretStore::Vault => {
            ("vault", env.login_vault_path(secret), Some(SecretConfig { engine: "kv_v2" }))
        }
        SecretStore::NomadVariables => ("nomad", env.login_variable_path(secret), None),
    };
    Some(Secret { name: LOGIN, provider, path, config })
}

pub(super) fn registry_auth() -> DockerAuth {
    let [username, password] = LOGIN_KEYS.map(|key| format!("${{secret.{LOGIN}.{key}}}"));
    DockerAuth { username, password }
}

/// Whether a task's templates are `once`: it reads only stored secrets, whose versions never
/// change. Nomad kills a task whose template watch cannot reach Vault or the servers for a few
/// minutes.
///
/// A lease or a certificate must be watched to be renewed, so a task with one watches everything.
/// The kinds cannot be mixed: Nomad renders them separately, and the last replaces the other's
/// variables.
pub(super) fn renders_once(task: &Task) -> bool {
    task.values().any(|value| value.secret().is_some()) && task.issuers().next().is_none()
}

/// Sets the variables that come from secrets.
pub(super) fn environment(target: &Target, task: &Task) -> Option<Template> {
    // JSON is the one quoting that Nomad reads back exactly, whatever the value holds.
    let secrets = task.env.iter().filter(|(_, value)| value.is_secret());
    let lines: Vec<_> = secrets
        .map(|(name, value)| format!("{name}={}\n", template(target, value, " | toJSON")))
        .collect();
    (!lines.is_empty()).then(|| Template::variables(lines.concat()))
}

/// A template that gives exactly the value, with a secret passed through `filter`.
pub(super) fn template(target: &Target, value: &Value, filter: &str) -> String {
    let ([source, is_present, value], error) = match value {
        Value::Text(text) => return escape::go_template(text),
        Value::Secret(SecretRef { path, key }) => {
            (stored(target, path, key), format!("the secret {path} has no key {key}"))
        }
        Value::Issued(it) => {
            (issued(target, it), format!("what {} gives has no key {}", it.issuer.role(), it.key))
        }
    };
    // `index` is the only way to a key with a hyphen or a dot, and it yields nothing rather than
    // an error for a missing one. So the template checks first.
    let actions = [
        &format!("with $s := {source}"),
        &format!("if {is_present}"),
        &format!("{value}{filter}"),
        "else",
        &format!(r#"sprig_fail "{error}""#),
        "end",
        "end",
    ];
    actions.into_iter().flat_map(|action| ["{{ ", action, " }}"]).collect()
}

/// Three Go template pipelines: one fetches a secret as `$s`, one tests for a key, one reads it.
type Lookup = [String; 3];

fn stored(target: &Target, path: &SecretPath, key: &SecretKey) -> Lookup {
    let env = target.app.env_id();
    let version = target.versions.and_then(|versions| versions.get(path)).copied();
    match target.secrets {
        SecretStore::Vault => {
            let place = version
                .map_or_else(|| env.vault_path(path), |it| env.versioned_vault_path(path, it));
            let entry = format!(r#"$s.Data.data "{key}""#);
            [
                format!(r#"secret "{place}""#),
                format!("sprig_hasKey {entry}"),
                format!("index {entry}"),
            ]
        }
        SecretStore::NomadVariables => {
            let versioned = version.map(|it| EnvId::versioned_variable_path(path, it));
            let place = versioned.unwrap_or_else(|| env.variable_path(path));
            let item = format!(r#"(index $s "{key}")"#);
            [format!(r#"nomadVar "{place}""#), format!("{item}.Key"), format!("{item}.Value")]
        }
    }
}

/// Looks up a dynamic secret. Nomad merges a task's equal calls, so all keys come from one lease.
fn issued(target: &Target, IssuedRef { issuer, key }: &IssuedRef) -> Lookup {
    let env = target.app.env_id();
    let arguments = match issuer {
        Issuer::Dynamic { role } => vec![env.engine_path(role, "creds")],
        Issuer::Pki { role, common_name, alt_names, ttl_seconds } => {
            let names: Vec<_> = alt_names.iter().map(ToString::to_string).collect();
            [env.engine_path(role, "issue"), format!("common_name={common_name}")]
                .into_iter()
                .chain((!names.is_empty()).then(|| format!("alt_names={}", names.join(","))))
                .chain(ttl_seconds.map(|seconds| format!("ttl={seconds}s")))
                .collect()
        }
    };
    [
        format!(r#"secret "{}""#, arguments.join(r#"" ""#)),
        format!(r#"sprig_hasKey $s.Data "{key}""#),
        // A list, such as a chain of certificates, gives a line for each item.
        format!(r#"index $s.Data "{key}" | sprig_join "\n""#),
    ]
}
