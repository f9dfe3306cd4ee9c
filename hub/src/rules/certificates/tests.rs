use nomadpaas_shared::model::intent::Body;
use rcgen::{CertificateParams, DnType, KeyPair};

use super::*;
use crate::model::Error;
use crate::rules::fixtures::{cluster, connect, deploy, draft, ledger, restore};

fn new(common_name: &str, host: &str) -> NewCertificate {
    let mut params = CertificateParams::new([host.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = rcgen::date_time_ymd(1969, 1, 1);
    let key = KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap().pem().into();
    NewCertificate { certificate, key: Some(key.serialize_pem().into()) }
}

fn wildcard() -> NewCertificate {
    new("Acme", "*.acme.test")
}

fn upload(draft: &mut Draft, new: &NewCertificate) -> Result<Uploaded> {
    put(draft, &Keys::for_tests(), ("acme", "www"), new)
}

fn intent(world: &World, cluster: &str) -> Option<Body> {
    let mut ledger = ledger(world, cluster).into_iter();
    ledger.find(|it| matches!(it.key(), ObjectKey::Certificate(_))).map(|it| it.body.clone())
}

/// The private key that the agents of `reader` get out of the intent for `aws`.
fn key_read_by(world: &World, reader: &str) -> Option<String> {
    let Body::Certificate(encrypted) = intent(world, "aws")? else { return None };
    Some(encrypted.decrypt(&Keys::for_tests().data_key(&cluster(reader)))?.key.expose().to_owned())
}

#[test]
fn a_certificate_goes_only_where_its_tenant_runs_and_opens_only_there() {
    let (mut hub, new) = (draft(), wildcard());
    deploy(&mut hub, "a:1", "aws");
    upload(&mut hub, &new).unwrap();
    assert_eq!(key_read_by(&hub, "aws").unwrap(), new.key.unwrap().expose());
    assert_eq!(key_read_by(&hub, "gcp"), None);
    assert_eq!(intent(&hub, "gcp"), None);
}

#[test]
fn the_same_certificate_again_makes_no_new_version() {
    let (mut hub, new) = (draft(), wildcard());
    let (first, again) = (upload(&mut hub, &new).unwrap(), upload(&mut hub, &new).unwrap());
    assert_eq!((first.is_new, again.is_new), (true, false));
    assert_eq!(first.certificate, again.certificate);
    assert!(upload(&mut hub, &wildcard()).unwrap().certificate.version > first.certificate.version);
}

#[test]
fn a_refused_certificate_points_at_its_field() {
    for (new, refusal, pointer) in [
        (new("Acme", "*.test"), Refusal::Forbidden, "/certificate"),
        (new("shop.other.test", "shop.acme.test"), Refusal::Forbidden, "/certificate"),
        (new("Acme", "not a host"), Refusal::Invalid, "/certificate"),
        (NewCertificate { key: wildcard().key, ..wildcard() }, Refusal::Invalid, "/key"),
        (NewCertificate { key: None, ..wildcard() }, Refusal::Invalid, "/key"),
    ] {
        let Err(Error::Refused(actual, notes)) = upload(&mut draft(), &new) else {
            panic!("accepted in spite of {pointer}")
        };
        assert_eq!((actual, &*notes[0].pointer), (refusal, pointer), "{notes:?}");
    }
}

#[test]
fn a_tenant_cannot_give_up_a_domain_that_its_certificate_names() {
    let mut hub = draft();
    upload(&mut hub, &wildcard()).unwrap();
    let patch = serde_json::from_str(r#"{"domain":"other.test"}"#).unwrap();
    let error = tenants::patch(&mut hub, "acme", &patch).unwrap_err().to_string();
    assert!(error.contains("acme/www names *.acme.test"), "{error}");
}

#[test]
fn certificates_go_with_their_tenant() {
    let mut hub = draft();
    upload(&mut hub, &wildcard()).unwrap();
    tenants::delete(&mut hub, "acme", false).unwrap();
    assert!(hub.certificates.is_empty());
    assert!(matches!(intent(&hub, "gcp"), Some(Body::Removal(_))));
}

#[test]
fn a_restored_hub_recovers_a_certificate_and_its_deletion() {
    let (mut hub, newer) = (draft(), wildcard());
    deploy(&mut hub, "a:1", "aws, gcp");
    upload(&mut hub, &wildcard()).unwrap();
    let mut restored = restore(World::clone(&hub), &hub);

    upload(&mut hub, &newer).unwrap();
    connect(&mut restored, "gcp", &ledger(&hub, "gcp"));
    assert_eq!(key_read_by(&restored, "aws").unwrap(), newer.key.unwrap().expose());

    delete(&mut hub, "acme", "www").unwrap();
    connect(&mut restored, "gcp", &ledger(&hub, "gcp"));
    assert!(restored.certificates.is_empty());
    assert!(matches!(intent(&restored, "aws"), Some(Body::Removal(_))));
}
