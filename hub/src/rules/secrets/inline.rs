//! The secrets of an app's file: *inline* ones, whose values it holds, and those it only reads.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::{Component, Task, Value};
use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::names::{AppId, EnvId, SecretId, SecretKey, SecretPath};
use nomadpaas_shared::oam::Manifest;
use secrecy::ExposeSecret;

use crate::model::{App, Draft, Keys, Refusal, Result, World, note};

/// Stores the file's values as secrets of its environment, and says whether any changed.
pub fn store(draft: &mut Draft, keys: &Keys, app: &AppId, manifest: &Manifest) -> Result<bool> {
    let mut changed = false;
    for (path, values) in &manifest.secrets {
        let id = SecretId { env: app.env_id(), path: path.clone() };
        let taken = match draft.app_with_inline(&id) {
            Some(owner) if owner.id == *app => None,
            Some(owner) => Some(format!("the app {} gives", owner.id.name)),
            None => draft.secrets.contains_key(&id).then(|| "the environment has".to_owned()),
        };
        if let Some(who) = taken {
            let mut components = manifest.app.every_component();
            let reader = components.find(|component| component.secrets().contains(path));
            let location = reader.map(|it| manifest.origins.component(&it.name));
            let detail = format!(
                "{who} a secret {path} already; rename this one, or use that one with `mountOnly`"
            );
            Refusal::Conflict.if_any([note(location.unwrap_or_default(), detail)])?;
        }
        let data = values.iter().map(|(key, it)| (key.clone(), it.expose_secret().to_owned()));
        changed |= super::save(draft, keys, id, &SecretData { data: data.collect() })?.changed;
    }
    Ok(changed)
}

/// Deletes the inline secrets at `paths`, which `revision` had and its app dropped at `version`.
pub fn discard<'a>(
    draft: &mut Draft,
    revision: &App,
    paths: impl IntoIterator<Item = &'a SecretPath>,
    version: Version,
) {
    for path in paths {
        let id = SecretId { env: revision.id.env_id(), path: path.clone() };
        // A restored hub may already have recovered a newer secret of that name.
        let given =
            draft.secrets.get(&id).filter(|it| it.version.content < revision.version.content);
        if let Some(secret) = given.cloned() {
            super::announce_deletion(draft, &id);
            super::delete_at(draft, &secret, version);
        }
    }
}

/// Warns of secrets and keys that the app reads and the hub lacks. They are no errors, since a
/// cluster's Vault may have them already.
pub fn unset(world: &World, keys: &Keys, env: &EnvId, manifest: &Manifest) -> Vec<FieldNote> {
    let mut seen = BTreeSet::new();
    let mut warnings = Vec::new();
    let variants = manifest.app.variants_in_use();
    for (variant, component) in
        variants.flat_map(|(variant, all)| all.iter().map(move |it| (variant, it)))
    {
        let mut warn = |detail: String| {
            if seen.insert(detail.clone()) {
                warnings
                    .push(note(manifest.origins.of(variant).component(&component.name), detail));
            }
        };
        for (path, wanted) in
            expected(component).into_iter().filter(|(it, _)| !it.is_for_resources())
        {
            let id = SecretId { env: env.clone(), path: path.clone() };
            let secret = world.secrets.get(&id);
            let set = format!("`nomadpaas secret set {path} --env {}`", env.env);
            if secret.is_some_and(|it| super::reach::is_outdated(world, it)) {
                warn(format!(
                    "the hub lost the newest values of the secret {path} in a restore; unless a \
                     cluster brings them back, this waits for {set}"
                ));
            }
            match secret.and_then(|it| it.encrypted.decrypt(&keys.at_rest)) {
                None => warn(format!(
                    "the secret {path} is not set in {env}; unless the cluster's Vault has it, \
                     this waits for {set}"
                )),
                Some(SecretData { data }) => {
                    for key in wanted.into_iter().filter(|key| !data.contains_key(key)) {
                        warn(format!("the secret {path} has no key {key}, so this cannot start"));
                    }
                }
            }
        }
    }
    warnings
}

/// Each secret that the component reads, with the keys that it names.
fn expected(component: &Component) -> BTreeMap<&SecretPath, BTreeSet<&SecretKey>> {
    let mut expected: BTreeMap<_, _> =
        component.secrets().into_iter().map(|path| (path, BTreeSet::new())).collect();
    for secret in component.tasks.iter().flat_map(Task::values).filter_map(Value::secret) {
        expected.entry(&secret.path).or_default().insert(&secret.key);
    }
    expected
}
