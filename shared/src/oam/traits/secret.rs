//! The `vault-secret` and `binding` traits.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::app::{File, IssuedRef, Issuer, SecretRef, Source, Value, VariableName};
use crate::names::{SecretKey, SecretPath};
use crate::oam::draft::Draft;
use crate::oam::files::MAX_FILES;
use crate::oam::object::Object;

/// Readable by all, since the image decides which user the task runs as.
const FILE_MODE: u16 = 0o644;

/// What Vault's PKI engine answers with.
const PKI_KEYS: [&str; 7] = [
    "certificate",
    "private_key",
    "private_key_type",
    "issuing_ca",
    "ca_chain",
    "serial_number",
    "expiration",
];

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Kv,
    Pki,
    Dynamic,
}

enum Origin {
    Stored(SecretPath),
    Issued(Issuer),
}

impl Origin {
    fn value(&self, key: SecretKey) -> Value {
        match self {
            Self::Stored(path) => Value::Secret(SecretRef { path: path.clone(), key }),
            Self::Issued(issuer) => {
                Value::Issued(Box::new(IssuedRef { issuer: issuer.clone(), key }))
            }
        }
    }
}

pub(super) fn vault_secret(properties: &mut Object, draft: &mut Draft) {
    let engines = [("kv", Engine::Kv), ("pki", Engine::Pki), ("dynamic", Engine::Dynamic)];
    let engine = properties.choice("engine", &engines).unwrap_or(Engine::Kv);
    let origin = origin(properties, engine);
    deliver(properties, draft, engine, origin.as_ref());
}

/// The `binding` trait, which reads a claim's connection secret like any stored secret.
pub(super) fn binding(properties: &mut Object, draft: &mut Draft) {
    let path = properties.required("resource").map(|claim| SecretPath::of_connection(&claim));
    deliver(properties, draft, Engine::Kv, path.map(Origin::Stored).as_ref());
}

fn deliver(properties: &mut Object, draft: &mut Draft, engine: Engine, origin: Option<&Origin>) {
    let tasks = draft.chosen(properties);

    let files = properties.at_most("files", MAX_FILES);
    let env: Option<BTreeMap<VariableName, SecretKey>> =
        if files.is_empty() { properties.required("env") } else { properties.optional("env") };
    let value = |object: &Object, key: SecretKey| {
        if engine == Engine::Pki && !PKI_KEYS.contains(&key.as_str()) {
            let known = PKI_KEYS.join(", ");
            return object.field.refuse(format_args!("a certificate has no {key}; it has {known}"));
        }
        Some(origin?.value(key))
    };

    for (name, key) in env.into_iter().flatten() {
        let Some(value) = value(properties, key) else { continue };
        for task in &mut draft.component.tasks[tasks.clone()] {
            task.env.insert(name.clone(), value.clone());
        }
    }
    for field in files {
        field.object(|file| {
            let content = file.required("key").and_then(|key| value(file, key));
            let source = content.map(|content| Source::File(File { content, mode: FILE_MODE }));
            draft.mount_as(None, file, tasks.clone(), source)
        });
    }
}

fn origin(properties: &mut Object, engine: Engine) -> Option<Origin> {
    if engine != Engine::Pki {
        properties.forbid(&["commonName", "altNames", "ttl"], "it needs `engine: pki`");
    }
    match engine {
        Engine::Kv => properties.required("path").map(Origin::Stored),
        Engine::Dynamic => {
            Some(Origin::Issued(Issuer::Dynamic { role: properties.required("path")? }))
        }
        Engine::Pki => {
            let role = properties.required("path");
            let common_name = properties.required("commonName");
            let alt_names = properties.or_default("altNames");
            let ttl_seconds = properties.optional::<Duration>("ttl").map(|ttl| ttl.as_secs());
            let (role, common_name) = role.zip(common_name)?;
            Some(Origin::Issued(Issuer::Pki { role, common_name, alt_names, ttl_seconds }))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mistake_is_refused_with_its_remedy() {
        for (properties, remedy) in [
            ("path: db", "`env` is missing"),
            ("path: db, ttl: 1h, env: {A: a}", "it needs `engine: pki`"),
            ("engine: dynamic, path: database/creds/a, env: {A: a}", "as in database/reader"),
            ("engine: dynamic, path: a/b, env: {A-B: a}", "use letters, digits and _"),
            ("engine: pki, path: a/b, env: {A: certificate}", "`commonName` is missing"),
            ("engine: pki, path: a/b, commonName: a.test, env: {A: key}", "it has certificate"),
            ("engine: pki, path: a/b, commonName: 'a\" \"b', env: {A: ca_chain}", "not a valid"),
            ("path: db, files: [{key: a}]", "`mountPath` is missing"),
        ] {
            let file = format!(
                "{{apiVersion: core.oam.dev/v1beta1, kind: Application, metadata: {{name: a}}, \
                 spec: {{components: [{{name: a, type: worker, properties: {{image: 'a:1'}}, \
                 traits: [{{type: vault-secret, properties: {{{properties}}}}}]}}]}}}}"
            );
            let errors = crate::oam::parse(file.as_bytes()).unwrap_err().errors;
            assert!(errors.iter().any(|it| it.detail.contains(remedy)), "{properties}: {errors:?}");
        }
    }
}
