//! Templates that fetch secrets on the node, so that no value is ever in a job.

use super::spec::{Template, Vault};
use super::{SecretStore, Target};
use crate::model::app::{SecretRef, Task};
use crate::names::SecretPath;

/// Where a task's registry credentials are put for Docker to use.
pub(super) const REGISTRY_USERNAME: &str = "NOMADPAAS_REGISTRY_USERNAME";
pub(super) const REGISTRY_PASSWORD: &str = "NOMADPAAS_REGISTRY_PASSWORD";

pub(super) fn vault(target: &Target, task: &Task) -> Option<Vault> {
    let logs_in = target.secrets == SecretStore::Vault && !task.secrets().is_empty();
    logs_in.then(|| Vault {
        role: target.app.env_id().vault_role(),
        env: false,
        disable_file: true,
    })
}

/// Sets the variables that come from secrets.
pub(super) fn environment(target: &Target, task: &Task) -> Option<Template> {
    let given = task.env.iter().filter_map(|(name, value)| {
        let SecretRef { path, key } = value.secret()?;
        Some((name.as_str(), path, key.as_str()))
    });
    let pull_secret = task.runtime.image().and_then(|image| image.pull_secret.as_ref());
    let registry = pull_secret.into_iter().flat_map(|path| {
        [(REGISTRY_USERNAME, path, "username"), (REGISTRY_PASSWORD, path, "password")]
    });
    // JSON is the one quoting that Nomad reads back exactly, whatever the value holds.
    let lines: Vec<_> = given
        .chain(registry)
        .map(|(name, path, key)| format!("{name}={}\n", lookup(target, path, key, " | toJSON")))
        .collect();
    (!lines.is_empty()).then(|| Template {
        dest_path: "secrets/variables.env".to_owned(),
        embedded_tmpl: lines.concat(),
        envvars: true,
        perms: "600".to_owned(),
    })
}

/// A template that gives exactly the secret's value.
pub(super) fn content(target: &Target, secret: &SecretRef) -> String {
    lookup(target, &secret.path, secret.key.as_str(), "")
}

/// `index` is the only way to a key with a hyphen or a dot, and it yields nothing rather than an
/// error for a missing one. So the template checks first.
fn lookup(target: &Target, path: &SecretPath, key: &str, filter: &str) -> String {
    let env = target.app.env_id();
    let (source, present, value) = match target.secrets {
        SecretStore::Vault => (
            format!(r#"secret "{}""#, env.vault_path(path)),
            format!(r#"sprig_hasKey $s.Data.data "{key}""#),
            format!(r#"index $s.Data.data "{key}""#),
        ),
        SecretStore::NomadVariables => (
            format!(r#"nomadVar "{}""#, env.variable_path(path)),
            format!(r#"(index $s "{key}").Key"#),
            format!(r#"(index $s "{key}").Value"#),
        ),
    };
    let missing = format!(r#"sprig_fail "the secret {path} has no key {key}""#);
    let actions = [
        &format!("with $s := {source}"),
        &format!("if {present}"),
        &format!("{value}{filter}"),
        "else",
        &missing,
        "end",
        "end",
    ];
    actions.map(|action| format!("{{{{ {action} }}}}")).concat()
}
