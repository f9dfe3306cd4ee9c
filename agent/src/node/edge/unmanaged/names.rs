//! The names that definitions get in the file, which they share with the tenants'.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::definition::{Key, Role};
use super::labels::MAX_NAME;
use super::provider::normalize;

/// The prefix of names that any service's tags can refer to.
const SHARED: &str = "tag_";
/// The prefix for a service whose names conflict with another's.
const PRIVATE: &str = "own_";
/// The prefix of routes from service meta.
pub const META: &str = "meta_";

/// Each field that refers to something, and the role of that thing if tags can define it.
const REFERENCES: [(&str, Option<Role>); 6] = [
    ("/service", Some(Role::Service)),
    ("/middlewares", Some(Role::Middleware)),
    ("/chain/middlewares", Some(Role::Middleware)),
    ("/errors/service", Some(Role::Service)),
    ("/loadBalancer/serversTransport", None),
    ("/tls/options", None),
];

/// Prefixes the names in one service's definitions.
pub struct Names {
    prefix: String,
    own: BTreeSet<Key>,
    /// The names that this service refers to and does not define.
    pub needs: BTreeSet<Key>,
}

impl Names {
    /// With a `private_to` service, the names get its own prefix in place of the shared one.
    pub fn new(private_to: Option<&str>, own: BTreeSet<Key>) -> Self {
        let prefix = private_to.map_or(SHARED.into(), |it| format!("{PRIVATE}{}_", normalize(it)));
        Self { prefix, own, needs: BTreeSet::new() }
    }

    /// Renames what `definition` refers to, and returns its own new key.
    pub fn rename(&mut self, key: &Key, definition: &mut Value) -> Result<Key> {
        let is_odd = |it: char| it.is_control() || matches!(it, '@' | '{');
        ensure!(!key.name.contains(is_odd), "its name must not hold @, {{ or a control character");
        ensure!(self.prefix.len() <= MAX_NAME, "the service's name is too long");
        for (pointer, role) in REFERENCES {
            let Some(field) = definition.pointer_mut(pointer) else { continue };
            let references = match field {
                Value::Array(references) => references.as_mut_slice(),
                reference => std::slice::from_mut(reference),
            };
            for reference in references {
                match reference.as_str().unwrap_or_default() {
                    "" => {}
                    "default" if pointer == "/tls/options" => {}
                    name => *reference = self.resolve(key, role, name)?.into(),
                }
            }
        }
        Ok(Key::new(key.protocol, key.role, format!("{}{}", self.prefix, key.name)))
    }

    fn resolve(&mut self, from: &Key, role: Option<Role>, reference: &str) -> Result<String> {
        let name = local(reference);
        if let Some((name, provider)) = name.split_once('@') {
            ensure!(
                provider != "file" || !is_ours(name),
                "{reference:?} is reserved for NomadPaaS"
            );
            return Ok(reference.to_owned());
        }
        let shared = format!("{SHARED}{name}");
        let Some(role) = role else { return Ok(shared) };
        if self.own.contains(&Key::new(from.protocol, role, name)) {
            return Ok(format!("{}{name}", self.prefix));
        }
        self.needs.insert(Key::new(from.protocol, role, &shared));
        Ok(shared)
    }
}

/// Strips `@consulcatalog` from a reference, since those definitions are now in the same file.
pub fn local(reference: &str) -> &str {
    reference.strip_suffix("@consulcatalog").unwrap_or(reference)
}

/// Whether the agent made this `@file` name, and not the operator. Tenants' names all have `--`.
fn is_ours(name: &str) -> bool {
    name.contains("--")
        || ["nomadpaas_", SHARED, PRIVATE, META].iter().any(|it| name.starts_with(it))
}
