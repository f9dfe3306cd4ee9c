//! Creating, labelling and forgetting clusters.

use std::sync::Arc;

use nomadpaas_shared::api::{ClusterPatch, Labels, NewCluster};
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{ClusterName, EnvName};
use uuid::Uuid;

use super::access::revocation;
pub use super::placement::review::review;
use super::placement::{self, ENV_LABEL, update};
use super::recovery::cluster;
use super::{enrolment, tombstones};
use crate::model::{App, Cluster, Draft, EventKind, Refusal, Result, Revocations, World};

/// Labels select clusters; they are not a place to keep data.
const MAX_LABELS: usize = 64;

/// A DNS name's length, which is also what Kubernetes allows a label's prefix.
const MAX_LABEL_BYTES: usize = 253;

pub fn create(draft: &mut Draft, NewCluster { name, labels }: &NewCluster) -> Result<Arc<Cluster>> {
    check_labels(labels)?;
    if draft.clusters.contains_key(name) {
        return Err(Refusal::Conflict.at("/name", format!("the cluster {name} already exists")));
    }
    draft.event(EventKind::ClusterCreate, name, format!("created the cluster {name}"));
    let id = Uuid::new_v4();
    cluster::note_labels(draft, id, &Labels::new(), labels);
    let (name, labels, created_at) = (name.clone(), labels.clone(), draft.now);
    let cluster =
        Cluster { name, id, labels, enrolled: false, nodes: None, cordon: None, created_at };
    Ok(update::change_cluster(draft, cluster))
}

/// Changes a cluster's labels. Apps that no longer match keep running there until they are healthy
/// elsewhere. Follow this with a [`review`] of the transaction, which refuses what would harm an
/// app.
pub fn patch(draft: &mut Draft, name: &str, patch: &ClusterPatch) -> Result<Arc<Cluster>> {
    let cluster = draft.cluster(name)?;
    let mut labels = cluster.labels.clone();
    for (key, value) in &patch.labels {
        match value {
            Some(value) => labels.insert(key.clone(), value.clone()),
            None => labels.remove(key),
        };
    }
    check_labels(&labels)?;
    if labels == cluster.labels {
        return Ok(cluster);
    }
    let relabelled = Cluster { labels, ..Cluster::clone(&cluster) };
    let after = draft.with(relabelled.clone());
    for tenant in draft.tenants.keys() {
        placement::check::change((draft, &after), tenant, &[&cluster.name])
            .map_err(|detail| Refusal::Conflict.at("/labels", detail))?;
    }
    cluster::note_labels(draft, cluster.id, &cluster.labels, &relabelled.labels);
    draft.event(EventKind::ClusterUpdate, &cluster.name, "changed the labels");
    Ok(update::change_cluster(draft, relabelled))
}

/// Stores the cluster's number of nodes, by which daemons count towards quotas. More may take a
/// tenant past its quota, which evicts nothing. Fewer may make room.
pub fn count_nodes(draft: &mut Draft, name: &ClusterName, nodes: u32) {
    if let Some(cluster) = draft.clusters.get(name).filter(|it| it.nodes != Some(nodes)).cloned() {
        update::change_cluster(draft, Cluster { nodes: Some(nodes), ..Cluster::clone(&cluster) });
    }
}

/// Revokes the cluster's agents and stops waiting for it. It sends no removal, so whatever runs
/// there keeps running.
pub fn forget(draft: &mut Draft, name: &str, force: bool) -> Result<()> {
    let (cluster, before) = (draft.cluster(name)?, World::clone(draft));
    let mut apps = before.apps.values().filter(|app| !app.deleting);
    // An old copy is no obstacle, since its app has been given other clusters.
    let stays =
        |app: &App| before.placement(app).includes(&cluster.name) && !app.is_leaving(&cluster.name);
    if !force && let Some(app) = apps.find(|app| stays(app)) {
        return Err(Refusal::Conflict.because(format!(
            "the cluster {name} runs apps, {} among them; move them, or use --force to delete it \
             and leave them running",
            app.id
        )));
    }
    let now = draft.generation();
    record_deletions(draft, [(cluster.id, now)]);
    remove(draft, &cluster);
    Ok(())
}

/// Deletes the clusters that were deleted after the hub's backup, and returns how many there were.
pub(super) fn merge_deletions(draft: &mut Draft, deleted: &Revocations) -> usize {
    let mut count = 0;
    for &id in deleted.clusters.keys() {
        if draft.histories.get(&id).is_some_and(|history| history.forgotten) {
            continue;
        }
        match draft.clusters.values().find(|cluster| cluster.id == id).cloned() {
            Some(cluster) => remove(draft, &cluster),
            None => cluster::note_forgotten(draft, id),
        }
        count += 1;
    }
    // A cluster that was replaced by a later one of its name is so far marked only in its history.
    let forgotten = draft.histories.values().filter(|history| history.forgotten);
    let undated: Vec<_> = forgotten.map(|it| (it.cluster, Generation::default())).collect();
    record_deletions(draft, deleted.clusters.clone().into_iter().chain(undated));
    count
}

/// Adds to the deleted clusters in the recovery data, which the agents keep for the hub.
fn record_deletions(draft: &mut Draft, deleted: impl IntoIterator<Item = (Uuid, Generation)>) {
    let mut known = draft.trust().revocations.clone();
    for (id, at) in deleted {
        known.clusters.entry(id).or_insert(at);
    }
    known.trim_clusters();
    revocation::store(draft, known);
}

fn remove(draft: &mut Draft, cluster: &Cluster) {
    let (before, name) = (World::clone(draft), &cluster.name);
    draft.remove(cluster);
    cluster::note_forgotten(draft, cluster.id);
    // Tokens go by name, so these would let agents into a later cluster of this name.
    enrolment::void_tokens(draft, "its cluster was deleted", |token| token.cluster == *name);
    draft.event(EventKind::ClusterDelete, &cluster.name, format!("deleted the cluster {name}"));
    tombstones::forget_cluster(draft, &cluster.name);
    for tenant in before.tenants.keys() {
        update::follow(draft, &before, tenant, &[name]);
    }
}

/// Lets the removals that the cluster has yet to carry out go past its deletion budget.
pub fn confirm_removals(draft: &mut Draft, name: &str) -> Result<Vec<ObjectKey>> {
    let cluster = draft.cluster(name)?;
    let objects = tombstones::force(draft, |_, name| *name == cluster.name);
    if !objects.is_empty() {
        let message = format!("confirmed the cluster's removals, {} in all", objects.len());
        draft.event(EventKind::RemovalsForce, &cluster.name, message);
    }
    Ok(objects)
}

fn check_labels(labels: &Labels) -> Result<()> {
    if labels.len() > MAX_LABELS {
        let detail = format!("a cluster has at most {MAX_LABELS} labels");
        return Err(Refusal::Invalid.at("/labels", detail));
    }
    if let Some(Err(error)) = labels.get(ENV_LABEL).map(|env| env.parse::<EnvName>()) {
        return Err(Refusal::Invalid.at(format!("/labels/{ENV_LABEL}"), error.to_string()));
    }
    let is_plain = |text: &str| text.len() <= MAX_LABEL_BYTES && !text.contains(char::is_control);
    let broken =
        labels.iter().find(|(key, value)| key.is_empty() || !is_plain(key) || !is_plain(value));
    let Some((key, _)) = broken else { return Ok(()) };
    let pointer = format!("/labels/{}", key.replace('~', "~0").replace('/', "~1"));
    let detail = format!(
        "a label needs a key, and its key and its value are each one line of at most \
         {MAX_LABEL_BYTES} bytes"
    );
    Err(Refusal::Invalid.at(pointer, detail))
}
