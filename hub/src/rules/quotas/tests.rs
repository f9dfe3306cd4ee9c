use nomadpaas_shared::translate::{self, Target};

use super::*;
use crate::model::Draft;
use crate::rules::apps::{self, Deployed};
use crate::rules::clusters;
use crate::rules::fixtures::{
    cluster, deploy, deploy_to, document, draft, label, new_cluster, patch_tenant, refused,
    selector, shop, wanted, with_policies,
};

fn cpu(world: &World) -> u64 {
    usage(world, &shop().tenant).compute.cpu_mhz
}

fn allow(draft: &mut Draft, quotas: &str) {
    patch_tenant(draft, &format!(r#"{{"quotas": {{{quotas}}}}}"#)).unwrap();
}

fn scaled(properties: &str) -> String {
    let traits = format!("traits: [{{type: scaler, properties: {{{properties}}}}}]");
    document("shop", "a:1", &format!("targetClusters: [aws, gcp]\n      {traits}"))
}

#[test]
fn every_cluster_and_the_autoscalers_maximum_count_and_an_update_counts_once() {
    let mut draft = draft();
    allow(&mut draft, r#""cpuMhz": 1000"#);
    let (kind, note) = refused(deploy_to(&mut draft, "default", &scaled("replicas: 1, max: 6")));
    assert_eq!(kind, Refusal::Forbidden);
    assert!(note.contains("from 0 to 1200 MHz of CPU, past its quota of 1000"), "{note}");

    deploy_to(&mut draft, "default", &scaled("replicas: 1, max: 5")).unwrap();
    deploy_to(&mut draft, "default", &scaled("replicas: 5").replace("a:1", "a:2")).unwrap();
    assert_eq!(usage(&draft, &shop().tenant).compute.memory_mb, 10 * 128);
    let elsewhere = deploy_to(&mut draft, "dev", &document("blog", "a:1", ""));
    assert_eq!(refused(elsewhere).0, Refusal::Forbidden);
}

#[test]
fn sidecars_add_up_and_an_init_container_counts_only_if_it_is_larger() {
    let mut draft = draft();
    let traits = "traits: [{type: sidecar, properties: {name: log, image: 'l:1'}}, {type: \
                  init-container, properties: {name: setup, image: 's:1', appMountPath: /a, \
                  initMountPath: /a}}]";
    deploy_to(&mut draft, "default", &document("shop", "a:1", traits)).unwrap();
    assert_eq!(cpu(&draft), 200);
}

#[test]
fn each_replica_in_the_mesh_counts_its_proxy() {
    let mut draft = draft();
    let file = "{apiVersion: core.oam.dev/v1beta1, kind: Application, metadata: {name: shop}, \
        spec: {components: [{name: web, type: worker, properties: {image: 'a:1'}, traits: [\
        {type: scaler, properties: {replicas: 3}}, \
        {type: mesh, properties: {upstreams: [{app: b, name: db, port: 9000}]}}]}]}}";
    deploy_to(&mut draft, "default", file).unwrap();
    let used = usage(&draft, &shop().tenant).compute;
    assert_eq!((used.cpu_mhz, used.memory_mb), (3 * (100 + 250), 3 * (128 + 128)));
}

#[test]
fn a_tenant_over_a_lowered_quota_keeps_its_apps_and_may_only_shrink() {
    let mut draft = draft();
    deploy_to(&mut draft, "default", &scaled("replicas: 4")).unwrap();
    allow(&mut draft, r#""memoryMb": 100, "apps": 0"#);
    assert_eq!(wanted(&draft), ["revision 1", "revision 1"]);
    deploy_to(&mut draft, "default", &scaled("replicas: 3")).unwrap();
    report_healthy(&mut draft, &["aws", "gcp"]);
    let grown = deploy_to(&mut draft, "default", &scaled("replicas: 4"));
    assert_eq!(refused(grown).0, Refusal::Forbidden);
}

fn report_healthy(draft: &mut Draft, clusters: &[&str]) {
    for name in clusters {
        let app = draft.app(&shop()).unwrap();
        release_fallbacks(draft, &[(&app, &cluster(name))]);
    }
}

#[test]
fn a_larger_revision_counts_on_each_cluster_until_a_later_one_is_healthy_there() {
    let mut draft = draft();
    allow(&mut draft, r#""cpuMhz": 1000"#);
    for replicas in [5, 2, 1] {
        deploy_to(&mut draft, "default", &scaled(&format!("replicas: {replicas}"))).unwrap();
        assert_eq!(cpu(&draft), 1000);
    }
    let blog = document("blog", "a:1", "");
    assert_eq!(refused(deploy_to(&mut draft, "default", &blog)).0, Refusal::Forbidden);

    report_healthy(&mut draft, &["aws"]);
    assert_eq!(cpu(&draft), 100 + 500);
    let grown = deploy_to(&mut draft, "default", &scaled("replicas: 6").replace("aws, gcp", "aws"));
    assert!(grown.is_ok(), "a move needs no room for two");
}

#[test]
fn room_that_one_cluster_may_go_back_to_is_not_given_to_another() {
    let mut draft = draft();
    allow(&mut draft, r#""cpuMhz": 600"#);
    let file = |on_aws: u32, on_gcp: u32| {
        let worker = |name: &str, replicas: u32| {
            format!(
                "{{name: {name}, type: worker, targetClusters: [{name}], properties: {{image: \
                 'a:1'}}, traits: [{{type: scaler, properties: {{replicas: {replicas}}}}}]}}"
            )
        };
        format!(
            "{{apiVersion: core.oam.dev/v1beta1, kind: Application, metadata: {{name: shop}}, \
             spec: {{components: [{}, {}]}}}}",
            worker("aws", on_aws),
            worker("gcp", on_gcp),
        )
    };
    deploy_to(&mut draft, "default", &file(5, 1)).unwrap();
    let (_, note) = refused(deploy_to(&mut draft, "default", &file(1, 5)));
    assert!(note.contains("from 600 to 1000 MHz"), "{note}");
}

#[test]
fn memory_counts_up_to_its_limit() {
    let mut draft = draft();
    allow(&mut draft, r#""memoryMb": 1000"#);
    let file =
        document("shop", "a:1", "").replace("ports:", "memory: 64Mi, limit: {memory: 2Gi}, ports:");
    let (_, note) = refused(deploy_to(&mut draft, "default", &file));
    assert!(note.contains("from 0 to 2048 MiB"), "{note}");
}

#[test]
fn the_runs_of_a_cron_task_do_not_overlap_under_a_quota() {
    let mut draft = draft();
    let file = document("shop", "a:1", "").replace("webservice", "cron-task");
    let file = file.replace("ports: [{port: 80}]", "schedule: '* * * * *'");
    let deploy = |draft: &mut Draft| {
        let Deployed { app, warnings, .. } = deploy_to(draft, "default", &file).unwrap();
        let (record, component) = (draft.tenant("acme").unwrap(), &app.spec.components[0]);
        let target = Target { tenant: Some(&record.tenant), ..Target::new(&app.id) };
        let job = serde_json::to_value(translate::job(&target, component)).unwrap();
        let is_alone = job["Periodic"]["ProhibitOverlap"] == true;
        assert_eq!(warnings.iter().any(|it| it.detail.contains("one run at a time")), is_alone);
        (is_alone, translate::fingerprint(&target, component))
    };
    let free = deploy(&mut draft);
    allow(&mut draft, r#""apps": 5"#);
    assert_eq!(deploy(&mut draft), free);
    allow(&mut draft, r#""cpuMhz": 1000"#);
    let rationed = deploy(&mut draft);
    assert!(!free.0 && rationed.0 && rationed.1 != free.1);
}

#[test]
fn a_cluster_that_matches_later_waits_for_room_and_evicts_nothing() {
    let mut draft = draft();
    allow(&mut draft, r#""cpuMhz": 200"#);
    label(&mut draft, "aws", "tier", "web").unwrap();
    let file = with_policies("shop", "", &selector("tier: web"));
    deploy_to(&mut draft, "default", &file).unwrap();
    let blog = deploy_to(&mut draft, "default", &document("blog", "a:1", "")).unwrap().app;

    label(&mut draft, "gcp", "tier", "web").unwrap();
    assert_eq!((wanted(&draft), cpu(&draft)), (["revision 1", "nothing"].map(String::from), 200));
    let verdict = draft.placement(&draft.apps[&shop()]).verdicts(usize::MAX).remove(1);
    assert_eq!(verdict.reason, "waiting for 100 MHz and 128 MiB of the tenant's quota");
    deploy_to(&mut draft, "default", &file.replace("a:1", "a:2")).unwrap();
    assert_eq!(wanted(&draft), ["revision 2", "nothing"]);

    apps::delete(&mut draft, &blog.id, false).unwrap();
    assert_eq!(wanted(&draft), ["revision 2", "revision 2"]);
}

#[test]
fn a_daemon_counts_by_its_clusters_nodes_and_a_new_cluster_waits_for_its_count() {
    let mut draft = draft();
    allow(&mut draft, r#""cpuMhz": 1000"#);
    clusters::count_nodes(&mut draft, &cluster("aws"), 3);
    let daemon = with_policies("shop", "", &selector("")).replace("webservice", "daemon");
    deploy_to(&mut draft, "default", &daemon).unwrap();
    assert_eq!(cpu(&draft), 400);

    let azure = cluster("azure");
    clusters::create(&mut draft, &new_cluster("azure")).unwrap();
    assert_eq!(cpu(&draft), 400);
    clusters::count_nodes(&mut draft, &azure, 7);
    assert_eq!(cpu(&draft), 400);
    allow(&mut draft, r#""cpuMhz": 1100"#);
    assert_eq!(cpu(&draft), 1100);

    clusters::count_nodes(&mut draft, &azure, 9);
    assert_eq!(cpu(&draft), 1300, "nothing is evicted");
    clusters::forget(&mut draft, "azure", true).unwrap();
    assert_eq!(cpu(&draft), 400);
}

#[test]
fn a_deleted_app_frees_its_quota_and_takes_it_again_when_it_is_deployed() {
    let mut draft = draft();
    allow(&mut draft, r#""apps": 1"#);
    deploy(&mut draft, "a:1", "aws");
    apps::delete(&mut draft, &shop(), false).unwrap();
    deploy_to(&mut draft, "default", &document("blog", "a:1", "")).unwrap();
    let (_, note) = refused(deploy_to(&mut draft, "default", &document("shop", "a:1", "")));
    assert!(note.contains("from 1 to 2 apps"), "{note}");
}
