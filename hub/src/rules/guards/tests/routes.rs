use super::*;

/// An app on both clusters. A route is `HOST PATH`, or `HOST =PATH` for an exact path, with
/// `acme.test` left off the host.
fn routed(name: &str, routes: &[&str]) -> String {
    let traits = routes.iter().map(|route| {
        let (host, path) = route.split_once(' ').unwrap();
        let (kind, path) = path.strip_prefix('=').map_or(("Prefix", path), |it| ("Exact", it));
        format!(
            "{{type: ingress, properties: {{host: '{host}.acme.test', pathPrefix: '{path}', \
             pathType: {kind}}}}}"
        )
    });
    app_on(name, "aws, gcp", &traits.collect::<Vec<_>>().join(", "))
}

#[test]
fn a_route_that_takes_another_apps_requests_needs_force_once() {
    for (served, new) in [
        ("www /", "www /api"),
        ("www /", "www =/"),
        ("www /api", "www =/api"),
        ("www /api", "www =/api/"),
        ("www /api", "WWW /api/v1"),
        ("www /api/", "www /api/v1/"),
        ("* /", "www /"),
        ("* /", "* /api"),
        ("* /api", "www /"),
        ("* =/api/v1", "www /api"),
    ] {
        let (mut hub, blog) = (hub_with(&routed("shop", &[served])), routed("blog", &[new]));
        assert_conflict(deploy(&mut hub, &blog), "takes requests from acme/default/shop");
        assert!(force(&mut hub, &blog).unwrap().contains("takes requests from"), "{new}");
        for next in [blog, routed("shop", &[served])] {
            assert_eq!(deploy(&mut hub, &next.replace("a:1", "a:2")).unwrap(), "", "{new}");
        }
    }
}

#[test]
fn a_route_that_gets_only_requests_that_nobody_served_is_free() {
    for (served, new) in [
        ("www /api", "www /"),
        ("www /api", "www /apiary"),
        ("www /api", "www /API"),
        ("www /api/", "www =/api"),
        ("www =/api", "www /api"),
        ("www =/api", "www =/api/"),
        ("www /", "* /api"),
        ("* /", "a.b /"),
        ("* /api", "www /blog"),
    ] {
        let mut hub = hub_with(&routed("shop", &[served]));
        assert_eq!(deploy(&mut hub, &routed("blog", &[new])).unwrap(), "", "{served}, {new}");
    }
}

#[test]
fn one_route_is_never_shared_however_it_is_spelled() {
    for (served, new) in [
        ("www /", "WWW /"),
        ("bücher /", "xn--bcher-kva /"),
        ("www =/a", "www =/a"),
        ("www /api", "www /api/"),
        ("www /api/", "www /api"),
    ] {
        let mut hub = hub_with(&routed("shop", &[served]));
        assert_conflict(force(&mut hub, &routed("blog", &[new])), "shop already serves");
    }
    let encoded = force(&mut draft(), &routed("blog", &["www /%61pi"]));
    assert_eq!(refused(encoded).0, Refusal::Invalid);
}

#[test]
fn apps_that_already_differ_only_by_a_trailing_slash_still_deploy() {
    let (mut hub, blog) =
        (hub_with(&routed("shop", &["www /api"])), routed("blog", &["www /api/"]));
    fixtures::deploy_to(&mut hub, "default", &blog).unwrap();
    deploy(&mut hub, &blog.replace("a:1", "a:2")).unwrap();
}

#[test]
fn an_app_may_divide_up_what_it_already_serves() {
    let mut hub = hub_with(&routed("api", &["www /api"]));
    deploy(&mut hub, &routed("shop", &["www /"])).unwrap();
    deploy(&mut hub, &routed("api", &["www /api/v1", "www /api/v2"])).unwrap();
    assert_conflict(deploy(&mut hub, &routed("api", &["www /api"])), "from acme/default/shop");
}

#[test]
fn routes_move_swap_and_arrive_together_in_either_order() {
    for (shop, blog) in [
        (routed("shop", &[]), routed("blog", &["a /", "b /"])),
        (routed("shop", &["b /"]), routed("blog", &["a /"])),
        (routed("shop", &["a /", "new /"]), routed("blog", &["b /", "new /blog"])),
    ] {
        for documents in [[&*shop, &*blog], [&*blog, &*shop]] {
            let mut hub = hub_with(&routed("shop", &["a /"]));
            deploy(&mut hub, &routed("blog", &["b /"])).unwrap();
            assert_eq!(transact(&mut hub, &documents, Force::NotGiven).unwrap(), "");
        }
    }
}

#[test]
fn the_app_that_brings_a_conflict_is_the_one_refused() {
    let (shop, blog) = (routed("shop", &["a /", "new /"]), routed("blog", &["a /"]));
    for documents in [[&*shop, &*blog], [&*blog, &*shop]] {
        let mut hub = hub_with(&routed("shop", &["a /"]));
        assert_conflict(transact(&mut hub, &documents, Force::Given), "shop already serves");
    }
}

#[test]
fn a_route_does_not_move_in_a_rollout_that_would_leave_a_cluster_without_it() {
    let (gives, takes) = (routed("shop", &[]), routed("blog", &["a /"]));
    let mut hub = hub_with(&routed("shop", &["a /"]));
    let late = transact(&mut hub, &[&gives, &gated(&takes)], Force::NotGiven);
    assert_conflict(late, "nothing serves it on gcp");
    let early = transact(&mut hub, &[&gated(&gives), &takes], Force::Given);
    assert_conflict(early, "until its rollout is complete");

    let elsewhere = takes.replace("aws, gcp", "aws");
    let moved = transact(&mut hub, &[&gives, &elsewhere], Force::NotGiven);
    assert_conflict(moved, "at once on gcp, where this app does not serve it");
}

#[test]
fn a_move_that_has_not_succeeded_is_undone_only_for_both_apps_together() {
    let mut hub = hub_with(&routed("shop", &["www /"]));
    report_healthy(&mut hub);
    let (shop, store) = (routed("shop", &[]), routed("store", &["www /"]));
    transact(&mut hub, &[&shop, &store], Force::NotGiven).unwrap();

    let (keys, id, mut next) =
        (Keys::for_tests(), "acme/default/store".parse().unwrap(), hub.trial());
    apps::delete(&mut next, &id, false).unwrap();
    let guard = Guard { keys: &keys, before: &hub, after: &next, force: Force::NotGiven };
    assert_conflict(guard.app_deletion(&id), "until this app can, and would stop");

    let (shop, store) = (routed("shop", &["www /"]), routed("store", &[]));
    assert_conflict(deploy(&mut hub, &store), "until this app can, and would stop");
    assert_conflict(deploy(&mut hub, &shop), "deploy both apps in one command");
    transact(&mut hub, &[&shop, &store], Force::NotGiven).unwrap();
}

#[test]
fn a_route_does_not_move_to_an_empty_volume_of_the_same_name() {
    let volume = "{type: volume, properties: {type: host, source: data, mountPath: /data}}";
    let both = format!("{volume}, {{type: ingress, properties: {{host: www.acme.test}}}}");
    let mut hub = hub_with(&app_on("shop", "aws", &both));
    let renamed = [&*app_on("shop", "aws", volume), &app_on("store", "aws", &both)];
    let moved = transact(&mut hub, &renamed, Force::NotGiven);
    assert_conflict(moved, "without the data in acme/default/shop's host volume data");
}
