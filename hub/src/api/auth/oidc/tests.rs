use std::sync::Arc;

use aws_lc_rs::hmac;
use chrono::Utc;
use futures_util::future::join_all;
use nomadpaas_shared::api::access::Role;
use serde_json::json;

use super::issuer::{Issuer, Signer, token};
use super::*;
use crate::rules::fixtures;

const ROLES: &str = "roles = [
    {group = 'platform', role = 'admin'},
    {group = 'shop', role = 'deployer', tenant = 'acme'},
    {group = 'former', role = 'viewer', tenant = 'gone'},
]";

/// A hub's view of `issuer`.
fn provider(issuer: &str, more: &str, pause: Duration) -> Arc<Provider> {
    let settings = format!("issuer = '{issuer}'\naudience = 'hub'\n{ROLES}\n{more}");
    let provider = Arc::new(Provider::new(toml::from_str(&settings).unwrap()).unwrap());
    let follower = Arc::clone(&provider);
    tokio::spawn(async move { follower.jwks.follow(pause).await });
    provider
}

/// Good claims with `changes`, in which null removes one.
fn claims(issuer: &Issuer, changes: &Value) -> Value {
    let exp = Utc::now().timestamp() + 600;
    let mut claims = json!({"iss": issuer.url, "aud": ["other", "hub"], "exp": exp, "sub": "ann"});
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    claims
}

async fn verdict(provider: &Provider, token: &str) -> String {
    provider.verify(token).await.map_or_else(|error| error.to_string(), |_| "accepted".into())
}

#[tokio::test]
async fn a_token_needs_the_providers_signature_and_every_claim() {
    let signer = Signer::new("a");
    let shared = json!({"kty": "oct", "kid": "shared", "k": "c2VjcmV0"});
    let issuer = Issuer::start(vec![json!({"kty": "future"}), shared, signer.jwk()]).await;
    let provider = provider(&issuer.url, "", Duration::ZERO);
    let now = Utc::now().timestamp();
    let with = |changes| signer.sign(&claims(&issuer, &changes));
    let good = claims(&issuer, &json!({}));
    let hs256 = |kid, secret: &str| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        token(&json!({"alg": "HS256", "kid": kid}), &good, |it| {
            hmac::sign(&key, it).as_ref().into()
        })
    };
    for (token, expected) in [
        (with(json!({})), "accepted"),
        (with(json!({"iss": null})), "lacks the claim iss"),
        (with(json!({"aud": null})), "lacks the claim aud"),
        (with(json!({"exp": null})), "lacks the claim exp"),
        (with(json!({"sub": null})), "lacks the claim sub"),
        (with(json!({"iss": "https://other.example"})), "was not issued by"),
        (with(json!({"aud": "other"})), "is not for the audience hub"),
        (with(json!({"exp": now - 60})), "has expired"),
        (with(json!({"nbf": now + 600})), "is not valid yet"),
        (Signer::new("a").sign(&good), "is not signed with any"),
        (token(&json!({"alg": "none"}), &good, |_| Vec::new()), "is not a signed JWT"),
        (token(&json!({"alg": "RS256"}), &good, |_| Vec::new()), "is not signed with any"),
        (hs256("a", signer.jwk()["n"].as_str().unwrap()), "public-key algorithm"),
        (hs256("shared", "secret"), "public-key algorithm"),
    ] {
        let verdict = verdict(&provider, &token).await;
        assert!(verdict.contains(expected), "{verdict}, not {expected}");
    }
}

#[tokio::test]
async fn keys_rotate_and_outlast_an_outage() {
    let [old, new, unknown] = ["old", "new", "unknown"].map(Signer::new);
    let issuer = Issuer::start(vec![old.jwk()]).await;
    let provider = provider(&issuer.url, "", Duration::ZERO);
    let good = claims(&issuer, &json!({}));
    assert_eq!(verdict(&provider, &old.sign(&good)).await, "accepted");

    issuer.shown().keys = vec![new.jwk()];
    assert_eq!(verdict(&provider, &new.sign(&good)).await, "accepted");
    assert!(verdict(&provider, &old.sign(&good)).await.contains("not signed with any"));

    issuer.shown().is_down = true;
    assert!(verdict(&provider, &unknown.sign(&good)).await.contains("cannot fetch"));
    assert_eq!(verdict(&provider, &new.sign(&good)).await, "accepted");
}

#[tokio::test]
async fn unknown_keys_cause_no_fetch_until_the_pause_is_over() {
    let signer = Signer::new("a");
    let issuer = Issuer::start(vec![signer.jwk()]).await;
    let provider = provider(&issuer.url, "", Duration::from_hours(1));
    let good = claims(&issuer, &json!({}));
    assert_eq!(verdict(&provider, &signer.sign(&good)).await, "accepted");

    tokio::time::pause();
    let strange =
        |n: u32| token(&json!({"alg": "RS256", "kid": n.to_string()}), &good, |_| vec![0]);
    let tokens: Vec<_> = (0..100).map(strange).collect();
    let verdicts = join_all(tokens.iter().map(|token| verdict(&provider, token))).await;
    assert!(verdicts.iter().all(|verdict| verdict != "accepted"));
    assert_eq!(issuer.shown().fetches, 1);
}

#[tokio::test]
async fn a_provider_that_goes_by_another_name_is_not_trusted() {
    let signer = Signer::new("a");
    let issuer = Issuer::start(vec![signer.jwk()]).await;
    let name = format!("{}/", issuer.url);
    let token = signer.sign(&claims(&issuer, &json!({"iss": name})));
    assert!(verdict(&provider(&name, "", Duration::ZERO), &token).await.contains("cannot fetch"));
}

#[tokio::test]
async fn groups_give_roles_in_the_tenants_that_exist() {
    let issuer = Issuer::start(Vec::new()).await;
    let world = fixtures::draft();
    let acme = Some(world.tenant("acme").unwrap().tenant.id);
    let caller = |settings, changes| {
        let claims = serde_json::from_value(claims(&issuer, &changes)).unwrap();
        provider(&issuer.url, settings, PAUSE).caller(&claims, &world).unwrap()
    };
    for (settings, changes, roles) in [
        ("", json!({}), [None, None]),
        ("", json!({"groups": ["former", "Platform", 7]}), [None, None]),
        ("", json!({"groups": "shop"}), [Some(Role::Deployer), None]),
        ("", json!({"groups": ["shop", "platform"]}), [Some(Role::Admin); 2]),
        ("groupsClaim = 'a.b'", json!({"a": {"b": ["shop"]}}), [Some(Role::Deployer), None]),
        ("groupsClaim = 'a.b'", json!({"a.b": ["shop"]}), [Some(Role::Deployer), None]),
    ] {
        let caller = caller(settings, changes.clone());
        assert_eq!([caller.role_in(acme), caller.role_in(None)], roles, "{changes}");
    }
    assert_eq!(caller("nameClaim = 'email'", json!({"email": "a@b\n"})).name, "oidc:a@b");
    assert_eq!(caller("nameClaim = 'email'", json!({})).name, "oidc:ann");
}

#[tokio::test]
async fn a_role_for_a_tenants_name_does_not_pass_to_the_next_tenant_of_that_name() {
    let (issuer, mut world) = (Issuer::start(Vec::new()).await, fixtures::draft());
    crate::rules::tenants::delete(&mut world, "acme", true).unwrap();
    for cluster in ["aws", "gcp"] {
        fixtures::confirm_all(&mut world, cluster);
    }
    let next = crate::rules::tenants::create(&mut world, &fixtures::new_tenant("acme", "a.test"));

    let claims = serde_json::from_value(claims(&issuer, &json!({"groups": "shop"}))).unwrap();
    let caller = provider(&issuer.url, "", PAUSE).caller(&claims, &world).unwrap();
    assert_eq!(caller.role_in(Some(next.unwrap().tenant.id)), None);
}
