//! The names of secrets. They appear in templates and URLs, so their alphabet is small.

use super::label::word;
use super::{EnvId, checked_type};

checked_type! {
    /// A secret within its environment, such as `db` or `payments/stripe`.
    SecretPath, "secret path", path
}

checked_type! {
    /// One value of a secret. Kubernetes has the same limit.
    SecretKey, "secret key", |text| word(text, 253)
}

checked_type! {
    /// One of an environment's roles in an engine of Vault, written `mount/role`.
    EngineRole, "engine role", |text| match text.split('/').count() {
        2 => path(text),
        _ => Err("write the engine's mount and the role, as in database/reader".into()),
    }
}

impl EnvId {
    /// This environment's folder in the KV engine.
    pub fn vault_folder(&self) -> String {
        self.vault_role()
    }

    /// The name prefix of this environment's roles in a Vault engine.
    pub fn engine_role_prefix(&self) -> String {
        format!("{}--", self.vault_role())
    }

    /// The Vault path for `action`, such as `issue` or `creds`, with `role`.
    pub fn engine_path(&self, role: &EngineRole, action: &str) -> String {
        role.0.replacen('/', &format!("/{action}/{}", self.engine_role_prefix()), 1)
    }

    /// The Nomad variable that tells a job from release 0.1.0 which version to read in Vault.
    pub fn pin_path(&self, secret: &SecretPath) -> String {
        self.variable_path(secret).replacen("secrets", "pins", 1)
    }

    /// The Vault path of a secret's copy that is quoted as a registry login. No secret's own path
    /// has a tilde, so the two cannot collide.
    pub fn login_vault_path(&self, secret: &SecretPath) -> String {
        format!("{}~login", self.vault_path(secret))
    }

    /// The Nomad variable with a secret in the form of a registry login.
    pub fn login_variable_path(&self, secret: &SecretPath) -> String {
        self.variable_path(secret).replacen("secrets", "logins", 1)
    }
}

fn path(text: &str) -> Result<String, String> {
    /// A Nomad variable's path has 128 characters. This many remain after tenant and environment.
    const LIMIT: usize = 80;

    if text.len() > LIMIT {
        return Err(format!("it must be at most {LIMIT} characters long"));
    }
    if text.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(
            "write it relative to the environment's own secrets, as in db or pay/key".into()
        );
    }
    text.split('/').try_for_each(|part| word(part, LIMIT).map(drop))?;
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_path_cannot_leave_its_environment_or_its_quotes() {
        for text in ["../other/db", "/db", "a//b", "a/", "", "a\"b", "{{x}}", "a~b", "a?b"] {
            assert!(text.parse::<SecretPath>().is_err(), "{text}");
        }
        assert!("payments/stripe.v2".parse::<SecretPath>().is_ok());
    }

    #[test]
    fn an_engine_role_is_always_one_of_its_own_environment() {
        let env = EnvId::of_namespace("tenant-acme--prod").unwrap();
        let path = |text: &str| text.parse().map(|role| env.engine_path(&role, "creds"));
        assert_eq!(path("database/reader").unwrap(), "database/creds/tenant-acme--prod--reader");
        for text in ["reader", "database/creds/other", "../reader", "database/..", "a/b\"", "a/*"] {
            assert!(path(text).is_err(), "{text}");
        }
    }
}
