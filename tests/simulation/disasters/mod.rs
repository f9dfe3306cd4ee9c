//! A script in which Consul and Nomad are restored or wiped, and agents are cloned, while people
//! deploy, delete, hold and override.
//!
//! The shop is rolled out to both clusters, and the API fails over between them. The database has a
//! host volume, and the migration is a task.

mod oracle;
mod tasks;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use nomadpaas_agent::simulation::Operation;
use nomadpaas_hub::simulation::ApiCall;
use nomadpaas_shared::model::status::Phase;
use oracle::Oracle;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::history::{History, Serial};
use crate::scene::{Layout, Mishap, NodeFault, Scene, app_id, converge, pause};
use crate::{consul, image, nomad};

const SHOP: &str = "shop";
const API: &str = "api";
const DB: &str = "db";
const TASK: &str = "migrate";
const APPS: [&str; 4] = [DB, TASK, SHOP, API];
const CLUSTERS: Layout = &[("aws", &["aws-1", "aws-2"]), ("gcp", &["gcp-1"])];
const KEY: &str = "deploys";
const STEPS: usize = 18;
/// Longer than any pause, and a change of writer after it.
const SETTLING: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Copy)]
enum Step {
    Deploy(&'static str),
    Delete(&'static str),
    Purge,
    SetSecret,
    /// Deletes the tenant, and makes it again as soon as that is allowed.
    NewTenant,
    ConfirmRemovals,
    RevokeKey,
    /// On a node of the first cluster, as are the next four. With no app it is for the cluster.
    Hold(&'static str, Option<&'static str>),
    Release(&'static str, Option<&'static str>),
    Override(&'static str),
    Withdraw(&'static str),
    RotateToken(&'static str),
    /// Of the first cluster's servers.
    Snapshot,
    Rewind(Servers, Loss),
    Mishap(Mishap),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Servers {
    Consul,
    Nomad,
    Both,
}

#[derive(Debug, Clone, Copy)]
enum Loss {
    Restore,
    Wipe,
}

struct Play {
    scene: Scene,
    oracle: Arc<Oracle>,
    serial: Serial,
    snapshots: (consul::Stored, nomad::Stored),
    /// Which servers went back last, since the cluster was left to settle.
    rewound: Option<Servers>,
    has_nomad_gone_back: bool,
}

pub async fn play(history: &History, dice: &mut Rng) -> Result<()> {
    let mut play = Play::start(history, dice).await?;
    let opening = APPS.map(Step::Deploy).into_iter().filter(|_| dice.u8(..4) > 0);
    let mut steps: Vec<_> = opening.collect();
    steps.extend((0..STEPS).map(|_| step(dice)));
    for step in steps {
        play.take(step).await?;
        pause(dice, &[100, 1_000, 4_000, 4_000, 12_000]).await;
    }
    play.take(Step::Mishap(Mishap::Revive)).await?;
    play.scene.end_clones().await;
    // Whatever is wrong so far has to mend itself before the operator lets the cluster go on.
    sleep(SETTLING).await;
    let converged = converge(async || play.check().await).await;
    play.scene.end().await;
    converged
}

fn step(dice: &mut Rng) -> Step {
    let (node, app) = (CLUSTERS[0].1[dice.usize(..2)], APPS[dice.usize(..APPS.len())]);
    let scope = (dice.u8(..4) > 0).then_some(app);
    let loss = if dice.u8(..3) == 0 { Loss::Wipe } else { Loss::Restore };
    match dice.u8(..100) {
        0..20 => Step::Deploy(app),
        20..22 => Step::RevokeKey,
        22..28 => Step::Delete(app),
        28..30 => Step::Purge,
        30..33 => Step::SetSecret,
        33..37 => Step::NewTenant,
        37..39 => Step::ConfirmRemovals,
        39..42 => Step::Hold(node, scope),
        42..45 => Step::Release(node, scope),
        45..47 => Step::Override(node),
        47..49 => Step::Withdraw(node),
        49..52 => Step::RotateToken(node),
        52..61 => Step::Snapshot,
        61..70 => Step::Rewind(Servers::Consul, loss),
        70..76 => Step::Rewind(Servers::Nomad, loss),
        76..78 => Step::Rewind(Servers::Both, Loss::Restore),
        78..80 => Step::Mishap(Mishap::Node(node, NodeFault::Clone)),
        80..83 => {
            let outage = NodeFault::CutOff(Duration::from_secs(dice.u64(20..50)));
            Step::Mishap(Mishap::Node("gcp-1", outage))
        }
        83..89 => Step::Mishap(Mishap::of_hub(dice)),
        _ => Step::Mishap(Mishap::of_node(node, dice)),
    }
}

impl Play {
    async fn start(history: &History, dice: &mut Rng) -> Result<Self> {
        let oracle = Arc::new(Oracle::new(history));
        let scene = Scene::new(history, oracle.clone(), CLUSTERS, dice).await?;
        scene.clusters.iter().for_each(|it| it.consul.enable_acls());
        let snapshots = (scene.clusters[0].consul.snapshot(), scene.clusters[0].nomad.snapshot());
        let mut play =
            Self { scene, oracle, serial: 0, snapshots, rewound: None, has_nomad_gone_back: false };
        play.order(ApiCall::CreateTenant("acme")).await?;
        play.order(ApiCall::CreateKey(KEY)).await?;
        play.scene.suffer(Mishap::Backup).await?;
        Ok(play)
    }

    async fn take(&mut self, step: Step) -> Result<()> {
        self.serial += 1;
        let (serial, aws) = (self.serial, self.scene.clusters[0].clone());
        self.scene.history.note(format_args!("#{serial} {step:?}"));
        let operation = async |node, operation| _ = self.scene.operation(node, operation).await;
        match step {
            Step::Deploy(app) => {
                _ = self.order(ApiCall::Deploy(app_id(app), document(app, serial))).await?;
            }
            Step::Delete(app) => _ = self.order(ApiCall::Delete(app_id(app))).await?,
            Step::Purge => {
                if self.order(ApiCall::Purge(app_id(DB))).await? {
                    self.oracle.lock().purges.insert(serial);
                }
            }
            Step::SetSecret => {
                let data = serde_json::from_value(json!({"data": {"serial": serial.to_string()}}))?;
                self.order(ApiCall::SetSecret("acme/default/db".parse()?, data)).await?;
            }
            Step::NewTenant => self.replace_tenant().await?,
            Step::ConfirmRemovals => _ = self.order(ApiCall::ConfirmRemovals("aws")).await?,
            Step::RevokeKey => {
                let is_revoked = self.order(ApiCall::RevokeKey(KEY)).await?;
                sleep(Duration::from_secs(1)).await;
                // A restore may lose a revocation that no agent has heard of.
                if is_revoked && self.scene.connected_hub().await.is_ok() {
                    self.oracle.lock().revoked.insert(KEY.to_owned());
                }
            }
            Step::Hold(node, app) => operation(node, Operation::Hold(app.map(app_id))).await,
            Step::Release(node, app) => operation(node, Operation::Release(app.map(app_id))).await,
            Step::Override(node) => {
                self.oracle.lock().overrides.insert(serial);
                if self.may_be_rolling_out().await {
                    self.oracle.lock().allow_rollback(SHOP);
                }
                operation(node, Operation::Apply(app_id(SHOP), document(SHOP, serial))).await;
            }
            Step::Withdraw(node) => operation(node, Operation::Withdraw(app_id(SHOP))).await,
            Step::RotateToken(node) => {
                let before = aws.consul.secrets();
                if let Some(new) =
                    self.scene.operation(node, Operation::RotateToken(app_id(SHOP))).await
                {
                    self.oracle.lock().revoked.extend(before.into_iter().filter(|it| *it != new));
                }
            }
            Step::Snapshot => self.snapshots = (aws.consul.snapshot(), aws.nomad.snapshot()),
            Step::Rewind(servers, loss) => self.rewind(servers, loss).await?,
            Step::Mishap(mishap) => {
                self.oracle.lock().was_restored |= matches!(mishap, Mishap::RestoreHub);
                self.scene.suffer(mishap).await?;
            }
        }
        Ok(())
    }

    async fn order(&self, order: ApiCall<'_>) -> Result<bool> {
        self.scene.order(&order).await
    }

    /// An override during a soak fails the rollout, which the hub then rolls back.
    async fn may_be_rolling_out(&self) -> bool {
        let Ok(hub) = self.scene.connected_hub().await else { return true };
        hub.app(&app_id(SHOP)).is_some_and(|(view, _)| view.phase != Phase::Healthy)
    }

    async fn replace_tenant(&mut self) -> Result<()> {
        let tokens = self.scene.clusters[0].consul.secrets();
        if self.order(ApiCall::DeleteTenant("acme")).await? {
            self.oracle.lock().purges.insert(self.serial);
        }
        for _ in 0..10 {
            sleep(Duration::from_secs(3)).await;
            if self.order(ApiCall::CreateTenant("acme")).await? {
                // A rebuilt hub may not know the cluster, which then has not heard of the deletion.
                let mut record = self.oracle.lock();
                if !record.was_restored {
                    record.revoked.extend(tokens);
                }
                break;
            }
        }
        Ok(())
    }

    /// Two of a record's three places may be lost at once only if a running agent has the third.
    async fn rewind(&mut self, servers: Servers, loss: Loss) -> Result<()> {
        if servers == Servers::Both || self.rewound.is_some_and(|last| last != servers) {
            self.scene.start_nodes();
            sleep(SETTLING).await;
        }
        self.rewound = Some(servers);
        let (consul, nomad) = match loss {
            Loss::Restore => self.snapshots.clone(),
            Loss::Wipe => Default::default(),
        };
        let aws = &self.scene.clusters[0];
        if servers != Servers::Nomad {
            aws.consul.restore(consul);
        }
        if servers != Servers::Consul {
            self.has_nomad_gone_back = true;
            aws.nomad.restore(nomad);
        }
        self.scene.history.note("    done");
        Ok(())
    }

    /// Ends what people have put in the cluster's way, and compares it with what the hub wants.
    async fn check(&mut self) -> Result<()> {
        let hub = self.scene.connected_hub().await?;
        for scope in APPS.map(Some).into_iter().chain([None]) {
            self.scene.operation("aws-1", Operation::Release(scope.map(app_id))).await;
        }
        self.scene.operation("aws-1", Operation::Withdraw(app_id(SHOP))).await;
        for order in [
            ApiCall::ConfirmRemovals("aws"),
            ApiCall::ConfirmRemovals("gcp"),
            ApiCall::MergeTenant("acme"),
        ] {
            drop(hub.call(&order).await);
        }
        let is_exact = !self.oracle.lock().was_restored;
        let mut wanted = BTreeMap::new();
        for name in APPS {
            let Some((view, image)) = hub.app(&app_id(name)) else { continue };
            // A restored hub may have lost a revision that no agent has either, or a rollout's gates.
            let reasons = ["which the writer has not received", "does not know which gates"];
            let is_lost = !is_exact && reasons.iter().any(|it| view.message.contains(it));
            if is_lost || view.message.contains("during the soak: overridden") {
                self.take(Step::Deploy(name)).await?;
            }
            let is_lost_task =
                self.has_nomad_gone_back && view.message.contains("Nomad no longer has its result");
            ensure!(
                view.phase == Phase::Healthy || is_lost_task,
                "{name} is {}: {}",
                view.phase,
                view.message
            );
            for cluster in &view.clusters {
                wanted.insert(
                    (cluster.name.to_string(), format!("{name}--main")),
                    image::serial(&image),
                );
            }
        }
        for cluster in &self.scene.clusters {
            let (name, mut jobs) = (cluster.name, cluster.nomad.jobs());
            for ((_, job), serial) in wanted.iter().filter(|((place, _), _)| place == name) {
                let runs = jobs.remove(job);
                // A task that has had its run is not registered again.
                ensure!(
                    job.starts_with(TASK) || runs == Some(Some(*serial)),
                    "{name} runs {runs:?} of {job}, not #{serial}"
                );
            }
            for job in jobs.keys() {
                let app = app_id(job.trim_end_matches("--main"));
                ensure!(hub.has_reported_orphan(&app, name).await?, "{name} still runs {job}");
            }
        }
        let (tokens, record) = (self.scene.clusters[0].consul.secrets(), self.oracle.lock());
        ensure!(tokens.iter().all(|it| !record.revoked.contains(it)), "a revoked token works");
        ensure!(!record.revoked.contains(KEY) || !hub.accepts_key(KEY), "a revoked key works");
        Ok(())
    }
}

fn document(app: &str, serial: Serial) -> String {
    let policy = |kind: &str, it: Value| json!({"name": kind, "type": kind, "properties": it});
    let on = |clusters: &[&str]| policy("topology", json!({"clusters": clusters}));
    let kind = if app == TASK { "task" } else { "worker" };
    let mut main =
        json!({"name": "main", "type": kind, "properties": {"image": image::prompt(serial)}});
    let policies = match app {
        SHOP => vec![
            on(&["aws", "gcp"]),
            policy("rollout", json!({"batch": 1, "soak": "1s", "deadline": "1h"})),
        ],
        API => vec![policy("failover", json!({"after": "15s"}))],
        _ => vec![on(&["aws"])],
    };
    if app == DB {
        let volume = json!({"type": "host", "source": "data", "mountPath": "/data"});
        main["traits"] = json!([{"type": "volume", "properties": volume}]);
    }
    let spec = json!({"components": [main], "policies": policies});
    json!({"apiVersion": "core.oam.dev/v1beta1", "kind": "Application", "metadata": {"name": app}, "spec": spec})
        .to_string()
}
