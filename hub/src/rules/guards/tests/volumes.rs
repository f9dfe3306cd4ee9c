use super::*;

fn volume(kind: &str, source: &str, path: &str) -> String {
    format!("{{type: volume, properties: {{type: {kind}, source: {source}, mountPath: {path}}}}}")
}

fn data() -> String {
    volume("host", "data", "/data")
}

fn shop(traits: &str) -> String {
    app_on("shop", "aws", traits)
}

#[test]
fn swapping_data_for_an_empty_volume_needs_force() {
    let node_path =
        "{type: storage, properties: {hostPath: [{name: a, path: /srv, mountPath: /data}]}}";
    let renamed = |document: String| document.replace("name: web", "name: api");
    for new in [
        shop(&volume("host", "files", "/data")),
        shop(&volume("csi", "data", "/data")),
        shop(&volume("ephemeral", "data", "/data")),
        shop(node_path),
        renamed(shop(&volume("host", "files", "/files"))),
        renamed(shop(&volume("ephemeral", "data", "/data"))),
        shop(&format!("{}, {}", volume("host", "files", "/data"), volume("host", "data", "/old"))),
    ] {
        for new in [gated(&new), new] {
            let mut hub = hub_with(&shop(&data()));
            assert_conflict(deploy(&mut hub, &new), "to keep the data, mount the host volume data");
            assert!(force(&mut hub, &new).unwrap().contains("without the data"), "{new}");
        }
    }
}

#[test]
fn moving_to_a_cluster_without_the_data_needs_force() {
    for traits in [data(), volume("csi", "disk-1", "/data")] {
        let (mut hub, moved) = (hub_with(&shop(&traits)), app_on("shop", "gcp", &traits));
        assert_conflict(deploy(&mut hub, &moved), "on the cluster gcp without the data");
        force(&mut hub, &moved).unwrap();
        deploy(&mut hub, &moved.replace("a:1", "a:2")).unwrap();
    }
}

#[test]
fn a_change_that_keeps_the_data_mounted_is_free() {
    for new in [
        shop(&data()).replace("a:1", "a:2"),
        shop(&data()).replace("name: web", "name: api"),
        shop(&volume("host", "data", "/var/data")),
        shop(&format!("{}, {}", data(), volume("host", "more", "/more"))),
        app_on("shop", "aws, gcp", &data()),
    ] {
        assert_eq!(deploy(&mut hub_with(&shop(&data())), &new).unwrap(), "", "{new}");
    }
    let scratch = shop(&volume("ephemeral", "data", "/data"));
    assert_eq!(deploy(&mut hub_with(&scratch), &shop(&data())).unwrap(), "");
}

#[test]
fn a_volume_that_is_only_dropped_is_warned_of() {
    let warning = deploy(&mut hub_with(&shop(&data())), &shop("")).unwrap();
    assert_eq!(warning, "the host volume data is no longer mounted on aws; its data stays there");
}

#[test]
fn going_back_to_the_data_is_free_until_the_new_volume_has_served() {
    for has_served in [false, true] {
        let mut hub = hub_with(&shop(&data()));
        report_healthy(&mut hub);
        force(&mut hub, &shop(&volume("host", "files", "/data"))).unwrap();
        if has_served {
            report_healthy(&mut hub);
        }
        assert_eq!(deploy(&mut hub, &shop(&data())).is_err(), has_served);
    }
}

#[test]
fn a_revision_that_never_became_healthy_does_not_hide_a_swap() {
    let mut hub = hub_with(&shop(&data()));
    report_healthy(&mut hub);
    deploy(&mut hub, &shop("")).unwrap();
    let swapped = deploy(&mut hub, &shop(&volume("host", "files", "/data")));
    assert_conflict(swapped, "without the data in the host volume data");
}
