use nomadpaas_shared::edge::traefik::TENANT_PRIORITY;
use serde_json::{Value, json};

use super::*;
use crate::model::catalog::{Health, Host, Instance};

/// An enabled instance on `port`, which is newer the higher that is.
fn instance(port: u16, tags: &[&str]) -> Instance {
    Instance {
        node: "node".into(),
        id: port.to_string(),
        kind: String::new(),
        host: Host::parse("10.0.0.1"),
        port,
        tags: ["enable=true"].iter().chain(tags).map(|tag| format!("traefik.{tag}")).collect(),
        meta: Arc::default(),
        modify_index: port.into(),
        health: Health::Unchecked,
    }
}

fn with_meta(port: u16, meta: &[(&str, &str)]) -> Instance {
    let meta = meta.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Instance { tags: Arc::default(), meta: Arc::new(meta), ..instance(port, &[]) }
}

/// Services by name; a repeated name is one service with several instances.
fn catalog<const N: usize>(instances: [(&str, Instance); N]) -> Catalog {
    let mut services = BTreeMap::<_, Vec<_>>::new();
    for (name, instance) in instances {
        services.entry(name).or_default().push(instance);
    }
    let services = services.into_iter().map(|(name, it)| (name.into(), Arc::new(Service::new(it))));
    Catalog { services: services.collect() }
}

fn acme() -> Tenants {
    Tenants::new([&"acme".parse().unwrap()], [&"shop.acme.example".parse().unwrap()])
}

fn route<const N: usize>(instances: [(&str, Instance); N]) -> Routing {
    UnmanagedRoutes::new(Release::default()).update(&catalog(instances), acme())
}

fn file(routing: &Routing) -> Value {
    serde_json::to_value(&routing.dynamic).unwrap()
}

fn reasons(routing: &Routing) -> Vec<String> {
    routing.refusals.iter().map(|it| format!("{}: {}", it.service, it.reason)).collect()
}

fn servers(ports: &[u16]) -> Value {
    ports.iter().map(|port| json!({"url": format!("http://10.0.0.1:{port}")})).collect()
}

#[test]
fn an_enabled_service_gets_a_router_and_a_service_and_nothing_more() {
    let failing = Instance { health: Health::Critical, ..instance(2, &[]) };
    let routing = route([
        ("my_app", instance(1, &[])),
        ("my_app", failing),
        ("my_app-sidecar-proxy", Instance { kind: "connect-proxy".into(), ..instance(3, &[]) }),
        ("off", instance(4, &["enable=false"])),
        ("acme--default--x", instance(5, &["http.nonsense.x=1"])),
    ]);
    let http = json!({
        "routers": {"tag_my-app": {"rule": "Host(`my-app`)", "service": "tag_my-app"}},
        "services": {"tag_my-app": {"loadBalancer": {"servers": servers(&[1])}}},
    });
    assert_eq!((file(&routing), routing.refusals), (json!({"http": http}), vec![]));
}

#[test]
fn mid_rollout_the_newest_definition_has_every_instance_but_the_canary() {
    let canary = ["consulcatalog.canary=true", "http.routers.r.rule=Host(`canary`)"];
    let http = &file(&route([
        ("app", instance(1, &["http.routers.r.rule=Host(`old`)"])),
        ("app", instance(2, &["http.routers.r.rule=Host(`new`)"])),
        ("app", instance(3, &canary)),
    ]))["http"];
    assert_eq!(http["routers"], json!({"tag_r": {"rule": "Host(`new`)", "service": "tag_app"}}));
    assert_eq!(http["services"]["tag_app"]["loadBalancer"]["servers"], servers(&[1, 2]));
}

#[test]
fn a_bad_new_version_leaves_the_old_one_serving() {
    let routing =
        route([("app", instance(1, &[])), ("app", instance(2, &["http.routers.r.priority=x"]))]);
    let services = &file(&routing)["http"]["services"];
    assert_eq!(services["tag_app"]["loadBalancer"]["servers"], servers(&[1]));
    assert_eq!(reasons(&routing), ["app: traefik.http.routers.r.priority must be an integer"]);
}

#[test]
fn services_that_agree_share_a_name_and_those_that_differ_both_stay_routed() {
    let tags = |rule| ["http.services.s.loadbalancer.server.scheme=http", rule];
    let routing = route([
        ("a", instance(1, &tags("http.routers.r.rule=Host(`a`)"))),
        ("b", instance(2, &tags("http.routers.r.rule=Host(`a`)"))),
        ("c", instance(3, &tags("http.routers.r.rule=Host(`c`)"))),
    ]);
    let http = &file(&routing)["http"];
    assert_eq!(http["services"]["tag_s"]["loadBalancer"]["servers"], servers(&[1, 2]));
    assert_eq!(http["routers"]["own_c_r"], json!({"rule": "Host(`c`)", "service": "own_c_s"}));
    assert_eq!(routing.refusals.iter().map(|it| &it.service).collect::<Vec<_>>(), ["c"]);
}

#[test]
fn a_refused_service_still_lends_its_sound_middleware() {
    let broken = || instance(1, &["http.middlewares.m.compress=true", "http.routers.r.nope=1"]);
    let user = instance(2, &["http.routers.user.middlewares=m@consulcatalog,other@file"]);
    assert_eq!(file(&route([("broken", broken())])), json!({}));

    let http = &file(&route([("broken", broken()), ("user", user)]))["http"];
    assert_eq!(http["routers"]["tag_user"]["middlewares"], json!(["tag_m", "other@file"]));
    assert_eq!(http["middlewares"], json!({"tag_m": {"compress": {}}}));
}

#[test]
fn a_router_that_reaches_for_what_is_a_tenants_is_refused() {
    for (tags, reason) in [
        (
            &["http.routers.r.rule=Host(`*.acme.example`)", "http.routers.r.tls.options=o@file"][..],
            "TLS",
        ),
        (&["http.routers.r.service=acme--default--shop@file"], "reserved for NomadPaaS"),
        (&["tcp.routers.r.rule=HostSNI(`*`)"], "an entry point of its own"),
    ] {
        let routing = route([("thief", instance(1, tags))]);
        assert!(routing.dynamic.http.routers.is_empty() && routing.dynamic.tcp.routers.is_empty());
        assert!(routing.refusals[0].reason.contains(reason), "{:?}", routing.refusals);
    }
}

#[test]
fn an_open_tls_router_leaves_out_the_tenants_and_keeps_its_priority() {
    let tags = ["tcp.routers.r.rule=HostSNI(`*`)", "tcp.routers.r.tls.passthrough=true"];
    let router = &file(&route([("db", instance(1, &tags))]))["tcp"]["routers"]["tag_r"];
    assert_eq!(router["rule"], r"HostSNI(`*`) && !HostSNIRegexp(`^$|^(shop\.acme\.example)\.?$`)");
    assert_eq!(router["priority"], -1);
}

#[test]
fn no_priority_reaches_the_tenants_and_a_repair_changes_none() {
    let tags = ["http.routers.top.priority=9000000000", "http.routers.old.rule=Host(`a`,`b`)"];
    let routers = &file(&route([("app", instance(1, &tags))]))["http"]["routers"];
    assert_eq!(routers["tag_top"]["priority"], TENANT_PRIORITY - 1);
    assert_eq!(routers["tag_old"]["priority"], "Host(`a`,`b`)".len());
}

#[test]
fn a_service_keeps_the_hosts_that_no_app_has_claimed_and_hears_of_the_others() {
    let rule = "Host(`wiki.acme.example`) || Host(`Shop.Acme.Example`)";
    let tags = [
        &format!("http.routers.r.rule={rule}"),
        "http.routers.r.tls.domains[0].sans=*.acme.example",
    ];
    let routing = route([("old", instance(1, &tags))]);
    assert_eq!(file(&routing)["http"]["routers"]["tag_r"]["rule"], rule);
    assert_eq!(
        reasons(&routing),
        ["old: shop.acme.example belongs to a tenant, whose routes come first"]
    );
}

#[test]
fn a_service_is_encoded_again_only_when_it_or_a_host_that_it_must_avoid_changes() {
    let tcp = ["tcp.routers.t.rule=HostSNI(`shop.acme.example`)", "tcp.routers.t.tls=true"];
    let mut catalog = catalog([("a", instance(1, &[])), ("t", instance(3, &tcp))]);
    let mut unmanaged = UnmanagedRoutes::new(Release::default());
    let before = unmanaged.update(&catalog, Tenants::new([&"acme".parse().unwrap()], [])).dynamic;
    catalog.services.insert("b".into(), Arc::new(Service::new(vec![instance(2, &[])])));
    let after = unmanaged.update(&catalog, acme()).dynamic;

    assert!(Arc::ptr_eq(&before.http.routers["tag_a"], &after.http.routers["tag_a"]));
    let is_narrowed = |it: &Dynamic| it.tcp.routers["tag_t"].get().contains("!HostSNIRegexp");
    assert_eq!((is_narrowed(&before), is_narrowed(&after)), (false, true));
}

#[test]
fn meta_gives_each_free_host_one_route() {
    let routing = route([
        ("a", with_meta(1, &[("domain", "a.test")])),
        ("a", with_meta(2, &[("domain", "a.test"), ("health_interval", "3s")])),
        ("b", with_meta(3, &[("domain", "A.test")])),
        ("d", with_meta(5, &[("domain", "d.test"), ("health_timeout", "soon")])),
    ]);
    let [route] = routing.routes.as_slice() else { panic!("{:?}", routing.routes) };
    assert_eq!(*route.backends, ["10.0.0.1:1", "10.0.0.1:2"]);
    assert_eq!(route.options.health_check.as_ref().unwrap().interval.as_secs(), 3);
    let expected = [
        r#"b: meta domain: the service "a" already serves a.test"#,
        "d: meta health_timeout must be a duration from 100ms to 24h",
    ];
    assert_eq!(reasons(&routing), expected);
}

#[test]
fn a_router_is_translated_only_if_nothing_of_it_is_lost() {
    let plain = [
        "http.routers.p.rule=Host(`a.test`, `b.test`) && PathPrefix(`/api`)",
        "http.routers.p.middlewares=strip",
        "http.middlewares.strip.stripprefix.prefixes=/api",
    ];
    let catalog = catalog([
        ("guarded", instance(1, &["http.routers.g.middlewares=auth@file"])),
        ("pathonly", instance(2, &["http.routers.o.rule=Path(`/`)"])),
        ("plain", instance(3, &plain)),
        ("udp", instance(4, &["udp.routers.u.entrypoints=dns"])),
    ]);
    let mut unmanaged = UnmanagedRoutes::new(Release::default());
    unmanaged.update(&catalog, acme());
    let TranslatedRoutes { routes, traefik_only } = unmanaged.translated();

    let places: Vec<_> = routes.iter().map(|it| format!("{}{}", it.host, it.path.path())).collect();
    assert_eq!(places, ["a.test/api", "b.test/api"]);
    assert!(routes.iter().all(|it| it.options.strip_prefix && *it.backends == ["10.0.0.1:3"]));
    assert_eq!(traefik_only, ["guarded", "pathonly", "udp"].map(Arc::from));
}
