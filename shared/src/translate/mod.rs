//! Turns a component into a Nomad job.
//!
//! Start at [`job`]. [`spec`] has the types of Nomad's JSON, and each other file fills in one part
//! of it. This module uses `model`, `names` and `edge`.
//!
//! A job holds no revision or time, so equal inputs give equal jobs. Scale and ingress reach only
//! the parts of a job that Nomad changes in place.

mod escape;
pub mod identity;
mod lifecycle;
mod mesh;
mod network;
mod placement;
pub mod run;
mod scaling;
mod secrets;
pub mod spec;
mod storage;
mod task;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use mesh::{Sidecar, sidecar_of};
pub use network::{backend, services, services_with_ports};
pub use secrets::{LOGIN_KEYS, PIN_KEY, SecretVersions, VAULT_AUDIENCE};
pub use spec::{HostVolume, Job, JobKind};
pub use storage::volumes;

use crate::edge::Chain;
use crate::model::Hash;
use crate::model::app::{Component, Kind, Metadata, Schedule};
use crate::model::tenant::Tenant;
use crate::names::AppId;
use spec::{JobType, Periodic, TaskGroup};

/// The key in a job's `Meta` that marks it as the platform's.
pub const OWNER_KEY: &str = "nomadpaas_owner";

/// What a job depends on besides its component.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub app: &'a AppId,
    /// The Nomad datacenters to run in. Empty means all.
    pub datacenters: &'a [String],
    pub secrets: SecretStore,
    /// Which version of each secret the job reads. A secret with none is read at its own path.
    pub versions: Option<&'a SecretVersions>,
    /// Whether services and tasks log in to Consul, which takes a Consul with ACLs.
    pub identity: bool,
    /// The tenant whose edge settings go into the services' tags. `None` gives the defaults.
    pub tenant: Option<&'a Tenant>,
    pub sidecar: &'a Sidecar,
}

impl<'a> Target<'a> {
    /// A target on a cluster that has only default settings.
    pub fn new(app: &'a AppId) -> Self {
        Self {
            app,
            datacenters: &[],
            secrets: SecretStore::default(),
            versions: None,
            identity: false,
            tenant: None,
            sidecar: &Sidecar::Envoy {},
        }
    }

    /// The schedule to give Nomad. A quota counts one run of a cron-task, so under a quota runs may
    /// not overlap.
    fn schedule(&self, own: &Schedule) -> Schedule {
        let has_quota = self.tenant.is_some_and(|tenant| tenant.quotas.limits_compute());
        Schedule { forbid_overlap: own.forbid_overlap || has_quota, ..own.clone() }
    }

    fn chain(&self) -> Chain {
        Chain::new(&self.app.env_id(), self.tenant)
    }
}

/// Where a cluster keeps its tenants' secrets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SecretStore {
    #[default]
    Vault,
    NomadVariables,
}

/// The value of [`OWNER_KEY`]. It names the job, so a copy under another ID is not the platform's.
pub fn owner(namespace: &str, job: &str) -> String {
    format!("{namespace}/{job}")
}

pub fn job(target: &Target, component: &Component) -> Job {
    let id = target.app.job(&component.name);
    let namespace = target.app.env_id().namespace();
    let (r#type, periodic) = match &component.kind {
        Kind::Webservice | Kind::Worker | Kind::ServiceGroup | Kind::Resource(_) => {
            (JobType::Service, None)
        }
        Kind::Daemon => (JobType::System, None),
        Kind::Task(_) => (JobType::Batch, None),
        Kind::CronTask(schedule, _) => {
            let Schedule { cron, time_zone, forbid_overlap, suspended } = target.schedule(schedule);
            let periodic = Periodic {
                enabled: !suspended,
                spec_type: "cron",
                specs: [cron],
                prohibit_overlap: forbid_overlap,
                time_zone,
            };
            (JobType::Batch, Some(periodic))
        }
    };
    let datacenters = match target.datacenters {
        [] => BTreeSet::from(["*".to_owned()]),
        named => named.iter().cloned().collect(),
    };
    let mut job = Job {
        meta: BTreeMap::from([(OWNER_KEY, owner(namespace.as_str(), id.as_str()))]),
        name: id.clone(),
        id,
        namespace,
        r#type,
        datacenters,
        periodic,
        task_groups: [group(target, component)],
    };
    if target.identity {
        identity::add_identities(&mut job);
    }
    job
}

/// A hash that changes when the job must be registered again. It covers the inputs and not the job,
/// so a release that translates differently restarts nothing. It leaves out secrets' versions,
/// which the agent compares separately.
pub fn fingerprint(target: &Target, component: &Component) -> Hash {
    let chain = (!component.ingresses.is_empty()).then(|| target.chain());
    let datacenters: BTreeSet<_> = target.datacenters.iter().collect();
    let store = component.needs_secrets().then_some(target.secrets);
    let mut shape = component.clone();
    shape.target_clusters.clear();
    shape.depends_on.clear();
    if let Some(mesh) = &mut shape.mesh {
        mesh.allow.clear();
    }
    if let Kind::CronTask(schedule, _) = &mut shape.kind {
        *schedule = target.schedule(schedule);
    }
    let inputs = Hash::of(&(target.app, datacenters, store, shape, chain));
    // A change of the sidecar must not run a finished `task` again.
    let has_sidecar = component.needs_mesh() && !matches!(component.kind, Kind::Task(_));
    let inputs = if has_sidecar { Hash::of(&(inputs, target.sidecar)) } else { inputs };
    if target.identity { Hash::of(&(inputs, "identity")) } else { inputs }
}

fn group(target: &Target, component: &Component) -> TaskGroup {
    let services = network::service_blocks(target, component);
    TaskGroup {
        name: component.name.to_string(),
        count: component.scale.replicas,
        meta: meta(&component.metadata).chain(network::checks_meta(&services)).collect(),
        scaling: component.scale.auto.map(scaling::policy),
        constraints: placement::constraints(&component.placement),
        affinities: placement::affinities(&component.placement),
        spreads: placement::spreads(component),
        restart_policy: lifecycle::restart(&component.kind),
        reschedule_policy: lifecycle::reschedule(&component.kind),
        update: lifecycle::update(component),
        migrate: lifecycle::migrate(component),
        shutdown_delay: (!services.is_empty()).then_some(lifecycle::SHUTDOWN_DELAY),
        networks: [network::network(component)],
        services,
        volumes: storage::requests(target.app, component),
        tasks: component.tasks.iter().map(|it| task::task(target, component, it)).collect(),
    }
}

/// Nomad has one map for both kinds of metadata. A label wins over an annotation of the same key.
fn meta(Metadata { labels, annotations }: &Metadata) -> impl Iterator<Item = (String, String)> {
    let given = annotations.clone().into_iter().chain(labels.clone());
    given.chain([escape::dollar_meta()])
}
