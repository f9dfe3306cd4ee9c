//! The rate limit, the breaker and the security headers: who gets them, before and after an upgrade.

use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::translate::{self, Target};
use serde_json::{Value, json};

use crate::{component, refusal, shop, target, web};

/// A tenant as release 0.1.0 stored it, with its defaults but for `changes`.
fn released(changes: &Value) -> Tenant {
    let mut tenant = json!({
        "id": "f2425ca8-f48d-4fde-b0ab-041b2d608f37",
        "name": "acme",
        "domain": "acme.example",
        "quotas": {},
        "placement": {},
        "rateLimit": {"average": 100, "period": "1m", "burst": 50},
        "securityHeaders": {
            "hstsSeconds": 31_536_000,
            "frameOptions": "DENY",
            "contentTypeNosniff": true,
            "referrerPolicy": "strict-origin-when-cross-origin",
        },
        "circuitBreaker": {"networkErrorPercent": 30, "serverErrorPercent": 25},
        "createdAt": "2026-01-01T00:00:00Z",
    });
    for (pointer, value) in changes.as_object().unwrap() {
        *tenant.pointer_mut(pointer).unwrap() = value.clone();
    }
    serde_json::from_value(tenant).unwrap()
}

fn stored_again(tenant: &Tenant) -> Tenant {
    serde_json::from_value(json!(tenant)).unwrap()
}

fn file(options: &str) -> String {
    web("port: 80", &format!("{{type: ingress, properties: {{host: a.example, {options}}}}}"))
}

fn fingerprint(tenant: &Tenant) -> String {
    let app = shop();
    let target = Target { tenant: Some(tenant), ..target(&app) };
    format!("{:.16}", translate::fingerprint(&target, &component(&file(""))))
}

/// The job of an app with one ingress, whose tags hold its middlewares.
fn job(tenant: &Tenant, options: &str) -> String {
    let app = shop();
    let target = Target { tenant: Some(tenant), ..target(&app) };
    json!(translate::job(&target, &component(&file(options)))).to_string()
}

/// Which of the settings that used to be defaults are in the job.
fn links(tenant: &Tenant, options: &str) -> Vec<&'static str> {
    let job = job(tenant, options);
    let all = ["rateLimit", "circuitBreaker", "stsSeconds", "FrameOptions", "referrerPolicy"];
    all.into_iter().filter(|link| job.contains(link)).collect()
}

/// Release 0.1.0 made these hashes. With any other, an upgrade restarts every routed job.
#[test]
fn an_upgraded_tenants_jobs_keep_their_fingerprints() {
    let tenants = [
        json!({}),
        json!({"/rateLimit/average": 0}),
        json!({"/securityHeaders/frameOptions": null}),
        json!({"/rateLimit/burst": 7, "/circuitBreaker/serverErrorPercent": 50}),
    ]
    .map(|changes| released(&changes));
    let hashes = ["ba8153356764784a", "eadcdca2777dca97", "8d6e2526ad3354c4", "fcc3e88bde056b8e"];
    assert_eq!(tenants.each_ref().map(fingerprint), hashes);
    assert_eq!(tenants.each_ref().map(|it| fingerprint(&stored_again(it))), hashes);
}

#[test]
fn an_upgraded_tenant_loses_the_old_defaults_and_keeps_what_it_chose() {
    for (changes, kept) in [
        (json!({}), vec![]),
        (json!({"/rateLimit/burst": 7}), vec!["rateLimit"]),
        (json!({"/circuitBreaker/serverErrorPercent": 50}), vec!["circuitBreaker"]),
        (json!({"/securityHeaders/frameOptions": "SAMEORIGIN"}), vec!["FrameOptions"]),
    ] {
        assert_eq!(links(&released(&changes), ""), kept, "{changes}");
    }
}

#[test]
fn an_ingress_turns_its_own_limit_and_breaker_on_or_off() {
    let plain = released(&json!({}));
    let strict =
        released(&json!({"/rateLimit/burst": 7, "/circuitBreaker/serverErrorPercent": 50}));
    for (tenant, options, expected) in [
        (&plain, "rateLimit: true", vec!["rateLimit"]),
        (&plain, "circuitBreaker: {}", vec!["circuitBreaker"]),
        (&strict, "rateLimit: false", vec!["circuitBreaker"]),
        (&strict, "rateLimit: {average: 0}, circuitBreaker: off", vec![]),
    ] {
        assert_eq!(links(tenant, options), expected, "{options}");
    }
    let own = job(&strict, "rateLimit: {average: 5, period: 1s}");
    for tag in ["rateLimit.average=5", "rateLimit.period=1000ms", "rateLimit.burst=50"] {
        assert!(own.contains(tag), "{tag} in {own}");
    }
}

#[test]
fn a_bad_limit_or_breaker_is_refused() {
    for (options, said) in [
        ("rateLimit: 100", "expected true, false or a map such as"),
        ("rateLimit: {avrage: 5}", "the nearest known key is `average`"),
        ("rateLimit: {period: 0s}", "from 1ms to 24h"),
        ("circuitBreaker: {serverErrorPercent: 101}", "from 0 to 100"),
    ] {
        let error = refusal(file(options));
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_tenant_that_chooses_the_old_defaults_keeps_them() {
    let mut tenant = released(&json!({}));
    let upgraded = tenant.chain;
    assert_eq!(upgraded.with(upgraded.settings), upgraded, "saving it again changes nothing");

    tenant.chain = upgraded.with(upgraded.fingerprinted());

    assert_eq!(links(&stored_again(&tenant), "").len(), 5);
}
