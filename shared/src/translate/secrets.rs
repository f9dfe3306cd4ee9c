//! The templates with which a task's node fetches its secrets, so that no value is ever in a job.

use std::collections::BTreeMap;

use super::identity::Identity;
use super::spec::{self, DockerAuth, Secret, SecretConfig, Template, Vault};
use super::{SecretStore, Target, escape};
use crate::model::Hash;
use crate::model::app::{IssuedRef, Issuer, SecretRef, Task, Value};
use crate::names::{EnvId, SecretPath};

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

/// Marks a task's templates `once` if it reads only stored secrets, whose versions never change.
/// Nomad kills a task whose template watch cannot reach Vault or the servers for a few minutes.
///
/// A lease or a certificate must be watched to be renewed, so a task with one watches everything.
/// The kinds cannot be mixed: Nomad renders them separately, and the last replaces the other's
/// variables.
pub(super) fn render_once(task: &Task, mut translated: spec::Task) -> spec::Task {
    let reads_stored = task.values().any(|value| value.secret().is_some());
    let once = reads_stored && task.issuers().next().is_none();
    translated.templates.iter_mut().for_each(|template| template.once = once);
    translated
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

/// A template that gives exactly the value.
pub(super) fn content(target: &Target, value: &Value) -> String {
    template(target, value, "")
}

fn template(target: &Target, value: &Value, filter: &str) -> String {
    match value {
        Value::Text(text) => escape::go_template(text),
        Value::Secret(secret) => stored(target, secret).render(filter),
        Value::Issued(issued) => self::issued(target, issued).render(filter),
    }
}

/// The Go template pipelines that look up one value of a secret.
struct Lookup {
    /// Fetches the secret, which the other pipelines read as `$s`.
    source: String,
    is_present: String,
    value: String,
    error: String,
}

impl Lookup {
    /// `index` is the only way to a key with a hyphen or a dot, and it yields nothing rather than
    /// an error for a missing one. So the template checks first.
    fn render(self, filter: &str) -> String {
        let Self { source, is_present, value, error } = self;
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
}

fn stored(target: &Target, SecretRef { path, key }: &SecretRef) -> Lookup {
    let (env, error) = (target.app.env_id(), format!("the secret {path} has no key {key}"));
    let version = target.versions.and_then(|versions| versions.get(path)).copied();
    match target.secrets {
        SecretStore::Vault => {
            let place = version
                .map_or_else(|| env.vault_path(path), |it| env.versioned_vault_path(path, it));
            Lookup {
                source: format!(r#"secret "{place}""#),
                is_present: format!(r#"sprig_hasKey $s.Data.data "{key}""#),
                value: format!(r#"index $s.Data.data "{key}""#),
                error,
            }
        }
        SecretStore::NomadVariables => {
            let place = version.map_or_else(
                || env.variable_path(path),
                |it| EnvId::versioned_variable_path(path, it),
            );
            Lookup {
                source: format!(r#"nomadVar "{place}""#),
                is_present: format!(r#"(index $s "{key}").Key"#),
                value: format!(r#"(index $s "{key}").Value"#),
                error,
            }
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
    Lookup {
        source: format!(r#"secret "{}""#, arguments.join(r#"" ""#)),
        is_present: format!(r#"sprig_hasKey $s.Data "{key}""#),
        // A list, such as a chain of certificates, gives a line for each item.
        value: format!(r#"index $s.Data "{key}" | sprig_join "\n""#),
        error: format!("what {} gives has no key {key}", issuer.role()),
    }
}
