//! The certificates that the operator gave Traefik, in files beside the agent's own.
//!
//! A wildcard there may be all that an app needs, so its host then counts as covered.

use std::fs;
use std::path::Path;

use chrono::{DateTime, Utc};
use nomadpaas_shared::names::HostPattern;
use nomadpaas_shared::{certificate, oam};
use serde_json::Value;

use crate::store::data_dir::read_text;

/// The hosts that those certificates are valid for. A file that cannot be read covers none.
pub fn hosts(route_file: &Path, now: DateTime<Utc>) -> Vec<HostPattern> {
    let folder = route_file.parent().and_then(|folder| fs::read_dir(folder).ok());
    let files = folder.into_iter().flatten().flatten().map(|entry| entry.path());
    let configs = files.filter(|path| path != route_file).filter_map(|path| configuration(&path));
    let chains = configs.flat_map(|config| chains(&config["tls"]));
    chains.filter_map(|chain| certificate::valid_hosts(&chain, now)).flatten().collect()
}

fn configuration(path: &Path) -> Option<Value> {
    match path.extension()?.to_str()? {
        "yml" | "yaml" => oam::yaml_as_json(&fs::read(path).ok()?),
        "toml" => toml::from_str(&read_text(path).ok()??).ok(),
        _ => None,
    }
}

/// The PEM of each certificate in a `tls` section. Traefik takes a path, or the PEM itself.
fn chains(tls: &Value) -> Vec<String> {
    let listed = tls["certificates"].as_array().into_iter().flatten();
    let all = listed.chain([&tls["stores"]["default"]["defaultCertificate"]]);
    let texts = all.filter_map(|certificate| certificate["certFile"].as_str());
    texts
        .map(|text| read_text(text.as_ref()).ok().flatten().unwrap_or_else(|| text.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::certificates::fixtures::{day, host};

    fn pem(name: &str, until_year: i32) -> String {
        let mut params = rcgen::CertificateParams::new([name.into(), "192.0.2.1".into()]).unwrap();
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
    }

    #[test]
    fn the_operators_valid_certificates_count_in_each_form_that_traefik_reads() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            path
        };
        let inline =
            |pem: String| json!({"tls": {"certificates": [{"certFile": pem}]}}).to_string();
        let default = write("default.crt", &pem("*.acme.test", 2040));
        let store = json!({"default": {"defaultCertificate": {"certFile": default}}});
        write("default.yml", &format!("tls:\n  stores: {store}\n"));
        write("a.toml", &format!("[[tls.certificates]]\ncertFile = '''{}'''", pem("a.test", 2040)));
        write("expired.yaml", &inline(pem("expired.test", 2020)));
        write("unread.json", &inline(pem("unread.test", 2040)));
        write("broken.yml", "tls: [");
        let own = write("nomadpaas.yml", &inline(pem("own.test", 2040)));

        let mut found = hosts(&own, day(0));

        found.sort_by_key(ToString::to_string);
        assert_eq!(found, ["*.acme.test", "a.test"].map(host));
    }
}
