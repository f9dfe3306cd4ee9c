//! A script of deploys, deletions and secrets, on a hub that keeps losing them.

mod oracle;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use nomadpaas_hub::simulation::ApiCall;
use nomadpaas_shared::model::status::Phase;
use oracle::{Change, Oracle, Where, is_forced};
use serde_json::json;

use crate::history::{History, Serial};
use crate::image;
use crate::node::Cluster;
use crate::scene::{Layout, Mishap, NodeFault, Scene, app_id, converge, document, label, pause};

const APPS: [&str; 2] = ["shop", "blog"];
const CLUSTERS: Layout = &[("aws", &["aws-1", "aws-2"]), ("gcp", &["gcp-1"])];
const STEPS: usize = 16;

#[derive(Debug)]
enum Step {
    Change(Change),
    Mishap(Mishap),
}

pub async fn play(history: &History, dice: &mut Rng) -> Result<()> {
    let oracle = Arc::new(Oracle::new(history));
    let mut scene = Scene::new(history, oracle.clone(), CLUSTERS, dice).await?;
    let opening = [Change::CreateTenant, deploy(dice)].map(Step::Change);
    let steps: Vec<_> = (0..STEPS).map(|_| step(dice)).collect();
    let ending = [Step::Mishap(Mishap::Revive), Step::Change(Change::CreateTenant)];
    let mut backed_up = BTreeSet::new();
    for (serial, step) in opening.into_iter().chain(steps).chain(ending).enumerate() {
        history.note(format_args!("#{serial} {step:?}"));
        match step {
            Step::Change(change) => {
                if scene.order(&order(serial, &change)).await? {
                    oracle.acknowledge(serial, change);
                }
            }
            Step::Mishap(mishap) => {
                match mishap {
                    Mishap::Backup => backed_up = oracle.stored(),
                    Mishap::RestoreHub => oracle.restore(backed_up.clone()),
                    _ => {}
                }
                scene.suffer(mishap).await?;
            }
        }
        pause(dice, &[10, 100, 100, 1_000, 4_000]).await;
    }
    let converged = converge(async || check(&scene, &oracle).await).await;
    scene.end().await;
    converged
}

fn deploy(dice: &mut Rng) -> Change {
    let named: [&[&str]; 3] = [&["aws"], &["gcp"], &["aws", "gcp"]];
    let on = named.get(dice.usize(..4)).map_or(Where::Selected, |it| Where::Named(it));
    Change::Deploy { app: APPS[dice.usize(..APPS.len())], on, has_sidekick: dice.u8(..4) == 0 }
}

fn step(dice: &mut Rng) -> Step {
    let (cluster, nodes) = CLUSTERS[usize::from(dice.u8(..3) == 0)];
    let (node, app) = (nodes[dice.usize(..nodes.len())], APPS[dice.usize(..APPS.len())]);
    match dice.u8(..100) {
        0..26 => Step::Change(deploy(dice)),
        26..33 => Step::Change(Change::Delete { app }),
        33..40 => Step::Change(Change::Label { cluster, is_selected: dice.bool() }),
        40..45 => Step::Change(Change::SetSecret),
        45..46 => Step::Change(Change::DeleteTenant),
        46..49 => Step::Change(Change::CreateTenant),
        49..72 => Step::Mishap(Mishap::of_hub(dice)),
        72..98 => Step::Mishap(Mishap::of_node(node, dice)),
        _ => Step::Mishap(Mishap::Node(node, NodeFault::JobIsPurgedByHand)),
    }
}

async fn check(scene: &Scene, oracle: &Oracle) -> Result<()> {
    let hub = scene.connected_hub().await?;
    for cluster in &scene.clusters {
        drop(hub.call(&ApiCall::ConfirmRemovals(cluster.name)).await);
    }
    // A restored hub may have given the name to a second tenant, which here is the same people.
    drop(hub.call(&ApiCall::MergeTenant("acme")).await);
    // A restore can lose the removal of a forced relabelling, and keep the label. The app then has
    // no cluster to go to, so it stays until an operator gives it one.
    if oracle.was_restored() && APPS.iter().any(|name| hub.is_stranded(&app_id(name))) {
        scene.order(&label("aws", true, false)).await?;
    }
    let is_live = APPS.map(|name| hub.app(&app_id(name)).is_some());
    let mut deploys = Vec::new();
    for name in APPS {
        let app = hub.app(&app_id(name));
        let serial = app.as_ref().map(|(_, image)| image::serial(image));
        oracle.check_app(name, serial)?;
        if let Some((view, _)) = app {
            let is_settled = view.phase == Phase::Healthy || view.clusters.is_empty();
            ensure!(is_settled, "{name} is {}: {}", view.phase, view.message);
        }
        deploys.extend(serial.map(|serial| (serial, oracle.change(serial))));
    }
    for Cluster { name, nomad, .. } in scene.clusters.iter().map(|it| &**it) {
        let is_selected = hub.labels(name).context("a cluster is missing")?.contains_key("pick");
        let wanted = deploys.iter().flat_map(|(serial, deploy)| {
            deploy.jobs(name, is_selected).into_iter().map(|job| (job, Some(*serial)))
        });
        let (mut wanted, jobs) = (wanted.collect::<BTreeMap<_, _>>(), nomad.jobs());
        let needs_secret = !wanted.is_empty();
        // No removal is inferred. A revision that a restored hub overtook unawares is reported.
        for (app, _) in APPS.iter().zip(is_live).filter(|it| it.1) {
            if !wanted.keys().any(|job| job.starts_with(app))
                && hub.has_reported_orphan(&app_id(app), name).await?
            {
                wanted.extend(jobs.clone().into_iter().filter(|it| it.0.starts_with(app)));
            }
        }
        ensure!(jobs == wanted, "{name} runs {jobs:?}, and the hub wants {wanted:?}");
        if jobs.is_empty() {
            ensure!(nomad.secret().is_none(), "{name} has the secret, and no app");
        } else if needs_secret {
            oracle.check_secret(name, nomad.secret())?;
        }
    }
    Ok(())
}

fn order(serial: Serial, change: &Change) -> ApiCall<'static> {
    match *change {
        Change::Deploy { app, on, has_sidekick } => {
            let topology = match on {
                Where::Named(clusters) => json!({"clusters": clusters}),
                Where::Selected => json!({"clusterLabelSelector": {"pick": "me"}}),
            };
            let policy = json!({"name": "where", "type": "topology", "properties": topology});
            let components = &["main", "sidekick"][..=usize::from(has_sidekick)];
            document(app, components, &image::prompt(serial), &[policy])
        }
        Change::Delete { app } => ApiCall::Delete(app_id(app)),
        Change::Label { cluster, is_selected } => label(cluster, is_selected, is_forced(serial)),
        Change::SetSecret => {
            let data = json!({"data": {"serial": serial.to_string()}});
            let (id, data) = ("acme/default/db".parse(), serde_json::from_value(data));
            ApiCall::SetSecret(id.unwrap(), data.unwrap())
        }
        Change::CreateTenant => ApiCall::CreateTenant("acme"),
        Change::DeleteTenant => ApiCall::DeleteTenant("acme"),
    }
}
