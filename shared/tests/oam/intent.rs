//! Files that could be read in two ways get the one that their authors meant.

use nomadpaas_shared::model::app::{Component, Role};

use crate::{component, manifest, web, with_spec};

const INIT: &str =
    "{type: init-container, properties: {name: i, image: i, appMountPath: /a, initMountPath: /a}}";

fn gateway(port: &str) -> String {
    format!("{{type: gateway, properties: {{http: {{/: {port}}}}}}}")
}

fn roles(component: &Component) -> Vec<Role> {
    component.tasks.iter().map(|task| task.role).collect()
}

#[test]
fn a_service_port_wins_over_a_container_port() {
    let ports = "ports: [{port: 80, containerPort: 8080}, {port: 8080, containerPort: 9090}]";
    assert_eq!(component(&web(ports, &gateway("8080"))).ingresses[0].port, 9090);

    let traits = format!("{{type: expose, properties: {{port: [80]}}}}, {}", gateway("80"));
    let web = component(&web("ports: [{port: 80, containerPort: 8080}]", &traits));
    assert_eq!((web.ingresses[0].port, web.ports.len()), (8080, 1));
}

#[test]
fn two_service_ports_may_lead_to_one_container_port() {
    let ports =
        "ports: [{port: 80, containerPort: 8080}, {name: b, port: 81, containerPort: 8080}]";
    for port in ["80", "81", "b"] {
        let web = component(&web(ports, &gateway(port)));
        assert_eq!((web.ingresses[0].port, web.ports.len()), (8080, 1));
    }
}

#[test]
fn a_probe_may_name_its_port() {
    let named = "ports: [{name: http, port: 80, containerPort: 8080}], \
                 readinessProbe: {httpGet: {port: http}}, livenessProbe: {tcpSocket: {port: http}}";
    let numbered = named.replace("port: http", "port: 8080");
    assert_eq!(component(&web(named, "")), component(&web(&numbered, "")));
}

#[test]
fn an_init_container_runs_before_every_service_of_a_group() {
    let group = |more: &str| {
        manifest(with_spec(&format!(
            "components: [{{name: g, type: service-group, traits: [{INIT}], properties: \
             {{services: [{{name: a, image: a}}, {{name: b, image: b, needs: [a]}}, {more}]}}}}]"
        )))
    };
    let two = group("");
    assert_eq!(roles(&two.app.components[0]), [Role::Main, Role::After, Role::Init]);
    assert_eq!(two.warnings, []);

    let warnings = group("{name: c, image: c, needs: [b]}").warnings;
    assert!(matches!(&warnings[..], [only] if only.location.pointer.ends_with("/2/needs")));
}

#[test]
fn an_init_container_runs_before_the_sidecar_of_a_task() {
    let traits = format!("{{type: sidecar, properties: {{name: s, image: s}}}}, {INIT}");
    let task = component(&web("", &traits).replace("webservice", "task"));
    assert_eq!(roles(&task), [Role::Main, Role::After, Role::Init]);
}

#[test]
fn a_host_path_mounts_only_its_sub_path() {
    let mounts = "volumeMounts: {hostPath: [{name: a, mountPath: /a, path: /srv, subPath: b/c}]}";
    assert_eq!(component(&web(mounts, "")).host_paths(), ["/srv/b/c"]);
}

#[test]
fn an_item_with_no_mode_takes_the_default_mode() {
    let web = component(&web(
        "volumes: [{name: a, mountPath: /a, type: secret, secretName: a, defaultMode: 0400, \
         items: [{key: a, path: a}, {key: b, path: b, mode: 0440}]}]",
        "",
    ));
    let files = web.mounts().flat_map(|mount| mount.source.files());
    assert_eq!(files.map(|(_, file)| file.mode).collect::<Vec<_>>(), [0o400, 0o440]);
}

#[test]
fn target_clusters_left_empty_give_a_warning() {
    for empty in ["null", "[]"] {
        let file =
            web("", "").replace("name: web,", &format!("name: web, targetClusters: {empty},"));
        let warnings = manifest(file).warnings;
        assert!(matches!(&warnings[..], [only] if only.detail.contains("the default is used")));
    }
}
