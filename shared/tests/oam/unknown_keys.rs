//! Which unknown keys are refused, which only warn, and what is suggested for them.

use nomadpaas_shared::oam;

use crate::{manifest, refusal, web, with_spec};

/// Files that would publish more than their authors meant, each with the key that would be lost.
fn exposing_files() -> Vec<(String, &'static str)> {
    let routed = |kind: &str, properties: &str| {
        web("port: 80", &format!("{{type: {kind}, properties: {{{properties}}}}}"))
    };
    let overridden = |patch: &str, environments: &str| {
        with_spec(&format!(
            "components: [{{name: web, type: webservice, properties: {{image: 'a:1', port: 80}}}}], \
             policies: [{{name: o, type: override, {environments} properties: {{components: \
             [{{name: web, traits: [{{type: ingress, {patch}}}]}}]}}}}]"
        ))
    };
    let annotated = "{name: shop, annotations: {nginx.ingress.kubernetes.io/auth-type: basic}}";
    vec![
        (routed("ingress", "basicAuth: {secret: staff}"), "basicAuth"),
        (routed("ingress", "ipAllowList: [192.0.2.0/24]"), "ipAllowList"),
        (routed("ingress", "middlewares: [sso]"), "middlewares"),
        (routed("ingress", "path: /public"), "path"),
        (routed("ingress", "rateLimit: {rps: 5}"), "rps"),
        (routed("gateway", "onlyFrom: office"), "onlyFrom"),
        (routed("gateway", "class: nginx-internal"), "class"),
        (
            routed("gateway", "annotations: {a.io/whitelist-source-range: 192.0.2.0/24}"),
            "whitelist",
        ),
        (routed("expose", "prots: [{port: 80}]"), "prots"),
        (routed("expose", "loadBalancerSourceRanges: [192.0.2.0/24]"), "SourceRanges"),
        (routed("expose", "annotations: {a.io/load-balancer-type: Internal}"), "load-balancer"),
        (routed("mesh", "only: [{tenant: a}]"), "only"),
        (routed("mesh", "upstreams: [{app: b, name: db, port: 1, stage: test}]"), "stage"),
        (routed("labels", "traefik.http.routers.web.middlewares: sso"), "middlewares"),
        (web("port: 80", "{type: ingress, pathPrefix: /public}"), "pathPrefix"),
        (web("port: 80, basic_auth: staff", ""), "basic_auth"),
        (web("securityContext: {runAsNonRoot: true}", ""), "securityContext"),
        (web("ports: [{port: 80, hostIP: 127.0.0.1}]", ""), "hostIP"),
        (web("", "").replace("{name: shop}", annotated), "auth-type"),
        (overridden("properties: {basicAuth: staff}", ""), "basicAuth"),
        (overridden("properties: {basicAuth: staff}", "environments: [prod],"), "basicAuth"),
        (overridden("pathPrefix: /public", ""), "pathPrefix"),
    ]
}

#[test]
fn a_key_whose_loss_could_expose_something_is_refused() {
    let accepted =
        exposing_files().into_iter().filter(|(file, _)| oam::parse(file.as_bytes()).is_ok());
    assert_eq!(accepted.map(|(_, key)| key).collect::<Vec<_>>(), [""; 0]);
    for (file, key) in exposing_files() {
        let error = refusal(file);
        assert!(error.contains(key), "{key}: {error}");
    }
}

#[test]
fn a_stored_document_with_such_a_key_still_opens_and_warns() {
    for (file, key) in exposing_files() {
        let stored = oam::parse_stored(file.as_bytes()).unwrap_or_else(|it| panic!("{key}: {it}"));
        let warnings = &stored[0].in_env(&"prod".parse().unwrap()).warnings;
        assert!(warnings.iter().any(|it| it.to_string().contains(key)), "{key}: {warnings:?}");
    }
}

#[test]
fn a_harmless_key_is_not_refused() {
    for (properties, traits) in [
        ("author: ada", ""),
        ("labels: {security: high, team: internal}", ""),
        ("port: 80", "{type: gateway, properties: {class: nginx, labels: {team: internal}}}"),
        ("port: 80", "{type: gateway, properties: {annotations: {a.io/ssl-redirect: 'false'}}}"),
        ("port: 80", "{type: ingress, properties: {x-note: hello}}"),
        ("port: 80", "{type: expose, properties: {http: {web: 80}}}"),
    ] {
        manifest(web(properties, traits));
    }
}

#[test]
fn a_key_is_suggested_only_when_it_is_near() {
    for (stray, meant) in [
        ("user", None),
        ("enemies", None),
        ("lives", None),
        ("memroy", Some("`memory`")),
        ("Image", Some("`image`")),
        ("image_pull_policy", Some("`imagePullPolicy`")),
        ("mem", Some("`memory`")),
        ("readinessCheck", Some("`readinessProbe`")),
    ] {
        let detail = manifest(web(&format!("{stray}: a"), "")).warnings.remove(0).detail;
        assert_eq!(detail.split_once("the nearest known key is ").map(|it| it.1), meant, "{stray}");
    }
}
