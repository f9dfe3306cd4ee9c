//! Signed intents for tests: the tenant `acme` and its app `shop`, on the cluster `aws`.

use std::sync::Arc;

use chrono::DateTime;
use nomadpaas_shared::api::site::{Document, Note};
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::{AppIntent, Body, Cause, Intent, Removal};
use nomadpaas_shared::model::signed::{SigningKey, Verified};
use nomadpaas_shared::model::{Blob, Generation};
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::oam;
use serde_json::json;
use uuid::Uuid;

use crate::model::intents::Intents;
use crate::model::local::{LocalDecisions, Override};

pub fn hub_key() -> SigningKey {
    SigningKey::from_seed(&[1; 32])
}

pub fn shop() -> AppId {
    "acme/default/shop".parse().unwrap()
}

pub fn sign(generation: u64, since: Option<u64>, body: Body) -> Verified {
    let version = |generation| Generation(generation).into();
    let intent = Intent { since: since.map(version), ..Intent::new(version(generation), body) };
    hub_key().verifying_key().verify(hub_key().sign(&intent)).unwrap()
}

pub fn tenant(generation: u64, since: Option<u64>) -> Verified {
    let tenant = json!({
        "id": Uuid::nil(),
        "name": "acme",
        "domain": "acme.test",
        "quotas": {},
        "rateLimit": {"average": 0},
        "securityHeaders": {},
        "circuitBreaker": {},
        "placement": {},
        "createdAt": "2026-01-01T00:00:00Z",
    });
    sign(generation, since, Body::Tenant(serde_json::from_value(tenant).unwrap()))
}

/// Reads the items of a YAML flow sequence.
pub fn components(yaml: &str) -> Vec<Component> {
    let document = format!(
        "{{apiVersion: core.oam.dev/v1beta1, kind: Application, metadata: {{name: shop}}, \
         spec: {{components: [{yaml}]}}}}"
    );
    oam::parse(document.as_bytes()).unwrap().remove(0).app.components
}

pub fn app(generation: u64, yaml: &str) -> Verified {
    let components = components(yaml);
    let app = AppIntent { id: shop(), revision: 1, components, source: Blob::default() };
    sign(generation, None, Body::App(app))
}

pub fn removal(generation: u64, key: &str) -> Verified {
    sign(generation, None, Body::Removal(deletion(key)))
}

pub fn forced(generation: u64, key: &str) -> Verified {
    sign(generation, None, Body::Removal(Removal { forced: true, ..deletion(key) }))
}

fn deletion(key: &str) -> Removal {
    let (key, clusters) = (key.parse().unwrap(), ["aws".parse().unwrap()].into());
    Removal { key, clusters, cause: Cause::Deleted, forced: false, successor: None }
}

pub fn intents(in_effect: impl IntoIterator<Item = Verified>) -> Intents {
    let in_effect = in_effect.into_iter().map(|it| (it.key(), Arc::new(it)));
    Intents { in_effect: in_effect.collect(), complete: true, ..Intents::default() }
}

pub fn worker(image: &str) -> String {
    format!("{{name: web, type: worker, properties: {{image: '{image}'}}}}")
}

pub fn note() -> Note {
    Note { by: "ada on aws-1".into(), at: DateTime::UNIX_EPOCH, why: "incident".into() }
}

/// Empty decisions for the app `shop`.
pub fn decisions(serial: u64) -> LocalDecisions {
    LocalDecisions { app: Some(shop()), serial, ..LocalDecisions::default() }
}

pub fn overridden(serial: u64, base: u64, image: &str) -> LocalDecisions {
    let components = components(&worker(image));
    let it = Override {
        note: note(),
        app: AppIntent { id: shop(), revision: 0, components, source: Blob::default() },
        document: Document::File(Blob::default()),
        base: Generation(base).into(),
        accepted: None,
    };
    LocalDecisions { r#override: Some(it.into()), ..decisions(serial) }
}
