//! Combines desired state and agents' reports into the phases and views that the API shows.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::api::{
    AgentView, AppOnCluster, AppView, ClusterState, ClusterView, SecretView, TenantView,
};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::capacity::Capacity;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use nomadpaas_shared::names::{ClusterName, SecretId, SecretKey, SecretPath};
use nomadpaas_shared::wire::IDLE_TIMEOUT;

use super::presence::Moment;
use super::{Agent, ClusterSessions, FleetSessions};
use crate::model::{App, Cluster, Object, RevisionOutcome, Secret, TenantRecord, World, some_of};
use crate::rules::apps::outcomes::{self, stays, worst};
use crate::rules::gitops::ownership;
use crate::rules::intents::{self, Wanted};
use crate::rules::quotas;
use crate::rules::readiness::Readiness;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub world: &'a World,
    pub(super) presences: &'a FleetSessions,
    pub(super) readiness: Readiness,
}

impl<'a> View<'a> {
    pub fn cluster(self, cluster: &Cluster) -> ClusterView {
        let (state, message) = self.cluster_state(cluster);
        let mut agents: Vec<_> = self.agents(cluster).map(Agent::view).collect();
        agents.sort_by(|a, b| a.node.cmp(&b.node));
        ClusterView {
            name: cluster.name.clone(),
            labels: cluster.labels.clone(),
            state,
            message,
            last_seen: self.last_heard(cluster).map(|it| it.time),
            agents,
            capacity: self.capacity(cluster),
            cordon: cluster.cordon.as_ref().map(crate::model::Cordon::view),
            leaving: Vec::new(),
            created_at: cluster.created_at,
        }
    }

    pub fn capacity(self, cluster: &Cluster) -> Option<Capacity> {
        self.writer(cluster)?.health.capacity
    }

    /// Whether the hub has just started, and still waits for the cluster's agents to connect.
    pub fn is_awaited(self, cluster: &Cluster) -> bool {
        cluster.enrolled && self.presence(cluster).is_none() && self.readiness.is_warming_up()
    }

    /// The cluster's state, and the reason for it unless it is online.
    pub fn cluster_state(self, cluster: &Cluster) -> (ClusterState, String) {
        if !cluster.enrolled {
            return (ClusterState::Pending, "no agent has joined yet".into());
        }
        if self.is_awaited(cluster) {
            let reason = "the hub has just started, and no agent has connected yet";
            return (ClusterState::Degraded, reason.into());
        }
        if self.last_heard(cluster).is_none_or(|heard| heard.instant.elapsed() >= IDLE_TIMEOUT) {
            if self.readiness.is_partitioned {
                let reason = "its agents may be connected to another hub replica, which this \
                     replica cannot reach";
                return (ClusterState::Degraded, reason.into());
            }
            return (
                ClusterState::Offline,
                "no agent has been heard from lately; check that the agents are running and \
                 can reach the hub's UDP port"
                    .into(),
            );
        }
        let mut problems: Vec<_> = self
            .agents(cluster)
            .flat_map(|agent| {
                agent.problems().into_iter().map(|it| format!("{}: {it}", agent.node))
            })
            .collect();
        let contested = self
            .world
            .name_histories
            .values()
            .filter(|it| it.name_conflicts.contains_key(&cluster.name));
        problems.extend(contested.map(|it| {
            format!("it has another tenant called {0}; if they are one, run `nomadpaas tenant merge {0}`", it.name)
        }));
        if self.agents(cluster).next().is_none() {
            problems.push("no agent is connected".into());
        } else if self.writer(cluster).is_none() {
            problems.push(
                "no connected agent is the writer; start an agent that has the writer role, or \
                 run `nomadpaas-agent join --role writer` on a node"
                    .into(),
            );
        }
        let state = if problems.is_empty() { ClusterState::Online } else { ClusterState::Degraded };
        (state, Condition::new(Phase::Degraded, problems.join("; ")).message)
    }

    pub fn tenant(self, record: &TenantRecord) -> TenantView {
        let key = ObjectKey::Tenant(record.tenant.name.clone());
        let Condition { phase, message } = Condition::worst(self.conditions(&key))
            .unwrap_or_else(|| Condition::new(Phase::Pending, "no cluster has the tenant yet"));
        let phase = if record.deleting { Phase::Deleting } else { phase };
        let usage = quotas::usage(self.world, &record.tenant.name);
        TenantView { tenant: record.tenant.clone(), usage, phase, message, leaving: Vec::new() }
    }

    pub fn secret(self, secret: &Secret, keys: Vec<SecretKey>) -> SecretView {
        let id @ SecretId { env, path } = &secret.encrypted.id;
        let key = ObjectKey::Secret(id.clone());
        let holders = self.conditions(&key).filter(|(_, it)| it.phase != Phase::Deleting);
        let Condition { phase, message } = Condition::worst(holders).unwrap_or_else(|| {
            Condition::new(Phase::Pending, "no cluster runs the environment yet")
        });
        let apps = self.world.apps_in(env);
        let readers = apps
            .filter(|app| app.variants_in_use().flatten().any(|it| it.secrets().contains(path)));
        SecretView {
            path: path.clone(),
            tenant: env.tenant.clone(),
            env: env.env.clone(),
            keys,
            inline_in: self.world.app_with_inline(id).map(|app| app.id.name.clone()),
            used_by: readers.map(|app| app.id.name.clone()).collect(),
            phase,
            message,
            updated_at: secret.updated_at,
        }
    }

    /// How the object is doing on each cluster that an agent has joined.
    fn conditions(self, key: &ObjectKey) -> impl Iterator<Item = (&'a ClusterName, Condition)> {
        let clusters = self.world.clusters.values().filter(|cluster| cluster.enrolled);
        clusters.filter_map(move |it| Some((&it.name, self.condition(it, key)?)))
    }

    pub fn app(self, app: &App) -> AppView {
        let key = ObjectKey::App(app.id.clone());
        let mut names = self.world.placement(app).clusters();
        names.extend(&app.withheld);
        names.extend(self.world.tombstones.get(&key).iter().flat_map(|it| it.clusters.keys()));
        let mut clusters: Vec<_> =
            names.into_iter().filter_map(|it| self.app_on(app, &key, it)).collect();

        let counted = clusters.iter().filter(|it| app.deleting || stays(app, it));
        let Condition { phase, message } = worst(counted)
            .unwrap_or_else(|| Condition::new(Phase::Pending, "the app has no cluster"));
        crate::rules::moves::explain::explain_old_copies(self.world, app, &mut clusters);
        let kept = clusters.iter().filter(|it| !stays(app, it) && it.phase == Phase::Healthy);
        let message = match some_of(kept.map(|it| &it.name), ", ") {
            kept if kept.is_empty() || phase == Phase::Healthy => message,
            kept => format!("{message}; the old copy on {kept} keeps running"),
        };

        let view = AppView {
            name: app.id.name.clone(),
            tenant: app.id.tenant.clone(),
            env: app.id.env.clone(),
            revision: app.revision,
            phase: if app.deleting { Phase::Deleting } else { phase },
            message,
            urls: crate::rules::rollouts::view::urls(app),
            resources: app.bindings().into_iter().cloned().collect(),
            cluster_count: clusters.len(),
            phases: AppOnCluster::count_phases(&clusters),
            clusters,
            placement: Vec::new(),
            rollout: None,
            git: ownership::provenance(self.world, &Object::from(app)),
            updated_at: app.updated_at,
        };
        crate::rules::rollouts::view::add_rollout_status(self.world, app, view)
    }

    /// The outcome of the app's revision on `clusters`, if there is one that is not stored yet.
    pub fn new_outcome(self, app: &App, clusters: &[AppOnCluster]) -> Option<RevisionOutcome> {
        outcomes::new_outcome(self.world, app, clusters, |cluster| {
            matches!(self.cluster_state(cluster).0, ClusterState::Offline | ClusterState::Pending)
        })
    }

    pub fn running_revisions(self, app: &App) -> BTreeSet<u32> {
        outcomes::running_revisions(self.world, app, &self.app(app).clusters)
    }

    /// How the app, whose key is `key`, is doing on one cluster, its routes included.
    pub fn app_on(self, app: &App, key: &ObjectKey, name: &ClusterName) -> Option<AppOnCluster> {
        let cluster = self.world.clusters.get(name)?;
        let mut condition = if app.withheld.contains(name) {
            Condition::new(Phase::Pending, self.world.placement(app).verdict(cluster).reason)
        } else {
            self.condition(cluster, key)?
        };
        if condition.phase == Phase::Healthy
            && let Some(routes) = self.routes(app, cluster).filter(|it| it.phase != Phase::Healthy)
        {
            condition = routes;
        }
        let status = self.status(cluster, key);
        if matches!(condition.phase, Phase::Healthy | Phase::RolledBack)
            && let Some(path) = status.and_then(|it| self.newer_secret(app, cluster, it))
        {
            let message = format!("waiting for the cluster's agent to apply the secret {path}");
            condition = Condition::new(Phase::Pending, message);
        }
        let condition = self.note_caddy(app, cluster, condition);
        // A cluster that has rolled back runs another revision than the one that it reports on.
        let is_current = status
            .is_some_and(|it| it.version == app.version && it.condition.phase != Phase::RolledBack);
        Some(AppOnCluster {
            name: name.clone(),
            // A restored hub may have numbered the revision differently.
            revision: is_current.then_some(app.revision).or_else(|| status?.revision),
            phase: condition.phase,
            message: condition.message,
            observed_at: status.and(self.writer(cluster)).map(|it| it.heartbeat.last().time),
            endpoints: status.map(|status| status.endpoints.clone()).unwrap_or_default(),
        })
    }

    /// One of the app's secrets whose value for this cluster is newer than `status` reports.
    fn newer_secret(
        self,
        app: &App,
        cluster: &Cluster,
        status: &'a Status,
    ) -> Option<&'a SecretPath> {
        let mut read = status.secrets.iter();
        let newer = read.find(|&(path, seen)| {
            let id = SecretId { env: app.id.env_id(), path: path.clone() };
            // The first test is cheap, and nearly always settles it.
            self.world.secrets.get(&id).is_some_and(|it| it.version.content > *seen)
                && intents::wanted(self.world, &cluster.name, &ObjectKey::Secret(id)).is_some_and(
                    |it| matches!(it, Wanted::Secret(it) if it.version.content > *seen),
                )
        });
        newer.map(|(path, _)| path)
    }

    /// How the object is doing on the cluster; `None` where nothing is expected of it.
    pub fn condition(self, cluster: &Cluster, key: &ObjectKey) -> Option<Condition> {
        let wanted = intents::wanted(self.world, &cluster.name, key)?;
        let condition = self.progress(cluster, key, wanted.version());
        match wanted {
            Wanted::Removal(removed) if removed.confirmed => None,
            Wanted::Removal(_) => Some(Condition { phase: Phase::Deleting, ..condition }),
            Wanted::Tenant(_)
            | Wanted::Certificate(_)
            | Wanted::Secret(_)
            | Wanted::App(_)
            | Wanted::Earlier(_) => Some(condition),
        }
    }

    fn progress(self, cluster: &Cluster, key: &ObjectKey, version: Version) -> Condition {
        let refusal = self.agents(cluster).find_map(|agent| {
            let (refused, reason) = agent.refusals.get(key)?;
            (*refused == version).then(|| format!("{} refused it: {reason}", agent.node))
        });
        if let Some(message) = refusal {
            return Condition::new(Phase::Failed, message);
        }
        if self.writer(cluster).is_none() {
            let (state, reason) = self.cluster_state(cluster);
            let phase =
                if state == ClusterState::Pending { Phase::Pending } else { Phase::Unknown };
            return Condition::new(phase, format!("the cluster is {state}: {reason}"));
        }
        match self.status(cluster, key) {
            Some(status) if status.version == version => status.condition.clone(),
            _ => Condition::new(Phase::Pending, "waiting for the cluster's agent"),
        }
    }

    /// The app's routes on the cluster's worst node; `None` where there are none to render.
    fn routes(self, app: &App, cluster: &Cluster) -> Option<Condition> {
        let placement = self.world.placement(app);
        let version = placement.earlier(&cluster.name).map_or(app.version, |it| it.version);
        let share = placement.parts_on(&cluster.name);
        if share.iter().all(|part| part.component.ingresses.is_empty()) {
            return None;
        }
        let subject = Subject::Routes(app.id.clone());
        let nodes = self.agents(cluster).filter(|agent| agent.health.edge).map(|agent| {
            let condition = match agent.statuses.get(&subject) {
                Some(status) if status.version == version => status.condition.clone(),
                _ => Condition::new(Phase::Progressing, "the routes are not written yet"),
            };
            (&agent.node, condition)
        });
        // A cluster with no edge at all is served by a proxy that reads the services' tags.
        let has_edge = self.presence(cluster).is_some_and(|it| !it.edges.is_empty());
        let unknown = || {
            Condition::new(Phase::Unknown, "no agent that configures an edge proxy is connected")
        };
        Condition::worst(nodes).or_else(|| has_edge.then(unknown))
    }

    /// What the cluster's writer says of the object.
    pub fn status(self, cluster: &Cluster, key: &ObjectKey) -> Option<&'a Status> {
        self.writer(cluster)?.statuses.get(&Subject::Object(key.clone())).map(Arc::as_ref)
    }

    fn presence(self, cluster: &Cluster) -> Option<&'a ClusterSessions> {
        self.presences.get(cluster.id)
    }

    fn last_heard(self, cluster: &Cluster) -> Option<Moment> {
        self.presence(cluster)?.last_heard()
    }

    pub fn writer(self, cluster: &Cluster) -> Option<&'a Agent> {
        self.presence(cluster)?.writer()
    }

    fn agents(self, cluster: &Cluster) -> impl Iterator<Item = &'a Agent> + use<'a> {
        self.presence(cluster).into_iter().flat_map(|it| it.agents.values().map(Arc::as_ref))
    }
}

impl Agent {
    fn view(&self) -> AgentView {
        AgentView {
            node: self.node.clone(),
            writer: self.health.writer,
            version: self.version.clone(),
            skew: super::skew::of_agent(&self.version),
            last_seen: self.heartbeat.last().time,
            problems: self.problems(),
            refused_services: self.health.refused_services.clone(),
        }
    }

    /// The agent's distinct problems. Several of its parts often report the same one.
    fn problems(&self) -> Vec<String> {
        self.health.problems.values().collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests;
