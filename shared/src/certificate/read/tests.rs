use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use rcgen::{CertificateParams, CertifiedIssuer, DnType, KeyPair, RsaKeySize, date_time_ymd};

use super::*;

fn now() -> DateTime<Utc> {
    "2030-01-01T00:00:00Z".parse().unwrap()
}

fn params(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn shop() -> CertificateParams {
    params("Acme Inc.", &["Shop.acme.test", "*.shop.acme.test"])
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

#[test]
fn a_certificate_reads_the_same_however_it_was_saved() {
    let root = CertifiedIssuer::self_signed(params("Root", &[]), new_key()).unwrap();
    let middle = CertifiedIssuer::signed_by(params("Middle", &[]), new_key(), &root).unwrap();
    let key = new_key();
    let leaf = shop().signed_by(&key, &middle).unwrap().pem();
    let (root, middle, key) = (root.pem(), middle.pem(), key.serialize_pem());
    let tidy = format!("{leaf}{middle}{root}");

    let bundle = Bundle::read(&tidy, &key, now()).unwrap();
    assert_eq!((&*bundle.chain, bundle.key.expose()), (&*tidy, &*key));
    let names: Vec<_> = bundle.summary.names().map(ToString::to_string).collect();
    assert_eq!(names, ["shop.acme.test", "*.shop.acme.test"]);
    assert!(!format!("{bundle:?}").contains("PRIVATE KEY"));

    for saved in [
        format!("{tidy}{key}"),
        format!("{key}{root}{leaf}{middle}{leaf}"),
        format!("\u{feff}{tidy}{key}").replace('\n', "\r\n"),
        format!("Bag Attributes\n  localKeyID: 01\n{leaf}\nsubject=Middle\n{middle}{root}{key}end"),
        [&leaf, &middle, &root, &key].map(|pem| pem.trim_end()).concat(),
        format!("{tidy}{key}").replace('\n', "\n    "),
    ] {
        assert_eq!(Bundle::read(&saved, &saved, now()).unwrap(), bundle, "{saved}");
    }
}

#[test]
fn a_certificates_key_may_be_pkcs1_sec1_or_pkcs8() {
    /// The version, the algorithm and the two lengths that PKCS#8 puts before an RSA key.
    const WRAPPING: usize = 26;

    let rsa = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, RsaKeySize::_2048).unwrap();
    let (ecdsa, ed25519) = (new_key(), KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap());
    let sec1 = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, ecdsa.serialized_der());
    let sec1 = encode("EC PRIVATE KEY", sec1.unwrap().private_key().as_der().unwrap().as_ref());
    for (key, saved) in [
        (&rsa, rsa.serialize_pem()),
        (&rsa, encode("RSA PRIVATE KEY", &rsa.serialized_der()[WRAPPING..])),
        (&ecdsa, encode("EC PARAMETERS", b"curve") + &sec1),
        (&ed25519, ed25519.serialize_pem()),
    ] {
        let bundle = Bundle::read(&shop().self_signed(key).unwrap().pem(), &saved, now()).unwrap();
        assert!(saved.ends_with(bundle.key.expose()));
    }
}

#[test]
fn an_unusable_certificate_is_told_why() {
    let key = new_key();
    let sign = |params: CertificateParams| params.self_signed(&key).unwrap().pem();
    let valid = |from, to| {
        let mut params = shop();
        (params.not_before, params.not_after) =
            (date_time_ymd(from, 1, 1), date_time_ymd(to, 1, 1));
        sign(params)
    };
    for (certificate, cause) in [
        (key.serialize_pem(), "must be PEM"),
        (sign(shop()) + &sign(shop())[..200], "cut short"),
        (encode("CERTIFICATE", b"text"), "not X.509"),
        (sign(shop()).repeat(200), "larger than 64 KiB"),
        (valid(2020, 2021), "expired at 2021-01-01"),
        (valid(2031, 2032), "not valid until 2031-01-01"),
        (sign(params("shop.acme.test", &[])), "no subject alternative name"),
        (sign(params("Shop", &["shop.acme.test", "192.0.2.1"])), "only hosts"),
        (sign(params("Shop", &["*.*.test"])), "cannot be served"),
        (sign(params("My shop,other.test", &["shop.acme.test"])), "cannot be served"),
    ] {
        let error = Bundle::read(&certificate, &key.serialize_pem(), now()).unwrap_err();
        assert!(matches!(&error, Unusable::Certificate(why) if why.contains(cause)), "{error}");
    }
}

#[test]
fn a_certificates_unusable_key_is_told_why() {
    let key = new_key();
    let certificate = shop().self_signed(&key).unwrap().pem();
    let headers = "KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n";
    for (key, cause) in [
        (key.public_key_pem(), "must be PEM"),
        (new_key().serialize_pem(), "does not belong"),
        (key.serialize_pem().repeat(2), "one key, not 2"),
        (encode("ENCRYPTED PRIVATE KEY", b"text"), "passphrase"),
        (encode("RSA PRIVATE KEY", b"text").replacen("KEY-----\n", headers, 1), "passphrase"),
        (encode("OPENSSH PRIVATE KEY", b"text"), "must be RSA"),
    ] {
        let error = Bundle::read(&certificate, &key, now()).unwrap_err();
        assert!(matches!(&error, Unusable::Key(why) if why.contains(cause)), "{error}");
    }
}
