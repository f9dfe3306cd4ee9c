//! Binds a cluster to its Nomad and Consul, so that no agent works on another cluster's servers.
//!
//! The first agent writes the cluster's id to both servers as a marker. If one of them loses the
//! marker, an agent that has seen both puts it back. If both do, either the cluster was rebuilt or
//! the agent is in the wrong place, and only an operator can say which.

use anyhow::{bail, ensure};
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{ClusterName, Namespace};

use crate::clients::{Nomad, nomad};
use crate::model::error::{ApiError, Result};
use crate::model::event_kind::EventKind;
use crate::model::owner::is_tenant_namespace;
use crate::store::{Store, data_dir};

pub const PART: &str = "binding";
/// The key of the cluster's id, in the `Meta` of each Nomad namespace that the cluster owns.
pub const ID_KEY: &str = "nomadpaas_cluster_id";
const NAME_KEY: &str = "nomadpaas_cluster";
const KEY: &str = "binding";

/// The cluster's id. It derives from the hub's key and the cluster's name, so it survives a restore
/// of the hub, and differs between two hubs' clusters of the same name.
pub fn id(store: &Store) -> String {
    format!("{:.16}", Hash::of(&(store.first_data_key(), "cluster id")))
}

/// The marker that one server has.
#[derive(Debug, Clone, PartialEq)]
enum Marker {
    Ours,
    /// The name and id of another cluster.
    Foreign(String, String),
    /// No marker, but an agent of release 0.1.0, which wrote none, has used the server.
    Legacy,
    Missing,
}

#[derive(Debug, PartialEq)]
enum Decision {
    Bound,
    /// An agent with a writer's tokens may write the markers.
    Bind,
    Foreign(&'static str, String, String),
    Unknown,
}

/// `has_seen` is whether this agent has found both markers before. `is_first` is whether the
/// cluster had never had a writer when this agent joined.
fn decide(nomad: Marker, consul: Marker, has_seen: bool, is_first: bool) -> Decision {
    match (nomad, consul) {
        (Marker::Foreign(name, id), _) => Decision::Foreign("Nomad", name, id),
        (_, Marker::Foreign(name, id)) => Decision::Foreign("Consul", name, id),
        (Marker::Ours, Marker::Ours) => Decision::Bound,
        (_, Marker::Legacy) => Decision::Bind,
        (Marker::Ours, _) | (_, Marker::Ours) if has_seen || is_first => Decision::Bind,
        (Marker::Missing, Marker::Missing) if is_first && !has_seen => Decision::Bind,
        _ => Decision::Unknown,
    }
}

/// Returns whether the servers are this cluster's, and reports a problem if they may be another's.
/// An agent that `may_write` writes missing markers.
pub async fn check(store: &Store, may_write: bool) -> Result<bool> {
    let (nomad, consul) = (in_nomad(store).await?, in_consul(store).await?);
    // The file exists once this agent has found both markers.
    let seen_file = store.data_dir.join("binding.json");
    let (cluster, has_seen) = (store.cluster(), seen_file.exists());
    let is_first = !store.identity.enrolment.credentials.is_bound;
    let problem = match decide(nomad, consul, has_seen, is_first) {
        Decision::Bind if !may_write => {
            store.reporter.clear(PART);
            return Ok(false);
        }
        Decision::Bind => write_markers(store).await.map(|()| None)?,
        Decision::Bound => None,
        Decision::Foreign(server, name, theirs) => Some(format!(
            "this agent joined the cluster {cluster} (id {}), but its {server} belongs to the \
             cluster {name} (id {theirs}); leave and join with a token for {name}, or run \
             `nomadpaas-agent rebind` to give these servers to {cluster}",
            id(store)
        )),
        Decision::Unknown => Some(format!(
            "this node's Nomad and Consul are not those of the cluster {cluster}; check their \
             addresses and the join token, or run `nomadpaas-agent rebind` if they were rebuilt"
        )),
    };
    if problem.is_none()
        && !has_seen
        && let Err(error) = data_dir::write_async(&seen_file, b"{}".into()).await
    {
        tracing::debug!("cannot remember the binding: {error:#}");
    }
    Ok(store.reporter.report(PART, problem.map_or(Ok(()), Err)).is_some())
}

/// Binds the servers to this cluster, whatever markers they have.
pub async fn rebind(store: &Store, by: &str) -> anyhow::Result<String> {
    ensure!(
        store.nomad.has_management_token().await?,
        "this agent is a reader; run this on a node with the writer role"
    );
    let cluster = store.cluster();
    if check(store, false).await? {
        return Ok(format!("these servers already belong to the cluster {cluster}"));
    }
    write_markers(store).await?;
    let message = format!("{by} bound the cluster to that node's Nomad and Consul");
    store.journal.record(EventKind::ClusterRebind, None, &message).await;
    Ok(format!("this node's Nomad and Consul now belong to the cluster {cluster}"))
}

/// Fails if Nomad belongs to a cluster of another name. This is for a node that has not joined, and
/// so lacks the id. A Nomad that cannot be reached is checked after the join.
pub async fn check_name(nomad: &Nomad, cluster: &ClusterName) -> anyhow::Result<()> {
    let namespace = nomad.namespace(Namespace::of_platform().as_str()).await.ok().flatten();
    match namespace.as_ref().and_then(|it| it.meta.get(NAME_KEY)) {
        Some(owner) if owner != cluster.as_str() => bail!(
            "this node's Nomad belongs to the cluster {owner}, not to {cluster}; use a join token \
             for {owner}, or if that cluster is gone, delete the meta {NAME_KEY} of the Nomad \
             namespace {} and run `nomadpaas-agent rebind` after joining",
            Namespace::of_platform()
        ),
        _ => Ok(()),
    }
}

async fn write_markers(store: &Store) -> Result<(), ApiError> {
    let name = Namespace::of_platform().to_string();
    let mut namespace = store.nomad.namespace(&name).await?.unwrap_or_else(|| {
        let description = "Managed by NomadPaaS".to_owned();
        nomad::Namespace { name, description, ..nomad::Namespace::default() }
    });
    let cluster = store.cluster().to_string();
    namespace.meta.extend([(ID_KEY.to_owned(), id(store)), (NAME_KEY.to_owned(), cluster)]);
    store.nomad.put_namespace(&namespace).await?;
    store.consul.put(&super::key(store, KEY), id(store).into()).await
}

async fn in_nomad(store: &Store) -> Result<Marker, ApiError> {
    let namespace = store.nomad.namespace(Namespace::of_platform().as_str()).await?;
    let mut meta = namespace.map(|it| it.meta).unwrap_or_default();
    let is_a_tenants = |it: &nomad::Namespace| is_tenant_namespace(&it.name, &it.meta);
    Ok(match meta.remove(ID_KEY) {
        Some(theirs) if theirs == id(store) => Marker::Ours,
        Some(theirs) => Marker::Foreign(meta.remove(NAME_KEY).unwrap_or_default(), theirs),
        None if store.nomad.namespaces().await?.iter().any(is_a_tenants) => Marker::Legacy,
        None => Marker::Missing,
    })
}

/// Several clusters may share a Consul, so its marker is among the cluster's own keys.
async fn in_consul(store: &Store) -> Result<Marker, ApiError> {
    Ok(match store.consul.get(&super::key(store, KEY)).await? {
        Some(pair) if pair.value.0 == id(store).as_bytes() => Marker::Ours,
        Some(pair) => {
            let theirs = String::from_utf8_lossy(&pair.value.0).into_owned();
            Marker::Foreign(format!("{} of another hub", store.cluster()), theirs)
        }
        None if store.consul.get(&super::key(store, "writer")).await?.is_some() => Marker::Legacy,
        None => Marker::Missing,
    })
}

#[cfg(test)]
mod tests {
    use super::Marker::{Legacy, Missing, Ours};
    use super::*;

    #[test]
    fn only_the_first_agent_of_a_cluster_binds_unmarked_servers() {
        assert_eq!(decide(Missing, Missing, false, true), Decision::Bind);
        assert_eq!(decide(Missing, Missing, false, false), Decision::Unknown);
        assert_eq!(decide(Missing, Missing, true, true), Decision::Unknown);
    }

    #[test]
    fn a_marker_that_one_server_lost_is_put_back_only_by_an_agent_that_saw_it() {
        for (nomad, consul) in [(Ours, Missing), (Missing, Ours)] {
            assert_eq!(decide(nomad.clone(), consul.clone(), true, false), Decision::Bind);
            assert_eq!(decide(nomad, consul, false, false), Decision::Unknown);
        }
    }

    #[test]
    fn an_upgraded_cluster_is_marked_and_another_clusters_unmarked_nomad_is_not() {
        assert_eq!(decide(Legacy, Legacy, false, true), Decision::Bind);
        assert_eq!(decide(Legacy, Missing, false, true), Decision::Unknown);
    }
}
