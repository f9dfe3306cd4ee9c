//! Benchmarks of the hub with many clusters, and of a deploy's path to a real Nomad. Every durable
//! write goes to the disk.

mod clusters;
mod figures;
mod nomad;
mod rig;
mod swarm;

use std::collections::BTreeSet;

use anyhow::Result;
use nomadpaas_lab::{Api, Lab};
use serde_json::{Value, json};

/// One fleet benchmark. Each is run with a size, as in `fanout-500`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    /// From a deploy to its job in Nomad, this many times.
    Deploy,
    /// One agent with this many apps, and with a tenth of them.
    Apps,
    /// Fifty apps to this many clusters.
    Bulk,
    Idle,
    /// One app to this many clusters.
    Fanout,
    Restart,
    /// `Idle`, `Fanout` and `Restart` on this many clusters, and on a tenth of them.
    Growth,
}

impl Row {
    const NAMES: [(Self, &str); 7] = [
        (Self::Deploy, "deploy"),
        (Self::Apps, "apps"),
        (Self::Bulk, "bulk"),
        (Self::Idle, "idle"),
        (Self::Fanout, "fanout"),
        (Self::Restart, "restart"),
        (Self::Growth, "growth"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find_map(|(row, its)| (its == name).then_some(row))
    }

    fn can_share_a_fleet(self) -> bool {
        matches!(self, Self::Idle | Self::Fanout | Self::Restart | Self::Growth)
    }
}

/// Rows that one lab runs, since enrolling a large fleet takes longer than any of them.
pub struct Rows {
    rows: BTreeSet<Row>,
    size: usize,
}

impl Rows {
    pub fn new(row: Row, size: usize) -> Self {
        Self { rows: [row].into(), size }
    }

    /// Takes on `other`'s rows, if one fleet will do for both.
    pub fn merge(&mut self, other: &Self) -> bool {
        let fits = self.size == other.size
            && self.rows.union(&other.rows).all(|row| row.can_share_a_fleet());
        if fits {
            self.rows.extend(&other.rows);
        }
        fits
    }

    pub fn names(&self) -> Vec<String> {
        let own = Row::NAMES.iter().filter(|(row, _)| self.rows.contains(row));
        own.map(|(_, name)| format!("{name}-{}", self.size)).collect()
    }

    pub async fn run(&self, lab: &Lab) -> Result<()> {
        match self.rows.first() {
            Some(Row::Deploy) => nomad::deploy(lab, self.size).await,
            Some(Row::Apps) => nomad::apps(lab, self.size).await,
            Some(Row::Bulk) => clusters::bulk(lab, self.size).await,
            _ => clusters::run(lab, &self.rows, self.size).await,
        }
    }
}

const APPS: &str = "/tenants/acme/apps";

async fn create_tenant(hub: &Api) -> Result<()> {
    hub.post("/tenants", &json!({"name": "acme", "domain": "acme.example"})).await.map(drop)
}

/// A routed web service for every cluster. It has no replica, so a real Nomad starts nothing.
fn app(index: usize, revision: usize) -> Value {
    json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": format!("a{index}")},
        "spec": {
            "components": [{
                "name": "web",
                "type": "webservice",
                "properties": {
                    "image": format!("example/web:{revision}"),
                    "port": 8080,
                    "env": {"MODE": "live"},
                },
                "traits": [
                    {"type": "ingress", "properties": {"host": format!("a{index}.acme.example")}},
                    {"type": "scaler", "properties": {"replicas": 0}},
                ],
            }],
            "policies": [{"type": "topology", "properties": {"clusterLabelSelector": {}}}],
        },
    })
}
