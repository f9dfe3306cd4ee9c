//! Finds the apps that a new value of a secret affects.

use std::collections::BTreeSet;

use nomadpaas_shared::api::plan::{JobPlan, SecretReader};
use nomadpaas_shared::model::app::{Component, SecretRef, Task, Value};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{AppId, SecretId, SecretPath};
use nomadpaas_shared::wire::PlanRequest;

use crate::clients::Nomad;
use crate::model::error::ApiError;
use crate::model::intents::{DesiredState, Intents};
use crate::store::Store;
use crate::writer::resources;

/// The running apps that read any of `secrets`.
pub fn readers(intents: &Intents, secrets: &BTreeSet<SecretId>) -> Vec<ObjectKey> {
    if secrets.is_empty() {
        return Vec::new();
    }
    let apps = intents.running_apps().filter(|app| {
        let mut paths = app.components.iter().flat_map(Component::secrets);
        paths.any(|path| secrets.contains(&SecretId { env: app.id.env_id(), path: path.clone() }))
    });
    apps.map(|app| ObjectKey::App(app.id.clone())).collect()
}

/// The first of `keys` that the component reads.
pub fn first_read<'a>(component: &'a Component, keys: &[SecretRef]) -> Option<&'a SecretRef> {
    let values = component.tasks.iter().flat_map(Task::values);
    values.filter_map(Value::secret).find(|secret| keys.contains(secret))
}

/// The other apps' components that deploying `candidate` as `app` would restart. `jobs` is the plan
/// of its own jobs.
pub async fn restarted_by(
    store: &Store,
    nomad: &Nomad,
    app: &AppId,
    candidate: &PlanRequest,
    jobs: &[JobPlan],
) -> Result<Vec<SecretReader>, ApiError> {
    let (intents, env) = (store.intents(), app.env_id());
    let mut changing = candidate.new_values.clone();
    if let DesiredState::Run(running, _) = intents.desired_state(app).1
        && let Some((old, new)) = running.components.first().zip(candidate.components.first())
    {
        let is_replaced = jobs.iter().any(|job| job.instances.restart + job.instances.start > 0);
        let keys = resources::changing_keys(old, new, is_replaced).into_iter();
        changing
            .extend(keys.map(|key| SecretRef { path: SecretPath::of_connection(&app.name), key }));
    }

    let (namespace, mut readers) = (env.namespace(), Vec::new());
    let others = intents.running_apps();
    let others: Vec<_> = others.filter(|it| it.id != *app && it.id.env_id() == env).collect();
    for other in others {
        for component in &other.components {
            let read = first_read(component, &changing).filter(|_| !component.kind.is_batch());
            let Some(read) = read else { continue };
            let job = other.id.job(&component.name);
            let all = nomad.within(namespace.as_str()).allocations(job.as_str()).await?;
            let restart = all.iter().map(|it| u32::from(it.is_active() && it.is_wanted())).sum();
            if restart > 0 {
                readers.push(SecretReader {
                    app: other.id.name.clone(),
                    component: component.name.to_string(),
                    secret: read.path.to_string(),
                    restart,
                });
            }
        }
    }
    Ok(readers)
}
